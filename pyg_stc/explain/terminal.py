"""An explanation as text."""

from typing import TYPE_CHECKING

from rich.text import Text

from pyg_stc.io.writing import printable

if TYPE_CHECKING:
    from pyg_stc.explain.explanation import Explanation

_LISTED, _FAINT = 5, 0.2
_FOR, _AGAINST = "black on sky_blue1", "underline black on orange1"


def render(why: "Explanation") -> Text:
    rival = (
        "" if why.rival is None else f", against {why.rival} ({why.probabilities[why.rival]:.1%})"
    )
    out = Text(printable(f"{why.label} ({why.probability:.1%}){rival}\n\n"), "")
    pieces = why._pieces()
    top = max((abs(level) for _, level in pieces), default=0)
    for piece, level in pieces:
        style = "" if abs(level) <= _FAINT * top else _FOR if level > 0 else _AGAINST
        out.append(printable(piece), style)
    out.append("\n")
    lists = {
        "For": [f"{w.word} {w.contribution:+.2f}" for w in why.words if w.contribution > 0],
        "Against": [
            f"{w.word} {w.contribution:+.2f}" for w in why.words[::-1] if w.contribution < 0
        ],
        f"Not from words ({why.unexplained_share:.0%})": [
            f"{name} {value:+.2f}" for name, value in why.others.items()
        ],
        "Attention": [f"{e.kind} {e.number + 1} {e.attention:.0%}" for e in why.hyperedges],
        "Nearest training texts": [f"row {n.row} ({n.label})" for n in why.neighbors],
    }
    for title, items in lists.items():
        if items:
            out.append(printable(f"\n{title}: {', '.join(items[:_LISTED])}"))
    return out

"""Pages that need no other file, and in which users' text stays text."""

import html
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pyg_stc.io.writing import printable

if TYPE_CHECKING:
    from pyg_stc.explain.explanation import Explanation

_LISTED = 8
# Blue and orange, and a second cue in the underline, suit colour-blind readers.
_STYLE = """
.stc { --for: 0 114 178; --against: 230 159 0; max-width: 48rem; margin: auto;
  font: 16px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
@media (prefers-color-scheme: dark) { .stc { --for: 50 150 230; --against: 200 120 0; } }
.stc h1 { font-size: 1.5em; margin: 0; } .stc h2 { font-size: 1.1em; margin: 1.4em 0 .3em; }
.stc .text { white-space: pre-wrap; line-height: 1.9; padding: .8em; border: 1px solid #8886;
  border-radius: 6px; }
.stc mark { color: inherit; border-radius: 3px; background: rgb(var(--hue) / var(--level, .45)); }
.stc .for { --hue: var(--for); }
.stc .against { --hue: var(--against); }
.stc mark.against { text-decoration: underline dotted; text-underline-offset: .25em; }
.stc table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
.stc td, .stc th { padding: .2em .5em .2em 0; text-align: left; border-bottom: 1px solid #8883; }
.stc th, .stc .number { overflow-wrap: normal; }
.stc .bar { display: inline-block; height: .75em; margin-right: .4em; background: rgb(var(--hue)); }
.stc img { max-width: 100%; border-radius: 6px; }
"""


class Markup(str):
    """Text that is HTML already."""


def escape(value: object) -> str:
    if isinstance(value, Markup):
        return value
    return html.escape(printable(str(value).replace("\r\n", "\n")))


def fragment(body: str) -> str:
    return f'<style>{_STYLE}</style><div class="stc">{body}</div>'


def page(title: str, body: str) -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f"<title>{escape(title)}</title></head>"
        f'<body style="margin: 1rem">{fragment(body)}</body></html>\n'
    )


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Nothing, if there are no rows."""
    body = "".join(
        f"<tr>{''.join(f'<td><bdi>{escape(cell)}</bdi></td>' for cell in row)}</tr>" for row in rows
    )
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    return body and f"<h2>{escape(title)}</h2><table><tr>{head}</tr>{body}</table>"


def _side(value: float) -> str:
    return "for" if value > 0 else "against"


def _bar(value: float, top: float, caption: str) -> Markup:
    width = 7 * abs(value) / top if top else 0
    bar = f'<span class="bar {_side(value)}" style="width: {width:.2f}em"></span>'
    return Markup(f'<span style="white-space: nowrap">{bar}{caption}</span>')


def _marked_text(why: "Explanation") -> str:
    pieces = why._pieces()
    top = max((abs(level) for _, level in pieces), default=0)

    def mark(piece: str, level: float) -> str:
        if abs(level) <= 0.03 * top:
            return escape(piece)
        style = f"--level: {0.06 + 0.54 * abs(level) / top:.2f}"
        tag = f'<mark class="{_side(level)}" style="{style}" title="{level:+.3f}">'
        return f"{tag}{escape(piece)}</mark>"

    return f'<p class="text" dir="auto">{"".join(mark(*piece) for piece in pieces)}</p>'


def explanation(why: "Explanation") -> str:
    label = f"<bdi>{escape(why.label)}</bdi>"
    rival = "against it" if why.rival is None else f"for <bdi>{escape(why.rival)}</bdi>"
    strongest = sorted(why.words, key=lambda word: -abs(word.contribution))[:_LISTED]
    parts = [(word.word, word.contribution) for word in why.words if word in strongest]
    top = max((abs(value) for _, value in [*parts, *why.others.items()]), default=0)
    likeliest = sorted(why.probabilities.items(), key=lambda item: -item[1])[:_LISTED]
    hyperedges = [
        (
            f"{edge.kind} {edge.number + 1}",
            ", ".join(sorted(edge.words, key=lambda word: -edge.words[word])[:3]),
            f"{edge.attention:.0%}",
        )
        for edge in why.hyperedges[:_LISTED]
    ]
    return "".join([
        f"<h1>{label}, {why.probability:.1%}</h1>",
        f'<p>Words that speak <mark class="for">for {label}</mark> or '
        f'<mark class="against">{rival}</mark>:</p>',
        _marked_text(why),
        table(
            "Strongest words",
            ["Word", "Added to the log-odds"],
            [(word, _bar(value, top, f"{value:+.2f}")) for word, value in parts],
        ),
        table(
            f"Not from words: {why.unexplained_share:.0%} of the evidence",
            ["Source", "Added to the log-odds"],
            [(name, _bar(value, top, f"{value:+.2f}")) for name, value in why.others.items()],
        ),
        table(
            "Likeliest labels",
            ["Label", "Probability"],
            [(name, _bar(share, 1, f"{share:.1%}")) for name, share in likeliest],
        ),
        table("Where the graph looked", ["Hyperedge", "Top words", "Attention"], hyperedges),
        table(
            "Nearest training texts",
            ["Row", "Label", "Similarity"],
            [(near.row, near.label, f"{near.similarity:.2f}") for near in why.neighbors],
        ),
    ])  # fmt: skip

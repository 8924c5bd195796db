"""Why a text got its label."""

from dataclasses import dataclass, field
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from rich.text import Text

from pyg_stc._utils.atomic import replacing
from pyg_stc.explain import html
from pyg_stc.explain.evidence import Hyperedge, Link, Neighbor, Word
from pyg_stc.io.writing import printable

_ON_PAGE, _IN_TERMINAL = 8, 5  # items of each list
_FAINT = 0.2  # of the strongest word; a terminal leaves weaker ones plain
_FOR, _AGAINST = "black on sky_blue1", "underline black on orange1"


@dataclass(frozen=True, repr=False)
class Explanation:
    """A prediction and its evidence. It shows itself in a notebook, with ``print``, and in colour
    with ``rich.print``.

    The words' contributions and ``others`` add up to ``margin``.

    Attributes:
        text: The text, into which all spans point.
        label: The label that is explained.
        rival: The likeliest other label, or ``None`` where a text may have several.
        probabilities: Each label's probability.
        margin: The log-odds of ``label`` against ``rival``, or else against its absence.
        words: The distinct words, from the strongest for ``label`` to the strongest against it.
        others: What no word accounts for: ``"bias"``, and where they apply ``"encoder"``,
            ``"links"``, ``"neighbors"`` in the text graph, ``"punctuation"``, and a user's model's
            ``"remainder"``.
        hyperedges: HyperGAT's hyperedges, the most attended first.
        neighbors: SimpleSTC's nearest training texts, the nearest first.
        links: The row's known link values, the strongest first. They add up to ``others["links"]``.
    """

    text: str
    label: Any
    rival: Any
    probabilities: dict[Any, float]
    margin: float
    words: list[Word]
    others: dict[str, float]
    hyperedges: list[Hyperedge]
    neighbors: list[Neighbor]
    links: list[Link] = field(default_factory=list)

    @property
    def probability(self) -> float:
        """That of ``label``."""
        return self.probabilities[self.label]

    @property
    def unexplained_share(self) -> float:
        """The size of ``others``, as a share of the sizes of all contributions."""
        others = sum(map(abs, self.others.values()))
        total = others + sum(abs(word.contribution) for word in self.words)
        return others / total if total else 0.0

    def to_html(self) -> str:
        """One page that needs no other file and no network."""
        return self._html(f"Why {self.label}")

    def save(self, path: str | PathLike[str]) -> None:
        """Write ``to_html`` to a file.

        Args:
            path: The file, which is replaced if it exists.
        """
        with replacing(Path(path)) as file:
            file.write(self.to_html().encode())

    def _html(self, title: str | None) -> str:
        ranked = sorted(self.words, key=lambda word: -abs(word.contribution))[:_ON_PAGE]
        strongest = [word for word in self.words if word in ranked]
        values = {"why": self, "pieces": self._pieces(), "strongest": strongest, "listed": _ON_PAGE}
        return html.render("explanation.html", title, **values)

    def _pieces(self) -> list[tuple[str, float, float]]:
        """Cut the text into pieces, each with its contribution and that over the largest one."""
        change = np.zeros(len(self.text) + 1)
        cuts = {0, len(self.text)}
        for word in self.words:
            for start, end in word.spans:
                change[[start, end]] += np.array([1, -1]) * word.contribution / len(word.spans)
                cuts |= {start, end}
        level = change.cumsum().round(9)
        strength = abs(level) / (abs(level).max() or 1)
        return [
            (self.text[a:b], float(level[a]), float(strength[a])) for a, b in pairwise(sorted(cuts))
        ]

    def _repr_html_(self) -> str:
        return self._html(None)

    def __rich__(self) -> Text:
        rival = (
            ""
            if self.rival is None
            else f", against {self.rival} ({self.probabilities[self.rival]:.1%})"
        )
        out = Text(printable(f"{self.label} ({self.probability:.1%}){rival}\n\n"), "")
        for piece, level, strength in self._pieces():
            style = "" if strength <= _FAINT else _FOR if level > 0 else _AGAINST
            out.append(printable(piece), style)
        out.append("\n")
        lists = {
            "For": [f"{w.word} {w.contribution:+.2f}" for w in self.words if w.contribution > 0],
            "Against": [
                f"{w.word} {w.contribution:+.2f}" for w in self.words[::-1] if w.contribution < 0
            ],
            f"Not from words ({self.unexplained_share:.0%})": [
                f"{name} {value:+.2f}" for name, value in self.others.items()
            ],
            "Attention": [f"{e.kind} {e.number + 1} {e.attention:.0%}" for e in self.hyperedges],
            "Nearest training texts": [f"row {n.row} ({n.label})" for n in self.neighbors],
        }
        for title, items in lists.items():
            if items:
                out.append(printable(f"\n{title}: {', '.join(items[:_IN_TERMINAL])}"))
        for link in self.links[:_IN_TERMINAL]:
            line = f"{link.column} {link.value!r:.60}: {link.summary} ({link.contribution:+.2f})"
            out.append(printable(f"\nLink {line}"))
        return out

    def __repr__(self) -> str:
        return self.__rich__().plain

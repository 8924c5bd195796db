"""Why a text got its label."""

from dataclasses import dataclass
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from rich.text import Text

from pyg_stc.explain import html, terminal
from pyg_stc.explain.evidence import Hyperedge, Neighbor, Word
from pyg_stc.io.writing import replacing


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
            ``"neighbors"`` in the text graph, and ``"punctuation"``.
        hyperedges: HyperGAT's hyperedges, the most attended first.
        neighbors: SimpleSTC's nearest training texts, the nearest first.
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
        return html.page(f"Why {self.label}", html.explanation(self))

    def save(self, path: str | PathLike[str]) -> None:
        """Write ``to_html`` to a file."""
        with replacing(Path(path)) as file:
            file.write(self.to_html().encode())

    def _pieces(self) -> list[tuple[str, float]]:
        """The text in pieces, each with the contribution of the words that stand there."""
        change = np.zeros(len(self.text) + 1)
        cuts = {0, len(self.text)}
        for word in self.words:
            for start, end in word.spans:
                change[[start, end]] += np.array([1, -1]) * word.contribution / len(word.spans)
                cuts |= {start, end}
        level = change.cumsum().round(9)
        return [(self.text[a:b], float(level[a])) for a, b in pairwise(sorted(cuts))]

    def _repr_html_(self) -> str:
        return html.fragment(html.explanation(self))

    def __rich__(self) -> Text:
        return terminal.render(self)

    def __repr__(self) -> str:
        return terminal.render(self).plain

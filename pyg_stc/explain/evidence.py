"""The parts of an explanation."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyg_stc.text.rules import Located

Span = tuple[int, int]


@dataclass(frozen=True)
class Word:
    """A distinct word of the text.

    Attributes:
        word: As the tokenizer gives it.
        spans: ``text[start:end]`` is each place where it stands.
        contribution: What all those places add to the margin; negative if they speak against it.
        attention: Its share of HyperGAT's node-level attention, or ``None`` in another model.
    """

    word: str
    spans: tuple[Span, ...]
    contribution: float
    attention: float | None


@dataclass(frozen=True)
class Hyperedge:
    """A hyperedge in HyperGAT's last layer. Attention is averaged over the heads.

    Attributes:
        kind: ``"sentence"``, ``"topic"``, ``"window"`` or a kind of your own.
        number: Which one of its kind it is, counting from 0.
        span: Where a sentence stands in the text, and ``None`` for other kinds.
        attention: Its share of the edge-level attention, with words weighted as in pooling.
        words: The node-level attention on each of its words, which adds up to 1.
    """

    kind: str
    number: int
    span: Span | None
    attention: float
    words: dict[str, float]


@dataclass(frozen=True)
class Neighbor:
    """A training text that is near in SimpleSTC's text graph.

    Attributes:
        row: Its place in the ``X`` given to ``fit``, or its line in the command line's file.
        label: Its label, or its list of labels.
        similarity: The cosine of the two texts.
    """

    row: int
    label: Any
    similarity: float


@dataclass(frozen=True)
class Link:
    """A value that the row shares with training rows.

    Attributes:
        column: The link's column, or its columns joined by ``+``.
        value: The value, as the explained row has it.
        label: The commonest label of those rows. With several labels a text, the explained one.
        count: How many of them have that label.
        num_labelled: How many of them have any label.
        num_unlabeled: How many have none, and count by what the model guesses for them.
        contribution: What the value adds to the margin.
    """

    column: str
    value: str
    label: Any
    count: int
    num_labelled: int
    num_unlabeled: int
    contribution: float

    @property
    def summary(self) -> str:
        """Such as ``"14 of 15 rows are billing"``."""
        further = f"{self.num_unlabeled:,} unlabelled row{'s' * (self.num_unlabeled != 1)}"
        if not self.num_labelled:
            return f"{further}, by the model's guess"
        rows = "row is" if self.num_labelled == 1 else "rows are"
        known = f"{self.count:,} of {self.num_labelled:,} {rows} {self.label}"
        return known + f", beside {further}" * bool(self.num_unlabeled)


@dataclass
class Evidence:
    """What one scorer adds to a margin. Its neighbours and links have class ids as their labels."""

    tokens: NDArray[np.float64]  # a contribution for each token
    others: dict[str, float]
    attention: NDArray[np.float64] | None = None
    hyperedges: list[Hyperedge] = field(default_factory=list)
    neighbors: list[Neighbor] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    def add(self, other: "Evidence") -> "Evidence":
        self.tokens += other.tokens
        self.links += other.links
        for name, value in other.others.items():
            self.others[name] = self.others.get(name, 0.0) + value
        return self

    def placed(
        self, tokens: list[Located], places: list[int]
    ) -> tuple[list[Word], list[Hyperedge]]:
        """``places`` tells where each character that was read stands in the whole text."""

        def moved(start: int, end: int) -> Span:
            return (places[start], places[end - 1] + 1) if end > start else (start, end)

        words = self._words([Located(form, *moved(*span)) for form, *span in tokens])
        return words, [replace(x, span=x.span and moved(*x.span)) for x in self.hyperedges]

    def _words(self, tokens: list[Located]) -> list[Word]:
        places: dict[str, list[int]] = {}
        for place, token in enumerate(tokens):
            places.setdefault(token.form, []).append(place)
        words = [
            Word(
                form,
                tuple((tokens[at].start, tokens[at].end) for at in found if tokens[at].end),
                float(self.tokens[found].sum()),
                None if self.attention is None else float(self.attention[found].sum()),
            )
            for form, found in places.items()
        ]
        return sorted(words, key=lambda word: -word.contribution)

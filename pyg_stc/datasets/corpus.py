"""A benchmark's raw strings."""

from collections.abc import Iterable
from typing import NamedTuple


class Corpus(NamedTuple):
    """Each list has one item per text. ``splits`` holds ``"train"`` or ``"test"``."""

    texts: list[str]
    labels: list[str]
    splits: list[str]

    @classmethod
    def _of(cls, rows: Iterable[tuple[str, str, str]]) -> "Corpus":
        columns = [list(column) for column in zip(*rows, strict=True)]
        if not columns:
            raise ValueError("it holds no texts in the expected layout")
        return cls(*columns)

    def select(self, split: str) -> "Corpus":
        """The rows of ``"train"``, ``"test"`` or ``"all"``."""
        rows = [row for row, name in enumerate(self.splits) if split in (name, "all")]
        return Corpus(*([column[row] for row in rows] for column in self))

"""What the papers' datasets share."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from pyg_stc._downloads.fetching import Download, Root, cache_folder, fetch, reading
from pyg_stc.datasets import builders
from pyg_stc.datasets.builders import Builder
from pyg_stc.datasets.corpus import Corpus
from pyg_stc.datasets.splits import holdout_split
from pyg_stc.datasets.text_dataset import TextDataset, Transform
from pyg_stc.text.inputs import check_choice

TEXT_GCN = (
    "https://raw.githubusercontent.com/yao8839836/text_gcn/962223652e9bb164ac2d83cd09fc7b8845ce860b"
)
STCKA = (
    "https://raw.githubusercontent.com/AIRobotZhang/STCKA/f89df1ef44fe7f808ba077b3e9e90c6bd29d39f8"
)


class Benchmark(TextDataset):
    """A published corpus as hypergraphs. The builder is fitted on its training split alone.

    Args:
        root: The folder for downloads and graphs; by default the cache folder.
        split: ``"train"``, ``"test"`` or ``"all"``.
        builder: As in ``TextDataset``.
        transform: Applied to each graph as it is read.
    """

    labels: list[str]
    _folder: ClassVar[str]  # under root
    _sources: ClassVar[tuple[Download, ...]]

    def __init__(
        self,
        root: Root = None,
        split: str = "train",
        *,
        builder: Builder | None = None,
        transform: Transform = None,
    ) -> None:
        check_choice(("train", "test", "all"), split=split)
        corpus, folder = self._corpus(root), cache_folder(root) / self._folder / "processed"
        fitted = builders.fitted(builder, corpus.select("train").texts, folder)
        texts, labels, _ = corpus.select(split)
        self._set(texts, labels, fitted, sorted(set(corpus.labels)), folder, transform)
        self.split = split

    @classmethod
    def read(cls, root: Root = None) -> Corpus:
        """All ``texts``, ``labels`` and ``splits``, without building any graph."""
        folder = cache_folder(root) / cls._folder / "raw"
        paths = [fetch(source, folder) for source in cls._sources]
        with reading(*paths):
            return cls._parse(paths)

    def _corpus(self, root: Root) -> Corpus:
        return self.read(root)

    @classmethod
    @abstractmethod
    def _parse(cls, paths: list[Path]) -> Corpus: ...


def with_own_split(rows: Sequence[tuple[str, str]]) -> Corpus:
    """For a corpus with no standard split: a fixed fifth of each class is for testing."""
    corpus = Corpus._of((text, label, "train") for text, label in rows)
    for row in holdout_split(corpus.texts, np.array(corpus.labels), 0.2, seed=0, near=False)[1]:
        corpus.splits[row] = "test"
    return corpus


def lines_of(data: bytes) -> list[str]:
    """Cut at line ends only: ``str.splitlines`` also cuts at characters that texts hold."""
    return [line.decode("utf-8-sig") for line in data.splitlines() if line.strip()]

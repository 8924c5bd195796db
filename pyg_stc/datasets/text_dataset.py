"""Texts as a PyG dataset of graphs."""

import copy
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Dataset, HeteroData

from pyg_stc._downloads.fetching import Root
from pyg_stc.data.packed import PackedHypergraphs
from pyg_stc.datasets import builders
from pyg_stc.datasets.builders import Builder
from pyg_stc.datasets.labels import as_labels, class_ids
from pyg_stc.graphs.any_builder import Graph
from pyg_stc.text.inputs import as_texts

Transform = Callable[[Any], Any] | None


class TextDataset(Dataset):  # type: ignore[misc]
    """Your own texts as one graph each, by default a ``Hypergraph``, for PyG's ``DataLoader``.

    Args:
        texts: Raw strings.
        labels: One per text, or ``None``. A graph's ``y`` is its label's place in ``classes``.
        train: For validation or test texts, the training dataset, whose fitted builder and classes
            they share. Without it, these are the training texts.
        builder: Anything with ``fit(texts)``, and a ``transform(texts)`` that gives a ``Data`` or
            ``HeteroData`` for each text. A copy of it is fitted on the training texts.
            ``TextGraphBuilder`` joins each text to its word graph, and ``WordGraphBuilder`` to
            that of the training texts.
        root: A folder in which to keep the graphs of a ``HypergraphBuilder`` for next time.
        transform: Applied to each graph as it is read.

    Attributes:
        builder: The fitted builder.
        classes: The labels, sorted.
    """

    def __init__(
        self,
        texts: Iterable[str],
        labels: Iterable[Any] | None = None,
        *,
        train: "TextDataset | None" = None,
        builder: Builder | None = None,
        root: Root = None,
        transform: Transform = None,
    ) -> None:
        if train is not None and builder is not None:
            raise ValueError(
                "builder and train were both given, but these texts must share the builder of "
                "train. Pass builder to the training dataset only."
            )
        texts = as_texts(texts, "texts")
        checked = None if labels is None else as_labels(labels, len(texts), "labels").tolist()
        folder = None if root is None else Path(root).expanduser() / "processed"
        if train is None:
            fitted = builders.fitted(builder, texts, folder)
            self._set(texts, checked, fitted, sorted(set(checked or [])), folder, transform)
        else:
            self._set(texts, checked, train.builder, train.classes, folder, transform)

    def _set(
        self, texts: list[str], labels: list[Any] | None, builder: Any,
        classes: list[Any], folder: Path | None, transform: Transform,
    ) -> None:  # fmt: skip
        super().__init__(None if folder is None else str(folder.parent), transform)
        self.builder: Any = builder
        self.classes: list[Any] = classes
        self._texts, self._labels = texts, labels
        self._y = None if labels is None else torch.from_numpy(class_ids(labels, classes, "labels"))
        self._graphs = builders.built(builder, texts, folder)

    @property
    def texts(self) -> list[str]:
        """The raw strings, in the order of the graphs, also after slicing or shuffling."""
        return [self._texts[row] for row in self.indices()]

    @property
    def labels(self) -> list[Any] | None:
        return None if self._labels is None else [self._labels[row] for row in self.indices()]

    @property
    def y(self) -> Tensor | None:
        return None if self._y is None else self._y[np.asarray(self.indices(), dtype=np.int64)]

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def num_words(self) -> int:
        """What a model's ``num_words`` should be, if the builder has a vocabulary."""
        if hasattr(self.builder, "num_words_"):
            return int(self.builder.num_words_)
        return len(self.builder.words_)

    def len(self) -> int:
        return len(self._texts)

    def get(self, idx: int) -> Graph:
        graphs = self._graphs
        graph: Graph = (
            graphs.copy_of(int(idx))
            if isinstance(graphs, PackedHypergraphs)
            else copy.copy(graphs[idx])
        )
        if self._y is not None:
            graph.y = self._y[idx].reshape(1).clone()
            is_hetero = isinstance(graph, HeteroData)
            if is_hetero and "text" in graph.node_types and graph["text"].num_nodes == 1:
                graph["text"].y = graph.y
        return graph

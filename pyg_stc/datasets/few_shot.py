"""A few labels a class, as SimpleSTC's graphs."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch_geometric.data import Dataset, HeteroData

from pyg_stc.datasets.labels import as_labels, class_ids
from pyg_stc.datasets.splits import k_shot_split
from pyg_stc.graphs import TextGraphBuilder, WordGraph, WordGraphBuilder
from pyg_stc.graphs.word_graph_builder import Pool, open_pool
from pyg_stc.text.inputs import as_texts


class Labelled(Protocol):
    @property
    def texts(self) -> Sequence[str]: ...
    @property
    def labels(self) -> Sequence[Any] | None: ...


class FewShotDataset(Dataset):  # type: ignore[misc]
    """Three ``HeteroData`` for ``SimpleSTC``: training, validation and test.

    The texts are drawn by ``k_shot_split``, and their classes are ``data["text"].y``. The three
    share one word graph, so do not batch them.

    Args:
        source: Anything with ``texts`` and ``labels``: a dataset, or what its ``read`` or
            ``read_texts`` returns. The paper draws from a whole corpus.
        k: Training texts a class, and as many for validation.
        pool: Texts, a file, ``"wikitext-103"``, a ``WordGraph`` or the folder of a saved one. By
            default, the training texts.
        random_state: Seeds the draw.
        **settings: For ``TextGraphBuilder``, such as ``vectors``.

    Attributes:
        train, validation, test: The three items.
        rows: For each item, the places of its texts in ``source``.
        builder: The ``TextGraphBuilder``, fitted on the training texts.
        classes: The labels, sorted.
    """

    def __init__(
        self,
        source: Labelled,
        k: int = 20,
        *,
        pool: Pool | WordGraph | None = None,
        random_state: int | None = 0,
        **settings: Any,
    ) -> None:
        super().__init__()
        if not isinstance(getattr(source, "labels", None), Sequence):
            raise ValueError(
                f"source is {source!r:.60}, which has no labels. Pass Snippets.read(root), a "
                "dataset, or read_texts of a file with a label column."
            )
        texts = as_texts(source.texts, "texts")
        labels = as_labels(source.labels, len(texts), "labels").tolist()
        self.classes = sorted(set(labels))
        self.rows = k_shot_split(texts, labels, k, random_state=random_state)
        parts = [[texts[row] for row in rows] for rows in self.rows]
        graph = open_pool(parts[0] if pool is None else pool)
        graph = graph if isinstance(graph, WordGraph) else WordGraphBuilder().build(graph)
        self.builder = TextGraphBuilder(graph, random_state=random_state, **settings).fit(parts[0])
        self._items = [self.builder.transform(part) for part in parts]
        y = class_ids(labels, self.classes)
        for data, rows in zip(self._items, self.rows, strict=True):
            data["text"].y = torch.from_numpy(y[rows])
        self.train, self.validation, self.test = self._items

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def num_words(self) -> int:
        return self.builder.num_words_

    def len(self) -> int:
        return len(self._items)

    def get(self, idx: int) -> HeteroData:
        return self._items[idx]

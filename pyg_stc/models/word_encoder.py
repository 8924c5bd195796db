"""SimpleSTC's two word layers (equation 2)."""

import weakref
from typing import Any

import torch
from torch import Tensor, nn

from pyg_stc.nn import WordGraphConv
from pyg_stc.ops import Incidence
from pyg_stc.ops.graph_store import StoredGraph, find, hold
from pyg_stc.ops.incidence import from_layout, layout
from pyg_stc.ops.torch_internals import is_traced
from pyg_stc.ops.waits import can_read


class WordEncoder(nn.Module):
    """``(C + I) ReLU((C + I) W1) W2``, with the second layer only for the words asked for."""

    def __init__(self, num_words: int, channels: int, backend: str | None) -> None:
        super().__init__()
        self.num_words = num_words
        self.first = WordGraphConv(num_words, channels, backend)
        self.second = WordGraphConv(channels, channels, backend)
        self.has_fixed_graph = False  # a promise of the caller, which saves comparing it each time
        self._recent: list[tuple[weakref.ref[Incidence], Tensor, Incidence, Tensor]] = []

    def forward(self, edge_index: Tensor, edge_weight: Tensor, words: Tensor | None) -> Tensor:
        """Embeddings for ascending ``words``, or for all. Ids from ``num_words`` on get zeros."""
        graph = self._sort(edge_index, edge_weight)
        hidden = self.first(None, graph, edge_weight).relu_()
        if words is None:
            table: Tensor = self.second(hidden, graph, edge_weight)
            return table
        inside = words[words < self.num_words]
        into_words, entries = self._edges_into(inside, graph)
        out = self.second(hidden, into_words, edge_weight.index_select(0, entries), inside)
        return nn.functional.pad(out, (0, 0, 0, len(words) - len(inside)))

    def _sort(self, edge_index: Tensor, edge_weight: Tensor) -> Incidence:
        size = (self.num_words, self.num_words)
        if is_traced():  # its tensors must not outlive the call
            return Incidence(edge_index, size)
        stored = find(edge_index, is_unchanged=self.has_fixed_graph)
        hold(stored, self, None)
        if edge_weight.requires_grad or not (self.has_fixed_graph or can_read(edge_weight)):
            return stored.incidence(size)
        graph, weight = stored.once(("words", size), lambda: _sort_once(stored, edge_weight, size))
        is_valid = weight is None or weight.equal(edge_weight)
        return graph if is_valid else stored.incidence(size)

    def _edges_into(self, words: Tensor, graph: Incidence) -> tuple[Incidence, Tensor]:
        """The edges into ``words``, with places in it as targets, and their places in the graph."""
        for whole, seen, part, entries in self._recent:
            if whole() is graph and seen.equal(words):
                return part, entries
        ptr, table, _ = layout(graph)[0]
        with torch.inference_mode(False):
            lengths = (ptr[words + 1] - ptr[words]).long()
            target = torch.repeat_interleave(lengths)
            shift = ptr[words] - (lengths.cumsum(0) - lengths)
            slots = torch.arange(len(target), device=words.device) + shift[target]
            edges = torch.stack([table[0][slots].long(), target])
            part, entries = Incidence(edges, (len(ptr) - 1, len(words))), table[2][slots]
        if not is_traced():  # the words of training and of validation
            self._recent = [*self._recent[-1:], (weakref.ref(graph), words, part, entries)]
        return part, entries

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_recent": []}


def _sort_once(
    stored: StoredGraph, weight: Tensor, size: tuple[int, int]
) -> tuple[Incidence, Tensor | None]:
    """A symmetric graph is its own transpose, so backward too reads the weights in order.

    That holds only for these weights, which are then returned beside it.
    """
    graph = Incidence(stored.index, size)
    rows, columns = layout(graph)
    if rows.table[:2].equal(columns.table[:2]) and weight[rows.entry].equal(weight[columns.entry]):
        return from_layout(rows, rows), weight.clone()
    return graph, None

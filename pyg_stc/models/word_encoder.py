"""SimpleSTC's two word layers (equation 2)."""

from typing import Any

import torch
from torch import Tensor, nn

from pyg_stc.nn import WordGraphConv
from pyg_stc.ops import Incidence
from pyg_stc.ops.incidence import from_layout, layout


class WordEncoder(nn.Module):
    """``(C + I) ReLU((C + I) W1) W2``, with the second layer only for the words asked for."""

    def __init__(self, num_words: int, channels: int, backend: str | None) -> None:
        super().__init__()
        self.num_words = num_words
        self.first = WordGraphConv(num_words, channels, backend)
        self.second = WordGraphConv(channels, channels, backend)
        self._sorted: _SortedGraph | None = None

    def forward(self, edge_index: Tensor, edge_weight: Tensor, words: Tensor | None) -> Tensor:
        """Embeddings for ascending ``words``, or for all. Ids from ``num_words`` on get zeros."""
        if self._sorted is None or not self._sorted.describes(edge_index, edge_weight):
            self._sorted = _SortedGraph(edge_index, edge_weight, self.num_words)
        hidden = self.first(None, self._sorted.whole, edge_weight).relu_()
        if words is None:
            table: Tensor = self.second(hidden, self._sorted.whole, edge_weight)
            return table
        inside = words[words < self.num_words]
        into_words, entries = self._sorted.edges_into(inside)
        out = self.second(hidden, into_words, edge_weight.index_select(0, entries), inside)
        return nn.functional.pad(out, (0, 0, 0, len(words) - len(inside)))

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_sorted": None}


class _SortedGraph:
    """A word graph sorted once, since it is large and the same in every step."""

    def __init__(self, edge_index: Tensor, edge_weight: Tensor, num_words: int) -> None:
        self._tensors = edge_index, edge_weight  # held, so that their ids stay theirs
        self._stamp = _stamp(*self._tensors)
        # Torch counts no writes to a tensor made in inference mode, so those are compared.
        self._copies = [(x, x.clone()) for x in self._tensors if x.is_inference()]
        with torch.inference_mode(False):  # training may use it later
            self.whole = Incidence(edge_index, (num_words, num_words))
        rows, columns = layout(self.whole)
        if (
            not edge_weight.requires_grad
            and rows.table[:2].equal(columns.table[:2])
            and edge_weight[rows.entry].equal(edge_weight[columns.entry])
        ):
            # A symmetric graph is its own transpose, so backward too reads the weights in order.
            self.whole = from_layout(rows, rows)
        self._recent: list[tuple[Tensor, Incidence, Tensor]] = []

    def describes(self, edge_index: Tensor, edge_weight: Tensor) -> bool:
        is_same = _stamp(edge_index, edge_weight) == self._stamp
        return is_same and all(tensor.equal(copy) for tensor, copy in self._copies)

    def edges_into(self, words: Tensor) -> tuple[Incidence, Tensor]:
        """The edges into ``words``, with places in it as targets, and their places in the graph."""
        for seen, part, entries in self._recent:
            if seen.equal(words):
                return part, entries
        ptr, table, _ = layout(self.whole)[0]
        with torch.inference_mode(False):
            lengths = (ptr[words + 1] - ptr[words]).long()
            target = torch.repeat_interleave(lengths)
            shift = ptr[words] - (lengths.cumsum(0) - lengths)
            slots = torch.arange(len(target), device=words.device) + shift[target]
            edges = torch.stack([table[0][slots].long(), target])
            part, entries = Incidence(edges, (len(ptr) - 1, len(words))), table[2][slots]
        self._recent = [*self._recent[-1:], (words, part, entries)]  # training and validation
        return part, entries


def _stamp(*tensors: Tensor) -> list[tuple[int, int, bool]]:
    """Changes when a tensor is replaced, written to, or made to need a gradient."""
    return [(id(x), 0 if x.is_inference() else x._version, x.requires_grad) for x in tensors]

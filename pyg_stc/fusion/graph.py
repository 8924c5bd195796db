"""The graph of a call, and what is worked out once for as long as layers keep getting it."""

from collections.abc import Callable, Hashable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from pyg_stc.ops import Incidence
from pyg_stc.ops.cache import is_equal
from pyg_stc.ops.incidence import layout

T = TypeVar("T")
_latest: "WeakValueDictionary[Hashable, Graph]" = WeakValueDictionary()  # shared between layers


class Graph:
    """A copy of an ``edge_index``. Its two rows are the sides 0 and 1."""

    def __init__(self, edge_index: Tensor) -> None:
        with torch.inference_mode(False):  # training may use it later
            self.edge_index = edge_index.clone()
        self.key, self.device = _key(edge_index), edge_index.device
        self.num_edges = edge_index.shape[1]
        self._known: dict[Hashable, Any] = {}

    def incidence(self, counts: tuple[int, int], into: int) -> Incidence:
        """With the side ``into`` as the targets."""
        inc = self._once(counts, lambda: Incidence(self.edge_index, counts))
        return inc if into == 1 else inc.t()

    def least_count(self, side: int) -> int:
        return self._once(("count", side), lambda: int(self.edge_index[side].max()) + 1)

    def degrees(self, counts: tuple[int, int], side: int) -> Tensor:
        by_node = layout(self.incidence(counts, side))[0]
        return self._once(("degrees", counts, side), by_node.ptr.diff)

    def unused_nodes(self, counts: tuple[int, int], side: int) -> Tensor:
        degrees = self.degrees(counts, side)
        return self._once(("unused", counts, side), lambda: (degrees == 0).nonzero()[:, 0])

    def blocks(self, counts: tuple[int, int], side: int, count: int) -> list["Block"]:
        """About ``count`` parts of equal size. All of a node's edges on ``side`` are in one."""
        return self._once(("blocks", counts, side, count), lambda: self._cut(counts, side, count))

    def _cut(self, counts: tuple[int, int], side: int, count: int) -> list["Block"]:
        by_node, step = layout(self.incidence(counts, side))[0], -(-self.num_edges // count)
        cuts = sorted({0, self.num_edges, *by_node.ptr[by_node.row[::step].long()].tolist()})
        blocks = []
        for start, stop in pairwise(cuts):
            edges = by_node.entry[start:stop].long()
            ends, nodes = self.edge_index.index_select(1, edges).long(), list[Tensor | None]()
            for own, row in enumerate(ends):
                used, numbers = row.unique(return_inverse=True)
                is_few = (
                    own == side or 4 * len(used) < counts[own]
                )  # or copying their rows is waste
                nodes.append(used if is_few else None)
                ends[own] = numbers if is_few else row
            sizes = [
                n if used is None else len(used) for n, used in zip(counts, nodes, strict=True)
            ]
            blocks.append(Block(Graph(ends), sizes, nodes, edges))
        return blocks

    def _once(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._known:
            with torch.inference_mode(False):
                self._known[key] = compute()
        known: T = self._known[key]
        return known


class Block(NamedTuple):
    """A part of a graph, renumbered, with the whole graph's numbers of its nodes and edges."""

    graph: Graph
    counts: list[int]  # of each side's nodes
    nodes: list[Tensor | None]  # None for a side that keeps all its nodes
    edges: Tensor


def find_graph(edge_index: Tensor, recent: Iterable[Graph]) -> Graph:
    """By content, since a layer that adds self-loops makes a new tensor on every call."""
    key = _key(edge_index)
    for graph in dict.fromkeys([*recent, _latest.get(key)]):
        if graph is not None and graph.key == key and is_equal(graph.edge_index, edge_index):
            return graph
    _latest[key] = new = Graph(edge_index)
    return new


def _key(edge_index: Tensor) -> Hashable:
    return edge_index.shape, edge_index.dtype, edge_index.device

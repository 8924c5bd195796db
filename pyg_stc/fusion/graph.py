"""What a trace asks of its graph. Each answer is worked out once, and kept in the store."""

from collections.abc import Callable, Hashable
from functools import reduce
from itertools import pairwise
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from pyg_stc.fusion.expression import require
from pyg_stc.ops import Incidence
from pyg_stc.ops.generated import three_sides
from pyg_stc.ops.graph_store import StoredGraph
from pyg_stc.ops.incidence import layout, without_waiting
from pyg_stc.ops.segments import Segments
from pyg_stc.ops.waits import can_read

T = TypeVar("T")
_MOST_SIDES = 8


class Block(NamedTuple):
    """A part of a graph, renumbered, with the whole graph's numbers of its nodes and edges."""

    graph: StoredGraph
    counts: list[int]
    nodes: list[Tensor | None]  # None for a side that keeps all its nodes
    edges: Tensor


def ends_of(stored: StoredGraph) -> list[list[int]]:
    """The lowest and the highest number in each row of an index."""
    rows = torch.atleast_2d(stored.index)
    return stored.once("ends", lambda: torch.stack([rows.amin(1), rows.amax(1)], 1).tolist())


class TracedGraph:
    """Its *sides* are the indices that have a number for each edge, and their values are nodes.

    Under ``propagate``, the sides 0 and 1 are the rows of ``edge_index``. Any other index, such as
    the edges' types, becomes a side when it is first used.
    """

    def __init__(self, stored: StoredGraph, counts: list[int] | None = None) -> None:
        index = stored.index
        self.device, self.num_edges, self.can_read = index.device, index.shape[-1], can_read(index)
        self.indices = list(torch.atleast_2d(index))
        self._stored = [stored] * len(self.indices)  # of each side
        self._counts: dict[int, int] = dict(enumerate(counts or []))

    def side_for(self, stored: StoredGraph) -> int:
        """For an index of one dimension."""
        if stored not in self._stored:
            require(len(self._stored) < _MOST_SIDES and ends_of(stored)[0][0] >= 0)
            self._stored.append(stored)
            self.indices.append(stored.index)
        return self._stored.index(stored)

    def side_of_pairs(self, first: int, second: int) -> int | None:
        """A side with a node for each pair of these sides' nodes, if there is room for one."""

        def combine() -> StoredGraph:
            return StoredGraph(
                self.indices[first].long() * self.count(second) + self.indices[second]
            )

        if len(self._stored) == _MOST_SIDES:
            return None
        side = self.side_for(self._once("pairs", (first, second), combine))
        self._counts[side] = self.count(first) * self.count(second)
        return side

    def count(self, side: int) -> int:
        """The number of its nodes."""
        return self._counts[side] if side in self._counts else self._ends(side)[1] + 1

    def takes_count(self, side: int, count: int) -> bool:
        """Whether a tensor of so many rows covers a side. The first one sets the side's count.

        A GPU checks an ``edge_index`` by itself. Another index is read, since it may be negative.
        """
        is_read = self.can_read or self._stored[side].index.dim() == 1
        if is_read and not (self._ends(side)[0] >= 0 and count > self._ends(side)[1]):
            return False
        own = self._counts.setdefault(side, count)
        return own == count or min(count, own) > self._ends(side)[1]

    def partner(self, side: int) -> int:
        """The sources for these targets, where nothing is read from any."""
        return 0 if side else min(1, len(self.indices) - 1)

    def incidence(self, into: int, source: int | None = None) -> Incidence:
        low, high = sorted([into, self.partner(into) if source is None else source])
        size, stored = (self.count(low), self.count(high)), self._stored[0]
        if (low, high) == (0, 1) and stored.index.shape[:-1] == (2,):  # as other layers sort it
            inc = stored.incidence(size)
        else:
            ends = [self.indices[low], self.indices[high]]
            inc = self._once(
                "sorted", (low, high), lambda: without_waiting(torch.stack(ends), size)
            )
        return inc if into == high else inc.t()

    def segments(self, into: int, source: int | None = None, *third: int) -> list[Segments]:
        """The entries by each of these sides, as a generated kernel takes them."""
        both = layout(self.incidence(into, source))
        if source is None or not third:
            return [*both]
        by_third = layout(self.incidence(third[0], into))[0]
        return self._once("three", (into, source, *third), lambda: three_sides(*both, by_third))

    def degrees(self, side: int) -> Tensor:
        def count() -> Tensor:
            index: Tensor = self.indices[side]
            if self.can_read:
                return index.bincount(minlength=self.count(side))
            return index.new_zeros(self.count(side)).index_add_(0, index, torch.ones_like(index))

        return self._once("degrees", (side,), count)

    def unused_nodes(self, side: int) -> Tensor:
        """Their numbers, or a mask where counting them would wait for a GPU."""

        def find() -> Tensor:
            is_unused = self.degrees(side) == 0
            return is_unused.nonzero()[:, 0] if self.can_read else is_unused

        return self._once("unused", (side,), find)

    def blocks(self, side: int, count: int) -> list[Block]:
        """About ``count`` parts of equal size. All of a node's edges on ``side`` are in one."""
        sides = tuple(range(len(self.indices)))
        return self._once(("blocks", side, count), sides, lambda: self._cut(side, count))

    def _once(self, name: Hashable, sides: tuple[int, ...], compute: Callable[[], T]) -> T:
        place = reduce(StoredGraph.beside, dict.fromkeys(self._stored[x] for x in sorted(sides)))
        return place.once((name, sides, *map(self.count, sides)), compute)

    def _ends(self, side: int) -> list[int]:
        stored = self._stored[side]
        return ends_of(stored)[side - self._stored.index(stored)]

    def _cut(self, side: int, count: int) -> list[Block]:
        by_node, blocks = layout(self.incidence(side))[0], []
        counts = [self.count(x) for x in range(len(self.indices))]
        rows = by_node.row[:: -(-self.num_edges // count)]
        cuts = dict(torch.stack([by_node.ptr[rows], rows], 1).tolist())  # a first slot and its node
        for (start, first), (stop, last) in pairwise(
            [*cuts.items(), (self.num_edges, counts[side])]
        ):
            edges = by_node.entry[start:stop].long()
            ends = torch.stack([index.index_select(0, edges).long() for index in self.indices])
            nodes: list[Tensor | None] = [None] * len(counts)
            ends[side] -= first
            nodes[side] = torch.arange(first, last, device=self.device)
            for other in set(range(len(counts))) - {side} if self.can_read else ():
                used, numbers = ends[other].unique(return_inverse=True)
                if 4 * len(used) < counts[other]:  # or copying their rows is waste
                    nodes[other], ends[other] = used, numbers
            sizes = [n if x is None else len(x) for n, x in zip(counts, nodes, strict=True)]
            blocks.append(Block(StoredGraph(ends), sizes, nodes, edges))
        return blocks

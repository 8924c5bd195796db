"""What a trace asks of its graph. Each answer is worked out once, and kept in the store."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_stc.ops import Incidence
from pyg_stc.ops.graph_store import StoredGraph
from pyg_stc.ops.incidence import layout
from pyg_stc.ops.waits import can_read

Counts = tuple[int, int]  # of each side's nodes


class Block(NamedTuple):
    """A part of a graph, renumbered, with the whole graph's numbers of its nodes and edges."""

    graph: StoredGraph
    counts: list[int]
    nodes: list[Tensor | None]  # None for a side that keeps all its nodes
    edges: Tensor


class TracedGraph:
    """The two rows of its ``edge_index`` are the sides 0 and 1."""

    def __init__(self, stored: StoredGraph) -> None:
        self._stored, self.edge_index = stored, stored.index
        self.device, self.num_edges = self.edge_index.device, self.edge_index.shape[1]
        self.can_read = can_read(self.edge_index)

    def incidence(self, counts: Counts, into: int) -> Incidence:
        """With the side ``into`` as the targets."""
        inc = self._stored.incidence(counts)
        return inc if into == 1 else inc.t()

    def least_count(self, side: int) -> int:
        return self._extremes()[1][side] + 1

    def fits(self, side: int, count: int) -> bool:
        """Whether so many nodes cover a side, and no index is negative. A GPU checks by itself."""
        return not self.can_read or (
            min(self._extremes()[0]) >= 0 and count >= self.least_count(side)
        )

    def degrees(self, counts: Counts, side: int) -> Tensor:
        by_node = layout(self.incidence(counts, side))[0]
        return self._stored.once(("degrees", counts, side), by_node.ptr.diff)

    def unused_nodes(self, counts: Counts, side: int) -> Tensor:
        """Their numbers, or a mask where counting them would wait for a GPU."""

        def find() -> Tensor:
            is_unused = self.degrees(counts, side) == 0
            return is_unused.nonzero()[:, 0] if self.can_read else is_unused

        return self._stored.once(("unused", counts, side), find)

    def blocks(self, counts: Counts, side: int, count: int) -> list[Block]:
        """About ``count`` parts of equal size. All of a node's edges on ``side`` are in one."""
        key = ("blocks", counts, side, count)
        return self._stored.once(key, lambda: self._cut(counts, side, count))

    def _extremes(self) -> list[list[int]]:
        """The lowest index of each side, and then the highest."""
        ends = self.edge_index.amin, self.edge_index.amax
        return self._stored.once("extremes", lambda: torch.stack([end(1) for end in ends]).tolist())

    def _cut(self, counts: Counts, side: int, count: int) -> list[Block]:
        by_node, blocks = layout(self.incidence(counts, side))[0], []
        rows = by_node.row[:: -(-self.num_edges // count)]
        cuts = dict(torch.stack([by_node.ptr[rows], rows], 1).tolist())  # a first slot and its node
        ends_of_blocks = [*cuts.items(), (self.num_edges, counts[side])]
        for (start, first), (stop, last) in pairwise(ends_of_blocks):
            edges = by_node.entry[start:stop].long()
            ends = self.edge_index.index_select(1, edges).long()
            nodes: list[Tensor | None] = [None, None]
            ends[side] -= first
            nodes[side] = torch.arange(first, last, device=self.device)
            if self.can_read:
                used, numbers = ends[1 - side].unique(return_inverse=True)
                if 4 * len(used) < counts[1 - side]:  # or copying their rows is waste
                    nodes[1 - side], ends[1 - side] = used, numbers
            sizes = [n if x is None else len(x) for n, x in zip(counts, nodes, strict=True)]
            blocks.append(Block(StoredGraph(ends), sizes, nodes, edges))
        return blocks

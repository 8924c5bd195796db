"""Sampling neighbourhoods in a hypergraph, in time that depends on the sample alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyg_stc.data.ragged import Ints, spans
from pyg_stc.ops import Incidence
from pyg_stc.ops.incidence import layout
from pyg_stc.ops.segments import Segments


class FanOut(NamedTuple):
    """The limits of one hop, where -1 is none."""

    hyperedges: int  # for each node
    nodes: int  # for each hyperedge


class Sample(NamedTuple):
    """Numbers in the whole graph, and the entries between places in the first two."""

    nodes: Ints
    hyperedges: Ints
    entries: Ints
    hyperedge_index: Ints


class _Rows:
    """Each row's neighbours and entries, side by side so that one read from memory gets both."""

    def __init__(self, segments: Segments) -> None:
        self.ptr, self.slots = segments.ptr, segments.table.t().contiguous()

    def sample(self, rows: Ints, limit: int, random: np.random.Generator) -> Ints:
        """``[3, E]`` neighbours, rows and entries: up to ``limit`` for each row, all different."""
        ptr = self.ptr.numpy()
        starts = ptr[rows].astype(np.int64)
        lengths = ptr[rows + 1] - starts
        is_long = (lengths > limit) & (limit >= 0)
        places = spans(starts[~is_long], lengths[~is_long])[0]
        if is_long.any():
            drawn = starts[is_long] + _distinct_below(lengths[is_long], limit, random)
            places = np.concatenate([places, drawn.ravel()])
        return self.slots.numpy().take(places, axis=0).T


def _distinct_below(lengths: Ints, count: int, random: np.random.Generator) -> Ints:
    """A uniform ``count`` of the numbers below each length, a column each, by Floyd's algorithm."""
    drawn = np.empty((count, len(lengths)), np.int64)
    for step in range(count):
        largest = lengths - count + step
        candidate = random.integers(largest + 1)
        drawn[step] = np.where((drawn[:step] == candidate).any(axis=0), largest, candidate)
    return drawn


class NeighborSampler:
    """Each node and each hyperedge is expanded once, in the hop that first reaches it."""

    def __init__(self, inc: Incidence, hops: Sequence[FanOut]) -> None:
        self.members, self.memberships = map(_Rows, layout(inc))
        self.hops = hops

    def sample(self, seeds: Ints, random: np.random.Generator) -> Sample:
        nodes, hyperedges, frontier = seeds, seeds[:0], seeds
        found: list[Ints] = [np.empty((3, 0), np.int64)]  # nodes, hyperedges and entries
        for limit in self.hops:
            up = self.memberships.sample(frontier, limit.hyperedges, random)
            reached = _new(up[0], hyperedges)
            down = self.members.sample(reached, limit.nodes, random)
            frontier = _new(down[0], nodes)
            nodes = np.concatenate([nodes, frontier])
            hyperedges = np.concatenate([hyperedges, reached])
            found += [up[[1, 0, 2]], down]
        node, hyperedge, entry = np.concatenate(found, axis=1)
        entries, first = np.unique(entry, return_index=True)
        index = np.stack([_places(node[first], nodes), _places(hyperedge[first], hyperedges)])
        return Sample(nodes, hyperedges, entries, index)


def _new(candidates: Ints, known: Ints) -> Ints:
    """By sorting. ``np.isin`` may build a table as large as the graph."""
    values = np.sort(np.concatenate([2 * known, 2 * candidates.astype(np.int64) + 1]))
    is_first = np.diff(values >> 1, prepend=-1) != 0
    new: Ints = values[is_first & (values & 1 == 1)] >> 1
    return new


def _places(values: Ints, distinct: Ints) -> Ints:
    order = distinct.argsort()
    return order[np.searchsorted(distinct[order], values)]

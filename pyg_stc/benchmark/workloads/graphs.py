"""Seeded random graphs with a given size and spread of degrees."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch_geometric.utils import to_undirected

Array = NDArray[Any]
FEWEST_NODES = 100
_DENSEST = 0.02  # of all pairs; a graph that is scaled down keeps its degrees only up to this
# Nodes, undirected edges, the standard deviation of the degrees, and the largest degree.
_GRAPHS = {
    "cora": (2708, 5278, 5.2, 168),
    "pubmed": (19717, 44324, 7.4, 171),
    "tolokers": (11758, 519000, 184.0, 2138),
    "arxiv": (169343, 1157799, 68.0, 13161),
}


def scaled(count: int, scale: float, least: int = 2) -> int:
    return max(round(count * scale), least)


def popularity(count: int, mean: float, std: float, most: int, rng: Generator) -> Array:
    """Each node's chance to be an end of an edge: log-normal, and cut at the largest degree."""
    weight = rng.lognormal(0, np.sqrt(np.log(1 + (std / mean) ** 2)), count)
    weight = np.minimum(weight * mean / weight.mean(), most)
    return np.asarray(weight / weight.sum())


def distinct_pairs(
    left: Array, right: Array, count: int, rng: Generator, undirected: bool = False
) -> Tensor:
    """``[2, count]`` pairs, whose ends are drawn with the chances ``left`` and ``right``."""
    count, keys = min(count, int(_DENSEST * len(left) * len(right))), np.empty(0, np.int64)
    while len(keys) < count:
        a, b = (rng.choice(len(p), count, p=p) for p in (left, right))
        if undirected:
            a, b = np.minimum(a, b)[a != b], np.maximum(a, b)[a != b]
        keys = in_order_found(np.concatenate([keys, a * len(right) + b]))
    return torch.from_numpy(np.stack(np.divmod(keys[:count], len(right))))


def in_order_found(values: Array) -> Array:
    """Each value once."""
    return values[np.sort(np.unique(values, return_index=True)[1])]


def graph(name: str, scale: float) -> tuple[int, Tensor]:
    """The number of nodes, and the edges in both directions."""
    nodes, edges, std, most = _GRAPHS[name]
    rng, count = np.random.default_rng(0), scaled(nodes, scale, FEWEST_NODES)
    p = popularity(count, 2 * edges / nodes, std, most, rng)
    return count, to_undirected(distinct_pairs(p, p, edges * count // nodes, rng, undirected=True))


def features(nodes: int, width: int, density: float = 1.0) -> Tensor:
    """Bags of words that sum to 1, or else dense numbers about zero."""
    x = torch.rand(nodes, width) * (torch.rand(nodes, width) < density)
    return F.normalize(x, p=1) if density < 1 else x - 0.5

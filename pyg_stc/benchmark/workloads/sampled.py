"""Models that train on the sampled neighbours of a batch of nodes."""

from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch_geometric import nn as pyg

from pyg_stc.benchmark.workloads import graphs
from pyg_stc.benchmark.workloads.graphs import scaled
from pyg_stc.benchmark.workloads.parts import BATCHES, Inputs, Setup, matrix, repeated

EdgeType = tuple[str, str, str]


def _sample(x: Tensor, edge_index: Tensor, seeds: int, rng: Generator) -> Inputs:
    """As ``NeighborLoader``: nodes in the order found, and edges towards the seeds, hop by hop."""
    source, target = edge_index.numpy()  # symmetric, and sorted by its first row
    start, number = np.searchsorted(source, np.arange(len(x) + 1)), np.full(len(x), -1)
    frontier = rng.choice(len(x), seeds, replace=False)
    number[frontier] = np.arange(seeds)
    found, hops = [frontier], []
    for fan_out in (15, 10, 5):
        count = start[frontier + 1] - start[frontier]
        owner = np.repeat(np.arange(len(frontier)), count)
        rank = np.arange(count.sum()) - np.repeat(count.cumsum() - count, count)
        kept = np.lexsort((rng.random(len(owner)), owner))[rank < fan_out]
        centre = frontier[owner[kept]]
        neighbour = target[start[centre] + rank[kept]]
        frontier = graphs.in_order_found(neighbour[number[neighbour] < 0])
        number[frontier] = sum(map(len, found)) + np.arange(len(frontier))
        found.append(frontier)
        hops.append(np.stack([number[neighbour], number[centre]]))
    sizes = [len(nodes) for nodes in found], [edges.shape[1] for edges in hops]
    return x[np.concatenate(found)], torch.from_numpy(np.concatenate(hops, 1)), *sizes


class OnSeeds(nn.Module):
    """With ``trim``, each layer leaves out the hop that the later ones no longer need."""

    def __init__(self, net: nn.Module, trim: bool) -> None:
        super().__init__()
        self.net, self.trim = net, trim

    def forward(self, x: Tensor, edge_index: Tensor, nodes: list[int], edges: list[int]) -> Any:
        hops = {"num_sampled_nodes_per_hop": nodes, "num_sampled_edges_per_hop": edges}
        return self.net(x, edge_index, **(hops if self.trim else {}))[: nodes[0]]


def _on_arxiv(net: nn.Module, scale: float, trim: bool) -> Setup:
    def with_matrix(x: Tensor, edge_index: Tensor, *hops: list[int]) -> Inputs:
        return x, matrix(edge_index, len(x), len(x)), *hops

    (nodes, edge_index), rng = graphs.graph("arxiv", scale), np.random.default_rng(0)
    x = graphs.features(nodes, 128)
    batches = [_sample(x, edge_index, scaled(1024, scale), rng) for _ in range(BATCHES)]
    # PyG cannot trim one of torch's sparse matrices.
    return Setup(OnSeeds(net, trim), batches, None if trim else with_matrix)


def sage(scale: float, trim: bool = False) -> Setup:
    return _on_arxiv(pyg.GraphSAGE(128, 256, 3, 40, dropout=0.5), scale, trim)


def gat(scale: float) -> Setup:
    return _on_arxiv(pyg.GAT(128, 256, 3, 40, dropout=0.5, heads=4), scale, trim=False)


class TableLayers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convs = repeated(2, pyg.SAGEConv, (128, 128), 128, aggr="sum")
        self.norms = repeated(2, nn.LayerNorm, 128)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(conv(x, edge_index)).relu()
        return x


class TableNet(nn.Module):
    def __init__(self, metadata: tuple[list[str], list[EdgeType]]) -> None:
        super().__init__()
        self.net, self.head = pyg.to_hetero(TableLayers(), metadata), nn.Linear(128, 2)

    def forward(self, x: dict[str, Tensor], edge_index: dict[EdgeType, Tensor]) -> Any:
        return self.head(self.net(x, edge_index)["user"])


def hetero(scale: float) -> Setup:
    """512 users, up to 128 sales each, and each sale's item. Temporal sampling shares no node."""

    def with_matrices(x: dict[str, Tensor], edges: dict[EdgeType, Tensor]) -> Inputs:
        return x, {key: matrix(e, len(x[key[0]]), len(x[key[2]])) for key, e in edges.items()}

    rng, users, batches = np.random.default_rng(0), scaled(512, scale), list[Inputs]()
    for _ in range(BATCHES):
        counts = torch.from_numpy(rng.lognormal(3.3, 1, users).clip(1, 128).astype(np.int64))
        user = torch.repeat_interleave(counts)
        sale = torch.arange(len(user))
        item = (torch.rand(len(user)) < 0.87).cumsum(0)  # some users buy an item again
        sizes = {"user": users, "sale": len(sale), "item": int(item.max()) + 1}
        edges = {
            ("sale", "by", "user"): torch.stack([sale, user]),
            ("user", "made", "sale"): torch.stack([user, sale]),
            ("item", "in", "sale"): torch.stack([item, sale]),
            ("sale", "of", "item"): torch.empty(2, 0, dtype=torch.long),
        }
        batches.append(({name: torch.randn(n, 128) for name, n in sizes.items()}, edges))
    return Setup(TableNet((list(sizes), list(edges))), batches, with_matrices)

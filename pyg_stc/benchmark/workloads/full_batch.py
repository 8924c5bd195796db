"""Models that train on one whole graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric import nn as pyg
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_undirected

from pyg_stc.benchmark.workloads import graphs
from pyg_stc.benchmark.workloads.graphs import FEWEST_NODES, scaled
from pyg_stc.benchmark.workloads.parts import Inputs, Setup, matrix, repeated

_FEATURES = {"cora": (1433, 0.0127), "pubmed": (500, 0.1), "tolokers": (10, 1.0)}  # width, density


def _inputs(name: str, scale: float) -> tuple[Tensor, Tensor]:
    nodes, edge_index = graphs.graph(name, scale)
    return graphs.features(nodes, *_FEATURES[name]), edge_index


def _with_matrix(x: Tensor, edge_index: Tensor, weight: Tensor | None = None) -> Inputs:
    return x, matrix(edge_index, len(x), len(x), weight)


class TwoLayers(nn.Module):
    def __init__(
        self, first: nn.Module, second: nn.Module, act: Callable[[Tensor], Tensor], dropout: float
    ) -> None:
        super().__init__()
        self.first, self.second, self.act, self.drop = first, second, act, nn.Dropout(dropout)

    def forward(self, x: Tensor, edge_index: Tensor) -> Any:
        x = self.act(self.first(self.drop(x), edge_index))
        return self.second(self.drop(x), edge_index)


def gcn(scale: float) -> Setup:
    model = TwoLayers(pyg.GCNConv(1433, 16), pyg.GCNConv(16, 7), F.relu, 0.5)
    return Setup(model, [_inputs("cora", scale)], _with_matrix)


def gat(scale: float) -> Setup:
    layers = pyg.GATConv(1433, 8, 8, dropout=0.6), pyg.GATConv(64, 7, dropout=0.6)
    return Setup(TwoLayers(*layers, F.elu, 0.6), [_inputs("cora", scale)], _with_matrix)


class GCNII(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.enter, self.leave = nn.Linear(500, 64), nn.Linear(64, 3)
        layers = [pyg.GCN2Conv(64, 0.1, 0.5, i + 1, normalize=False) for i in range(16)]
        self.convs, self.drop = nn.ModuleList(layers), nn.Dropout(0.6)

    def forward(self, x: Tensor, edge_index: Tensor, weight: Tensor | None = None) -> Any:
        x = first = self.enter(self.drop(x)).relu()
        for conv in self.convs:
            x = conv(self.drop(x), first, edge_index, weight).relu()
        return self.leave(self.drop(x))


def gcnii(scale: float) -> Setup:
    x, edge_index = _inputs("pubmed", scale)
    return Setup(GCNII(), [(x, *gcn_norm(edge_index, num_nodes=len(x)))], _with_matrix)


class ResidualNet(nn.Module):
    """The network of Platonov et al.: norm, graph layer and feed-forward, on a residual stream."""

    def __init__(self, width: int, convs: nn.ModuleList) -> None:
        super().__init__()
        self.enter, self.leave = nn.Linear(10, width), nn.Linear(width, 2)
        self.norms, self.convs = repeated(len(convs), nn.LayerNorm, width), convs
        self.lins, self.drop = repeated(len(convs), nn.Linear, width, width), nn.Dropout(0.2)

    def forward(self, x: Tensor, edge_index: Tensor) -> Any:
        x = F.gelu(self.drop(self.enter(x)))
        for norm, conv, lin in zip(self.norms, self.convs, self.lins, strict=True):
            x = x + self.drop(lin(F.gelu(self.drop(conv(norm(x), edge_index)))))
        return self.leave(x)


def residual_sage(scale: float) -> Setup:
    model = ResidualNet(256, repeated(3, pyg.SAGEConv, 256, 256))
    return Setup(model, [_inputs("tolokers", scale)], _with_matrix)


def residual_gat(scale: float) -> Setup:
    model = ResidualNet(64, repeated(3, pyg.GATConv, 64, 8, 8))
    return Setup(model, [_inputs("tolokers", scale)], _with_matrix)


class Recommender(nn.Module):
    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.net = pyg.LightGCN(nodes, 64, 3)

    def forward(self, edge_index: Tensor, users: Tensor, items: Tensor) -> Any:
        z = self.net.get_embedding(edge_index)
        return (z[users, None] * z[items]).sum(-1)  # cross-entropy on two columns is BPR


def lightgcn(scale: float) -> Setup:
    users, items, edges = (scaled(x, scale, FEWEST_NODES) for x in (29858, 40981, 810128))
    rng, nodes, asked = np.random.default_rng(0), users + items, scaled(2048, scale)
    p = graphs.popularity(users, 27.1, 36, 811, rng), graphs.popularity(items, 19.8, 33, 1415, rng)
    pairs = graphs.distinct_pairs(*p, edges, rng) + torch.tensor([[0], [users]])
    batch = torch.randint(users, (asked,)), users + torch.randint(items, (asked, 2))
    return Setup(
        Recommender(nodes),
        [(to_undirected(pairs), *batch)],
        lambda edge_index, *rest: (matrix(edge_index, nodes, nodes), *rest),
    )

"""Models that predict the missing links of a knowledge graph."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.utils import degree

from pyg_stc.benchmark.workloads.graphs import FEWEST_NODES, distinct_pairs, popularity, scaled
from pyg_stc.benchmark.workloads.parts import BATCHES, Conv, Inputs, Setup, mlp, repeated


class Composition(Conv):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(100, 200))

    def forward(self, x: Tensor, edge_index: Tensor, kind: Tensor, relations: Tensor) -> Any:
        scale = degree(edge_index[1], len(x)).clamp(min=1).rsqrt()
        norm = scale[edge_index[0]] * scale[edge_index[1]]
        return self.propagate(edge_index, x=x, kind=kind, relations=relations, norm=norm)

    def message(self, x_j: Tensor, kind: Tensor, relations: Tensor, norm: Tensor) -> Tensor:
        return torch.mm(x_j * relations.index_select(0, kind), self.weight) * norm.view(-1, 1)


class CompGCN(nn.Module):
    """One layer with the product as composition, and DistMult scores against all entities."""

    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.x = nn.Parameter(0.1 * torch.randn(nodes, 100))
        self.relations = nn.Parameter(0.1 * torch.randn(2, 237, 100))
        self.along, self.against = Composition(), Composition()
        self.own, self.lin = nn.Linear(100, 200, bias=False), nn.Linear(100, 200)
        self.norm, self.drop = nn.BatchNorm1d(200), nn.Dropout(0.1)

    def forward(
        self, edge_index: Tensor, reverse: Tensor, kind: Tensor, heads: Tensor, asked: Tensor
    ) -> Any:
        a = self.along(self.x, edge_index, kind, self.relations[0])
        b = self.against(self.x, reverse, kind, self.relations[1])
        z = self.norm((self.drop(a) + self.drop(b) + self.own(self.x)) / 3).tanh()
        return (z[heads] * self.lin(self.relations[0, asked])) @ z.t()


def compgcn(scale: float) -> Setup:
    nodes, edges = (scaled(x, scale, FEWEST_NODES) for x in (14541, 272115))
    rng = np.random.default_rng(0)
    ends = popularity(nodes, 18.7, 30, 1325, rng), popularity(nodes, 18.7, 110, 7124, rng)
    kind = torch.from_numpy(rng.choice(237, edges, p=popularity(237, 1148, 2300, 15989, rng)))
    pairs = distinct_pairs(*ends, edges, rng)
    queries = torch.randint(nodes, (128,)), torch.randint(237, (128,))
    return Setup(CompGCN(nodes), [(pairs, pairs.flip(0), kind[: pairs.size(1)], *queries)])


class BellmanFord(Conv):
    def __init__(self) -> None:
        super().__init__()
        self.relations, self.lin = nn.Linear(32, 360 * 32), nn.Linear(64, 32)
        self.norm = nn.LayerNorm(32)

    def forward(
        self, x: Tensor, edge_index: Tensor, kind: Tensor, query: Tensor, start: Tensor
    ) -> Any:
        table = self.relations(query).view(len(x), -1, 32)
        total = start + self.propagate(edge_index, x=x, table=table, kind=kind)
        return x + self.norm(self.lin(torch.cat([x, total], -1))).relu()

    def message(self, x_j: Tensor, table: Tensor, kind: Tensor) -> Tensor:
        return x_j * table.index_select(1, kind)


class NBFNet(nn.Module):
    """With states of shape (queries, nodes, channels), as in its authors' PyG version."""

    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.nodes, self.queries, self.head = nodes, nn.Embedding(360, 32), mlp(32, 64, 1)
        self.convs = repeated(6, BellmanFord)

    def forward(
        self, edge_index: Tensor, kind: Tensor, heads: Tensor, asked: Tensor, tails: Tensor
    ) -> Any:
        query = self.queries(asked)
        x = start = F.one_hot(heads, self.nodes)[..., None] * query[:, None]
        for conv in self.convs:
            x = conv(x, edge_index, kind, query, start)
        return self.head(x[torch.arange(len(x), device=x.device)[:, None], tails])[..., 0]


def nbfnet(scale: float) -> Setup:
    nodes, edges = (scaled(x, scale, FEWEST_NODES) for x in (1594, 4245))
    rng, batches = np.random.default_rng(0), list[Inputs]()
    p = popularity(nodes, 5.3, 9, 200, rng)
    pairs = distinct_pairs(p, p, edges, rng)
    kind = torch.randint(180, (pairs.size(1),))
    for _ in range(BATCHES):  # the edges that a batch asks about are taken out
        asked, kept = torch.randperm(len(kind)).tensor_split([64])
        edge_index = torch.cat([pairs[:, kept], pairs[:, kept].flip(0)], 1)
        queries = pairs[0, asked], kind[asked], torch.randint(nodes, (64, 33))
        batches.append((edge_index, torch.cat([kind[kept], kind[kept] + 180]), *queries))
    return Setup(NBFNet(nodes), batches)

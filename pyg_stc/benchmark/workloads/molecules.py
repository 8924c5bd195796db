"""Models that train on batches of molecules."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric import nn as pyg
from torch_geometric.nn.models.schnet import GaussianSmearing, InteractionBlock
from torch_geometric.utils import degree, scatter, to_undirected

from pyg_stc.benchmark.workloads.graphs import scaled
from pyg_stc.benchmark.workloads.parts import (
    BATCHES,
    Conv,
    EdgeStates,
    Inputs,
    Setup,
    mlp,
    repeated,
)


def _bonded(count: int, mean_atoms: float, rings: float) -> list[Inputs]:
    """Branched chains with some rings: the atoms' codes, the bonds, their codes, and ``batch``."""
    rng, batches = np.random.default_rng(0), list[Inputs]()
    for _ in range(BATCHES):
        sizes, bonds = rng.gamma(6, mean_atoms / 6, count).round().clip(7).astype(np.int64), []
        for size, offset in zip(sizes, sizes.cumsum() - sizes, strict=True):
            atom = np.arange(1, size)
            parent = (atom - rng.choice([1, 2, 3], size - 1, p=[0.7, 0.2, 0.1])).clip(0)
            closing = rng.integers(5, size, rng.poisson(rings))
            bonds += [np.stack([atom, parent]) + offset, np.stack([closing, closing - 5]) + offset]
        edge_index = to_undirected(torch.from_numpy(np.concatenate(bonds, 1)))
        batch = torch.repeat_interleave(torch.from_numpy(sizes))
        codes = torch.randint(4, (len(batch), 9)), torch.randint(2, (edge_index.size(1), 3))
        batches.append((codes[0], edge_index, codes[1], batch))
    return batches


def _qm9(count: int) -> list[Inputs]:
    """About 18 atoms each, all within the cutoff: elements, positions, pairs and ``batch``."""
    rng, batches = np.random.default_rng(0), list[Inputs]()
    for _ in range(BATCHES):
        sizes = rng.normal(18, 3, count).round().clip(3, 29).astype(np.int64)
        batch = torch.repeat_interleave(torch.from_numpy(sizes))
        pairs = (batch[:, None] == batch).fill_diagonal_(False).nonzero().t().flip(0).contiguous()
        atoms = torch.randint(1, 10, batch.shape), 1.5 * torch.randn(len(batch), 3)
        batches.append((*atoms, pairs, batch))
    return batches


class CodeEmbedding(nn.Module):
    """The sum of one embedding for each column."""

    def __init__(self, columns: int, width: int) -> None:
        super().__init__()
        self.tables = repeated(columns, nn.Embedding, 6, width)

    def forward(self, codes: Tensor) -> Any:
        return sum(table(codes[:, i]) for i, table in enumerate(self.tables))


class BondGIN(Conv):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.bonds, self.eps = CodeEmbedding(3, width), nn.Parameter(torch.zeros(1))
        self.net = pyg.MLP([width, 2 * width, width])

    def forward(self, x: Tensor, edge_index: Tensor, codes: Tensor) -> Any:
        return self.net(x * (1 + self.eps) + self.propagate(edge_index, x=x, e=self.bonds(codes)))

    def message(self, x_j: Tensor, e: Tensor) -> Tensor:
        return (x_j + e).relu()


class MoleculeNet(nn.Module):
    def __init__(self, width: int, convs: nn.ModuleList, dropout: float, bonds: nn.Module) -> None:
        super().__init__()
        self.atoms, self.bonds, self.convs = CodeEmbedding(9, width), bonds, convs
        self.norms = repeated(len(convs), nn.BatchNorm1d, width)
        self.drop, self.head = nn.Dropout(dropout), nn.Linear(width, 2)

    def forward(self, atoms: Tensor, edge_index: Tensor, bonds: Tensor, batch: Tensor) -> Any:
        x, e = self.atoms(atoms), self.bonds(bonds)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = self.drop(norm(conv(x, edge_index, e)).relu())
        return self.head(pyg.global_mean_pool(x, batch))


def gin(count: int, scale: float) -> Setup:
    model = MoleculeNet(300, repeated(5, BondGIN, 300), 0.5, nn.Identity())
    return Setup(model, _bonded(scaled(count, scale), 25.5, 3))


def pna(scale: float) -> Setup:
    batches = _bonded(scaled(128, scale), 23.2, 2.7)
    histogram = degree(batches[0][1][1]).long().bincount()
    kinds = ["mean", "min", "max", "std"], ["identity", "amplification", "attenuation"]
    convs = repeated(4, pyg.PNAConv, 75, 75, *kinds, histogram, edge_dim=50, towers=5)
    return Setup(MoleculeNet(75, convs, 0.0, CodeEmbedding(1, 50)), batches)


class GatedLayer(Conv):
    """Bresson and Laurent's layer, which also hands on a new state for each edge."""

    logit: Tensor | None

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lins = repeated(5, nn.Linear, width, width)
        self.node_norm, self.edge_norm = nn.BatchNorm1d(width), nn.BatchNorm1d(width)

    def forward(self, x: Tensor, edge_index: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        own, v, q, k = (lin(x) for lin in self.lins[:4])
        mean = self.propagate(edge_index, v=v, q=q, k=k, bias=self.lins[4](e))
        logit, self.logit = self.logit, None
        return x + self.node_norm(own + mean).relu(), e + self.edge_norm(logit).relu()

    def message(self, q_i: Tensor, k_j: Tensor, bias: Tensor) -> Tensor:
        self.logit = q_i + k_j + bias
        return self.logit.sigmoid()

    def aggregate(self, gate: Tensor, index: Tensor, v_j: Tensor, dim_size: int) -> Any:
        total = scatter(gate, index, 0, dim_size) + 1e-6
        return scatter(gate * v_j, index, 0, dim_size) / total


def gatedgcn(scale: float) -> Setup:
    encoders = CodeEmbedding(9, 138), CodeEmbedding(3, 138)
    model = EdgeStates(*encoders, repeated(5, GatedLayer, 138), nn.Linear(138, 10))
    return Setup(model, _bonded(scaled(128, scale), 151, 3.7))


class SchNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.atoms, self.basis = nn.Embedding(10, 128), GaussianSmearing(0, 10, 50)
        self.blocks = repeated(6, InteractionBlock, 128, 50, 128, 10.0)
        self.head = mlp(128, 64, 2, act=nn.Softplus)

    def forward(self, z: Tensor, pos: Tensor, edge_index: Tensor, batch: Tensor) -> Any:
        distance = (pos[edge_index[0]] - pos[edge_index[1]]).norm(dim=-1)
        x, basis = self.atoms(z), self.basis(distance)
        for block in self.blocks:
            x = x + block(x, edge_index, distance, basis)
        return pyg.global_add_pool(self.head(x), batch)


def schnet(scale: float) -> Setup:
    return Setup(SchNet(), _qm9(scaled(64, scale)))


class EGNN(nn.Module):
    """Gathers and scatters by hand, as its authors do. It has no ``MessagePassing`` layer."""

    def __init__(self) -> None:
        super().__init__()
        self.atoms, self.head = nn.Embedding(10, 128), mlp(128, 128, 2, act=nn.SiLU)
        self.edges = repeated(7, mlp, 257, 128, 128, act=nn.SiLU)
        self.gates = repeated(7, nn.Linear, 128, 1)
        self.nodes = repeated(7, mlp, 256, 128, 128, act=nn.SiLU)

    def forward(self, z: Tensor, pos: Tensor, edge_index: Tensor, batch: Tensor) -> Any:
        (j, i), x = edge_index, self.atoms(z)
        square = (pos[i] - pos[j]).square().sum(1, keepdim=True)
        for edge, gate, node in zip(self.edges, self.gates, self.nodes, strict=True):
            m = F.silu(edge(torch.cat([x[i], x[j], square], 1)))
            x = x + node(torch.cat([x, scatter(m * gate(m).sigmoid(), i, 0, len(x))], 1))
        return self.head(pyg.global_add_pool(x, batch))


def egnn(scale: float) -> Setup:
    return Setup(EGNN(), _qm9(scaled(96, scale)))

"""Models of point clouds and of meshes."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric import nn as pyg
from torch_geometric.utils import scatter, to_undirected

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

_NEIGHBOURS = 20


class DGCNN(nn.Module):
    """Each layer joins a point to its nearest ones, by the features of the layer before."""

    def __init__(self) -> None:
        super().__init__()
        nets = pyg.MLP([6, 64, 64, 64]), pyg.MLP([128, 128])
        self.convs = nn.ModuleList(pyg.EdgeConv(net) for net in nets)
        self.lin, self.head = nn.Linear(192, 1024), mlp(1024, 512, 256, 10)

    def forward(self, clouds: Tensor) -> Any:
        count, points, _ = clouds.shape
        states, node = [clouds.flatten(0, 1)], torch.arange(count * points, device=clouds.device)
        centre = node.repeat_interleave(_NEIGHBOURS)
        for conv in self.convs:
            x = states[-1].detach().view(count, points, -1)
            near = torch.cdist(x, x).topk(_NEIGHBOURS, largest=False).indices
            near = near + node[::points, None, None]
            states.append(conv(states[-1], torch.stack([near.flatten(), centre])))
        return self.head(self.lin(torch.cat(states[1:], 1)).view(count, points, -1).amax(1))


def dgcnn(scale: float) -> Setup:
    shape = (16, scaled(1024, scale, 2 * _NEIGHBOURS), 3)
    batches = [(F.normalize(torch.randn(shape), dim=-1),) for _ in range(BATCHES)]
    return Setup(DGCNN(), batches, tolerance=5e-2)  # rounding decides some neighbours and maxima


def _normed(inputs: int) -> nn.Module:
    return nn.Sequential(mlp(inputs, 128, 128, 128), nn.LayerNorm(128))


class MeshLayer(Conv):
    def __init__(self) -> None:
        super().__init__()
        self.edge, self.node = _normed(384), _normed(256)

    def forward(self, x: Tensor, edge_index: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        total, e = self.propagate(edge_index, x=x, e=e)
        return x + self.node(torch.cat([x, total], 1)), e

    def message(self, x_i: Tensor, x_j: Tensor, e: Tensor) -> Any:
        return e + self.edge(torch.cat([x_i, x_j, e], 1))

    def aggregate(self, e: Tensor, index: Tensor, dim_size: int) -> Any:
        return scatter(e, index, 0, dim_size), e


def _triangles(rows: int, columns: int) -> Tensor:
    """The sides in a grid whose squares are each cut in two. The nodes are numbered at random."""
    node = torch.randperm(rows * columns).view(rows, columns)
    sides = (node[1:], node[:-1]), (node[:, 1:], node[:, :-1]), (node[1:, 1:], node[:-1, :-1])
    return torch.cat([torch.stack(ends).flatten(1) for ends in sides], 1)


def mesh(scale: float) -> Setup:
    """A batch has two meshes of 1,885 nodes."""
    rows, columns, batches = scaled(65, scale), 29, list[Inputs]()
    for _ in range(BATCHES):
        meshes = [_triangles(rows, columns) + i * rows * columns for i in range(2)]
        edge_index = to_undirected(torch.cat(meshes, 1))
        x, e = torch.randn(2 * rows * columns, 11), torch.randn(edge_index.size(1), 3)
        batches.append((x, edge_index, e))
    model = EdgeStates(_normed(11), _normed(3), repeated(15, MeshLayer), mlp(128, 128, 2))
    return Setup(model, batches)

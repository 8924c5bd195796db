"""A new attention layer on ops.attend, checked and timed against its plain PyG form.

It is graph attention in which a long edge counts for less, at a rate that each head learns.
"""

import statistics
import time

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import softmax

from pyg_stc.ops import Incidence, attend

NODES, EDGES, HEADS, CHANNELS = 10_000, 200_000, 4, 32


class Projections(torch.nn.Module):
    """The weights, which both forms share."""

    def __init__(self) -> None:
        super().__init__()
        self.value = torch.nn.Linear(HEADS * CHANNELS, HEADS * CHANNELS)
        self.score = torch.nn.Linear(HEADS * CHANNELS, 2 * HEADS)
        self.decay = torch.nn.Parameter(torch.ones(HEADS))

    def forward(self, x: Tensor, length: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        source, target = self.score(x).chunk(2, dim=1)
        value = self.value(x).view(-1, HEADS, CHANNELS)
        return value, source, target, -self.decay * length[:, None]


class FusedAttention(torch.nn.Module):
    def __init__(self, project: Projections) -> None:
        super().__init__()
        self.project = project

    def forward(self, x: Tensor, edges: Incidence, length: Tensor) -> Tensor:
        value, source, target, bias = self.project(x, length)
        return attend(
            value, source, edges, target_score=target, edge_score=bias, negative_slope=0.2
        )


class PlainAttention(MessagePassing):  # type: ignore[misc]
    def __init__(self, project: Projections) -> None:
        super().__init__(aggr="sum", node_dim=0)
        self.project = project

    def forward(self, x: Tensor, edge_index: Tensor, length: Tensor) -> Tensor:
        value, source, target, bias = self.project(x, length)
        out: Tensor = self.propagate(edge_index, value=value, score=(source, target), bias=bias)
        return out

    def message(
        self, value_j: Tensor, score_j: Tensor, score_i: Tensor, bias: Tensor, index: Tensor
    ) -> Tensor:
        weight: Tensor = softmax(F.leaky_relu(score_j + score_i, 0.2) + bias, index)
        return weight.unsqueeze(-1) * value_j


torch.manual_seed(0)
x, length = torch.randn(NODES, HEADS * CHANNELS), torch.rand(EDGES)
edge_index, project = torch.randint(NODES, (2, EDGES)), Projections()
forms: dict[str, tuple[torch.nn.Module, Tensor | Incidence]] = {
    "ops.attend": (FusedAttention(project), Incidence(edge_index, size=(NODES, NODES))),
    "plain PyG": (PlainAttention(project), edge_index),
}


def step(name: str) -> tuple[Tensor, ...]:
    layer, edges = forms[name]
    out = layer(x, edges, length)
    return out, *torch.autograd.grad(out.square().mean(), list(project.parameters()))


def seconds(name: str) -> float:
    start = time.perf_counter()
    step(name)
    return time.perf_counter() - start


torch.testing.assert_close(*map(step, forms))  # this also compiles the kernels
print("Outputs and gradients agree.")
rounds = [[seconds(name) for name in forms] for _ in range(5)]
fused, plain = map(statistics.median, zip(*rounds, strict=True))
print(f"Forward plus backward on {EDGES:,} edges: {fused:.3f} s fused, {plain:.3f} s in plain PyG")
print(f"The fused form is {plain / fused:.1f} times as fast.")

"""What a workload builds, and the modules that several of them use."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.nn import global_mean_pool

if TYPE_CHECKING:  # PyG has no types, and this gives its layers those of any module

    class Conv(nn.Module):
        def propagate(self, edge_index: Tensor, **named: Any) -> Any: ...

else:
    from torch_geometric.nn import MessagePassing as Conv

__all__ = ["BATCHES", "Conv", "EdgeStates", "Inputs", "Setup", "matrix", "mlp", "repeated"]

BATCHES = 4  # of a workload with a loader; more than the graphs that a layer keeps sorted
Inputs = tuple[Any, ...]  # of ``forward``


class Setup(NamedTuple):
    model: nn.Module  # as it runs without this package's kernels
    batches: list[Inputs]
    with_matrix: Callable[..., Inputs] | None = None  # a batch with its edges as a sparse matrix
    fused: nn.Module | None = None  # the same weights, for a model that needs no ``accelerate``
    tolerance: float = 1e-2  # as a share of a gradient's norm, since rounding decides some ReLUs


def matrix(edge_index: Tensor, sources: int, targets: int, weight: Tensor | None = None) -> Tensor:
    """PyG's ``adj_t``, in CSR form."""
    weight = torch.ones(edge_index.size(1), device=edge_index.device) if weight is None else weight
    entries = torch.sparse_coo_tensor(edge_index.flip(0), weight, (targets, sources))
    return entries.to_sparse_csr()


def mlp(*widths: int, act: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [x for a, b in pairwise(widths) for x in (nn.Linear(a, b), act())]
    return nn.Sequential(*layers[:-1])


def repeated(depth: int, make: Callable[..., nn.Module], *args: Any, **named: Any) -> nn.ModuleList:
    return nn.ModuleList(make(*args, **named) for _ in range(depth))


class EdgeStates(nn.Module):
    """Encodes nodes and edges, and runs layers that update both."""

    def __init__(
        self, nodes: nn.Module, edges: nn.Module, layers: Iterable[nn.Module], head: nn.Module
    ) -> None:
        super().__init__()
        self.nodes, self.edges, self.convs, self.head = nodes, edges, nn.ModuleList(layers), head

    def forward(self, x: Tensor, edge_index: Tensor, e: Tensor, batch: Tensor | None = None) -> Any:
        x, e = self.nodes(x), self.edges(e)
        for conv in self.convs:
            x, e = conv(x, edge_index, e)
        return self.head(x if batch is None else global_mean_pool(x, batch))

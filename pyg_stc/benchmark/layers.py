"""The ``layer`` case: a whole layer, from ``x`` and a plain ``edge_index`` to the gradients."""

import copy
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear, ReLU, Sequential
from torch_geometric import nn as pyg
from torch_geometric.utils import softmax

from pyg_stc.benchmark.cases import COMPILED, EAGER, GENERAL, NO_EDGES, OURS, SPARSE, Kernel, Shape
from pyg_stc.benchmark.measure import Forward, Problem
from pyg_stc.fusion import wrapping
from pyg_stc.nn import accelerate

PLAIN, DROPOUT, NEW_GRAPH = "plain", "dropout", "new graph"
INNER = "inner"  # the inputs come from an earlier layer, whose caller may edit them
FAR = "far"  # the features lie far from zero, as positions do
VARIANTS = (PLAIN, DROPOUT, NEW_GRAPH, INNER, FAR)
_EDGE_DIM = 16
WITH_EDGE_FEATURES = ("GINEConv", "GINEConv-Linear", "NNConv")
_EDGE_TYPE = ("node", "to", "node")
_METADATA = (["node"], [_EDGE_TYPE])


class OwnAttention(pyg.MessagePassing):  # type: ignore[misc]
    """Attention as a user would first write it, with both linear layers in ``message``."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.value, self.score = Linear(channels, channels), Linear(2 * channels, 1)

    def forward(self, x: Tensor, edge_index: Tensor) -> Any:
        return self.propagate(edge_index, x=x)

    def message(self, x_i: Tensor, x_j: Tensor, index: Tensor, size_i: int) -> Any:
        logit = F.leaky_relu(self.score(torch.cat([x_i, x_j], dim=-1)), 0.2)
        return softmax(logit, index, num_nodes=size_i) * self.value(x_j)


# From the channels in all, the heads and the attention's dropout.
LAYERS: dict[str, Callable[[int, int, float], Any]] = {
    "GCNConv": lambda c, *_: pyg.GCNConv(c, c),
    "SAGEConv": lambda c, *_: pyg.SAGEConv(c, c),
    "SAGEConv-max": lambda c, *_: pyg.SAGEConv(c, c, aggr="max"),
    "GINConv": lambda c, *_: pyg.GINConv(Linear(c, c)),
    "GraphConv": lambda c, *_: pyg.GraphConv(c, c),
    "GINEConv": lambda c, *_: pyg.GINEConv(Linear(c, c)),
    "GINEConv-Linear": lambda c, *_: pyg.GINEConv(Linear(c, c), edge_dim=_EDGE_DIM),
    "NNConv": lambda c, *_: pyg.NNConv(c, 4, Linear(_EDGE_DIM, 4 * c)),
    "ResGatedGraphConv": lambda c, *_: pyg.ResGatedGraphConv(c, c),
    "EdgeConv": lambda c, *_: pyg.EdgeConv(Sequential(Linear(2 * c, c), ReLU())),
    "EdgeConv-MLP": lambda c, *_: pyg.EdgeConv(Sequential(Linear(2 * c, c), ReLU(), Linear(c, c))),
    "HGTConv": lambda c, h, _: pyg.HGTConv(c, c, _METADATA, h),
    "HANConv": lambda c, h, p: pyg.HANConv(c, c, _METADATA, h, dropout=p),
    "OwnAttention": lambda c, *_: OwnAttention(c),
    "GATConv": lambda c, h, p: pyg.GATConv(c, c // h, h, dropout=p),
    "GATv2Conv": lambda c, h, p: pyg.GATv2Conv(c, c // h, h, dropout=p),
    "TransformerConv": lambda c, h, p: pyg.TransformerConv(c, c // h, h, dropout=p),
    "HypergraphConv": lambda c, *_: pyg.HypergraphConv(c, c),
}
WITH_DROPOUT = ("HANConv", "GATConv", "GATv2Conv", "TransformerConv")
WITH_HEADS = ("HGTConv", *WITH_DROPOUT)
_WITHOUT_MATRIX = ("HGTConv", "HypergraphConv")  # the others take one in place of edge_index


def layer(shape: Shape, kernels: dict[str, Kernel]) -> Problem:
    name, _, variant = shape.index.partition(", ")
    (nodes, _), given = shape.structure.size, shape.structure.edge_index
    # A matrix cannot hold an edge twice, and GCNConv treats its loops otherwise. So none are given.
    given = given[:, given[0] != given[1]]
    merged = (given[1] * nodes + given[0]).unique()
    shuffled = torch.randperm(len(merged), generator=torch.Generator().manual_seed(0))
    by_target = torch.stack([merged % nodes, merged // nodes])
    edge_index = by_target[:, shuffled.to(given.device)]
    sizes = [(nodes, shape.channels)]
    if name in WITH_EDGE_FEATURES:
        sizes.append((len(merged), shape.channels if name == "GINEConv" else _EDGE_DIM))
    x, *attr = shape.leaves(*sizes)
    theirs = shape.cast(LAYERS[name](shape.channels, shape.heads, 0.5 * (variant == DROPOUT)))
    ours, floor = (accelerate(_twin(theirs), min_edges=least) for least in (None, 0))
    general, graph, shifts = _twin(theirs), edge_index, count(1)

    def call(conv: Any, edges: Tensor | None = None, features: list[Tensor] = attr) -> Any:
        if edges is None:
            edges = graph.roll(next(shifts), 1) if variant == NEW_GRAPH else graph
        h, *features = [y.view_as(y) if variant == INNER else y for y in (x, *features)]
        h = h + 100 if variant == FAR else h
        if name in ("HGTConv", "HANConv"):
            return conv({"node": h}, {_EDGE_TYPE: edges})["node"]
        return conv(h, edges, *features)

    def set_training(mode: bool) -> None:
        """The edges in a new order also make the peak memory count our sorted copy."""
        nonlocal graph
        graph = edge_index.roll(next(shifts), 1) if mode else edge_index
        for conv in (theirs, ours, general):
            conv.train(mode)

    def compiled() -> Forward:
        torch.compiler.reset()  # or PyG's shared code would reach the limit on compilations
        return partial(call, torch.compile(theirs))

    def with_matrix() -> Forward:
        ones = torch.ones(len(merged), dtype=x.dtype, device=x.device)
        matrix = torch.sparse_coo_tensor(by_target.flip(0), ones, (nodes, nodes)).to_sparse_csr()
        return partial(call, theirs, matrix)

    def without_replacing() -> Forward:
        wrapping.wrap(general)
        return partial(call, general)

    def without_edges() -> Forward:
        two = [rows[:2].detach() for rows in attr]
        return lambda: (call(floor, edge_index[:, :2], two),)

    contenders: dict[str, Callable[[], Forward]] = {
        OURS: lambda: partial(call, ours),
        EAGER: lambda: partial(call, theirs),
        COMPILED: compiled,
        NO_EDGES: without_edges,
    }
    if type(ours) is not type(theirs):  # it has a hand-written replacement
        contenders[GENERAL] = without_replacing
    if name not in _WITHOUT_MATRIX and not attr and variant != NEW_GRAPH:
        contenders[SPARSE] = with_matrix
    return Problem(
        [x, *attr, *theirs.parameters()], contenders, EAGER, set_training=set_training,
        unchecked=(NO_EDGES,), has_near_ties=name.startswith("EdgeConv"),
    )  # fmt: skip


def _twin(conv: Any) -> Any:
    """A copy on the same parameters."""
    return copy.deepcopy(conv, {id(x): x for x in conv.parameters()})

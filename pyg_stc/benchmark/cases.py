"""The cases of single kernels and of HyperGAT, and how each contender computes them."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.index import index2ptr
from torch_geometric.nn import Linear, global_mean_pool
from torch_geometric.utils import softmax as pyg_softmax

from pyg_stc import ops
from pyg_stc.benchmark import baselines
from pyg_stc.benchmark.baselines import SLOPE, PyG
from pyg_stc.benchmark.measure import Forward, NotApplicableError, Problem
from pyg_stc.benchmark.padded import Padded, PaddedAsPublished
from pyg_stc.benchmark.structures import Structure
from pyg_stc.models import HyperGAT
from pyg_stc.nn import HyperGATConv
from pyg_stc.nn.attention_hop import AttentionHop
from pyg_stc.nn.optimizer import RowSGD, adam
from pyg_stc.ops.torch_internals import compile_for_any_rows

OURS, EAGER, COMPILED, BAG = "pyg_stc", "PyG eager", "PyG compiled", "embedding_bag"
SCATTER, PTR, PADDED, PUBLISHED = "torch-scatter", "PyG with ptr", "padded", "padded as published"
_SPARSE: dict[str, type[PyG]] = {
    EAGER: PyG,
    COMPILED: PyG,
    BAG: baselines.EmbeddingBag,
    "torch CSR": baselines.TorchCsr,
    SCATTER: baselines.TorchScatter,
    "torch-sparse": baselines.TorchSparse,
}
SPARSE, GENERAL = "PyG sparse", "Our general route"
DENSE, NO_EDGES = "dense layers alone", "Without edges"  # limits, and no contenders
TRAINING = "training"  # the case of whole steps
BASELINES = (*_SPARSE, PTR, PADDED, PUBLISHED, SPARSE, GENERAL)
Kernel = Callable[..., Tensor]
Layer = Callable[[HyperGATConv, Tensor], Tensor]


@dataclass(frozen=True)
class Shape:
    structure: Structure
    channels: int  # over all heads
    heads: int
    dtype: torch.dtype
    index: str = ""  # the form of scatter_softmax's index, or a layer's name and variant
    widened: bool = False  # the same numbers in float32 or more, for the reference

    def cast(self, item: Any) -> Any:
        held = torch.promote_types(self.dtype, torch.float32) if self.widened else self.dtype
        return item.to(self.structure.edge_index.device, self.dtype).to(held)

    def leaves(self, *sizes: tuple[int, ...]) -> list[Tensor]:
        torch.manual_seed(0)
        device = self.structure.edge_index.device
        return [self.cast(torch.randn(size, device=device)).requires_grad_() for size in sizes]


class Attention(Protocol):
    def attend(self, value: Tensor, source_score: Tensor, target_score: Tensor) -> Tensor: ...


class _OnIncidence:
    """A function with the signature of ``ops.attend``."""

    def __init__(self, kernel: Kernel, inc: ops.Incidence) -> None:
        self.kernel, self.inc = kernel, inc

    def attend(self, value: Tensor, source_score: Tensor, target_score: Tensor) -> Tensor:
        return self.kernel(
            value, source_score, self.inc, target_score=target_score, negative_slope=SLOPE
        )


def _incidence(structure: Structure) -> ops.Incidence:
    return ops.Incidence(structure.edge_index, structure.size)


@cache
def _compile(function: Kernel) -> Kernel:
    return torch.compile(function, dynamic=False, fullgraph=True)


def _bind(name: str, function: Kernel, *arguments: Any) -> Forward:
    """The compiled contender is specialised for its widths, and serves any number of rows."""
    if name != COMPILED:
        return partial(function, *arguments)
    for argument in arguments:
        parts = (argument.source, argument.target) if type(argument) is PyG else [argument]
        compile_for_any_rows(*[x for x in parts if isinstance(x, Tensor)])
    return partial(_compile(function), *arguments)


def _rows(count: int, like: Tensor) -> Tensor:
    """A count as the length of a tensor, which ``torch.compile`` can leave open."""
    return like.new_empty(count, 0)


def _least_bytes(structure: Structure, leaves: list[Tensor], out_elements: int) -> int:
    """Inputs read both ways and their gradients written, the output and its gradient, indices."""
    moved = 3 * sum(leaf.numel() for leaf in leaves) + 2 * out_elements
    return moved * leaves[0].element_size() + 2 * 4 * structure.edge_index.size(1)


def _pyg_softmax(src: Tensor, index: Tensor, groups: Tensor) -> Tensor:
    weight: Tensor = pyg_softmax(src, index, num_nodes=groups.size(0))
    return weight


def scatter_softmax(shape: Shape, kernels: dict[str, Kernel]) -> Problem:
    entries, count = shape.structure.edge_index, shape.structure.size[1]
    (src,) = shape.leaves((entries.size(1), shape.heads))
    order = torch.randperm(len(src)).to(src.device)
    structure = Structure(entries[:, order], shape.structure.size)
    structure = structure if shape.index == "unsorted" else structure.by_target()
    index, built = structure.edge_index[1], shape.index == "built"

    def own(kernel: Kernel) -> Forward:
        return partial(kernel, src, _incidence(structure) if built else index, 0, count)

    def torch_scatter() -> Forward:
        from torch_scatter import scatter_softmax

        return partial(scatter_softmax, src, index, 0, count)

    contenders: dict[str, Callable[[], Forward]] = {
        name: partial(own, kernel)
        for name, kernel in {OURS: ops.scatter_softmax, **kernels}.items()
    }
    for name in (EAGER, COMPILED):
        contenders[name] = partial(_bind, name, _pyg_softmax, src, index, _rows(count, src))
    contenders[SCATTER] = torch_scatter
    if built:
        contenders[PTR] = lambda: partial(pyg_softmax, src, ptr=index2ptr(index, count))
    build = partial(_incidence, structure) if built else None
    return Problem(
        [src], contenders, EAGER, build, None, _least_bytes(structure, [src], src.numel())
    )


def _attend(graph: Attention, *tensors: Tensor) -> Tensor:
    return graph.attend(*tensors)


def attend(shape: Shape, kernels: dict[str, Kernel]) -> Problem:
    structure, heads, (sources, targets) = shape.structure, shape.heads, shape.structure.size
    leaves = shape.leaves(
        (sources, heads, shape.channels // heads), (sources, heads), (targets, heads)
    )
    graphs: dict[str, Callable[[Structure], Attention]] = {
        name: partial(lambda kernel, s: _OnIncidence(kernel, _incidence(s)), kernel)
        for name, kernel in {OURS: ops.attend, **kernels}.items()
    }
    graphs |= {**_SPARSE, PADDED: Padded}

    def prepare(name: str) -> Forward:
        return _bind(name, _attend, graphs[name](structure), *leaves)

    least = _least_bytes(structure, leaves, targets * shape.channels)
    contenders: dict[str, Callable[[], Forward]] = {name: partial(prepare, name) for name in graphs}
    return Problem(leaves, contenders, BAG, partial(_incidence, structure), None, least)


def _spmm(graph: PyG, value: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
    return graph.spmm(value, weight, targets.size(0))


def spmm(shape: Shape, kernels: dict[str, Kernel]) -> Problem:
    """With fixed weights, as on a word graph. ``attend`` covers their gradient."""
    structure, heads = shape.structure.by_target(), shape.heads
    (sources, targets), entries = structure.size, structure.edge_index.size(1)
    value, weight = shape.leaves((sources, heads, shape.channels // heads), (entries, heads))
    weight = weight.detach()

    def prepare(name: str) -> Forward:
        if name not in _SPARSE:
            return partial(kernels.get(name, ops.spmm), value, weight, _incidence(structure))
        graph = _SPARSE[name](structure)
        if name == COMPILED:
            return _bind(name, _spmm, graph, value, weight, _rows(targets, value))
        return partial(graph.with_fixed(weight), value)

    contenders: dict[str, Callable[[], Forward]] = {
        name: partial(prepare, name) for name in (OURS, *kernels, *_SPARSE)
    }
    least = (2 * value.numel() + 2 * targets * shape.channels) * value.element_size()
    least += 2 * (weight.nbytes + 4 * entries)
    return Problem([value], contenders, BAG, partial(_incidence, structure), None, least)


def _hop(hop: AttentionHop, graph: Attention, x: Tensor, target_score: Tensor) -> Tensor:
    assert hop.source_score is not None
    value = (x if hop.lin is None else hop.lin(x)).unflatten(1, (hop.heads, -1))
    return graph.attend(value, hop.source_score(x), target_score).flatten(1)


def _layer(up: Attention, down: Attention, hyperedges: Tensor, conv: Any, x: Tensor) -> Tensor:
    """``HyperGATConv`` with ``scoring="gat"``, on another library's attention."""
    first, second = conv.node_attention, conv.hyperedge_attention
    context = first.context.expand(hyperedges.size(0), -1)
    return _hop(second, down, conv.act(_hop(first, up, x, context)), second.target_score(x))


def _layer_of(name: str, structure: Structure, kernels: dict[str, Kernel]) -> Layer:
    if name == PUBLISHED:
        return PaddedAsPublished(structure).layer
    up: Attention
    down: Attention
    if name in kernels:
        inc = _incidence(structure)
        up, down = _OnIncidence(kernels[name], inc), _OnIncidence(kernels[name], inc.t())
    else:
        kind: Callable[[Structure], Attention] = _SPARSE.get(name, Padded)
        up, down = kind(structure), kind(structure.t())
    hyperedges = _rows(structure.size[1], structure.edge_index)
    return lambda conv, x: _bind(name, _layer, up, down, hyperedges, conv, x)()


def conv(shape: Shape, kernels: dict[str, Kernel]) -> Problem:
    structure, width = shape.structure, shape.channels
    (x,) = shape.leaves((structure.size[0], width))
    options: dict[str, Any] = {"scoring": "gat", "act": "elu", "loop_isolated_nodes": False}
    layer = shape.cast(HyperGATConv(width, width // shape.heads, shape.heads, **options))

    def prepare(name: str) -> Forward:
        if name == OURS:
            return partial(layer, x, _incidence(structure))
        return partial(_layer_of(name, structure, kernels), layer, x)

    contenders: dict[str, Callable[[], Forward]] = {
        name: partial(prepare, name) for name in (OURS, *kernels, *_SPARSE, PADDED, PUBLISHED)
    }
    contenders[DENSE] = partial(_dense_layers, layer, x, _incidence(structure))
    build = partial(_incidence, structure)
    return Problem([x, *layer.parameters()], contenders, BAG, build, unchecked=(DENSE,))


def _dense_layers(layer: HyperGATConv, x: Tensor, inc: ops.Incidence) -> Forward:
    """Each linear layer that ``layer`` runs, on as many rows as it gets there."""
    calls: list[tuple[torch.nn.Module, Tensor]] = []
    with ExitStack() as hooks:
        for part in layer.modules():
            if isinstance(part, Linear):
                hooks.enter_context(
                    part.register_forward_pre_hook(lambda part, args: calls.append((part, args[0])))
                )
        layer(x, inc)
    given = [(part, rows.detach()) for part, rows in calls]
    tie: Any = _NeedsGradient.apply
    return lambda: tuple(part(x if rows.is_set_to(x) else tie(rows, x)) for part, rows in given)


class _NeedsGradient(torch.autograd.Function):
    """Makes autograd compute the gradient of ``rows`` on its way to ``x``, and then drops it."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, x: Tensor) -> Tensor:
        return rows

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None]:
        return None, None


def step(shape: Shape, kernels: dict[str, Kernel]) -> Problem:
    """The released architecture without dropout, from a batch's indices to the optimiser's step."""
    structure, documents = shape.structure, shape.structure.documents
    if documents is None:
        raise NotApplicableError("no documents to classify")
    torch.manual_seed(0)
    model = HyperGAT(
        documents.num_words, 2, embedding_dim=shape.channels, num_layers=2, out_channels=100,
        heads=shape.heads, act="elu", hyperedge_act=None, project_hyperedges=False, residual=False,
        pooling="mean", layer_norm=True, dropout=0.0, init_std=0.06, sparse=True,
    )  # fmt: skip
    model, count = shape.cast(model), documents.num_documents
    labels = torch.randint(2, (count,)).to(documents.word.device)
    table, *dense = parameters = list(model.parameters())
    # A rate of 0 costs the same, and leaves every contender the same weights.
    optimizers = [RowSGD([table], 0.0), adam(dense, 0.0, 0.0, table.device)]

    def loss(name: str) -> Tensor:
        if name == OURS:
            inputs = (documents.word, structure.edge_index, documents.of_node, structure.size[1])
            return F.cross_entropy(model(*inputs, batch_size=count), labels)
        layer, h = _layer_of(name, structure, kernels), model.embedding(documents.word)
        for part in model.convs:
            assert isinstance(part, HyperGATConv)
            h = model.act(layer(part, h))
        pooled = model.norm(global_mean_pool(h, documents.of_node, count))
        return F.cross_entropy(model.classifier(pooled), labels)

    def update(grads: list[Tensor]) -> None:
        for parameter, grad in zip(parameters, grads, strict=True):
            parameter.grad = grad
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    contenders: dict[str, Callable[[], Forward]] = {
        name: partial(partial, loss, name) for name in (OURS, *kernels, *_SPARSE, PADDED, PUBLISHED)
    }
    return Problem([*parameters], contenders, BAG, update=update)

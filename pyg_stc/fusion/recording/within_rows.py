"""Operations that mix the numbers of a row: reductions, norms and linear maps."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.fusion.expression import Node, ask_torch, existing, require
from pyg_stc.fusion.recording.pointwise import step
from pyg_stc.fusion.recording.registry import (
    Handler,
    Recorder,
    axes_of,
    broadcast,
    handles,
    of_tensors,
    record,
)
from pyg_stc.fusion.recording.shapes import reshaped


def _along(position: int, default: Any = None, count: int = 1) -> Handler:
    """For a function of ``count`` tensors, whose argument ``dim`` may stand at ``position``."""

    def handler(to: Recorder, func: Any, *args: Any, **kwargs: Any) -> Node:
        function, tensors = of_tensors(func, args, kwargs)
        require([*tensors] == [*range(count)] and "axis" not in kwargs)
        nodes = broadcast(to, args[:count])
        # Most of these refuse integers only when they meet one, which a run on no edges hides.
        require(func.__name__ == "sum" or all(x.dtype.is_floating_point for x in nodes))
        dim = args[position] if len(args) > position else kwargs.get("dim", default)
        axes = axes_of(next(x for x in nodes if x.per_edge), dim)
        op = func.__name__ if kwargs.get("dtype") is None else "cast"
        return record(to, op, function, *nodes, detail=axes)

    return handler


handles("sum mean amax amin logsumexp softmax log_softmax cumsum std var")(_along(1))
handles("norm vector_norm repeat_interleave")(_along(2))
handles("normalize")(_along(2, 1))
handles("glu")(_along(1, -1))
handles("cosine_similarity")(_along(2, 1, count=2))
handles("cross")(_along(2, count=2))
handles("cross", [torch.linalg])(_along(2, -1, count=2))


@handles("max min")
def _extreme(to: Recorder, func: Any, x: Any, dim: Any, keepdim: Any = None) -> Any:
    if isinstance(dim, (Node, Tensor)):
        require(keepdim is None)
        return step(to, f"{func.__name__}imum", x, dim)
    require(isinstance(x, Node) and type(dim) is int and isinstance(keepdim, bool | None))
    axes_of(x, dim)

    def part(position: int, rows: Tensor) -> Any:
        return func(rows, dim, bool(keepdim))[position]

    parts = [record(to, func.__name__, partial(part, position), x) for position in range(2)]
    return getattr(torch.return_types, func.__name__)(parts)


@handles("layer_norm rms_norm group_norm batch_norm", [F])
def _norm(to: Recorder, func: Any, *args: Any, **kwargs: Any) -> Node:
    """All its tensors but the first are shared by the edges."""
    function, tensors = of_tensors(func, args, kwargs)
    x, *shared = tensors.values()
    require(isinstance(x, Node) and x is args[0] and not kwargs.get("training"))
    require(x.dtype.is_floating_point)
    return record(to, func.__name__, function, x, *map(to.constant, shared))


@handles("linear")
def _linear(to: Recorder, _: Any, x: Node, weight: Tensor, bias: Tensor | None = None) -> Node:
    require(isinstance(x, Node) and x.shape)
    weights, *biases = (to.constant(tensor) for tensor in (weight, *[bias] * (bias is not None)))
    require(len(weights.shape) == 2 and all(b.shape == weights.shape[:1] for b in biases))
    return record(to, "linear", F.linear, x, weights, *biases)


@handles("matmul __matmul__ mm bmm")
def _matmul(to: Recorder, func: Any, a: Any, b: Any) -> Any:
    if isinstance(a, Node) and isinstance(b, Tensor) and b.ndim <= 2:
        require(a.shape and a.dtype != torch.bool)  # which torch refuses only once there are edges
        matrix = to.constant(b)
        whole = record(to, "matmul", func, a, matrix)
        weight = existing(matrix.op, matrix.value.t() if b.ndim == 2 else matrix.value[None])
        product = record(to, "linear", F.linear, a, weight)
        return product if b.ndim == 2 else reshaped(product, whole.shape)
    nodes = broadcast(to, (a, b))
    require(all(len(x.shape) >= 2 for x in nodes if x.per_edge))
    product = record(to, "matmul", func, *nodes)
    ones = [torch.ones(1, 1, 1, dtype=x.dtype, device=to.device) for x in nodes]
    ask_torch(torch.bmm, *ones)  # on no edges, torch accepts any two types
    return product


@handles("einsum", [torch])
def _einsum(to: Recorder, func: Any, equation: Any, *tensors: Any) -> Node:
    require(isinstance(equation, str) and "." not in equation and tensors)
    tensors = tuple(tensors[0]) if isinstance(tensors[0], (tuple, list)) else tensors
    inputs, _, output = equation.replace(" ", "").partition("->")
    require(output and inputs.count(",") + 1 == len(tensors))
    nodes = []
    for letters, x in zip(inputs.split(","), tensors, strict=True):
        require(output[0] not in letters[1:])
        nodes.append(to.edges(x) if letters[:1] == output[0] else to.constant(x))
    return record(to, "einsum", partial(func, equation), *nodes)

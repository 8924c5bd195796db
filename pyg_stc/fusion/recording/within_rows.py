"""Operations that mix the numbers of a row: reductions, norms and linear maps."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.fusion.expression import Node
from pyg_stc.fusion.recording.pointwise import step
from pyg_stc.fusion.recording.registry import (
    HANDLERS,
    Handler,
    Recorder,
    axes_of,
    broadcast,
    handles,
    is_setting,
    record,
    require,
)
from pyg_stc.fusion.recording.shapes import reshaped


def _along(position: int, default: Any = None, tensors: int = 1) -> Handler:
    """For a function of so many ``tensors``, whose argument ``dim`` may stand at ``position``."""

    def handler(to: Recorder, func: Any, *args: Any, **kwargs: Any) -> Node:
        nodes, rest = broadcast(to, args[:tensors]), args[tensors:]
        require(all(is_setting(x) for x in (*rest, *kwargs.values())))
        dim = args[position] if len(args) > position else kwargs.get("dim", default)
        axes = axes_of(next(x for x in nodes if x.per_edge), dim)
        op = func.__name__ if kwargs.get("dtype") is None else "cast"
        return record(to, op, lambda *x: func(*x, *rest, **kwargs), *nodes, detail=axes)

    return handler


handles("sum mean amax amin prod logsumexp softmax log_softmax cumsum std var")(_along(1))
handles("norm vector_norm repeat_interleave")(_along(2))
handles("normalize")(_along(2, 1))
handles("glu")(_along(1, -1))
handles("cosine_similarity")(_along(2, 1, tensors=2))
handles("cross")(_along(2, tensors=2))
HANDLERS[torch.linalg.cross] = _along(2, -1, tensors=2)


@handles("max min")
def _extreme(to: Recorder, func: Any, x: Any, dim: Any, keepdim: bool = False) -> Any:
    if not isinstance(dim, int):
        return step(to, f"{func.__name__}imum", x, dim)
    axes_of(x, dim)

    def part(position: int, rows: Tensor) -> Any:
        return func(rows, dim, keepdim)[position]

    parts = [record(to, func.__name__, partial(part, position), x) for position in range(2)]
    return getattr(torch.return_types, func.__name__)(parts)


def _with_weights(to: Recorder, func: Any, x: Node, *args: Any, **kwargs: Any) -> Node:
    """A function of one tensor of rows, whose other tensors are shared by all of them."""
    arguments: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    shared = [key for key, value in arguments.items() if not is_setting(value)]
    settings = {key: None if key in shared else value for key, value in arguments.items()}

    def function(rows: Tensor, *weights: Tensor) -> Any:
        given = settings | dict(zip(shared, weights, strict=True))
        return func(rows, *(given.pop(at) for at in range(count)), **given)

    count = len(args)
    require(isinstance(x, Node))
    return record(to, func.__name__, function, x, *(to.constant(arguments[key]) for key in shared))


def _norm(to: Recorder, func: Any, x: Node, *args: Any, **kwargs: Any) -> Node:
    if func is F.batch_norm:
        require(kwargs["training"] is False)
    elif func is not F.group_norm:
        require(len(args[0]) <= len(x.shape))
    return _with_weights(to, func, x, *args, **kwargs)


HANDLERS |= dict.fromkeys([F.layer_norm, F.rms_norm, F.group_norm, F.batch_norm], _norm)


@handles("linear")
def _linear(to: Recorder, _: Any, x: Node, weight: Tensor, bias: Tensor | None = None) -> Node:
    require(isinstance(x, Node) and x.shape and weight.ndim == 2)
    require(bias is None or bias.shape == weight.shape[:1])
    shared = [to.constant(tensor) for tensor in (weight, bias) if tensor is not None]
    return record(to, "linear", F.linear, x, *shared)


@handles("matmul __matmul__ mm bmm")
def _matmul(to: Recorder, func: Any, a: Any, b: Any) -> Any:
    if isinstance(a, Node) and isinstance(b, Tensor) and b.ndim <= 2 and func.__name__ != "bmm":
        require(func.__name__ != "mm" or (len(a.shape), b.ndim) == (1, 2))
        if b.ndim == 2:
            return _linear(to, func, a, b.t())
        return reshaped(_linear(to, func, a, b[None]), a.shape[:-1])
    nodes = broadcast(to, (a, b))
    require(all(len(x.shape) >= 2 for x in nodes if x.per_edge))
    return record(to, "matmul", func, *nodes)


@handles("einsum")
def _einsum(to: Recorder, func: Any, equation: str, *tensors: Any) -> Node:
    tensors = tuple(tensors[0]) if isinstance(tensors[0], (tuple, list)) else tensors
    inputs, output = equation.replace(" ", "").split("->")
    require("." not in equation)
    nodes = []
    for letters, x in zip(inputs.split(","), tensors, strict=True):
        require(output[0] not in letters[1:])
        nodes.append(to.edges(x) if letters[:1] == output[0] else to.constant(x))
    return record(to, "einsum", partial(func, equation), *nodes)

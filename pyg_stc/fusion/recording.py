"""The torch functions that are known to be row-wise and pure, each as a node of an expression.

A handler takes a ``Recorder`` and then the function's own arguments. If those do not fit, or the
handler raises, the function runs on real tensors, and so gives torch's own values and errors.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.fusion.expression import Node, number, row_wise, side_of
from pyg_stc.ops.formulas.functions import FUNCTIONS

_LARGEST_TABLE = 1 << 18  # numbers; each block of edges gives a table a whole gradient


class NotRowWiseError(Exception):
    """The operation mixes edges, or is used in a way that is not known here."""


class Recorder(Protocol):
    """Turns arguments into nodes."""

    num_edges: int
    device: torch.device

    def edges(self, argument: Any) -> Node:
        """A tensor with a row for each edge."""

    def constant(self, argument: Any) -> Node:
        """A tensor that all edges share."""

    def gather(self, table: Tensor, side: int) -> Node: ...


Handler = Callable[..., Any]
HANDLERS: dict[Any, Handler] = {}


def functions_named(names: str) -> list[Any]:
    """Every torch function and method of these names."""
    # PyG wraps some of torch's functions, and a lazy tensor is then asked by the original.
    spaces = (torch, torch._C._VariableFunctions, Tensor, F, torch.special, torch.linalg)
    found = [getattr(space, name, None) for name in names.split() for space in spaces]
    return [function for function in found if callable(function)]


def handles(names: str) -> Callable[[Handler], Handler]:
    """The handler gets the function too, after the ``Recorder``."""

    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(functions_named(names), handler))
        return handler

    return register


def require(condition: object) -> None:
    if not condition:
        raise NotRowWiseError


def _new(to: Recorder, op: str, function: Any, *operands: Node, detail: Any = None) -> Node:
    require(any(x.per_edge for x in operands))
    return row_wise(op, function, *operands, device=to.device, detail=detail)


def _axes(x: Node, dims: Any, extra: int = 0) -> tuple[int, ...]:
    """Counted from the front. None of them may be the edges'."""
    count = len(x.shape) + 1 + extra
    dims = tuple(dims) if isinstance(dims, (tuple, list)) else (dims,)
    require(dims and all(type(dim) is int and -count < dim < count and dim != 0 for dim in dims))
    return tuple(sorted(dim % count for dim in dims))


def _broadcast(to: Recorder, arguments: Sequence[Any]) -> list[Node]:
    dims = max(
        len(x.shape) + 1 if isinstance(x, Node) else getattr(x, "ndim", 0) for x in arguments
    )
    nodes = []
    for x in arguments:
        if isinstance(x, Node):
            require(len(x.shape) + 1 == dims)
            nodes.append(x)
        elif isinstance(x, Tensor):
            nodes.append(to.edges(x) if x.ndim == dims and len(x) != 1 else to.constant(x))
        else:
            require(isinstance(x, (int, float)))
            nodes.append(number(x))
    return nodes


# Elementwise functions. Each lambda has torch's parameters, and `f(name, ...)` writes a step.


def _step(to: Recorder, name: str, *arguments: Any) -> Node:
    nodes = _broadcast(to, arguments)
    if name in ("leaky_relu", "elu", "softplus", "hardtanh", "clamp_min", "clamp_max", "full_like"):
        require(all(x.dtype is None for x in nodes[1:]))  # these take no gradient
    return _new(to, name, FUNCTIONS[name].in_torch, *nodes)


def _elementwise(names: str, write: Callable[..., Node]) -> None:
    def handler(to: Recorder, _: Any, *args: Any, **kwargs: Any) -> Node:
        require(not kwargs.pop("inplace", False))
        return write(partial(_step, to), *args, **kwargs)

    handles(names)(handler)


def _plain(name: str, count: int, is_reflected: bool = False) -> Callable[..., Node]:
    def write(f: Any, *arguments: Any) -> Any:
        require(len(arguments) == count)
        return f(name, *(arguments[::-1] if is_reflected else arguments))

    return write


def _clamp(f: Any, x: Any, min: Any = None, max: Any = None) -> Any:
    require(min is not None or max is not None)
    x = x if min is None else f("clamp_min", x, min)
    return x if max is None else f("clamp_max", x, max)


def _gelu(f: Any, x: Any, approximate: str = "none") -> Any:
    return f({"none": "gelu", "tanh": "gelu_tanh"}[approximate], x)


def _prelu(f: Any, x: Node, weight: Tensor) -> Any:
    slope = weight.view(-1, *[1] * (len(x.shape) - 1)).to(x.dtype)
    return f("where", x, f("mul", x, slope), f("gt", x, 0))


def _where(f: Any, condition: Any, a: Any, b: Any) -> Any:
    require(condition.dtype == torch.bool)
    return f("where", a, b, condition)


for _name in [
    "neg",
    "abs",
    "sign",
    "square",
    "sqrt",
    "rsqrt",
    "reciprocal",
    "exp",
    "expm1",
    "log",
    "log1p",
    "erf",
    "sigmoid",
    "tanh",
    "relu",
    "silu",
    "detach",
]:
    _elementwise(_name, _plain(_name, 1))
for _name in [
    "add",
    "sub",
    "mul",
    "div",
    "maximum",
    "minimum",
    "gt",
    "ge",
    "lt",
    "le",
    "eq",
    "ne",
    "clamp_min",
    "clamp_max",
]:
    _elementwise(f"{_name} __{_name}__", _plain(_name, 2))
    _elementwise(f"__r{_name}__", _plain(_name, 2, is_reflected=True))
for _names, _write in {
    "__neg__ negative": _plain("neg", 1),
    "__abs__ absolute": _plain("abs", 1),
    "expit": _plain("sigmoid", 1),
    "subtract": _plain("sub", 2),
    "multiply": _plain("mul", 2),
    "__truediv__ divide true_divide": _plain("div", 2),
    "__rtruediv__": _plain("div", 2, is_reflected=True),
    "clamp clip": _clamp,
    "gelu": _gelu,
    "prelu": _prelu,
    "leaky_relu": lambda f, x, negative_slope=0.01: f("leaky_relu", x, negative_slope),
    "elu": lambda f, x, alpha=1.0: f("elu", x, alpha),
    "celu": lambda f, x, alpha=1.0: f("mul", f("elu", f("div", x, alpha), 1.0), alpha),
    "selu": lambda f, x: f("mul", f("elu", x, 1.6732632423543772), 1.0507009873554805),
    "softplus": lambda f, x, beta=1.0, threshold=20.0: f("softplus", x, beta, threshold),
    "logsigmoid": lambda f, x: f("neg", f("softplus", f("neg", x), 1.0, 40.0)),
    "mish": lambda f, x: f("mul", x, f("tanh", f("softplus", x, 1.0, 40.0))),
    "softsign": lambda f, x: f("div", x, f("add", f("abs", x), 1)),
    "hardtanh": lambda f, x, min_val=-1.0, max_val=1.0: f("hardtanh", x, min_val, max_val),
    "relu6": lambda f, x: f("hardtanh", x, 0.0, 6.0),
    "addcmul": lambda f, x, a, b: f("add", x, f("mul", a, b)),
    "lerp": lambda f, a, b, weight: f("add", a, f("mul", weight, f("sub", b, a))),
    "masked_fill": lambda f, x, mask, value: _where(f, mask, float(value), x),
    "zeros_like": lambda f, x: f("full_like", x, 0),
    "ones_like": lambda f, x: f("full_like", x, 1),
    "full_like": lambda f, x, fill_value: f("full_like", x, fill_value),
    "where": _where,
}.items():
    _elementwise(_names, _write)
HANDLERS[Tensor.where] = lambda to, _, a, condition, b: _where(partial(_step, to), condition, a, b)


@handles(
    "sin cos tan asin acos atan atan2 sinh cosh log2 log10 exp2 floor ceil round hardswish "
    "hardsigmoid tanhshrink softshrink nan_to_num isnan isfinite logical_and logical_or "
    "logical_not __and__ __or__ __invert__ __rpow__ add sub"
)
def _pointwise(to: Recorder, func: Any, *args: Any, **kwargs: Any) -> Node:
    """Elementwise, but left to torch's own kernels."""
    require(not kwargs.get("inplace") and all(_is_setting(x) for x in kwargs.values()))
    if func.__name__ in ("add", "sub") and kwargs.keys() <= {"alpha"}:
        first, second = args
        alpha = kwargs.get("alpha", 1)
        if alpha != 1:
            second = _step(to, "mul", second, alpha) if isinstance(second, Node) else second * alpha
        return _step(to, func.__name__, first, second)
    return _new(to, func.__name__, partial(func, **kwargs), *_broadcast(to, args))


@handles("pow __pow__")
def _power(to: Recorder, func: Any, x: Any, exponent: Any) -> Node:
    f = partial(_step, to)
    if isinstance(exponent, (int, float)) and x.dtype.is_floating_point:
        if name := {2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}.get(exponent):
            return f(name, x)
        if exponent in (3, 4):
            return f("mul", f("square", x), x) if exponent == 3 else f("square", f("square", x))
    return _new(to, "pow", torch.pow, *_broadcast(to, (x, exponent)))


def _is_setting(argument: Any) -> bool:
    parts = argument if isinstance(argument, (tuple, list)) else [argument]
    return not any(isinstance(part, (Tensor, Node)) for part in parts)


# Copies and casts. Returning the argument itself keeps its identity, as torch does.


@handles("to type_as float double half bfloat16 long bool")
def _cast(to: Recorder, func: Any, x: Node, *args: Any, **kwargs: Any) -> Node:
    def sample(node: Any) -> Any:
        return (
            torch.empty(0, dtype=node.dtype, device=to.device) if isinstance(node, Node) else node
        )

    require(isinstance(x, Node))
    before = sample(x)
    after = func(before, *map(sample, args), **kwargs)
    if after is before:
        return x
    require(after.device == before.device)
    widens = x.dtype == torch.bool or x.dtype.is_floating_point
    is_exact = widens and torch.promote_types(x.dtype, after.dtype) == after.dtype
    return _new(to, "copy" if is_exact else "cast", lambda y: y.to(after.dtype, copy=True), x)


@handles("clone contiguous")
def _copy(to: Recorder, func: Any, x: Node) -> Node:
    return _new(to, "copy" if func.__name__ == "clone" else "contiguous", func, x)


def _dropout(
    to: Recorder, _: Any, x: Node, p: float, training: bool, inplace: bool = False
) -> Node:
    require(p == 0 or (not training and 0 <= p <= 1))
    return x


HANDLERS |= dict.fromkeys([F.dropout, F.alpha_dropout], _dropout)


# Views.


def _shaped_like(to: Recorder, argument: Any) -> Any:
    if not isinstance(argument, Node):
        return argument
    return torch.empty((to.num_edges, *argument.shape), dtype=argument.dtype, device="meta")


@handles("view reshape view_as reshape_as flatten unflatten squeeze unsqueeze")
def _reshape(to: Recorder, func: Any, x: Node, *args: Any, **kwargs: Any) -> Node:
    require(isinstance(x, Node))
    result = func(*(_shaped_like(to, argument) for argument in (x, *args)), **kwargs)
    require(result.shape[0] == to.num_edges and result.dtype == x.dtype)
    return _reshaped(x, tuple(result.shape[1:]))


def _reshaped(x: Node, shape: tuple[int, ...]) -> Node:
    def function(rows: Tensor) -> Tensor:
        return rows.reshape(rows.shape[0], *shape)

    return Node("reshape", shape, x.dtype, (x,), function, requires_grad=x.requires_grad)


@handles("expand expand_as broadcast_to")
def _expand(to: Recorder, func: Any, x: Node, *args: Any) -> Node:
    require(isinstance(x, Node))
    shape = func(*(_shaped_like(to, argument) for argument in (x, *args))).shape[1:]
    require(len(shape) == len(x.shape))
    return _new(to, "expand", lambda rows: rows.expand(-1, *shape), x)


@handles("permute transpose swapaxes movedim")
def _permute(to: Recorder, func: Any, x: Node, *args: Any) -> Node:
    return _new(to, "permute", lambda rows: func(rows, *args), x)  # the edges must stay first


@handles("repeat")
def _repeat(to: Recorder, func: Any, x: Node, *args: Any) -> Node:
    counts = tuple(args[0]) if isinstance(args[0], (tuple, list)) else args
    require(len(counts) == len(x.shape) + 1 and counts[0] == 1)
    if all(count == 1 or size == 1 for count, size in zip(counts[1:], x.shape, strict=True)):
        shape = [count * size for count, size in zip(counts[1:], x.shape, strict=True)]
        return _copy(to, torch.clone, _expand(to, Tensor.expand, x, -1, *shape))
    return _new(to, "repeat", lambda rows: rows.repeat(counts), x)


@handles("__getitem__")
def _getitem(to: Recorder, _: Any, x: Any, key: Any) -> Node:
    key = key if isinstance(key, tuple) else (key,)
    if isinstance(key[0], Node):
        require(all(part is Ellipsis or part == slice(None) for part in key[1:]))
        return _look_up(to, x, key[0])
    require(all(part is None or part is Ellipsis or type(part) in (int, slice) for part in key))
    bounds = [(part.start, part.stop, part.step) for part in key if isinstance(part, slice)]
    require(all(_is_setting(part) for part in bounds))
    taken = sum(type(part) in (int, slice) for part in key)
    require(key[0] == slice(None) or (key[0] is Ellipsis and taken <= len(x.shape)))
    if all(part is None or part is Ellipsis or part == slice(None) for part in key):
        return _reshape(to, Tensor.__getitem__, x, key)
    keeps_last = taken <= len(x.shape) and Ellipsis not in key
    return _new(to, "getitem", lambda rows: rows[key], x, detail=keeps_last)


@handles("narrow")
def _narrow(to: Recorder, func: Any, x: Node, dim: int, start: int, length: int) -> Node:
    (axis,) = _axes(x, dim)
    return _new(to, "getitem", lambda rows: rows.narrow(axis, start, length), x)


@handles("chunk split tensor_split unbind")
def _split(to: Recorder, func: Any, x: Node, *args: Any, dim: int = 0) -> tuple[Node, ...]:
    count = func.__name__ != "unbind"  # the arguments before dim
    sizes, (axis,) = args[:count], _axes(x, args[count] if args[count:] else dim)
    require(all(_is_setting(size) for size in sizes))

    def part(position: int, rows: Tensor) -> Any:
        return func(rows, *sizes, axis)[position]

    positions = range(len(func(_shaped_like(to, x), *sizes, axis)))
    return tuple(_new(to, "getitem", partial(part, position), x) for position in positions)


@handles("cat concat concatenate stack")
def _join(to: Recorder, func: Any, tensors: Sequence[Any], dim: int = 0) -> Node:
    parts, is_stack = [to.edges(x) for x in tensors], func is torch.stack
    (axis,) = _axes(parts[0], dim, is_stack)
    require(len({len(part.shape) for part in parts}) == 1)
    return _new(to, "stack" if is_stack else "cat", lambda *x: func(x, axis), *parts, detail=axis)


# Rows of a table.


def _look_up(to: Recorder, table: Any, index: Node, padding: int | None = None) -> Node:
    require(index.dtype in (torch.int64, torch.int32))
    if index.shape == () and (side := side_of(index)) is not None and padding is None:
        return to.gather(table, side)
    rows = to.constant(table)
    require(rows.width <= _LARGEST_TABLE)
    if padding is None:
        return _new(to, "lookup", lambda at, weight: weight[at], index, rows)
    return _new(to, "lookup", partial(F.embedding, padding_idx=padding), index, rows)


@handles("index_select")
def _index_select(to: Recorder, _: Any, table: Any, dim: int, index: Node) -> Node:
    dims = len(table.shape) + (isinstance(table, Node) and table.per_edge)
    require(dim in (0, -dims) and isinstance(index, Node) and index.shape == ())
    return _look_up(to, table, index)


def _embedding(to: Recorder, _: Any, index: Node, weight: Tensor, **settings: Any) -> Node:
    require(not any(settings[name] for name in ("max_norm", "scale_grad_by_freq", "sparse")))
    return _look_up(to, weight, index, settings["padding_idx"])


HANDLERS[F.embedding] = _embedding


# Operations within a row.


def _along(position: int, default: Any = None, tensors: int = 1) -> Handler:
    """For a function of so many ``tensors``, whose argument ``dim`` may stand at ``position``."""

    def handler(to: Recorder, func: Any, *args: Any, **kwargs: Any) -> Node:
        nodes, rest = _broadcast(to, args[:tensors]), args[tensors:]
        require(all(_is_setting(x) for x in (*rest, *kwargs.values())))
        dim = args[position] if len(args) > position else kwargs.get("dim", default)
        axes = _axes(next(x for x in nodes if x.per_edge), dim)
        op = func.__name__ if kwargs.get("dtype") is None else "cast"
        return _new(to, op, lambda *x: func(*x, *rest, **kwargs), *nodes, detail=axes)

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
        return _step(to, f"{func.__name__}imum", x, dim)
    _axes(x, dim)

    def part(position: int, rows: Tensor) -> Any:
        return func(rows, dim, keepdim)[position]

    parts = [_new(to, func.__name__, partial(part, position), x) for position in range(2)]
    return getattr(torch.return_types, func.__name__)(parts)


def _with_weights(to: Recorder, func: Any, x: Node, *args: Any, **kwargs: Any) -> Node:
    """A function of one tensor of rows, whose other tensors are shared by all of them."""
    arguments = {**dict(enumerate(args)), **kwargs}
    shared = [key for key, value in arguments.items() if not _is_setting(value)]
    settings = {key: None if key in shared else value for key, value in arguments.items()}

    def function(rows: Tensor, *weights: Tensor) -> Any:
        given = settings | dict(zip(shared, weights, strict=True))
        return func(rows, *(given.pop(at) for at in range(count)), **given)

    count = len(args)
    require(isinstance(x, Node))
    return _new(to, func.__name__, function, x, *(to.constant(arguments[key]) for key in shared))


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
    return _new(to, "linear", F.linear, x, *shared)


@handles("matmul __matmul__ mm bmm")
def _matmul(to: Recorder, func: Any, a: Any, b: Any) -> Node:
    if isinstance(a, Node) and isinstance(b, Tensor) and b.ndim <= 2 and func.__name__ != "bmm":
        require(func.__name__ != "mm" or (len(a.shape), b.ndim) == (1, 2))
        if b.ndim == 2:
            return _linear(to, func, a, b.t())
        return _reshaped(_linear(to, func, a, b[None]), a.shape[:-1])
    nodes = _broadcast(to, (a, b))
    require(all(len(x.shape) >= 2 for x in nodes if x.per_edge))
    return _new(to, "matmul", func, *nodes)


@handles("einsum")
def _einsum(to: Recorder, func: Any, equation: str, *tensors: Any) -> Node:
    tensors = tuple(tensors[0]) if isinstance(tensors[0], (tuple, list)) else tensors
    inputs, output = equation.replace(" ", "").split("->")
    require("." not in equation)
    nodes = []
    for letters, x in zip(inputs.split(","), tensors, strict=True):
        require(output[0] not in letters[1:])
        nodes.append(to.edges(x) if letters[:1] == output[0] else to.constant(x))
    return _new(to, "einsum", partial(func, equation), *nodes)

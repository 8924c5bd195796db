"""Elementwise functions, copies and casts.

A call is first recorded as it was made. Where a kernel can hold it, a *writer* then spells it in
steps: ``f(name, ...)`` adds one of ``FUNCTIONS``.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.fusion.expression import (
    Node,
    Op,
    UnsupportedError,
    ask_torch,
    existing,
    number,
    require,
)
from pyg_stc.fusion.recording.registry import (
    Recorder,
    broadcast,
    functions_named,
    handles,
    if_it_binds,
    of_tensors,
    record,
)
from pyg_stc.ops.formulas.functions import COMPARISONS, FUNCTIONS

# After their first argument, these take only numbers.
_BOUNDED = {"hardtanh", "clamp_min", "clamp_max", "full_like"}
_WITH_SETTINGS = {*_BOUNDED, "leaky_relu", "elu", "softplus"}
# These round a number to the type of their tensors, and then compare with it or pass it on.
_SELECTING = {*_BOUNDED, *COMPARISONS, "where"}


def step(to: Recorder, name: str, *arguments: Any) -> Node:
    nodes = broadcast(to, arguments)
    require(name not in _WITH_SETTINGS or all(x.dtype is None for x in nodes[1:]))
    node = record(to, name, FUNCTIONS[name].in_torch, *nodes)
    dtype = next(x.dtype for x in nodes if x.per_edge) if name in COMPARISONS else node.dtype
    if dtype.is_floating_point:  # or else no kernel holds it
        node.operands = tuple(_for_kernel(x, dtype, name in _SELECTING) for x in nodes)
    if name == "hardtanh" and dtype.itemsize == 2:  # its gradient compares with unrounded ends
        require([x.value for x in node.operands[1:]] == [x.value for x in nodes[1:]])
    return node


def _for_kernel(operand: Node, dtype: torch.dtype, is_selected: bool) -> Node:
    if operand.dtype is not None:
        require(operand.shape or operand.per_edge or operand.dtype == dtype or not is_selected)
        return operand
    value = operand.value  # beyond the type's range, torch raises or overflows in its own way
    require(abs(value) <= torch.finfo(dtype).max or (abs(value) == math.inf and is_selected))
    return number(torch.tensor(value, dtype=dtype, device="cpu").item()) if is_selected else operand


def pointwise(to: Recorder, func: Any, *args: Any, **kwargs: Any) -> Node:
    function, tensors = of_tensors(func, args, kwargs)
    nodes: dict[Any, Node] = dict(zip(tensors, broadcast(to, [*tensors.values()]), strict=True))
    whole = record(to, "pointwise", function, *nodes.values())
    with suppress(UnsupportedError):
        given = [nodes.get(at, x) for at, x in enumerate(args)]
        named = {key: nodes.get(key, x) for key, x in kwargs.items() if key != "inplace"}
        require(func in _WRITERS)
        written: Node = if_it_binds(_WRITERS[func], partial(step, to), *given, **named)
        require((written.shape, written.dtype) == (whole.shape, whole.dtype))
        # Between several steps, torch would round to half precision, or to integers.
        is_one_step = all(x.dtype is None or x in whole.operands for x in written.operands)
        is_exact = all(x.dtype in (whole.dtype, torch.bool) for x in whole.operands)
        require(is_one_step or (is_exact and whole.dtype in (torch.float32, torch.float64)))
        whole = written
    if whole.op in ("add", "sub", "mul", "div"):
        whole.operands = tuple(_promoted(x, whole.dtype) for x in whole.operands)
    return whole


def _promoted(operand: Node, dtype: torch.dtype) -> Node:
    """As torch does, but once, so that no block of edges rounds its share of the gradient."""
    is_half = operand.op == Op.CONSTANT and operand.requires_grad and operand.dtype.itemsize == 2
    return existing(Op.CONSTANT, operand.value.to(dtype)) if is_half and operand.shape else operand


_WRITERS: dict[Any, Callable[..., Node]] = {}


def _writes(names: str, write: Callable[..., Any], *spaces: Any) -> None:
    _WRITERS.update(dict.fromkeys(functions_named(names, *spaces), write))
    handles(names, *spaces)(pointwise)


def _unary(name: str) -> Callable[..., Any]:
    return lambda f, x: f(name, x)


def _binary(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    return lambda f, a, other: f(name, other, a) if is_reflected else f(name, a, other)


def _scaled(name: str) -> Callable[..., Any]:
    def write(f: Any, a: Any, other: Any, *, alpha: float = 1) -> Any:
        require(alpha == 1 or isinstance(other, Node))
        return f(name, a, other if alpha == 1 else f("mul", other, alpha))

    return write


def _divided_into(f: Any, x: Any, other: Any) -> Any:
    require(not isinstance(other, Node))  # torch would round the reciprocal of x by itself
    return f("div", other, x)


def _clamp(f: Any, x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else f("clamp_min", x, min)
    return x if max is None else f("clamp_max", x, max)


def _power(f: Any, x: Any, exponent: Any) -> Any:
    require(isinstance(x, Node) and not isinstance(exponent, Node))
    if exponent in (3, 4):
        return f("mul", f("square", x), x) if exponent == 3 else f("square", f("square", x))
    names = {2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}
    require(exponent in names)
    return f(names[exponent], x)


@handles("prelu")
def _prelu(to: Recorder, func: Any, x: Node, weight: Tensor) -> Node:
    require(isinstance(x, Node) and x.shape)
    whole = record(to, "pointwise", func, x, slope := to.constant(weight))
    along_channels = slope.value.view(-1, *[1] * (len(x.shape) - 1))
    return step(to, "prelu", x, along_channels) if x.dtype == slope.dtype == whole.dtype else whole


def _where(f: Any, condition: Any, a: Any, b: Any) -> Any:
    require(isinstance(condition, Node) and condition.dtype == torch.bool)
    return f("where", a, b, condition)


def _lerp(f: Any, a: Any, b: Any, weight: Any) -> Any:
    """From the nearer end, so that a weight of 1 gives ``b`` exactly."""
    require(not isinstance(weight, Node))
    end, share = (a, weight) if abs(weight) < 0.5 else (b, weight - 1)
    return f("add", end, f("mul", f("sub", b, a), share))


def _softplus(f: Any, x: Any, beta: Any = 1.0, threshold: Any = 20.0) -> Any:
    require(not isinstance(beta, Node) and not isinstance(threshold, Node))
    require(0 < beta < math.inf and threshold < 80)  # or the exponential overflows
    return f("softplus", x, beta, threshold)


for _name in "neg abs sign square sqrt rsqrt reciprocal exp expm1 log log1p erf".split():  # noqa: SIM905
    _writes(_name, _unary(_name))
for _name in ("sigmoid", "tanh", "relu", "silu", "detach"):
    _writes(_name, _unary(_name))
for _name in ("mul", "div", "maximum", "minimum", "clamp_min", "clamp_max", *COMPARISONS):
    _writes(f"{_name} __{_name}__", _binary(_name))
_writes("add __add__", _scaled("add"))
_writes("sub __sub__ subtract", _scaled("sub"))
_writes("__radd__", _binary("add", is_reflected=True))
_writes("__rsub__", _binary("sub", is_reflected=True))
_writes("__rmul__ multiply", _binary("mul"))
_writes("__truediv__ divide true_divide", _binary("div"))
_writes("__rtruediv__", _divided_into)
_writes("__neg__ negative", _unary("neg"))
_writes("__abs__ absolute", _unary("abs"))
_writes("expit", _unary("sigmoid"))
_writes("clamp clip", _clamp)
_writes("pow __pow__", _power)
_writes("lerp", _lerp)
_writes("softplus", _softplus)
_GELUS = {"none": "gelu", "tanh": "gelu_tanh"}
_writes("gelu", lambda f, x, approximate="none": f(_GELUS[approximate], x))
_writes("leaky_relu", lambda f, x, negative_slope=0.01: f("leaky_relu", x, negative_slope))
_writes("elu", lambda f, x, alpha=1.0: f("elu", x, alpha))
_writes("selu", lambda f, x: f("mul", f("elu", x, 1.6732632423543772), 1.0507009873554805))
_writes("logsigmoid", lambda f, x: f("neg", f("softplus", f("neg", x), 1.0, 40.0)))
_writes("mish", lambda f, x: f("mul", x, f("tanh", f("softplus", x, 1.0, 40.0))))
_writes("softsign", lambda f, x: f("div", x, f("add", f("abs", x), 1)))
_writes("hardtanh", lambda f, x, min_val=-1.0, max_val=1.0: f("hardtanh", x, min_val, max_val))
_writes("relu6", lambda f, x: f("hardtanh", x, 0.0, 6.0))
_writes("addcmul", lambda f, x, a, b: f("add", x, f("mul", a, b)))
_writes("masked_fill", lambda f, x, mask, value: _where(f, mask, value, x))
_writes("zeros_like", lambda f, x: f("full_like", x, 0))
_writes("ones_like", lambda f, x: f("full_like", x, 1))
_writes("full_like", lambda f, x, fill_value: f("full_like", x, fill_value))
_writes("where", _where)
_writes("where", lambda f, a, condition, b: _where(f, condition, a, b), [Tensor])
# These are left to torch's own kernels.
handles(
    "sin cos tan asin acos atan atan2 sinh cosh log2 log10 exp2 floor ceil round celu hardswish "
    "hardsigmoid tanhshrink nan_to_num isnan isfinite logical_and logical_or "
    "logical_not __and__ __or__ __invert__ __rpow__"
)(pointwise)


# Copies and casts. Returning the argument itself keeps its identity, as torch does.


@handles("to type_as float double half bfloat16 long bool", [Tensor])
def _cast(to: Recorder, func: Any, x: Node, *args: Any, **kwargs: Any) -> Node:
    def sample(node: Any) -> Any:
        is_node = isinstance(node, Node)
        return torch.empty(0, dtype=node.dtype, device=to.device) if is_node else node

    require(isinstance(x, Node) and "memory_format" not in kwargs)
    before = sample(x)
    after = ask_torch(func, before, *map(sample, args), **{k: sample(v) for k, v in kwargs.items()})
    if after is before:
        return x
    require(after.device == before.device)
    widens = x.dtype == torch.bool or x.dtype.is_floating_point
    is_exact = widens and torch.promote_types(x.dtype, after.dtype) == after.dtype
    return record(to, "copy" if is_exact else "cast", lambda y: y.to(after.dtype, copy=True), x)


@handles("clone contiguous")
def copied(to: Recorder, func: Any, x: Node) -> Node:
    return record(to, "copy" if func.__name__ == "clone" else "contiguous", func, x)


@handles("dropout alpha_dropout", [F])
def _dropout(to: Recorder, _: Any, x: Node, p: float, training: bool, inplace: bool) -> Node:
    require(isinstance(p, (int, float)) and isinstance(training, bool))
    require(p == 0 or (not training and 0 <= p <= 1))
    return x

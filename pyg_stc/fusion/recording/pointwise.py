"""Elementwise functions, copies and casts.

A function that a kernel can hold is written as steps: ``f(name, ...)`` adds one of ``FUNCTIONS``.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.fusion.expression import Node
from pyg_stc.fusion.recording.registry import (
    HANDLERS,
    Recorder,
    broadcast,
    handles,
    is_setting,
    record,
    require,
)
from pyg_stc.ops.formulas.functions import FUNCTIONS


def step(to: Recorder, name: str, *arguments: Any) -> Node:
    nodes = broadcast(to, arguments)
    if name in ("leaky_relu", "elu", "softplus", "hardtanh", "clamp_min", "clamp_max", "full_like"):
        require(all(x.dtype is None for x in nodes[1:]))  # these take no gradient
    return record(to, name, FUNCTIONS[name].in_torch, *nodes)


def _elementwise(names: str, write: Callable[..., Node]) -> None:
    def handler(to: Recorder, _: Any, *args: Any, **kwargs: Any) -> Node:
        require(not kwargs.pop("inplace", False))
        return write(partial(step, to), *args, **kwargs)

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
_WRITERS: dict[str, Callable[..., Any]] = {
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
}
for _names, _write in _WRITERS.items():
    _elementwise(_names, _write)
HANDLERS[Tensor.where] = lambda to, _, a, condition, b: _where(partial(step, to), condition, a, b)


@handles(
    "sin cos tan asin acos atan atan2 sinh cosh log2 log10 exp2 floor ceil round hardswish "
    "hardsigmoid tanhshrink softshrink nan_to_num isnan isfinite logical_and logical_or "
    "logical_not __and__ __or__ __invert__ __rpow__ add sub"
)
def _pointwise(to: Recorder, func: Any, *args: Any, **kwargs: Any) -> Node:
    """Elementwise, but left to torch's own kernels."""
    require(not kwargs.get("inplace") and all(is_setting(x) for x in kwargs.values()))
    if func.__name__ in ("add", "sub") and kwargs.keys() <= {"alpha"}:
        first, second = args
        alpha = kwargs.get("alpha", 1)
        if alpha != 1:
            second = step(to, "mul", second, alpha) if isinstance(second, Node) else second * alpha
        return step(to, func.__name__, first, second)
    return record(to, func.__name__, partial(func, **kwargs), *broadcast(to, args))


@handles("pow __pow__")
def _power(to: Recorder, func: Any, x: Any, exponent: Any) -> Node:
    f = partial(step, to)
    if isinstance(exponent, (int, float)) and x.dtype.is_floating_point:
        if name := {2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}.get(exponent):
            return f(name, x)
        if exponent in (3, 4):
            return f("mul", f("square", x), x) if exponent == 3 else f("square", f("square", x))
    return record(to, "pow", torch.pow, *broadcast(to, (x, exponent)))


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
    return record(to, "copy" if is_exact else "cast", lambda y: y.to(after.dtype, copy=True), x)


@handles("clone contiguous")
def copied(to: Recorder, func: Any, x: Node) -> Node:
    return record(to, "copy" if func.__name__ == "clone" else "contiguous", func, x)


def _dropout(
    to: Recorder, _: Any, x: Node, p: float, training: bool, inplace: bool = False
) -> Node:
    require(p == 0 or (not training and 0 <= p <= 1))
    return x


HANDLERS |= dict.fromkeys([F.dropout, F.alpha_dropout], _dropout)

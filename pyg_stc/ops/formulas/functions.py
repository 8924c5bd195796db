"""The elementwise functions that a kernel can hold, each with torch's gradient, kinks included.

A truth value is 0 or 1. To add a function, list it here and in ``fusion/recording/pointwise.py``.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

from pyg_stc.ops.formulas.terms import Term, call, equal, where

exp, log, sqrt, erf, absolute = (partial(call, f) for f in ("exp", "log", "sqrt", "erf", "abs"))
_ROOT_HALF, _CUBIC = math.sqrt(0.5), 0.044715
COMPARISONS = ("gt", "ge", "lt", "le", "eq", "ne")
_GELU_SCALE = math.sqrt(2 / math.pi)


class Function(NamedTuple):
    in_torch: Callable[..., Any]
    value: Callable[..., Any]
    # From the result's gradient, the result and the arguments: the leading arguments' gradients.
    gradients: Callable[..., tuple[Any, ...]] = lambda *_: ()


def _expm1(x: Term) -> Any:
    series: Any = 1.0
    for power in range(10, 1, -1):
        series = 1 + x * (1 / power) * series
    return where(absolute(x) < 0.1, x * series, exp(x) - 1)


def _log1p(x: Term) -> Any:
    """The quotient undoes the rounding of ``1 + x``."""
    total = 1 + x
    return where(equal(total, 1), x, log(total) * where(x > 1, 1, x / (total - 1)))


def _sign(x: Term) -> Any:
    return where(x > 0, 1, where(x < 0, -1, 0))


def _sigmoid(x: Term) -> Any:
    return 1 / (1 + exp(-x))


def _tanh(x: Term) -> Any:
    below = _expm1(-2 * absolute(x))
    return below / (below + 2) * where(x < 0, 1, -1)


def _softplus(x: Term, beta: Any, threshold: Any) -> Any:
    return where(x * beta > threshold, x, _log1p(exp(x * beta)) / beta)


def _gelu_gate(x: Term) -> Any:
    return _sigmoid(2 * _GELU_SCALE * (x + _CUBIC * x * x * x))


def _gelu_tanh_slope(x: Term) -> Any:
    gate = _gelu_gate(x)
    return gate + x * gate * (1 - gate) * 2 * _GELU_SCALE * (1 + 3 * _CUBIC * x * x)


def _normal_share(x: Term) -> Any:
    return 0.5 + 0.5 * erf(x * _ROOT_HALF)


def _maximum(a: Term, b: Term) -> Any:
    return where(a > b, a, where(equal(a, a), b, a))


def _shared(g: Term, loses: Term, ties: Term) -> Any:
    return where(ties, 0.5 * g, where(loses, 0, g))


def _unary(in_torch: Any, value: Callable[[Any], Any], slope: Callable[..., Any]) -> Function:
    """``slope`` is the derivative, from the argument and the result."""
    return Function(in_torch, value, lambda g, y, x: (g * slope(x, y),))


def _comparison(in_torch: Any, holds: Any, result: int = 1) -> Function:
    return Function(in_torch, lambda a, b: where(holds(a, b), result, 1 - result))


FUNCTIONS: dict[str, Function] = {
    "add": Function(operator.add, operator.add, lambda g, y, a, b: (g, g)),
    "sub": Function(operator.sub, operator.sub, lambda g, y, a, b: (g, -g)),
    "mul": Function(operator.mul, operator.mul, lambda g, y, a, b: (g * b, g * a)),
    "div": Function(operator.truediv, operator.truediv, lambda g, y, a, b: (g / b, -g * (y / b))),
    "neg": Function(torch.neg, operator.neg, lambda g, y, x: (-g,)),
    "detach": Function(torch.detach, lambda x: x),
    "full_like": Function(torch.full_like, lambda x, number: number),
    "sign": Function(torch.sign, _sign, lambda g, y, x: (where(x > 0, 0, 0),)),
    "abs": _unary(torch.abs, absolute, lambda x, y: _sign(x)),
    "square": _unary(torch.square, lambda x: x * x, lambda x, y: 2 * x),
    "sqrt": _unary(torch.sqrt, sqrt, lambda x, y: 0.5 / y),
    "rsqrt": _unary(torch.rsqrt, lambda x: 1 / sqrt(x), lambda x, y: -0.5 * y * y * y),
    "reciprocal": _unary(torch.reciprocal, lambda x: 1 / x, lambda x, y: -y * y),
    "exp": _unary(torch.exp, exp, lambda x, y: y),
    "expm1": _unary(torch.expm1, _expm1, lambda x, y: y + 1),
    "log": _unary(torch.log, log, lambda x, y: 1 / x),
    "log1p": _unary(torch.log1p, _log1p, lambda x, y: 1 / (1 + x)),
    "erf": _unary(torch.erf, erf, lambda x, y: 2 / math.sqrt(math.pi) * exp(-x * x)),
    "sigmoid": _unary(torch.sigmoid, _sigmoid, lambda x, y: y * (1 - y)),
    "tanh": _unary(torch.tanh, _tanh, lambda x, y: 1 - y * y),
    "silu": _unary(
        F.silu, lambda x: x * _sigmoid(x), lambda x, y: _sigmoid(x) * (1 + x * (1 - _sigmoid(x)))
    ),
    "gelu": _unary(
        F.gelu,
        lambda x: x * _normal_share(x),
        lambda x, y: _normal_share(x) + x * exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi)),
    ),
    "gelu_tanh": _unary(
        partial(F.gelu, approximate="tanh"),
        lambda x: x * _gelu_gate(x),
        lambda x, y: _gelu_tanh_slope(x),
    ),
    "relu": Function(
        torch.relu, lambda x: where(x <= 0, 0, x), lambda g, y, x: (where(x <= 0, 0, g),)
    ),
    "leaky_relu": Function(
        F.leaky_relu,
        lambda x, slope: where(x > 0, x, x * slope),
        lambda g, y, x, slope: (where(x > 0, g, g * slope),),
    ),
    "prelu": Function(
        lambda x, slope: torch.where(x > 0, x, x * slope),
        lambda x, slope: where(x > 0, x, x * slope),
        lambda g, y, x, slope: (where(x > 0, g, g * slope), where(x > 0, 0, g * x)),
    ),
    "elu": Function(
        F.elu,
        lambda x, alpha: where(x > 0, x, alpha * _expm1(x)),
        lambda g, y, x, alpha: (where(x > 0, g, g * alpha * exp(x)),),
    ),
    "softplus": Function(
        F.softplus,
        _softplus,
        lambda g, y, x, beta, threshold: (where(x * beta > threshold, g, g * _sigmoid(x * beta)),),
    ),
    "hardtanh": Function(
        F.hardtanh,
        lambda x, low, high: where(x < low, low, where(x > high, high, x)),
        lambda g, y, x, low, high: (where(x > low, where(x < high, g, 0), 0),),
    ),
    "clamp_min": Function(
        torch.clamp_min,
        lambda x, low: where(x < low, low, x),
        lambda g, y, x, low: (where(x >= low, g, 0),),
    ),
    "clamp_max": Function(
        torch.clamp_max,
        lambda x, high: where(x > high, high, x),
        lambda g, y, x, high: (where(x <= high, g, 0),),
    ),
    "maximum": Function(
        torch.maximum,
        _maximum,
        lambda g, y, a, b: (_shared(g, a < b, equal(a, b)), _shared(g, b < a, equal(a, b))),
    ),
    "minimum": Function(
        torch.minimum,
        lambda a, b: -_maximum(-a, -b),
        lambda g, y, a, b: (_shared(g, a > b, equal(a, b)), _shared(g, b > a, equal(a, b))),
    ),
    "where": Function(
        lambda a, b, chosen: torch.where(chosen.bool(), a, b),
        lambda a, b, chosen: where(equal(chosen, 0), b, a),
        lambda g, y, a, b, chosen: (where(equal(chosen, 0), 0, g), where(equal(chosen, 0), g, 0)),
    ),
    "gt": _comparison(operator.gt, operator.gt),
    "ge": _comparison(operator.ge, operator.ge),
    "lt": _comparison(operator.lt, operator.lt),
    "le": _comparison(operator.le, operator.le),
    "eq": _comparison(operator.eq, equal),
    "ne": _comparison(operator.ne, equal, 0),
}

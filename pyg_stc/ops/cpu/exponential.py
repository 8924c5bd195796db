"""``exp`` for vectors, where the C library would take one number at a time."""

import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba.extending import intrinsic


class _Format(NamedTuple):
    mantissa_bits: int
    exponent_bias: int
    terms: int  # of the Taylor series; the next is below rounding error
    smallest: float  # below this the result is subnormal


_FORMATS = {32: _Format(23, 127, 8, -87.0), 64: _Format(52, 1023, 14, -708.0)}
# log(2) in two parts. The first is short, so that its products with exponents are exact.
_LOG_2_HIGH = 355 / 512
_LOG_2_LOW = -2.1219444005469058e-4


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """``exp(x)`` for ``x <= 0``, as ``2**k * exp(r)`` with a small ``r``. Subnormals become 0."""
    form = _FORMATS[vector.dtype.bitwidth]

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        (x,) = args
        integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.width)

        def every(number: float, kind: Any = x.type) -> Any:
            return kind([number] * vector.width)

        def product_plus(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

        # Adding this rounds to a whole k, and leaves k's biased exponent in the lowest bits.
        rounder = every(2.0**form.mantissa_bits + form.exponent_bias)
        rounded = product_plus(x, every(math.log2(math.e)), rounder)
        k = builder.fsub(rounded, rounder)
        r = product_plus(k, every(-_LOG_2_LOW), product_plus(k, every(-_LOG_2_HIGH), x))
        series = every(1 / math.factorial(form.terms - 1))
        for power in reversed(range(form.terms - 1)):
            series = product_plus(series, r, every(1 / math.factorial(power)))
        bits = builder.shl(builder.bitcast(rounded, integers), every(form.mantissa_bits, integers))
        result = builder.fmul(series, builder.bitcast(bits, x.type))
        return builder.select(
            builder.fcmp_ordered("<", x, every(form.smallest)), every(0.0), result
        )

    return vector(vector), generate

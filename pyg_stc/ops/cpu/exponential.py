"""``exp`` for vectors, where the C library would take one number at a time."""

import math
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir

from pyg_stc.ops.cpu.lanes import call


class _Format(NamedTuple):
    mantissa_bits: int
    exponent_bias: int
    terms: int  # of the Taylor series; the next is below rounding error
    smallest: float  # below this half the result is subnormal


FORMATS = {32: _Format(23, 127, 8, -86.9), 64: _Format(52, 1023, 14, -707.9)}
# log(2) in two parts. The first is short, so that its products with exponents are exact.
_LOG_2_HIGH = 355 / 512
_LOG_2_LOW = -2.1219444005469058e-4


def emit_exp(builder: Any, x: Any, bits: int) -> Any:
    """``exp(x)`` where that is finite, as ``2**k * exp(r)`` with a small ``r``. Tiny ones are 0."""
    form, width = FORMATS[bits], x.type.count
    integers = ir.VectorType(ir.IntType(bits), width)

    def every(number: float, kind: Any = x.type) -> Any:
        return kind([number] * width)

    product_plus = partial(call, builder, f"llvm.fmuladd.v{width}f{bits}")
    # Adding this rounds to a whole k, and leaves the biased exponent k - 1 in the lowest bits.
    # The series is doubled in return, which keeps the largest k within the exponent's range.
    rounder = every(2.0**form.mantissa_bits + form.exponent_bias - 1)
    rounded = product_plus(x, every(math.log2(math.e)), rounder)
    k = builder.fsub(rounded, rounder)
    r = product_plus(k, every(-_LOG_2_LOW), product_plus(k, every(-_LOG_2_HIGH), x))
    series = every(2 / math.factorial(form.terms - 1))
    for power in reversed(range(form.terms - 1)):
        series = product_plus(series, r, every(2 / math.factorial(power)))
    scale = builder.shl(builder.bitcast(rounded, integers), every(form.mantissa_bits, integers))
    result = builder.fmul(series, builder.bitcast(scale, x.type))
    return builder.select(builder.fcmp_ordered("<", x, every(form.smallest)), every(0.0), result)

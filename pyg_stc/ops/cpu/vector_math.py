"""The instructions of ``terms.py`` on LLVM vectors, where the C library takes one number a call."""

import math
from typing import Any

from llvmlite import ir

from pyg_stc.ops.cpu.exponential import FORMATS, emit_exp
from pyg_stc.ops.cpu.lanes import call

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_COMPARISONS = {"gt": ">", "ge": ">=", "eq": "=="}
# Abramowitz and Stegun, formula 7.1.26, which is exact to 1.5e-7.
_ERF_SCALE = 0.3275911
_ERF_SERIES = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


class VectorMath:
    """No product is fused with a sum, so that every pass computes a message to the same bits."""

    def __init__(self, builder: Any, vector: Any) -> None:
        self.b, self.vector = builder, vector
        self.bits = 32 if isinstance(vector.element, ir.FloatType) else 64

    def every(self, number: float) -> Any:
        return self.vector([number] * self.vector.count)

    def emit(self, name: str, *arguments: Any) -> Any:
        if name in _ARITHMETIC:
            return getattr(self.b, _ARITHMETIC[name])(*arguments)
        if name in _COMPARISONS:
            return self.b.fcmp_ordered(_COMPARISONS[name], *arguments)
        if name == "where":
            return self.b.select(*arguments)
        if name in ("abs", "sqrt"):
            return self._intrinsic("fabs" if name == "abs" else name, *arguments)
        return {"exp": self._exp, "log": self._log, "erf": self._erf}[name](*arguments)

    def _intrinsic(self, name: str, *arguments: Any) -> Any:
        return call(self.b, f"llvm.{name}.v{self.vector.count}f{self.bits}", *arguments)

    def _where(self, x: Any, comparison: str, number: float, then: Any, otherwise: Any) -> Any:
        holds = self.b.fcmp_ordered(comparison, x, self.every(number))
        return self.b.select(holds, then, otherwise)

    def _series(self, x: Any, coefficients: Any) -> Any:
        total = self.every(coefficients[0])
        for coefficient in coefficients[1:]:
            total = self.b.fadd(self.b.fmul(total, x), self.every(coefficient))
        return total

    def _exp(self, x: Any) -> Any:
        largest = (FORMATS[self.bits].exponent_bias + 1) * math.log(2)
        return self._where(x, ">", largest, self.every(math.inf), emit_exp(self.b, x, self.bits))

    def _log(self, x: Any) -> Any:
        """``x`` is ``2**k * m`` with ``m`` near 1, and ``log(m)`` a series in ``(m-1) / (m+1)``."""
        b, every, form = self.b, self.every, FORMATS[self.bits]
        integers = ir.VectorType(ir.IntType(self.bits), self.vector.count)
        shift = integers([form.mantissa_bits] * integers.count)
        normal = 2.0 ** (1 - form.exponent_bias)  # a smaller number is scaled up first
        bits = b.bitcast(self._where(x, "<", normal, b.fmul(x, every(2.0**64)), x), integers)
        k = b.ashr(b.sub(bits, b.bitcast(every(math.sqrt(0.5)), integers)), shift)
        m = b.bitcast(b.sub(bits, b.shl(k, shift)), self.vector)
        k = b.fsub(b.sitofp(k, self.vector), self._where(x, "<", normal, every(64), every(0)))
        s = b.fdiv(b.fsub(m, every(1)), b.fadd(m, every(1)))
        odd = range(9 if self.bits == 32 else 21, 0, -2)
        series = b.fmul(s, self._series(b.fmul(s, s), [2 / power for power in odd]))
        result = b.fadd(b.fmul(k, every(math.log(2))), series)
        otherwise = self._where(x, "==", 0, every(-math.inf), every(math.nan))
        return self._where(x, ">", 0, self._where(x, "<", math.inf, result, x), otherwise)

    def _erf(self, x: Any) -> Any:
        b, every = self.b, self.every
        if self.bits == 64:
            result = x
            for lane in map(ir.IntType(32), range(self.vector.count)):
                number = call(self.b, "erf", b.extract_element(x, lane))
                result = b.insert_element(result, number, lane)
            return result
        size, square = self._intrinsic("fabs", x), b.fmul(x, x)
        t = b.fdiv(every(1), self._series(size, [_ERF_SCALE, 1]))
        tail = b.fmul(self._series(t, [*_ERF_SERIES, 0]), emit_exp(b, b.fneg(square), 32))
        taylor = [2 / math.sqrt(math.pi) / n for n in (216, -42, 10, -3, 1)]
        near_zero = b.fmul(x, self._series(square, taylor))
        far = self._intrinsic("copysign", b.fsub(every(1), tail), x)
        return self._where(size, "<", 0.3, near_zero, far)

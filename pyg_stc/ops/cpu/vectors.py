"""Arithmetic on vectors of heads, whose loops are too short for the compiler to vectorise.

These objects exist while a kernel compiles. Each operation on them writes its code into the kernel.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from pyg_stc.ops.cpu import lanes
from pyg_stc.ops.cpu.exponential import emit_exp


class Vector:
    """One lane for each head. The operand on the right takes the type of the one on the left."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.b, self.value = builder, value
        self.bits = 32 if value.type.element == ir.FloatType() else 64

    def like(self, other: Any) -> Any:
        """Another vector, or one number, as an LLVM value of this type."""
        if not isinstance(other, Vector):
            return lanes.spread(self.b, other, self.value)
        resize = self.b.fpext if other.bits < self.bits else self.b.fptrunc
        return resize(other.value, self.value.type)

    def __add__(self, other: Any) -> "Vector":
        return Vector(self.b, self.b.fadd(self.value, self.like(other)))

    def __sub__(self, other: Any) -> "Vector":
        return Vector(self.b, self.b.fsub(self.value, self.like(other)))

    def __mul__(self, other: Any) -> "Vector":
        return Vector(self.b, self.b.fmul(self.value, self.like(other)))

    def exp(self) -> "Vector":
        return Vector(self.b, emit_exp(self.b, self.value, self.bits))

    def maximum(self, other: "Vector") -> "Vector":
        is_larger = self.b.fcmp_ordered(">", self.value, other.value)
        return Vector(self.b, self.b.select(is_larger, self.value, other.value))

    def one_if_positive(self, slope: Any) -> "Vector":
        """``slope`` in the other lanes: LeakyReLU's derivative."""
        return self.one_if(self.b.fcmp_ordered(">", self.value, self.value.type(None)), slope)

    def one_if(self, mask: Any, otherwise: Any) -> "Vector":
        ones = self.value.type([1.0] * self.value.type.count)
        return Vector(self.b, self.b.select(mask, ones, self.like(otherwise)))

    def replaced_if(self, condition: Any, then: Callable[[], "Vector"]) -> "Vector":
        """``then() if condition else self``, as a branch in the kernel."""
        before = self.b.block
        with self.b.if_then(condition):
            value, within = then().value, self.b.block
        chosen = self.b.phi(value.type)
        chosen.add_incoming(value, within)
        chosen.add_incoming(self.value, before)
        return Vector(self.b, chosen)


class View:
    """A contiguous array, in which a flat offset stands for ``width`` numbers from there on."""

    def __init__(self, builder: Any, data: Any, is_present: Any, width: int) -> None:
        self.b, self.data, self.is_present = builder, data, is_present
        self.zero = Vector(builder, ir.VectorType(data.type.pointee, width)(None))

    def __getitem__(self, offset: Any) -> Vector:
        return Vector(self.b, self.b.load(self._address(offset), align=1))

    def __setitem__(self, offset: Any, vector: Vector) -> None:
        self.b.store(vector.value, self._address(offset), align=1)

    def prefetch(self, offset: Any) -> None:
        lanes.emit_prefetch(self.b, self.b.gep(self.data, [offset]))

    def if_present(self) -> Any:
        """A ``with`` block that the kernel skips if the array has no rows."""
        return self.b.if_then(self.is_present)

    def _address(self, offset: Any) -> Any:
        return self.b.bitcast(self.b.gep(self.data, [offset]), self.zero.value.type.as_pointer())

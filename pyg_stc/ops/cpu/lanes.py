"""Explicit vectors for numba kernels.

LLVM splits a vector of any width over the processor's registers. A running sum held in one never
goes through memory, which an auto-vectorised loop over channels cannot achieve.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_INT = ir.IntType(32)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _address(context: Any, builder: Any, array_type: Any, args: Any, to: Any) -> Any:
    _, array, offset = args
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), to.as_pointer())


def _pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(lanes))(lanes))


def _spread(builder: Any, operand: Any, like: Any) -> Any:
    """A vector as it is, or one number in every lane."""
    if isinstance(operand.type, ir.VectorType):
        return operand
    first = builder.insert_element(like.type(ir.Undefined), operand, _INT(0))
    return _pick(builder, first, [0] * like.type.count)


def lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """A kernel function of a vector, and a vector or one number, from the code that it emits."""

    def typed(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return emit(builder, args[0], _spread(builder, args[1], args[0]))

        return left(left, right if isinstance(right, Lanes) else left.dtype), generate

    return intrinsic(typed)


add = lanewise(lambda builder, a, b: builder.fadd(a, b))
subtract = lanewise(lambda builder, a, b: builder.fsub(a, b))
multiply = lanewise(lambda builder, a, b: builder.fmul(a, b))
maximum = lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
# 1 where the vector is positive, and elsewhere the second argument: LeakyReLU's derivative.
one_if_positive = lanewise(
    lambda builder, a, b: builder.select(
        builder.fcmp_ordered(">", a, a.type(None)), a.type([1.0] * a.type.count), b
    )
)


@intrinsic
def convert(_: Any, vector: Any, array: Any) -> Any:
    """The same lanes in the float type of ``array``."""
    lanes = Lanes(array.dtype, vector.width)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        resize = builder.fpext if lanes.dtype.bitwidth > vector.dtype.bitwidth else builder.fptrunc
        return resize(args[0], context.get_value_type(lanes))

    return lanes(vector, array), generate


@intrinsic(prefer_literal=True)
def zeros(_: Any, array: Any, width: Any) -> Any:
    """``width`` zeros of the type of ``array``. ``width`` must be a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = Lanes(array.dtype, width.literal_value)
    return lanes(array, width), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def load(_: Any, like: Any, array: Any, offset: Any) -> Any:
    """As many elements as ``like`` has, from a flat ``offset`` into a contiguous array."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args, args[0].type), align=1)

    return like(like, array, types.intp), generate


@intrinsic
def store(_: Any, vector: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[0], _address(context, builder, array, args, args[0].type), align=1)

    return types.void(vector, array, types.intp), generate


@intrinsic
def add_product(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """``total + factor * vector``, where ``factor`` is a vector or one number."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        running, scale, values = args
        product = builder.fmul(_spread(builder, scale, values), values, flags=["contract"])
        return builder.fadd(running, product, flags=["contract"])

    return total(total, factor if isinstance(factor, Lanes) else total.dtype, vector), generate


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        (rest,) = args
        while (half := rest.type.count // 2) > 0:
            low, high = (_pick(builder, rest, [*range(at, at + half)]) for at in (0, half))
            rest = builder.fadd(low, high)
        return builder.extract_element(rest, _INT(0))

    return vector.dtype(vector), generate


@intrinsic
def prefetch(_: Any, like: Any, array: Any, offset: Any) -> Any:
    """Start fetching what ``load`` would read."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        start = _address(context, builder, array, args, ir.IntType(8))
        signature = ir.FunctionType(ir.VoidType(), [start.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for line in range(0, like.width * like.dtype.bitwidth // 8, 64):
            # For reading, into the second cache, as data.
            builder.call(function, [builder.gep(start, [_INT(line)]), _INT(0), _INT(2), _INT(1)])

    return types.void(like, array, types.intp), generate

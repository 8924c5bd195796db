"""The pieces of LLVM code that the emitters share: loops, calls, and vectors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT, LONG = ir.IntType(32), ir.IntType(64)


def read_index(builder: Any, array: Any, position: Any) -> Any:
    return builder.sext(builder.load(builder.gep(array, [position])), LONG)


def least(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_signed("<", left, right), left, right)


@contextmanager
def loop(builder: Any, start: Any, stop: Any, step: Any = 1) -> Iterator[Any]:
    bounds = [LONG(x) if isinstance(x, int) else x for x in (start, stop, step)]
    with cgutils.for_range_slice(builder, *bounds) as (position, _):
        yield position


def call(builder: Any, name: str, *arguments: Any) -> Any:
    """A function of LLVM or the C library whose result has the type of its first argument."""
    signature = ir.FunctionType(arguments[0].type, [x.type for x in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(lanes))(lanes))


def padded(builder: Any, vector: Any, first: int, count: int) -> Any:
    """So many lanes from ``first`` on, with zeros for those beyond the vector."""
    chosen = [min(lane, vector.type.count) for lane in range(first, first + count)]
    return builder.shuffle_vector(vector, vector.type(None), ir.VectorType(_INT, count)(chosen))


def spread(builder: Any, operand: Any, like: Any) -> Any:
    """A vector as it is, or one number in every lane."""
    if isinstance(operand.type, ir.VectorType):
        return operand
    first = builder.insert_element(like.type(ir.Undefined), operand, _INT(0))
    return pick(builder, first, [0] * like.type.count)


def sum_lanes(builder: Any, vector: Any) -> Any:
    while (half := vector.type.count // 2) > 0:
        vector = builder.fadd(*(pick(builder, vector, [*range(at, at + half)]) for at in (0, half)))
    return builder.extract_element(vector, _INT(0))


def sum_each(builder: Any, vectors: list[Any]) -> Any:
    """A vector of the sums of four vectors, which takes half the steps of four ``sum_lanes``."""

    def add_pairs(a: Any, b: Any) -> Any:
        count = a.type.count
        even = [at + lane for at in range(0, count, 4) for lane in (0, 2, count, count + 2)]
        masks = (ir.VectorType(_INT, count)([lane + odd for lane in even]) for odd in (0, 1))
        return builder.fadd(*(builder.shuffle_vector(a, b, mask) for mask in masks))

    sums = add_pairs(add_pairs(*vectors[:2]), add_pairs(*vectors[2:]))
    while (half := sums.type.count // 2) >= 4:
        sums = builder.fadd(*(pick(builder, sums, [*range(at, at + half)]) for at in (0, half)))
    return sums


def emit_prefetch(builder: Any, address: Any) -> None:
    address = builder.bitcast(address, ir.IntType(8).as_pointer())
    signature = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, _INT(0), _INT(2), _INT(1)])  # to read, second cache, data


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        emit_prefetch(builder, builder.gep(data, [args[1]]))

    return types.void(array, types.intp), generate


@intrinsic
def call_address(_: Any, address: Any, numbers: Any, arrays: Any) -> Any:
    """Call the C function at ``address`` with the numbers, and then the arrays' data."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        values = [builder.extract_value(args[1], i) for i in range(len(numbers))]
        for i, kind in enumerate(arrays):
            array = context.make_array(kind)(context, builder, builder.extract_value(args[2], i))
            values.append(array.data)
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return types.void(types.int64, types.UniTuple(types.int64, len(numbers)), arrays), generate

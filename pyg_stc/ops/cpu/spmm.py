"""The weighted-sum kernel. Its inner part is compiled for each width, and called by address."""

from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pyg_stc.ops.cpu.lanes import call_address
from pyg_stc.ops.cpu.row_sums import Pointers, RowSums
from pyg_stc.ops.threads import Array, RowKernel, c_function, inlined

_CACHED_ELEMENTS = 1 << 17  # a smaller table is not worth prefetching


@intrinsic(prefer_literal=True)
def _sum_rows(_: Any, heads: Any, channels: Any, with_dots: Any, numbers: Any, arrays: Any) -> Any:
    widths = {"heads": heads.literal_value, "channels": channels.literal_value}

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        start, stop, permuted, ahead_limit = (builder.extract_value(args[3], i) for i in range(4))
        RowSums(
            builder,
            Pointers(*(builder.extract_value(args[4], i) for i in range(len(arrays)))),
            builder.trunc(permuted, ir.IntType(1)),
            ahead_limit,
            itemsize=arrays[-1].dtype.bitwidth // 8,
            with_dots=bool(with_dots.literal_value),
            **widths,
        ).emit(start, stop)

    return types.void(heads, channels, with_dots, numbers, arrays), generate


def address_for(value: Array, ptr: Array, with_dots: bool) -> int:
    """Where the inner part for these widths and types lies, for ``weighted_sum``."""
    _, heads, channels = value.shape
    return int(_compile(heads, channels, value.dtype, ptr.dtype, int(with_dots)).address)


@cache
def _compile(heads: int, channels: int, number: Any, index: Any, with_dots: int) -> Any:
    indices, numbers = (types.CPointer(numba.from_dtype(dtype)) for dtype in (index, number))

    def sum_rows(
        start: int, stop: int, permuted: int, ahead_limit: int, ptr: Any, neighbor: Any, entry: Any,
        value: Any, weight: Any, row_value: Any, out: Any, dots: Any,
    ) -> None:  # fmt: skip
        arrays = (ptr, neighbor, entry, value, weight, row_value, out, dots)
        _sum_rows(heads, channels, with_dots, (start, stop, permuted, ahead_limit), arrays)

    signature = types.void(*[types.int64] * 4, *[indices] * 3, *[numbers] * 5)
    # A name of its own gives each width its own symbol and cache file.
    sum_rows.__qualname__ = f"sum_rows_{heads}_{channels}_{number}_{index}_{with_dots}"
    return c_function(sum_rows, signature)


@inlined
def weighted_sum(start: int, stop: int, ptr: Array, args: Any) -> None:
    """``weight`` and ``dots`` are in the caller's order if ``permuted``, and else the table's."""
    address, table, permuted, value, weight, row_value, out, dots = args
    ahead_limit = table.shape[1] - 1 if value.size + weight.size > _CACHED_ELEMENTS else 0
    arrays = (ptr, table[0], table[2], value, weight, row_value, out, dots)
    numbers = (np.int64(start), np.int64(stop), np.int64(permuted), ahead_limit)
    call_address(address, numbers, arrays)


spmm = RowKernel(weighted_sum)

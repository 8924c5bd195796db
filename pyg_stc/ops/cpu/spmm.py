"""Weighted-sum kernels. The channel loops compile to vector instructions."""

from typing import Any

from numba import prange

from pyg_stc.ops.cpu.threads import Array, first_row, kernel, threaded


@kernel
def spmm(
    start: int, stop: int, ptr: Array, table: Array, value: Array, weight: Array, out: Array
) -> None:
    heads, channels = value.shape[1:]
    for row in range(start, stop):
        for head in range(heads):
            for c in range(channels):
                out[row, head, c] = 0
            slot, end = ptr[row], ptr[row + 1]
            # Four neighbours at a time quarter the traffic to the output row.
            while slot + 4 <= end:
                n0, w0 = table[0, slot], weight[table[2, slot], head]
                n1, w1 = table[0, slot + 1], weight[table[2, slot + 1], head]
                n2, w2 = table[0, slot + 2], weight[table[2, slot + 2], head]
                n3, w3 = table[0, slot + 3], weight[table[2, slot + 3], head]
                for c in range(channels):
                    out[row, head, c] += (
                        w0 * value[n0, head, c]
                        + w1 * value[n1, head, c]
                        + w2 * value[n2, head, c]
                        + w3 * value[n3, head, c]
                    )
                slot += 4
            for rest in range(slot, end):
                n0, w0 = table[0, rest], weight[table[2, rest], head]
                for c in range(channels):
                    out[row, head, c] += w0 * value[n0, head, c]


@kernel
def spmm_with_dots(
    start: int, stop: int, ptr: Array, table: Array, value: Array, weight: Array,
    row_value: Array, out: Array, dots: Array,
) -> None:  # fmt: skip
    heads, channels = value.shape[1:]
    for row in range(start, stop):
        for head in range(heads):
            for c in range(channels):
                out[row, head, c] = 0
            for slot in range(ptr[row], ptr[row + 1]):
                neighbor, share = table[0, slot], weight[table[2, slot], head]
                dot = dots.dtype.type(0.0)
                for c in range(channels):
                    element = value[neighbor, head, c]
                    dot += element * row_value[row, head, c]
                    out[row, head, c] += share * element
                dots[table[2, slot], head] = dot


@threaded
def spmm_threaded(parts: int, ptr: Array, args: Any) -> None:
    for i in prange(parts):
        spmm(first_row(ptr, i, parts), first_row(ptr, i + 1, parts), ptr, *args)


@threaded
def spmm_with_dots_threaded(parts: int, ptr: Array, args: Any) -> None:
    for i in prange(parts):
        spmm_with_dots(first_row(ptr, i, parts), first_row(ptr, i + 1, parts), ptr, *args)

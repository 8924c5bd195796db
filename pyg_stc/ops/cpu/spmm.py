"""The weighted-sum kernel, which holds a block of a row's channels in vector registers."""

from typing import Any

import numpy as np
from numba import prange

from pyg_stc.ops.cpu.lanes import add_product, load, prefetch, store, sum_lanes, zeros
from pyg_stc.ops.cpu.threads import Array, first_row, inlined, kernel, threaded

# Neighbours summed at a time. Their values fit in the first cache for all passes over the
# channels, while those of the next run are fetched.
_RUN = 16
_CACHED_ELEMENTS = 1 << 17  # a smaller table is not worth prefetching


@inlined
def _sum_block(
    total: Any, channel: int, row: int, head: int, first: int, last: int, resume: bool,
    table: Array, value: Array, weight: Array, out: Array,
) -> None:  # fmt: skip
    """Add the entries ``first:last`` to as many channels as the zeros in ``total``."""
    heads, channels = value.shape[1:]
    place = (row * heads + head) * channels + channel
    if resume:
        total = load(total, out, place)
    ahead = _RUN if value.size > _CACHED_ELEMENTS and last + _RUN <= table.shape[1] else 0
    for slot in range(np.uint64(first), np.uint64(last)):
        if ahead:
            coming = table[0, slot + np.uint64(_RUN)]
            prefetch(total, value, (coming * heads + head) * channels + channel)
        source = (table[0, slot] * heads + head) * channels + channel
        share = weight[np.uint64(table[2, slot]), np.uint64(head)]
        total = add_product(total, share, load(total, value, source))
    store(total, out, place)


@inlined
def _sum_run(
    row: int, head: int, first: int, last: int, resume: bool, table: Array, value: Array,
    weight: Array, out: Array,
) -> None:  # fmt: skip
    rest = (row, head, first, last, resume, table, value, weight, out)
    channels, done = value.shape[2], 0
    while done + 64 <= channels:
        _sum_block(zeros(out, 64), done, *rest)
        done += 64
    if done + 32 <= channels:
        _sum_block(zeros(out, 32), done, *rest)
        done += 32
    if done + 16 <= channels:
        _sum_block(zeros(out, 16), done, *rest)
        done += 16
    if done + 8 <= channels:
        _sum_block(zeros(out, 8), done, *rest)
        done += 8
    if done + 4 <= channels:
        _sum_block(zeros(out, 4), done, *rest)
        done += 4
    for channel in range(done, channels):
        _sum_block(zeros(out, 1), channel, *rest)


@inlined
def _dot_blocks(
    total: Any, width: int, done: int, left: Array, i: int, right: Array, j: int
) -> Any:
    """The dot product of the whole blocks from channel ``done`` on, and the channel after them."""
    while done + width <= left.shape[2]:
        total = add_product(total, load(total, left, i + done), load(total, right, j + done))
        done += width
    return sum_lanes(total), done


@inlined
def _dot(left: Array, i: int, right: Array, j: int) -> Any:
    wide, done = _dot_blocks(zeros(left, 32), 32, 0, left, i, right, j)
    narrow, done = _dot_blocks(zeros(left, 4), 4, done, left, i, right, j)
    single, done = _dot_blocks(zeros(left, 1), 1, done, left, i, right, j)
    return wide + narrow + single


@kernel
def spmm(
    start: int, stop: int, ptr: Array, table: Array, value: Array, weight: Array,
    row_value: Array, out: Array, dots: Array,
) -> None:  # fmt: skip
    """Unless ``dots`` is empty, also fill it, while the neighbours are in the cache."""
    heads, channels = value.shape[1:]
    for row in range(start, stop):
        begin, end = int(ptr[row]), int(ptr[row + 1])
        for first in range(begin, max(end, begin + 1), _RUN):  # an empty run writes the zeros
            last = min(first + _RUN, end)
            if weight.size > _CACHED_ELEMENTS and last + 2 * _RUN <= table.shape[1]:
                for slot in range(np.uint64(first + 2 * _RUN), np.uint64(last + 2 * _RUN)):
                    prefetch(zeros(out, 1), weight, table[2, slot] * heads)
            for head in range(heads):
                _sum_run(row, head, first, last, first > begin, table, value, weight, out)
                if len(dots):
                    own = (row * heads + head) * channels
                    for slot in range(np.uint64(first), np.uint64(last)):
                        source = (table[0, slot] * heads + head) * channels
                        dots[table[2, slot], head] = _dot(value, source, row_value, own)


@threaded
def spmm_threaded(parts: int, ptr: Array, args: Any) -> None:
    for i in prange(parts):
        spmm(first_row(ptr, i, parts), first_row(ptr, i + 1, parts), ptr, *args)

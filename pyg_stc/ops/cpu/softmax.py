"""Softmax kernels over the rows ``start:stop``: one number per entry and head.

``row``, ``entry`` and ``neighbor`` describe each slot. Unsorted entries have no ``ptr``, and are
all taken at once. Totals are float64, and the caller provides the room for them.
"""

from typing import Any

import numpy as np
from numba import prange

from pyg_stc.ops.cpu import passes
from pyg_stc.ops.cpu.threads import Array, first_row, inlined, kernel, threaded


@inlined
def slots_of(start: int, stop: int, ptr: Array, row: Array, entry: Array, neighbor: Array) -> Any:
    if len(ptr):
        return np.int64(ptr[start]), np.int64(ptr[stop]), row, entry, neighbor
    return np.int64(0), np.int64(len(row)), row, entry, neighbor


@kernel
def softmax(
    start: int, stop: int, ptr: Array, row: Array, entry: Array, neighbor: Array, source: Array,
    target: Array, edge: Array, slope: Any, statistics: Array, total: Array, weight: Array,
) -> None:  # fmt: skip
    """``statistics`` gets each row's largest logit, and the inverse of its total."""
    slots, heads = slots_of(start, stop, ptr, row, entry, neighbor), weight.shape[1]
    peak, scale = statistics[0], statistics[1]
    passes.fill(peak, start, stop, np.finfo(peak.dtype).min)  # finite, so masked rows give zeros
    passes.fill(total, start, stop, 0.0)
    passes.find_peaks(slots, weight, source, target, edge, slope, peak, weight)
    if len(entry) or heads >= 8:
        passes.sum_shares(slots, weight, peak, total, weight)
    else:
        passes.subtract_peaks(slots, weight, peak, weight)
        passes.exponentiate(slots, weight)
        passes.sum_values(slots, weight, weight, total)
    scales, totals = scale.flat, total.flat
    for i in range(start * heads, stop * heads):
        scales[i] = 1.0 / totals[i] if totals[i] != 0 else 0.0
    passes.rescale(slots, weight, scale, weight)


@kernel
def softmax_backward(
    start: int, stop: int, ptr: Array, row: Array, entry: Array, neighbor: Array, grad: Array,
    weight: Array, source: Array, target: Array, slope: Any, expected: Array, grad_logit: Array,
    grad_pair: Array,
) -> None:  # fmt: skip
    slots = slots_of(start, stop, ptr, row, entry, neighbor)
    passes.fill(expected, start, stop, 0.0)
    passes.sum_products(slots, weight, grad, weight, expected)
    passes.write_gradients(
        slots, weight, grad, weight, expected, source, target, slope, grad_logit, grad_pair
    )


@kernel
def segment_sum(
    start: int, stop: int, ptr: Array, row: Array, entry: Array, neighbor: Array, values: Array,
    total: Array,
) -> None:  # fmt: skip
    passes.fill(total, start, stop, 0.0)
    passes.sum_values(slots_of(start, stop, ptr, row, entry, neighbor), values, values, total)


# Each kernel has its own wrapper, as numba cannot cache one that takes the kernel as an argument.
@threaded
def softmax_threaded(parts: int, ptr: Array, args: Any) -> None:
    for i in prange(parts):
        softmax(first_row(ptr, i, parts), first_row(ptr, i + 1, parts), ptr, *args)


@threaded
def softmax_backward_threaded(parts: int, ptr: Array, args: Any) -> None:
    for i in prange(parts):
        softmax_backward(first_row(ptr, i, parts), first_row(ptr, i + 1, parts), ptr, *args)


@threaded
def segment_sum_threaded(parts: int, ptr: Array, args: Any) -> None:
    for i in prange(parts):
        segment_sum(first_row(ptr, i, parts), first_row(ptr, i + 1, parts), ptr, *args)

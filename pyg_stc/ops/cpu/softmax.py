"""Softmax kernels over the rows ``start:stop``: one number per entry and head.

``row`` and ``entry`` describe each slot. Unsorted entries have no ``ptr``, and are all taken at
once. Totals are float64, and the caller provides the room for them.
"""

from typing import Any

import numpy as np
from numba import prange

from pyg_stc.ops.cpu import passes
from pyg_stc.ops.threads import Array, first_row, inlined, kernel, threaded


@inlined
def slots_of(start: int, stop: int, ptr: Array, arrays: Any) -> Any:
    """The ``slots`` of a pass, from its four arrays."""
    row, entry, neighbor, order = arrays
    if len(ptr):
        return np.int64(ptr[start]), np.int64(ptr[stop]), row, entry, neighbor, order
    return np.int64(0), np.int64(len(row)), row, entry, neighbor, order


@kernel
def normalize(
    start: int, stop: int, slots: Any, scores: Any, statistics: Array, total: Array, weight: Array
) -> None:
    """``statistics`` gets each row's largest logit, and the inverse of its total."""
    (source, target, edge, slope), heads = scores, weight.shape[1]
    peak, scale = statistics[0], statistics[1]
    passes.fill(peak, start, stop, np.finfo(peak.dtype).min)  # finite, so masked rows give zeros
    passes.fill(total, start, stop, 0.0)
    passes.find_peaks(slots, weight, source, target, edge, slope, peak, weight)
    if len(slots[3]) or heads >= 8:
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
def softmax(start: int, stop: int, ptr: Array, args: Any) -> None:
    row, entry, logit, log, eps, statistics, total, out = args
    while start < stop:
        end = passes.end_of_batch(ptr, start, stop, out.shape[1])
        slots = slots_of(start, end, ptr, (row, entry, row[:0], row[:0]))
        scores = (logit[:0], logit[:0], logit, logit.dtype.type(1))
        normalize(start, end, slots, scores, statistics, total, out)
        if log:
            logs, totals = statistics[1].flat, total.flat
            for i in range(start * out.shape[1], end * out.shape[1]):
                logs[i] = np.log(totals[i] + eps) if totals[i] != 0 else 0.0
            passes.write_log_weights(slots, out, logit, statistics[0], statistics[1], out)
        start = end


@kernel
def softmax_backward(start: int, stop: int, ptr: Array, args: Any) -> None:
    row, entry, grad, out, log, total, grad_logit = args
    while start < stop:
        end = passes.end_of_batch(ptr, start, stop, out.shape[1])
        slots = slots_of(start, end, ptr, (row, entry, row[:0], row[:0]))
        passes.fill(total, start, end, 0.0)
        if len(ptr):
            passes.fetch(slots, out, grad, out, grad_logit)
        if log:
            passes.sum_values(slots, out, grad, total)
            passes.write_log_gradients(slots, out, grad, out, total, grad_logit)
        else:
            passes.sum_products(slots, out, grad, out, total)
            passes.write_gradients(slots, out, grad, out, total, grad_logit)
        start = end


# Each kernel has its own wrapper, as numba cannot cache one that takes the kernel as an argument.
@threaded
def softmax_threaded(parts: int, ptr: Array, args: Any) -> None:
    for i in prange(parts):
        softmax(first_row(ptr, i, parts), first_row(ptr, i + 1, parts), ptr, args)


@threaded
def softmax_backward_threaded(parts: int, ptr: Array, args: Any) -> None:
    for i in prange(parts):
        softmax_backward(first_row(ptr, i, parts), first_row(ptr, i + 1, parts), ptr, args)

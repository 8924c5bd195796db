"""Softmax kernels over the rows ``start:stop``: one number per entry and head.

``row`` and ``entry`` describe each slot. Unsorted entries have no ``ptr`` or ``entry``, and are all
taken at once. Totals are float64, and the caller provides the room for them.
"""

from typing import Any

import numba
import numpy as np

from pyg_stc.ops.cpu import passes
from pyg_stc.ops.threads import Array, RowKernel, inlined


@inlined
def slots_of(start: int, stop: int, ptr: Array, arrays: Any) -> Any:
    """The ``slots`` of a pass, from its four arrays."""
    row, entry, neighbor, order = arrays
    if len(ptr):
        return np.int64(ptr[start]), np.int64(ptr[stop]), row, entry, neighbor, order
    return np.int64(0), np.int64(len(row)), row, entry, neighbor, order


@numba.njit(inline="always")  # too large to optimise both by itself and in its caller
def normalize(
    start: int, stop: int, slots: Any, scores: Any, statistics: Array, total: Array, weight: Array
) -> None:
    """``statistics`` gets each row's largest logit, and the inverse of its total."""
    peak, scale, heads = statistics[0], statistics[1], weight.shape[1]
    passes.fill(peak, start, stop, np.finfo(peak.dtype).min)  # finite, so masked rows give zeros
    passes.fill(total, start, stop, 0.0)
    passes.find_peaks(slots, scores, peak, weight)
    if slots[3] is not None or heads >= 8:
        passes.sum_shares(slots, peak, total, weight)
    else:
        passes.subtract_peaks(slots, peak, weight)
        passes.exponentiate(slots, weight)
        passes.sum_values(slots, weight, total)
    scales, totals = scale.flat, total.flat
    for i in range(start * heads, stop * heads):
        scales[i] = 1.0 / totals[i] if totals[i] != 0 else 0.0
    passes.rescale(slots, scale, weight)


@RowKernel
def softmax(start: int, stop: int, ptr: Array, args: Any) -> None:
    row, entry, logit, log, eps, statistics, total, out = args
    while start < stop:
        end = passes.end_of_batch(ptr, start, stop, out.shape[1])
        slots = slots_of(start, end, ptr, (row, entry, None, None))
        scores = (logit[:0], logit[:0], logit, logit.dtype.type(1))
        normalize(start, end, slots, scores, statistics, total, out)
        if log:
            logs, totals = statistics[1].flat, total.flat
            for i in range(start * out.shape[1], end * out.shape[1]):
                logs[i] = np.log(totals[i] + eps) if totals[i] != 0 else 0.0
            passes.write_log_weights(slots, logit, statistics[0], statistics[1], out)
        start = end


@RowKernel
def softmax_backward(start: int, stop: int, ptr: Array, args: Any) -> None:
    row, entry, grad, out, log, total, grad_logit = args
    while start < stop:
        end = passes.end_of_batch(ptr, start, stop, out.shape[1])
        slots = slots_of(start, end, ptr, (row, entry, None, None))
        passes.fill(total, start, end, 0.0)
        if len(ptr):
            passes.fetch(slots, grad, out, grad_logit)
        if log:
            passes.sum_values(slots, grad, total)
            passes.write_log_gradients(slots, grad, out, total, grad_logit)
        else:
            passes.sum_products(slots, grad, out, total)
            passes.write_gradients(slots, grad, out, total, grad_logit)
        start = end

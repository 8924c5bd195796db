"""Softmax kernels: one number per entry and head. An absent array has no rows."""

from typing import Any

import numpy as np
from numba import prange

from pyg_stc.ops.cpu.threads import Array, first_row, kernel, threaded


@kernel
def _pair_score(source: Array, target: Array, neighbor: int, row: int, head: int) -> Any:
    score = np.float32(0.0)
    if len(source):
        score += source[neighbor, head]
    if len(target):
        score += target[row, head]
    return score


@kernel
def softmax(
    start: int, stop: int, ptr: Array, table: Array, source: Array, target: Array, edge: Array,
    slope: Any, weight: Array,
) -> None:  # fmt: skip
    for row in range(start, stop):
        for head in range(weight.shape[1]):
            peak = weight.dtype.type(-np.inf)
            for slot in range(ptr[row], ptr[row + 1]):
                logit = _pair_score(source, target, table[0, slot], row, head)
                logit = logit if logit > 0 else logit * slope
                if len(edge):
                    logit += edge[table[2, slot], head]
                weight[table[2, slot], head] = logit
                peak = max(peak, logit)
            if peak == -np.inf:
                peak = weight.dtype.type(0.0)
            total = 0.0
            for slot in range(ptr[row], ptr[row + 1]):
                share = np.exp(weight[table[2, slot], head] - peak)
                weight[table[2, slot], head] = share
                total += share
            scale = weight.dtype.type(1.0 / total if total != 0 else 0.0)
            for slot in range(ptr[row], ptr[row + 1]):
                weight[table[2, slot], head] *= scale


@kernel
def softmax_backward(
    start: int, stop: int, ptr: Array, table: Array, grad: Array, weight: Array, source: Array,
    target: Array, slope: Any, grad_logit: Array, grad_pair: Array,
) -> None:  # fmt: skip
    for row in range(start, stop):
        for head in range(weight.shape[1]):
            expected = 0.0
            for slot in range(ptr[row], ptr[row + 1]):
                expected += weight[table[2, slot], head] * grad[table[2, slot], head]
            for slot in range(ptr[row], ptr[row + 1]):
                entry = table[2, slot]
                change = weight[entry, head] * (grad[entry, head] - expected)
                grad_logit[entry, head] = change
                if len(grad_pair):
                    rising = _pair_score(source, target, table[0, slot], row, head) > 0
                    grad_pair[entry, head] = change if rising else change * slope


@kernel
def segment_sum(start: int, stop: int, ptr: Array, table: Array, values: Array, out: Array) -> None:
    for row in range(start, stop):
        for head in range(out.shape[1]):
            total = 0.0
            for slot in range(ptr[row], ptr[row + 1]):
                total += values[table[2, slot], head]
            out[row, head] = total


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

"""Softmax kernels: one number per entry and head. An absent array has no rows.

They loop over entries and add into their rows, since a loop per short row would mispredict at each
row's end. So they serve unsorted entries too. ``row``, ``neighbor`` and ``entry`` give each slot's
row, neighbour and place in the caller's order; without ``entry``, the slot is that place.
"""

from typing import Any

import numpy as np
from numba import prange

from pyg_stc.ops.cpu.exponential import exp
from pyg_stc.ops.cpu.lanes import (
    add,
    convert,
    load,
    maximum,
    multiply,
    one_if_positive,
    store,
    subtract,
    zeros,
)
from pyg_stc.ops.cpu.threads import Array, first_row, inlined, kernel, threaded


def _for_each_slot(step: Any) -> Any:
    """A pass that calls ``step`` for each slot and each vector of heads."""

    def sweep(slots: Any, like: Array, *args: Any) -> None:
        first, last, row, entry = slots
        heads = like.shape[1]
        if heads == 1:
            for slot in range(np.uint64(first), np.uint64(last)):
                place = entry[slot] if len(entry) else np.int64(slot)
                step(zeros(like, 1), slot, 0, row[slot], place, 1, args)
        elif heads == 4:
            for slot in range(np.uint64(first), np.uint64(last)):
                place = entry[slot] if len(entry) else np.int64(slot)
                step(zeros(like, 4), slot, 0, row[slot] * 4, place * 4, 4, args)
        else:
            for slot in range(np.uint64(first), np.uint64(last)):
                place = (entry[slot] if len(entry) else np.int64(slot)) * heads
                own, whole = row[slot] * heads, heads - heads % 8
                for head in range(0, whole, 8):
                    step(zeros(like, 8), slot, head, own + head, place + head, heads, args)
                for head in range(whole, heads):
                    step(zeros(like, 1), slot, head, own + head, place + head, heads, args)

    sweep.__name__ = sweep.__qualname__ = step.__name__
    step = inlined(step)
    return inlined(sweep)


@inlined
def _pair_score(zero: Any, slot: int, head: int, row: int, heads: int, pair: Any) -> Any:
    neighbor, source, target = pair
    score = zero
    if len(source):
        score = load(zero, source, neighbor[slot] * heads + head)
    if len(target):
        score = add(score, load(zero, target, row))
    return score


@_for_each_slot
def _find_peaks(zero: Any, slot: int, head: int, row: int, at: int, heads: int, args: Any) -> None:
    pair, slope, edge, peak, weight = args
    logit = _pair_score(zero, slot, head, row, heads, pair)
    if slope != 1:
        logit = multiply(logit, one_if_positive(logit, slope))
    if len(edge):
        logit = add(logit, load(zero, edge, at))
    store(logit, weight, at)
    store(maximum(logit, load(zero, peak, row)), peak, row)


@inlined
def _accumulate(term: Any, total: Array, row: int) -> None:
    wide = convert(term, total)
    store(add(load(wide, total, row), wide), total, row)


@_for_each_slot
def _sum_shares(zero: Any, slot: int, head: int, row: int, at: int, heads: int, args: Any) -> None:
    peak, total, weight = args
    share = exp(subtract(load(zero, weight, at), load(zero, peak, row)))
    store(share, weight, at)
    _accumulate(share, total, row)


@_for_each_slot
def _rescale(zero: Any, slot: int, head: int, row: int, at: int, heads: int, args: Any) -> None:
    scale, weight = args
    store(multiply(load(zero, weight, at), load(zero, scale, row)), weight, at)


@inlined
def _fill(array: Array, start: int, stop: int, number: Any) -> None:
    flat = array.flat
    for i in range(start * array.shape[1], stop * array.shape[1]):
        flat[i] = number


@kernel
def softmax(
    start: int, stop: int, ptr: Array, row: Array, entry: Array, neighbor: Array, source: Array,
    target: Array, edge: Array, slope: Any, peak: Array, total: Array, weight: Array,
) -> None:  # fmt: skip
    """``peak`` and the float64 ``total`` are room for one number per row and head."""
    slots, heads = _slots(start, stop, ptr, row, entry), weight.shape[1]
    _fill(peak, start, stop, np.finfo(peak.dtype).min)  # finite, so that masked rows give zeros
    _fill(total, start, stop, 0.0)
    _find_peaks(slots, weight, (neighbor, source, target), slope, edge, peak, weight)
    _sum_shares(slots, weight, peak, total, weight)
    scale, sums = peak.flat, total.flat
    for i in range(start * heads, stop * heads):
        scale[i] = 1.0 / sums[i] if sums[i] != 0 else 0.0
    _rescale(slots, weight, peak, weight)


@_for_each_slot
def _sum_products(zero: Any, slot: int, head: int, row: int, at: int, heads: int, args: Any) -> None:
    grad, weight, expected = args
    _accumulate(multiply(load(zero, grad, at), load(zero, weight, at)), expected, row)


@_for_each_slot
def _subtract_expected(
    zero: Any, slot: int, head: int, row: int, at: int, heads: int, args: Any
) -> None:
    grad, weight, expected, pair, slope, grad_logit, grad_pair = args
    mean = convert(load(convert(zero, expected), expected, row), grad)
    change = multiply(load(zero, weight, at), subtract(load(zero, grad, at), mean))
    store(change, grad_logit, at)
    if len(grad_pair):
        bend = one_if_positive(_pair_score(zero, slot, head, row, heads, pair), slope)
        store(multiply(change, bend), grad_pair, at)


@kernel
def softmax_backward(
    start: int, stop: int, ptr: Array, row: Array, entry: Array, neighbor: Array, grad: Array,
    weight: Array, source: Array, target: Array, slope: Any, expected: Array, grad_logit: Array,
    grad_pair: Array,
) -> None:  # fmt: skip
    slots, pair = _slots(start, stop, ptr, row, entry), (neighbor, source, target)
    _fill(expected, start, stop, 0.0)
    _sum_products(slots, weight, grad, weight, expected)
    _subtract_expected(slots, weight, grad, weight, expected, pair, slope, grad_logit, grad_pair)


@_for_each_slot
def _sum_values(zero: Any, slot: int, head: int, row: int, at: int, heads: int, args: Any) -> None:
    values, total = args
    _accumulate(load(zero, values, at), total, row)


@kernel
def segment_sum(
    start: int, stop: int, ptr: Array, row: Array, entry: Array, neighbor: Array, values: Array,
    total: Array,
) -> None:  # fmt: skip
    _fill(total, start, stop, 0.0)
    _sum_values(_slots(start, stop, ptr, row, entry), values, values, total)


@inlined
def _slots(start: int, stop: int, ptr: Array, row: Array, entry: Array) -> Any:
    """Unsorted entries have no ``ptr``, and are all taken at once."""
    if len(ptr):
        return np.int64(ptr[start]), np.int64(ptr[stop]), row, entry
    return np.int64(0), np.int64(len(row)), row, entry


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

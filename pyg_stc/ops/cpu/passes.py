"""The passes that make up the softmax kernels. An absent array has no rows.

A pass loops over entries and adds into their rows, since a loop per short row would mispredict at
each row's end. So it serves unsorted entries too. It takes ``slots``: a range, and for each slot
its row, its place in the per-entry arrays (the slot itself if absent), its neighbour, and its place
in the caller's order.
"""

from typing import Any

import numpy as np

from pyg_stc.ops.cpu.dropout import is_kept
from pyg_stc.ops.cpu.exponential import exp
from pyg_stc.ops.cpu.lanes import (
    add,
    convert,
    load,
    maximum,
    multiply,
    one_if_positive,
    prefetch,
    store,
    subtract,
    zeros,
)
from pyg_stc.ops.threads import Array, inlined

_AHEAD = 32  # slots between asking for an entry's numbers and using them
_BATCH = 4096  # numbers in a batch of rows, so that all passes over it stay in the first cache


@inlined
def end_of_batch(ptr: Array, start: int, stop: int, heads: int) -> int:
    """Where the batch of rows that begins at ``start`` ends. Unsorted entries are one batch."""
    if not len(ptr):
        return stop
    end, limit = start + 1, np.int64(ptr[start]) + _BATCH // max(heads, 1)
    while end < stop and ptr[end + 1] <= limit:
        end += 1
    return end


def _for_each_slot(step: Any) -> Any:
    """Calls ``step(zero, place, args)`` for each slot and vector of heads.

    ``place`` holds flat offsets: of the entry, its row, its neighbour, and the caller's entry.
    Then come the same four for a later slot, which a pass that first reads them prefetches.
    """

    def sweep(slots: Any, like: Array, *args: Any) -> None:
        first, last, heads = np.uint64(slots[0]), np.uint64(slots[1]), like.shape[1]
        if heads == 1:
            for slot in range(first, last):
                step(zeros(like, 1), _place(slots, slot, 1, 0), args)
        elif heads == 4:
            for slot in range(first, last):
                step(zeros(like, 4), _place(slots, slot, 4, 0), args)
        else:
            whole = heads - heads % 8
            for slot in range(first, last):
                for head in range(0, whole, 8):
                    step(zeros(like, 8), _place(slots, slot, heads, head), args)
                for head in range(whole, heads):
                    step(zeros(like, 1), _place(slots, slot, heads, head), args)

    sweep.__name__ = sweep.__qualname__ = step.__name__
    step = inlined(step)
    return inlined(sweep)


@inlined
def _place(slots: Any, slot: Any, heads: int, head: int) -> Any:
    coming = min(slot + np.uint64(_AHEAD), np.uint64(len(slots[2]) - 1))
    return _offsets(slots, slot, heads, head) + _offsets(slots, coming, heads, head)


@inlined
def _offsets(slots: Any, slot: Any, heads: int, head: int) -> Any:
    _, _, row, entry, neighbor, order = slots
    at = entry[slot] if len(entry) else np.int64(slot)
    other = neighbor[slot] if len(neighbor) else 0
    given = order[slot] if len(order) else at
    return at * heads + head, row[slot] * heads + head, other * heads + head, given * heads + head


@inlined
def _pair_score(zero: Any, place: Any, source: Array, target: Array) -> Any:
    score = load(zero, source, place[2]) if len(source) else zero
    return add(score, load(zero, target, place[1])) if len(target) else score


@inlined
def _logit(zero: Any, place: Any, source: Array, target: Array, edge: Array, slope: Any) -> Any:
    score = _pair_score(zero, place, source, target)
    logit = score if slope == 1 else multiply(score, one_if_positive(score, slope))
    if not len(edge):
        return logit
    prefetch(edge, place[7])
    return add(logit, load(zero, edge, place[3]))


@inlined
def _accumulate(term: Any, total: Array, at: int) -> None:
    wide = convert(term, total)
    store(add(load(wide, total, at), wide), total, at)


@_for_each_slot
def find_peaks(zero: Any, place: Any, args: Any) -> None:
    """Writes the logits to ``weight``."""
    (at, row), (source, target, edge, slope, peak, weight) = place[:2], args
    logit = _logit(zero, place, source, target, edge, slope)
    prefetch(weight, place[4])
    if len(source):
        prefetch(source, place[6])
    store(logit, weight, at)
    store(maximum(logit, load(zero, peak, row)), peak, row)


@_for_each_slot
def sum_shares(zero: Any, place: Any, args: Any) -> None:
    (at, row), (peak, total, weight) = place[:2], args
    share = exp(subtract(load(zero, weight, at), load(zero, peak, row)))
    store(share, weight, at)
    _accumulate(share, total, row)


@_for_each_slot
def subtract_peaks(zero: Any, place: Any, args: Any) -> None:
    (at, row), (peak, weight) = place[:2], args
    store(subtract(load(zero, weight, at), load(zero, peak, row)), weight, at)


@_for_each_slot
def write_shifted_logits(zero: Any, place: Any, args: Any) -> None:
    (at, row), (source, target, edge, slope, peak, weight) = place[:2], args
    logit = _logit(zero, place, source, target, edge, slope)
    prefetch(peak, place[5])
    if len(target):
        prefetch(target, place[5])
    store(subtract(logit, load(zero, peak, row)), weight, at)


@inlined
def exponentiate(slots: Any, weight: Array) -> None:
    """For slots that are their own places, so that vectors can span entries."""
    first, last = slots[0] * weight.shape[1], slots[1] * weight.shape[1]
    whole = last - (last - first) % 8
    for at in range(first, whole, 8):
        store(exp(load(zeros(weight, 8), weight, at)), weight, at)
    for at in range(whole, last):
        store(exp(load(zeros(weight, 1), weight, at)), weight, at)


@_for_each_slot
def sum_values(zero: Any, place: Any, args: Any) -> None:
    (at, row), (values, total) = place[:2], args
    _accumulate(load(zero, values, at), total, row)


@_for_each_slot
def fetch(zero: Any, place: Any, args: Any) -> None:
    """Asks for entries that lie in no order, all at once."""
    first, second, third = args
    prefetch(first, place[0])
    prefetch(second, place[0])
    prefetch(third, place[0])


@_for_each_slot
def rescale(zero: Any, place: Any, args: Any) -> None:
    (at, row), (scale, weight) = place[:2], args
    prefetch(scale, place[5])
    store(multiply(load(zero, weight, at), load(zero, scale, row)), weight, at)


@_for_each_slot
def sum_products(zero: Any, place: Any, args: Any) -> None:
    (at, row), (grad, weight, expected) = place[:2], args
    prefetch(expected, place[5])
    _accumulate(multiply(load(zero, grad, at), load(zero, weight, at)), expected, row)


@_for_each_slot
def drop(zero: Any, place: Any, args: Any) -> None:
    weight, (seed, threshold, scale), kept = args
    factor = multiply(is_kept(zero, place[3], seed, threshold), scale)
    store(multiply(load(zero, weight, place[0]), factor), kept, place[0])


@inlined
def _row_total(zero: Any, place: Any, total: Array, like: Array) -> Any:
    return convert(load(convert(zero, total), total, place[1]), like)


@_for_each_slot
def write_gradients(zero: Any, place: Any, args: Any) -> None:
    at, (grad, weight, expected, grad_logit) = place[0], args
    excess = subtract(load(zero, grad, at), _row_total(zero, place, expected, grad))
    store(multiply(load(zero, weight, at), excess), grad_logit, at)


@_for_each_slot
def write_log_gradients(zero: Any, place: Any, args: Any) -> None:
    at, (grad, log_weight, total, grad_logit) = place[0], args
    share = multiply(exp(load(zero, log_weight, at)), _row_total(zero, place, total, grad))
    store(subtract(load(zero, grad, at), share), grad_logit, at)


@_for_each_slot
def write_log_weights(zero: Any, place: Any, args: Any) -> None:
    (at, row), (logit, peak, log_total, out) = place[:2], args
    shifted = subtract(load(zero, logit, at), load(zero, peak, row))
    store(subtract(shifted, load(zero, log_total, row)), out, at)


@_for_each_slot
def sum_gradients(zero: Any, place: Any, args: Any) -> None:
    """``kept`` are the weights after dropout."""
    dots, weight, kept, expected, source, target, slope, by_source, by_target, by_entry = args
    gain = multiply(load(zero, kept, place[0]), load(zero, dots, place[0]))
    prefetch(expected, place[5])
    mean = _row_total(zero, place, expected, dots)
    change = subtract(gain, multiply(load(zero, weight, place[0]), mean))
    if len(by_entry):
        prefetch(by_entry, place[7])
        store(change, by_entry, place[3])
    change = multiply(change, one_if_positive(_pair_score(zero, place, source, target), slope))
    if len(source):
        _accumulate(change, by_source, place[2])
    if len(target):
        prefetch(target, place[5])
        prefetch(by_target, place[5])
        _accumulate(change, by_target, place[1])


@inlined
def fill(array: Array, start: int, stop: int, number: Any) -> None:
    flat = array.flat
    for i in range(start * array.shape[1], stop * array.shape[1]):
        flat[i] = number

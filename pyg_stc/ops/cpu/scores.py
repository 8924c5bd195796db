"""Kernels for dot-product and GATv2 scores, over the rows ``start:stop``.

Vectors are ``[rows, heads, channels]``. An absent ``edge`` has no rows, and an absent ``att`` means
a dot product. ``factor`` is that product's scale, or else LeakyReLU's slope.
"""

from typing import Any

import numpy as np
from numba import prange

from pyg_stc.ops.cpu.lanes import (
    add,
    four_sums,
    horizontal_sum,
    load,
    multiply,
    one_if_positive,
    prefetch,
    store,
    zeros,
)
from pyg_stc.ops.threads import Array, first_row, inlined, kernel, threaded

_AHEAD = 8  # slots between asking for an entry's memory and using it
_LINE = 16  # float32 numbers in a cache line


@inlined
def _offsets(table: Array, slot: int, width: int) -> Any:
    """Where the vectors of the slot's neighbour, row and entry start."""
    neighbor, row, entry = table[0, slot], table[1, slot], table[2, slot]
    return np.int64(neighbor) * width, np.int64(row) * width, np.int64(entry) * width


@inlined
def _look_ahead(table: Array, slot: int, gathered: Array, per_entry: Array) -> None:
    coming, width = min(slot + _AHEAD, table.shape[1] - 1), gathered.shape[1] * gathered.shape[2]
    start = np.int64(table[0, coming]) * width
    for at in range(0, width, _LINE):
        prefetch(gathered, start + at)
    prefetch(per_entry, np.int64(table[2, coming]) * per_entry.shape[1])


@inlined
def _ends(zero: Any, at: int, offsets: Any, other: Array, own: Array, edge: Array) -> Any:
    """Some channels of the neighbour plus the entry, and of the row."""
    left = load(zero, other, offsets[0] + at)
    if len(edge):
        left = add(left, load(zero, edge, offsets[2] + at))
    return left, load(zero, own, offsets[1] + at)


@inlined
def _terms(zero: Any, at: int, offsets: Any, inputs: Any) -> Any:
    source, target, edge, att, factor = inputs
    left, right = _ends(zero, at, offsets, source, target, edge)
    if not len(att):
        return multiply(multiply(left, right), factor)
    pair = add(left, right)
    return multiply(multiply(pair, one_if_positive(pair, factor)), load(zero, att, at))


@inlined
def _score_slots(first: int, last: int, table: Array, inputs: Any, out: Array) -> None:
    source = inputs[0]
    _, heads, channels = source.shape
    eight, one, whole = zeros(out, 8), zeros(out, 1), channels - channels % 8
    for slot in range(first, last):
        _look_ahead(table, slot, source, out)
        offsets, entry = _offsets(table, slot, heads * channels), table[2, slot]
        done = 0
        if channels == 1:  # a vector then spans heads
            done = heads - heads % 8
            for head in range(0, done, 8):
                store(_terms(eight, head, offsets, inputs), out, np.int64(entry) * heads + head)
        elif channels == whole:
            done = heads - heads % 4
            for head in range(0, done, 4):
                a = b = c = d = eight
                for at in range(head * channels, (head + 1) * channels, 8):
                    a = add(a, _terms(eight, at, offsets, inputs))
                    b = add(b, _terms(eight, at + channels, offsets, inputs))
                    c = add(c, _terms(eight, at + 2 * channels, offsets, inputs))
                    d = add(d, _terms(eight, at + 3 * channels, offsets, inputs))
                store(four_sums(a, b, c, d), out, np.int64(entry) * heads + head)
        for head in range(done, heads):
            start, sums = head * channels, eight
            for at in range(start, start + whole, 8):
                sums = add(sums, _terms(eight, at, offsets, inputs))
            total = horizontal_sum(sums)
            for at in range(start + whole, start + channels):
                total += horizontal_sum(_terms(one, at, offsets, inputs))
            out[entry, head] = total


@kernel
def scores(
    start: int,
    stop: int,
    ptr: Array,
    table: Array,
    source: Array,
    target: Array,
    edge: Array,
    att: Array,
    factor: Any,
    out: Array,
) -> None:
    first, last = ptr[start], ptr[stop]
    # The common cases get loops of their own, with no test for what is absent.
    if len(edge):
        _score_slots(first, last, table, (source, target, edge, att, factor), out)
    elif len(att):
        _score_slots(first, last, table, (source, target, edge[:0], att, factor), out)
    else:
        _score_slots(first, last, table, (source, target, edge[:0], att[:0], factor), out)


@inlined
def _add_change(zero: Any, at: int, offsets: Any, change: Any, arrays: Any) -> None:
    own, other, edge, slope, by_row, by_entry = arrays
    left, right = _ends(zero, at, offsets, other, own, edge)
    term = multiply(one_if_positive(add(left, right), slope), change)
    store(add(load(zero, by_row, offsets[1] + at), term), by_row, offsets[1] + at)
    if len(by_entry):
        store(term, by_entry, offsets[2] + at)


@inlined
def _sum_slots(first: int, last: int, table: Array, grad: Array, arrays: Any) -> None:
    other = arrays[1]
    _, heads, channels = other.shape
    eight, one, whole = zeros(grad, 8), zeros(grad, 1), channels - channels % 8
    for slot in range(first, last):
        _look_ahead(table, slot, other, grad)
        offsets, entry = _offsets(table, slot, heads * channels), table[2, slot]
        done = 0
        if channels == 1:
            done = heads - heads % 8
            for head in range(0, done, 8):
                changes = load(eight, grad, np.int64(entry) * heads + head)
                _add_change(eight, head, offsets, changes, arrays)
        elif channels == whole:
            done = heads - heads % 4
            for head in range(0, done, 4):
                a, b = grad[entry, head], grad[entry, head + 1]
                c, d = grad[entry, head + 2], grad[entry, head + 3]
                for at in range(head * channels, (head + 1) * channels, 8):
                    _add_change(eight, at, offsets, a, arrays)
                    _add_change(eight, at + channels, offsets, b, arrays)
                    _add_change(eight, at + 2 * channels, offsets, c, arrays)
                    _add_change(eight, at + 3 * channels, offsets, d, arrays)
        for head in range(done, heads):
            start, change = head * channels, grad[entry, head]
            for at in range(start, start + whole, 8):
                _add_change(eight, at, offsets, change, arrays)
            for at in range(start + whole, start + channels):
                _add_change(one, at, offsets, change, arrays)


@kernel
def sum_pair_gradients(
    start: int,
    stop: int,
    ptr: Array,
    table: Array,
    grad: Array,
    own: Array,
    other: Array,
    edge: Array,
    slope: Any,
    by_row: Array,
    by_entry: Array,
) -> None:
    """GATv2's gradient at LeakyReLU's input, still without ``att``: summed by row, and by entry."""
    flat, width = by_row.flat, by_row.shape[1] * by_row.shape[2]
    for i in range(start * width, stop * width):
        flat[i] = 0
    first, last = ptr[start], ptr[stop]
    if len(edge):
        _sum_slots(first, last, table, grad, (own, other, edge, slope, by_row, by_entry))
    else:
        _sum_slots(first, last, table, grad, (own, other, edge[:0], slope, by_row, by_entry[:0]))


@kernel
def apply_att(vectors: Array, att: Array, sums: Array, grad_att: Array) -> None:
    """Turn ``sums`` into the gradient of ``vectors``, and add their share to that of ``att``.

    LeakyReLU is its derivative times its input, so that share is ``sums * vectors``.
    """
    for row in range(len(vectors)):
        for i in range(len(att)):
            grad_att[i] += sums[row, i] * vectors[row, i]
            sums[row, i] *= att[i]


@threaded
def scores_threaded(parts: int, ptr: Array, args: Any) -> None:
    for i in prange(parts):
        scores(first_row(ptr, i, parts), first_row(ptr, i + 1, parts), ptr, *args)


@threaded
def sum_pair_gradients_threaded(parts: int, ptr: Array, args: Any) -> None:
    for i in prange(parts):
        sum_pair_gradients(first_row(ptr, i, parts), first_row(ptr, i + 1, parts), ptr, *args)

"""Softmax kernels: one number per entry and head.

A program reduces its rows, and then passes over them again to write. Hubs take two more launches:
one before, which reduces their chunks, and one after, which writes them. ``PHASE`` tells which.
"""

import triton
import triton.language as tl

from pyg_stc.ops.cuda.logits import inverse, raise_peak, shift_of
from pyg_stc.ops.cuda.spans import (
    add_chunks,
    chunks,
    locate,
    over_entries,
    read_entries,
    span,
    steps,
)

REDUCE_CHUNKS, WHOLE_ROWS, WRITE_CHUNKS = (tl.constexpr(phase) for phase in range(3))


@triton.jit(do_not_specialize=["num_entries", "num_items", "heads"])
def softmax(
    ptr: tl.tensor,
    table: tl.tensor,
    num_entries: tl.tensor,
    num_items: tl.tensor,
    heads: tl.tensor,
    logit: tl.tensor,
    out: tl.tensor,
    by_chunk: tl.tensor,
    by_row: tl.tensor,
    LOG: tl.constexpr,
    EPS: tl.constexpr,
    PHASE: tl.constexpr,
    ENTRIES: tl.constexpr,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
) -> None:
    """``by_chunk`` and ``by_row`` pass pairs of a peak and a total from one launch to the next."""
    item, head = locate(tl.program_id(0), heads, ROWS, HEADS)
    row, start, length, end = span(
        ptr, table, num_entries, item, item < num_items, PHASE != WHOLE_ROWS
    )
    live = (item < num_items) & (head < heads)
    if PHASE == WRITE_CHUNKS:
        peak = tl.load(by_row + (row * heads + head) * 2, live, other=0.0)
        total = tl.load(by_row + (row * heads + head) * 2 + 1, live, other=0.0)
    else:
        total = tl.zeros((1, ROWS, HEADS, 1), out.dtype.element_ty)
        peak = total - float("inf")
        for done in range(0, tl.max(length), ENTRIES):
            step = steps(done, ENTRIES)
            entry = read_entries(table, num_entries, start + step, step < length)[1]
            logits = tl.load(logit + entry * heads + head, (step < length) & live, float("-inf"))
            peak, decay, share = raise_peak(peak, logits)
            total = total * decay + over_entries(share)
    if PHASE == REDUCE_CHUNKS:
        tl.store(by_chunk + (item * heads + head) * 2, peak, live)
        tl.store(by_chunk + (item * heads + head) * 2 + 1, total, live)
    else:
        if PHASE == WHOLE_ROWS and by_chunk is not None:
            first, count = chunks(start + length, end)
            for done in range(0, tl.max(count), ENTRIES):
                step = steps(done, ENTRIES)
                pair, found = by_chunk + ((first + step) * heads + head) * 2, (step < count) & live
                peak, decay, factor = raise_peak(peak, tl.load(pair, found, float("-inf")))
                total = total * decay + over_entries(factor * tl.load(pair + 1, found, other=0.0))
            tl.store(by_row + (row * heads + head) * 2, peak, live)
            tl.store(by_row + (row * heads + head) * 2 + 1, total, live)
        for done in range(0, tl.max(length), ENTRIES):
            step = steps(done, ENTRIES)
            entry = read_entries(table, num_entries, start + step, step < length)[1]
            at, mask = entry * heads + head, (step < length) & live
            shifted = tl.load(logit + at, mask, float("-inf")) - shift_of(peak)
            if LOG:
                divisor = tl.where(total == 0, 1.0, total) + tl.full((), EPS, total.dtype)
                tl.store(out + at, shifted - tl.log(divisor), mask)
            else:
                tl.store(out + at, tl.exp(shifted) * inverse(total), mask)


@triton.jit(do_not_specialize=["num_entries", "num_items", "heads"])
def softmax_backward(
    ptr: tl.tensor,
    table: tl.tensor,
    num_entries: tl.tensor,
    num_items: tl.tensor,
    heads: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    grad_logit: tl.tensor,
    by_chunk: tl.tensor,
    by_row: tl.tensor,
    LOG: tl.constexpr,
    PHASE: tl.constexpr,
    ENTRIES: tl.constexpr,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
) -> None:
    """A row's ``total`` is its sum of ``grad * out``, or with ``LOG`` of ``grad``."""
    item, head = locate(tl.program_id(0), heads, ROWS, HEADS)
    row, start, length, end = span(
        ptr, table, num_entries, item, item < num_items, PHASE != WHOLE_ROWS
    )
    live = (item < num_items) & (head < heads)
    if PHASE == WRITE_CHUNKS:
        total = tl.load(by_row + row * heads + head, live, other=0.0)
    else:
        total = tl.zeros((1, ROWS, HEADS, 1), out.dtype.element_ty)
        for done in range(0, tl.max(length), ENTRIES):
            step = steps(done, ENTRIES)
            entry = read_entries(table, num_entries, start + step, step < length)[1]
            at, mask = entry * heads + head, (step < length) & live
            terms = tl.load(grad + at, mask, other=0.0)
            total += over_entries(terms if LOG else terms * tl.load(out + at, mask, other=0.0))
    if PHASE == REDUCE_CHUNKS:
        tl.store(by_chunk + item * heads + head, total, live)
    else:
        if PHASE == WHOLE_ROWS and by_chunk is not None:
            total = add_chunks(total, by_chunk, start + length, end, heads, head, 1, ENTRIES)
            tl.store(by_row + row * heads + head, total, live)
        for done in range(0, tl.max(length), ENTRIES):
            step = steps(done, ENTRIES)
            entry = read_entries(table, num_entries, start + step, step < length)[1]
            at, mask = entry * heads + head, (step < length) & live
            grads, outs = tl.load(grad + at, mask, other=0.0), tl.load(out + at, mask, other=0.0)
            change = grads - tl.exp(outs) * total if LOG else outs * (grads - total)
            tl.store(grad_logit + at, change, mask)

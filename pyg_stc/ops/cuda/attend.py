"""Attention: one pass over targets forward, and one over sources backward.

A logit's gradient is ``weight * (grad . value - expected)``, where a target's ``expected`` is
``grad . out``. A target score's gradient is ``grad . tangent``, where ``tangent`` is the derivative
of ``out`` by that score, which the forward pass sums beside ``out``. So the backward pass gathers
only ``grad``, and computes the weights again from each target's statistics.
"""

import triton
import triton.language as tl

from pyg_stc.ops.cuda.logits import drop, inverse, leaky_slope, raise_peak, shift_of
from pyg_stc.ops.cuda.spans import (
    add_chunks,
    chunks,
    load_vectors,
    locate,
    over_channels,
    over_entries,
    read_entries,
    span,
    steps,
    store_vectors,
)


@triton.jit(do_not_specialize=["num_entries", "num_items", "heads", "seed"])
def attend(
    ptr: tl.tensor,
    table: tl.tensor,
    num_entries: tl.tensor,
    num_items: tl.tensor,
    heads: tl.tensor,
    value: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    edge: tl.tensor,
    seed: tl.tensor,
    stored_seed: tl.tensor,
    dropout: tl.float64,
    out: tl.tensor,
    statistics: tl.tensor,
    saved: tl.tensor,
    partial: tl.tensor,
    partial_totals: tl.tensor,
    SLOPE: tl.constexpr,
    TANGENT: tl.constexpr,
    CHANNELS: tl.constexpr,
    CHUNKS: tl.constexpr,
    ENTRIES: tl.constexpr,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program sums its targets' values under a running softmax.

    ``statistics`` gets each target's largest logit and the inverse of its total. ``saved`` gets
    ``out`` unrounded, and with ``TANGENT`` the tangents after it. The ``low`` sums that those need
    count only the entries on LeakyReLU's negative side.
    """
    item, head = locate(tl.program_id(0), heads, ROWS, HEADS)
    row, start, length, end = span(ptr, table, num_entries, item, item < num_items, CHUNKS)
    live = (item < num_items) & (head < heads)
    zero = tl.zeros((1, ROWS, HEADS, 1), statistics.dtype.element_ty)
    own = zero if target is None else tl.load(target + row * heads + head, live, other=0.0)
    peak, total, low_total = zero - float("inf"), zero, zero
    sums = tl.zeros((1, ROWS, HEADS, BLOCK), zero.dtype)
    low_sums = sums
    for done in range(0, tl.max(length), ENTRIES):
        step = steps(done, ENTRIES)
        neighbor, entry = read_entries(table, num_entries, start + step, step < length)
        mask = (step < length) & live
        values = load_vectors(value, neighbor * heads + head, mask, CHANNELS, BLOCK)
        pair = own
        if source is not None:
            pair += tl.load(source + neighbor * heads + head, mask, other=0.0)
        logit = pair * leaky_slope(pair, SLOPE)
        if edge is not None:
            logit += tl.load(edge + entry * heads + head, mask, other=0.0)
        peak, decay, share = raise_peak(peak, tl.where(mask, logit, float("-inf")))
        kept = share
        if seed is not None:
            kept = drop(share, entry * heads + head, seed, stored_seed, dropout)
        total = total * decay + over_entries(share)
        sums = sums * decay + over_entries(kept * values)
        if TANGENT:
            low_total = low_total * decay + over_entries(tl.where(pair > 0, 0.0, share))
            low_sums = low_sums * decay + over_entries(tl.where(pair > 0, 0.0, kept) * values)

    place = item * heads + head
    if CHUNKS:
        written = live & (length > 0)
        tl.store(partial_totals + place * 3, peak, written)
        tl.store(partial_totals + place * 3 + 1, total, written)
        store_vectors(partial, place * 2, sums, written, CHANNELS)
        if TANGENT:
            tl.store(partial_totals + place * 3 + 2, low_total, written)
            store_vectors(partial, place * 2 + 1, low_sums, written, CHANNELS)
    else:
        if partial is not None:
            first, count = chunks(start + length, end)
            for done in range(0, tl.max(count), ENTRIES):
                chunk = steps(done, ENTRIES)
                at, found = (first + chunk) * heads + head, (chunk < count) & live
                peaks = tl.load(partial_totals + at * 3, found, other=float("-inf"))
                peak, fade, factor = raise_peak(peak, peaks)
                totals = tl.load(partial_totals + at * 3 + 1, found, other=0.0)
                total = total * fade + over_entries(factor * totals)
                parts = load_vectors(partial, at * 2, found, CHANNELS, BLOCK)
                sums = sums * fade + over_entries(factor * parts)
                if TANGENT:
                    totals = tl.load(partial_totals + at * 3 + 2, found, other=0.0)
                    low_total = low_total * fade + over_entries(factor * totals)
                    parts = load_vectors(partial, at * 2 + 1, found, CHANNELS, BLOCK)
                    low_sums = low_sums * fade + over_entries(factor * parts)
        scale, count_of_places = inverse(total), num_items.to(tl.int64) * heads
        sums *= scale
        tl.store(statistics + place, shift_of(peak), live)
        tl.store(statistics + count_of_places + place, scale, live)
        store_vectors(out, place, sums, live, CHANNELS)
        if saved is not None:
            store_vectors(saved, place, sums, live, CHANNELS)
        if TANGENT:
            tangent = (low_sums - low_total * sums) * (scale * tl.full((), SLOPE - 1, zero.dtype))
            store_vectors(saved, count_of_places + place, tangent, live, CHANNELS)


@triton.jit(do_not_specialize=["num_targets", "heads"])
def attend_backward_targets(
    grad: tl.tensor,
    saved: tl.tensor,
    expected: tl.tensor,
    grad_target: tl.tensor,
    num_targets: tl.tensor,
    heads: tl.tensor,
    CHANNELS: tl.constexpr,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program takes the dot products of its targets' ``grad`` with their saved vectors."""
    row, head = locate(tl.program_id(0), heads, ROWS, HEADS)
    place, live = row * heads + head, (row < num_targets) & (head < heads)
    grads = load_vectors(grad, place, live, CHANNELS, BLOCK)
    outs = load_vectors(saved, place, live, CHANNELS, BLOCK)
    tl.store(expected + place, over_channels(grads * outs), live)
    if grad_target is not None:
        after_outs = num_targets.to(tl.int64) * heads + place
        tangents = load_vectors(saved, after_outs, live, CHANNELS, BLOCK)
        tl.store(grad_target + place, over_channels(grads * tangents), live)


@triton.jit(do_not_specialize=["num_entries", "num_items", "heads", "seed", "num_targets"])
def attend_backward_sources(
    ptr: tl.tensor,
    table: tl.tensor,
    num_entries: tl.tensor,
    num_items: tl.tensor,
    heads: tl.tensor,
    value: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    edge: tl.tensor,
    seed: tl.tensor,
    stored_seed: tl.tensor,
    dropout: tl.float64,
    grad: tl.tensor,
    num_targets: tl.tensor,
    statistics: tl.tensor,
    saved: tl.tensor,
    expected: tl.tensor,
    grad_value: tl.tensor,
    grad_source: tl.tensor,
    grad_edge: tl.tensor,
    partial: tl.tensor,
    partial_totals: tl.tensor,
    SLOPE: tl.constexpr,
    CHANNELS: tl.constexpr,
    CHUNKS: tl.constexpr,
    ENTRIES: tl.constexpr,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program sums the gradients of its sources' values and scores, and writes its entries'.

    ``value`` is absent if no score needs a gradient. Without ``expected``, the program gathers the
    saved outputs and computes it, which on a small graph costs less than a launch.
    """
    item, head = locate(tl.program_id(0), heads, ROWS, HEADS)
    row, start, length, end = span(ptr, table, num_entries, item, item < num_items, CHUNKS)
    live = (item < num_items) & (head < heads)
    zero = tl.zeros((1, ROWS, HEADS, 1), statistics.dtype.element_ty)
    own = zero if source is None else tl.load(source + row * heads + head, live, other=0.0)
    if value is not None:
        values = load_vectors(value, row * heads + head, live & (length > 0), CHANNELS, BLOCK)
    scales = statistics + num_targets.to(tl.int64) * heads
    sums, total = tl.zeros((1, ROWS, HEADS, BLOCK), zero.dtype), zero
    for done in range(0, tl.max(length), ENTRIES):
        step = steps(done, ENTRIES)
        neighbor, entry = read_entries(table, num_entries, start + step, step < length)
        at, mask = neighbor * heads + head, (step < length) & live
        grads = load_vectors(grad, at, mask, CHANNELS, BLOCK)
        pair = own
        if target is not None:
            pair += tl.load(target + at, mask, other=0.0)
        slope = leaky_slope(pair, SLOPE)
        logit = pair * slope
        if edge is not None:
            logit += tl.load(edge + entry * heads + head, mask, other=0.0)
        shifted = tl.where(mask, logit - tl.load(statistics + at, mask, other=0.0), float("-inf"))
        weight = tl.exp(shifted) * tl.load(scales + at, mask, other=0.0)
        kept = weight
        if seed is not None:
            kept = drop(weight, entry * heads + head, seed, stored_seed, dropout)
        sums += over_entries(kept * grads)
        if value is not None:
            if expected is None:
                mean = over_channels(grads * load_vectors(saved, at, mask, CHANNELS, BLOCK))
            else:
                mean = tl.load(expected + at, mask, other=0.0)
            change = kept * over_channels(grads * values) - weight * mean
            total += over_entries(change * slope)
            if grad_edge is not None:
                tl.store(grad_edge + entry * heads + head, change, mask)

    place = item * heads + head
    if CHUNKS:
        store_vectors(partial, place, sums, live & (length > 0), CHANNELS)
        tl.store(partial_totals + place, total, live & (length > 0))
    else:
        if partial is not None:
            stop = start + length
            sums = add_chunks(sums, partial, stop, end, heads, head, CHANNELS, ENTRIES)
            total = add_chunks(total, partial_totals, stop, end, heads, head, 1, ENTRIES)
        store_vectors(grad_value, place, sums, live, CHANNELS)
        if grad_source is not None:
            tl.store(grad_source + place, total, live)

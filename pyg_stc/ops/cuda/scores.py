"""Dot-product scores, and GATv2's where there is an ``att``. ``FACTOR`` is the scale or slope."""

import triton
import triton.language as tl

from pyg_stc.ops.cuda.logits import leaky_slope
from pyg_stc.ops.cuda.spans import (
    add_chunks,
    load_vectors,
    locate,
    over_channels,
    over_entries,
    read_entries,
    span,
    steps,
    store_vectors,
)


@triton.jit(do_not_specialize=["num_entries", "heads"])
def scores(
    table: tl.tensor,
    num_entries: tl.tensor,
    heads: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    edge: tl.tensor,
    att: tl.tensor,
    out: tl.tensor,
    FACTOR: tl.constexpr,
    CHANNELS: tl.constexpr,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program scores ``ROWS`` consecutive slots, which mostly share their targets."""
    slot, head = locate(tl.program_id(0), heads, ROWS, HEADS)
    neighbor, entry = read_entries(table, num_entries, slot, slot < num_entries)
    row = tl.load(table + num_entries + slot, slot < num_entries, other=0).to(tl.int64)
    live = (slot < num_entries) & (head < heads)
    left = load_vectors(source, neighbor * heads + head, live, CHANNELS, BLOCK)
    right = load_vectors(target, row * heads + head, live, CHANNELS, BLOCK)
    if edge is not None:
        left += load_vectors(edge, entry * heads + head, live, CHANNELS, BLOCK)
    if att is None:
        score = over_channels(left * right) * tl.full((), FACTOR, left.dtype)
    else:
        pair, weights = left + right, load_vectors(att, head, head < heads, CHANNELS, BLOCK)
        score = over_channels(pair * leaky_slope(pair, FACTOR) * weights)
    tl.store(out + entry * heads + head, score, live)


@triton.jit
def _differentiate_side(
    program: tl.tensor,
    ptr: tl.tensor,
    table: tl.tensor,
    num_entries: tl.tensor,
    num_items: tl.tensor,
    heads: tl.tensor,
    grad: tl.tensor,
    own: tl.tensor,
    other: tl.tensor,
    edge: tl.tensor,
    att: tl.tensor,
    grad_own: tl.tensor,
    grad_edge: tl.tensor,
    att_sums: tl.tensor,
    partial: tl.tensor,
    FACTOR: tl.constexpr,
    CHANNELS: tl.constexpr,
    CHUNKS: tl.constexpr,
    ENTRIES: tl.constexpr,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Sum the gradients of the vectors ``own``, whose entries lead to the vectors ``other``."""
    item, head = locate(program, heads, ROWS, HEADS)
    row, start, length, end = span(ptr, table, num_entries, item, item < num_items, CHUNKS)
    live = (item < num_items) & (head < heads)
    owns = load_vectors(own, row * heads + head, live & (length > 0), CHANNELS, BLOCK)
    if att is None:
        factor = tl.full((), FACTOR, owns.dtype)
    else:
        factor = load_vectors(att, head, head < heads, CHANNELS, BLOCK)
    sums = tl.zeros((1, ROWS, HEADS, BLOCK), owns.dtype)
    for_att = sums
    for done in range(0, tl.max(length), ENTRIES):
        step = steps(done, ENTRIES)
        neighbor, entry = read_entries(table, num_entries, start + step, step < length)
        at, mask = entry * heads + head, (step < length) & live
        others = load_vectors(other, neighbor * heads + head, mask, CHANNELS, BLOCK)
        change = tl.load(grad + at, mask, other=0.0)
        if edge is not None:
            others += load_vectors(edge, at, mask, CHANNELS, BLOCK)
        if att is None:
            sums += over_entries(change * others)
            for_edge = change * owns
        else:
            for_edge = change * leaky_slope(owns + others, FACTOR)
            sums += over_entries(for_edge)
            if att_sums is not None:
                for_att += over_entries(for_edge * (owns + others))
        if grad_edge is not None:
            store_vectors(grad_edge, at, for_edge * factor, mask, CHANNELS)
    if att_sums is not None:
        place = program.to(tl.int64) // ((heads + HEADS - 1) // HEADS) * heads + head
        by_tile = tl.sum(for_att, axis=1, keep_dims=True)
        store_vectors(att_sums, place, by_tile, head < heads, CHANNELS)
    if CHUNKS:
        store_vectors(partial, item * heads + head, sums, live & (length > 0), CHANNELS)
    else:
        if partial is not None:
            sums = add_chunks(sums, partial, start + length, end, heads, head, CHANNELS, ENTRIES)
        store_vectors(grad_own, item * heads + head, sums * factor, live, CHANNELS)


@triton.jit(do_not_specialize=["num_entries", "target_items", "source_items", "heads"])
def scores_backward(
    target_ptr: tl.tensor,
    target_table: tl.tensor,
    source_ptr: tl.tensor,
    source_table: tl.tensor,
    num_entries: tl.tensor,
    target_items: tl.tensor,
    source_items: tl.tensor,
    heads: tl.tensor,
    grad: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    edge: tl.tensor,
    att: tl.tensor,
    grad_source: tl.tensor,
    grad_target: tl.tensor,
    grad_edge: tl.tensor,
    att_sums: tl.tensor,
    source_partial: tl.tensor,
    target_partial: tl.tensor,
    FACTOR: tl.constexpr,
    CHANNELS: tl.constexpr,
    CHUNKS: tl.constexpr,
    ENTRIES: tl.constexpr,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """The first programs take the targets, and the rest the sources.

    The first also write the gradients of ``edge``, and each tile's share of that of ``att``.
    """
    program = tl.program_id(0)
    on_targets = tl.cdiv(target_items, ROWS) * tl.cdiv(heads, HEADS)
    if program < on_targets:
        _differentiate_side(
            program, target_ptr, target_table, num_entries, target_items, heads,
            grad, target, source, edge, att, grad_target, grad_edge, att_sums, target_partial,
            FACTOR, CHANNELS, CHUNKS, ENTRIES, ROWS, HEADS, BLOCK,
        )  # fmt: skip
    else:
        # A key's gradient does not depend on the entry's own vector.
        _differentiate_side(
            program - on_targets, source_ptr, source_table, num_entries, source_items, heads,
            grad, source, target, None if att is None else edge, att, grad_source, None, None,
            source_partial, FACTOR, CHANNELS, CHUNKS, ENTRIES, ROWS, HEADS, BLOCK,
        )  # fmt: skip

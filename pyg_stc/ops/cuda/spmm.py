"""The weighted-sum kernel."""

import triton
import triton.language as tl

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


@triton.jit(do_not_specialize=["num_entries", "num_items", "heads"])
def spmm(
    ptr: tl.tensor,
    table: tl.tensor,
    num_entries: tl.tensor,
    num_items: tl.tensor,
    heads: tl.tensor,
    value: tl.tensor,
    weight: tl.tensor,
    row_value: tl.tensor,
    out: tl.tensor,
    dots: tl.tensor,
    partial: tl.tensor,
    CHANNELS: tl.constexpr,
    CHUNKS: tl.constexpr,
    ENTRIES: tl.constexpr,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program sums its rows' neighbours under their weights.

    With ``row_value``, it also fills ``dots`` from the same loads, in one reduction a tile.
    """
    item, head = locate(tl.program_id(0), heads, ROWS, HEADS)
    row, start, length, end = span(ptr, table, num_entries, item, item < num_items, CHUNKS)
    live = (item < num_items) & (head < heads)
    if row_value is not None:
        own = load_vectors(row_value, row * heads + head, live & (length > 0), CHANNELS, BLOCK)
    sums = tl.zeros((1, ROWS, HEADS, BLOCK), weight.dtype.element_ty)
    for done in range(0, tl.max(length), ENTRIES):
        step = steps(done, ENTRIES)
        neighbor, entry = read_entries(table, num_entries, start + step, step < length)
        mask = (step < length) & live
        values = load_vectors(value, neighbor * heads + head, mask, CHANNELS, BLOCK)
        sums += over_entries(tl.load(weight + entry * heads + head, mask, other=0.0) * values)
        if row_value is not None:
            tl.store(dots + entry * heads + head, over_channels(values * own), mask)
    if CHUNKS:
        store_vectors(partial, item * heads + head, sums, live & (length > 0), CHANNELS)
    else:
        if partial is not None:
            sums = add_chunks(sums, partial, start + length, end, heads, head, CHANNELS, ENTRIES)
        store_vectors(out, item * heads + head, sums, live, CHANNELS)

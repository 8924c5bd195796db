"""The weighted-sum kernel. The grid's axes are tiles of rows, heads, and blocks of channels."""

import triton
import triton.language as tl

from pyg_stc.ops.cuda.spans import chunks, read_entries, spans


@triton.jit(do_not_specialize=["num_entries", "num_items"])
def spmm(
    ptr: tl.tensor,
    table: tl.tensor,
    num_entries: tl.tensor,
    num_items: tl.tensor,
    partial: tl.tensor,
    out: tl.tensor,
    value: tl.tensor,
    weight: tl.tensor,
    row_value: tl.tensor,
    dots: tl.tensor,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    BLOCK: tl.constexpr,
    PARTIAL: tl.constexpr,
    ROWS: tl.constexpr,
    ENTRIES: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    """With ``row_value``, also fill ``dots[entry, head, block]`` from the same loads.

    ``CHANNELS`` is a compile-time constant, which lets widths such as 300 use 128-bit loads.
    """
    item, row, start, length, end = spans(ptr, table, num_entries, num_items, PARTIAL, ROWS, CHUNK)
    head = tl.program_id(1)
    channel = tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = channel < CHANNELS
    total = tl.zeros((ROWS, BLOCK), weight.dtype.element_ty)
    if row_value is not None:
        place = (row[:, None] * HEADS + head) * CHANNELS + channel
        own = tl.load(row_value + place, mask=(length > 0)[:, None] & inside, other=0.0)
        own = own.to(total.dtype)
    for done in range(0, tl.max(length), ENTRIES):
        # Unrolled, so that several rows of values are in flight at once.
        for step in tl.static_range(ENTRIES):
            mask = done + step < length
            neighbor, entry = read_entries(table, num_entries, start + done + step, mask)
            share = tl.load(weight + entry * HEADS + head, mask=mask, other=0.0)
            source = value + (neighbor[:, None] * HEADS + head) * CHANNELS + channel
            values = tl.load(source, mask=mask[:, None] & inside, other=0.0).to(total.dtype)
            total += share[:, None] * values
            if row_value is not None:
                slot = (entry * HEADS + head) * tl.num_programs(2) + tl.program_id(2)
                tl.store(dots + slot, tl.sum(values * own, axis=1), mask=mask)
    if partial is not None:
        first, count = chunks(start + length, end, CHUNK)
        for done in range(0, tl.max(count)):
            part = partial + ((first + done)[:, None] * HEADS + head) * CHANNELS + channel
            total += tl.load(part, mask=(done < count)[:, None] & inside, other=0.0)
    written = length > 0 if PARTIAL else item < num_items
    result = out + (item[:, None] * HEADS + head) * CHANNELS + channel
    tl.store(result, total.to(out.dtype.element_ty), mask=written[:, None] & inside)

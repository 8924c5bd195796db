"""How the kernels divide rows, hubs included, without atomics and without reading sizes back.

The sorted entries are cut at every multiple of ``CHUNK``. A row longer than that is a hub. A first
launch, with ``PARTIAL`` set, reduces each chunk that starts inside a hub. A second launch reduces
each row up to its first cut, or whole if it is no hub, and then adds its chunks in order.
"""

import triton
import triton.language as tl


@triton.jit
def spans(
    ptr: tl.tensor,
    table: tl.tensor,
    num_entries: tl.tensor,
    num_items: tl.tensor,
    PARTIAL: tl.constexpr,
    ROWS: tl.constexpr,
    CHUNK: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """For this program's tile of chunks or rows: item, row, entries to reduce, and row's end."""
    item = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    live = item < num_items
    row = item
    if PARTIAL:
        row = tl.load(table + num_entries + item * CHUNK, mask=live, other=0).to(tl.int64)
    start = tl.load(ptr + row, mask=live, other=0).to(tl.int64)
    end = tl.load(ptr + row + 1, mask=live, other=0).to(tl.int64)
    is_hub = end - start > CHUNK
    if PARTIAL:
        start = item * CHUNK
        stop = tl.where(is_hub, tl.minimum(end, start + CHUNK), start)
    else:
        stop = tl.where(is_hub, (start + CHUNK - 1) // CHUNK * CHUNK, end)
    return item, row, start, (stop - start).to(tl.int32), end


@triton.jit
def chunks(stop: tl.tensor, end: tl.tensor, CHUNK: tl.constexpr) -> tuple[tl.tensor, ...]:
    """The first chunk and the number of chunks that cover ``stop:end``."""
    return stop // CHUNK, ((end - stop + CHUNK - 1) // CHUNK).to(tl.int32)


@triton.jit
def read_entries(
    table: tl.tensor, num_entries: tl.tensor, slot: tl.tensor, mask: tl.tensor
) -> tuple[tl.tensor, ...]:
    """The neighbour at each slot, and the entry's place in the caller's order."""
    neighbor = tl.load(table + slot, mask=mask, other=0).to(tl.int64)
    entry = tl.load(table + num_entries + num_entries + slot, mask=mask, other=0).to(tl.int64)
    return neighbor, entry

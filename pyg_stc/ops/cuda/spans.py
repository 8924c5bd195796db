"""How the kernels divide their work, hubs included, without atomics.

Every tile has four axes: ``[ENTRIES, ROWS, HEADS, BLOCK]``. A program owns ``ROWS`` rows and
``HEADS`` heads, with all channels of each in one ``BLOCK``, and steps through its rows' entries
``ENTRIES`` at a time. With the entries on the first axis, each thread holds all of them for its
channels, so that summing over entries needs no other thread.

The sorted entries are cut at every multiple of ``CHUNK``, and a row longer than that is a hub.
Where there are hubs, a first launch, with ``CHUNKS`` set, reduces each chunk that starts inside
one. The main launch reduces each row up to its first cut, or whole if it is no hub, and then adds
its chunks in order. An item is what a program owns: a chunk in the first, a row in the second.
"""

import triton
import triton.language as tl

from pyg_stc.ops.segments import HUB

CHUNK = tl.constexpr(HUB)


@triton.jit
def locate(
    program: tl.tensor, heads: tl.tensor, ROWS: tl.constexpr, HEADS: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """This program's items and heads. The grid has one axis, since the others are short."""
    head_blocks = (heads + HEADS - 1) // HEADS
    item = (program // head_blocks).to(tl.int64) * ROWS + tl.arange(0, ROWS)[None, :, None, None]
    head = program % head_blocks * HEADS + tl.arange(0, HEADS)[None, None, :, None]
    return item, head


@triton.jit
def span(
    ptr: tl.tensor,
    table: tl.tensor,
    num_entries: tl.tensor,
    item: tl.tensor,
    live: tl.tensor,
    CHUNKS: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Each item's row, the first slot and the number of slots to reduce, and the row's end."""
    row = item
    if CHUNKS:
        row = tl.load(table + num_entries + item * CHUNK, mask=live, other=0).to(tl.int64)
    start = tl.load(ptr + row, mask=live, other=0).to(tl.int64)
    end = tl.load(ptr + row + 1, mask=live, other=0).to(tl.int64)
    is_hub = end - start > CHUNK
    if CHUNKS:
        start = item * CHUNK
        stop = tl.where(is_hub, tl.minimum(end, start + CHUNK), start)
    else:
        stop = tl.where(is_hub, (start + CHUNK - 1) // CHUNK * CHUNK, end)
    return row, start, (stop - start).to(tl.int32), end


@triton.jit
def chunks(stop: tl.tensor, end: tl.tensor) -> tuple[tl.tensor, ...]:
    """The first chunk and the number of chunks that cover ``stop:end``."""
    return stop // CHUNK, ((end - stop + CHUNK - 1) // CHUNK).to(tl.int32)


@triton.jit
def steps(done: tl.tensor, ENTRIES: tl.constexpr) -> tl.tensor:
    return done + tl.arange(0, ENTRIES)[:, None, None, None]


@triton.jit
def read_entries(
    table: tl.tensor, num_entries: tl.tensor, slot: tl.tensor, mask: tl.tensor
) -> tuple[tl.tensor, ...]:
    """The neighbour at each slot, and the entry's place in the caller's order."""
    neighbor = tl.load(table + slot, mask=mask, other=0).to(tl.int64)
    entry = tl.load(table + num_entries + num_entries + slot, mask=mask, other=0).to(tl.int64)
    return neighbor, entry


@triton.jit
def load_vectors(
    pointer: tl.tensor,
    place: tl.tensor,
    mask: tl.tensor,
    CHANNELS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """The vectors at ``place``, which is ``row * heads + head``, in float32 or float64.

    ``CHANNELS`` is a compile-time constant, which lets widths such as 300 use 128-bit loads.
    """
    channel = tl.arange(0, BLOCK)[None, None, None, :]
    vectors = tl.load(pointer + place * CHANNELS + channel, mask & (channel < CHANNELS), other=0.0)
    if vectors.dtype.primitive_bitwidth < 32:
        vectors = vectors.to(tl.float32)
    return vectors


@triton.jit
def store_vectors(
    pointer: tl.tensor,
    place: tl.tensor,
    vectors: tl.tensor,
    mask: tl.tensor,
    CHANNELS: tl.constexpr,
) -> None:
    channel = tl.arange(0, vectors.shape[3])[None, None, None, :]
    narrowed = vectors.to(pointer.dtype.element_ty)
    tl.store(pointer + place * CHANNELS + channel, narrowed, mask & (channel < CHANNELS))


@triton.jit
def add_chunks(
    total: tl.tensor,
    partial: tl.tensor,
    stop: tl.tensor,
    end: tl.tensor,
    heads: tl.tensor,
    head: tl.tensor,
    CHANNELS: tl.constexpr,
    ENTRIES: tl.constexpr,
) -> tl.tensor:
    """``total`` plus the sums that the first launch left in ``partial`` for slots ``stop:end``."""
    first, count = chunks(stop, end)
    for done in range(0, tl.max(count), ENTRIES):
        step = steps(done, ENTRIES)
        place, mask = (first + step) * heads + head, (step < count) & (head < heads)
        total += over_entries(load_vectors(partial, place, mask, CHANNELS, total.shape[3]))
    return total


@triton.jit
def maximize_chunks(
    peak: tl.tensor,
    partial: tl.tensor,
    stop: tl.tensor,
    end: tl.tensor,
    heads: tl.tensor,
    head: tl.tensor,
    CHANNELS: tl.constexpr,
    ENTRIES: tl.constexpr,
) -> tl.tensor:
    """As ``add_chunks``, for maxima."""
    first, count = chunks(stop, end)
    for done in range(0, tl.max(count), ENTRIES):
        step = steps(done, ENTRIES)
        place, mask = (first + step) * heads + head, (step < count) & (head < heads)
        peaks = load_vectors(partial, place, mask, CHANNELS, peak.shape[3])
        peak = raise_maximum(peak, tl.where(mask, peaks, float("-inf")))
    return peak


@triton.jit
def raise_maximum(peak: tl.tensor, tile: tl.tensor) -> tl.tensor:
    """The larger of ``peak`` and the tile's entries. Unlike in ``tl.max``, a NaN wins."""
    largest = tl.max(tile, axis=0, keep_dims=True)
    return tl.where(largest > peak, largest, peak) + over_entries(tl.where(tile == tile, 0.0, tile))


@triton.jit
def over_entries(tile: tl.tensor) -> tl.tensor:
    return tl.sum(tile, axis=0, keep_dims=True)


@triton.jit
def over_channels(tile: tl.tensor) -> tl.tensor:
    return tl.sum(tile, axis=3, keep_dims=True)

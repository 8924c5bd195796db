"""Softmax kernels: one number per entry and head. The grid's second axis is the head."""

import triton
import triton.language as tl

from pyg_stc.ops.cuda.spans import chunks, read_entries, spans


@triton.jit
def _pair_score(
    source: tl.tensor,
    target: tl.tensor,
    neighbor: tl.tensor,
    row: tl.tensor,
    mask: tl.tensor,
    zero: tl.tensor,
    HEADS: tl.constexpr,
) -> tl.tensor:
    score = zero
    if source is not None:
        score += tl.load(source + neighbor * HEADS + tl.program_id(1), mask=mask, other=0.0)
    if target is not None:
        score += tl.load(target + row * HEADS + tl.program_id(1), mask=mask, other=0.0)
    return score


@triton.jit
def _logit(
    source: tl.tensor,
    target: tl.tensor,
    edge: tl.tensor,
    neighbor: tl.tensor,
    row: tl.tensor,
    entry: tl.tensor,
    mask: tl.tensor,
    zero: tl.tensor,
    SLOPE: tl.constexpr,
    HEADS: tl.constexpr,
) -> tl.tensor:
    logit = _pair_score(source, target, neighbor, row, mask, zero, HEADS)
    if SLOPE != 1.0:
        logit = tl.where(logit > 0, logit, logit * tl.full((), SLOPE, zero.dtype))
    if edge is not None:
        logit += tl.load(edge + entry * HEADS + tl.program_id(1), mask=mask, other=0.0)
    return tl.where(mask, logit, float("-inf"))


@triton.jit
def _shift(peak: tl.tensor) -> tl.tensor:
    """What to subtract before ``exp``, so that a fully masked row gives zeros and not NaN."""
    return tl.where(peak == float("-inf"), 0.0, peak)


@triton.jit
def _merge(
    peak: tl.tensor, total: tl.tensor, peaks: tl.tensor, totals: tl.tensor
) -> tuple[tl.tensor, ...]:
    """Fold a tile of partial softmaxes into each row's running maximum and sum."""
    new_peak = tl.maximum(peak, tl.max(peaks, axis=1))
    shift = _shift(new_peak)
    added = tl.sum(totals * tl.exp(peaks - shift[:, None]), axis=1)
    return new_peak, total * tl.exp(peak - shift) + added


@triton.jit(do_not_specialize=["num_entries", "num_items"])
def softmax_statistics(
    ptr: tl.tensor,
    table: tl.tensor,
    num_entries: tl.tensor,
    num_items: tl.tensor,
    partial: tl.tensor,
    out: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    edge: tl.tensor,
    SLOPE: tl.constexpr,
    HEADS: tl.constexpr,
    PARTIAL: tl.constexpr,
    ROWS: tl.constexpr,
    ENTRIES: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    """Each row's largest logit and its sum of exponentials, as ``out[row, head, 0:2]``."""
    item, row, start, length, end = spans(ptr, table, num_entries, num_items, PARTIAL, ROWS, CHUNK)
    zero = tl.zeros((ROWS, ENTRIES), out.dtype.element_ty)
    peak = tl.full((ROWS,), float("-inf"), zero.dtype)
    total = tl.zeros((ROWS,), zero.dtype)
    for done in range(0, tl.max(length), ENTRIES):
        step = done + tl.arange(0, ENTRIES)[None, :]
        mask = step < length[:, None]
        neighbor, entry = read_entries(table, num_entries, start[:, None] + step, mask)
        rows = tl.broadcast_to(row[:, None], (ROWS, ENTRIES))
        logit = _logit(source, target, edge, neighbor, rows, entry, mask, zero, SLOPE, HEADS)
        peak, total = _merge(peak, total, logit, zero + 1.0)
    if partial is not None:
        first, count = chunks(start + length, end, CHUNK)
        for done in range(0, tl.max(count), ENTRIES):
            step = done + tl.arange(0, ENTRIES)[None, :]
            mask = step < count[:, None]
            pair = partial + ((first[:, None] + step) * HEADS + tl.program_id(1)) * 2
            peaks = tl.load(pair, mask=mask, other=float("-inf"))
            peak, total = _merge(peak, total, peaks, tl.load(pair + 1, mask=mask, other=0.0))
    result = out + (item * HEADS + tl.program_id(1)) * 2
    tl.store(result, peak, mask=item < num_items)
    tl.store(result + 1, total, mask=item < num_items)


@triton.jit
def _entry_block(
    table: tl.tensor, num_entries: tl.tensor, BLOCK: tl.constexpr
) -> tuple[tl.tensor, ...]:
    slot = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    mask = slot < num_entries
    neighbor, entry = read_entries(table, num_entries, slot, mask)
    row = tl.load(table + num_entries + slot, mask=mask, other=0).to(tl.int64)
    return neighbor, row, entry, mask


@triton.jit(do_not_specialize=["num_entries"])
def softmax_weights(
    table: tl.tensor,
    num_entries: tl.tensor,
    statistics: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    edge: tl.tensor,
    weight: tl.tensor,
    SLOPE: tl.constexpr,
    HEADS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    neighbor, row, entry, mask = _entry_block(table, num_entries, BLOCK)
    zero = tl.zeros((BLOCK,), weight.dtype.element_ty)
    logit = _logit(source, target, edge, neighbor, row, entry, mask, zero, SLOPE, HEADS)
    pair = statistics + (row * HEADS + tl.program_id(1)) * 2
    peak = tl.load(pair, mask=mask, other=0.0)
    total = tl.load(pair + 1, mask=mask, other=0.0)
    share = tl.exp(logit - _shift(peak)) / tl.where(total == 0, 1.0, total)
    tl.store(weight + entry * HEADS + tl.program_id(1), share, mask=mask)


@triton.jit(do_not_specialize=["num_entries"])
def softmax_gradients(
    table: tl.tensor,
    num_entries: tl.tensor,
    expected: tl.tensor,
    grad: tl.tensor,
    weight: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    grad_logit: tl.tensor,
    grad_pair: tl.tensor,
    SLOPE: tl.constexpr,
    HEADS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """``expected`` is each row's sum of ``weight * grad``."""
    neighbor, row, entry, mask = _entry_block(table, num_entries, BLOCK)
    place = entry * HEADS + tl.program_id(1)
    mean = tl.load(expected + row * HEADS + tl.program_id(1), mask=mask, other=0.0)
    share = tl.load(weight + place, mask=mask, other=0.0)
    change = share * (tl.load(grad + place, mask=mask, other=0.0) - mean)
    tl.store(grad_logit + place, change, mask=mask)
    if grad_pair is not None:
        rising = _pair_score(source, target, neighbor, row, mask, tl.zeros_like(change), HEADS) > 0
        bent = tl.where(rising, change, change * tl.full((), SLOPE, change.dtype))
        tl.store(grad_pair + place, bent, mask=mask)


@triton.jit(do_not_specialize=["num_entries", "num_items"])
def segment_sum(
    ptr: tl.tensor,
    table: tl.tensor,
    num_entries: tl.tensor,
    num_items: tl.tensor,
    partial: tl.tensor,
    out: tl.tensor,
    values: tl.tensor,
    factors: tl.tensor,
    HEADS: tl.constexpr,
    PARTIAL: tl.constexpr,
    ROWS: tl.constexpr,
    ENTRIES: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    """Each row's sum of ``values``, or of ``values * factors``."""
    item, _, start, length, end = spans(ptr, table, num_entries, num_items, PARTIAL, ROWS, CHUNK)
    head = tl.program_id(1)
    total = tl.zeros((ROWS, ENTRIES), out.dtype.element_ty)
    for done in range(0, tl.max(length), ENTRIES):
        step = done + tl.arange(0, ENTRIES)[None, :]
        mask = step < length[:, None]
        entry = read_entries(table, num_entries, start[:, None] + step, mask)[1]
        term = tl.load(values + entry * HEADS + head, mask=mask, other=0.0)
        if factors is not None:
            term *= tl.load(factors + entry * HEADS + head, mask=mask, other=0.0)
        total += term
    if partial is not None:
        first, count = chunks(start + length, end, CHUNK)
        for done in range(0, tl.max(count), ENTRIES):
            step = done + tl.arange(0, ENTRIES)[None, :]
            place = (first[:, None] + step) * HEADS + head
            total += tl.load(partial + place, mask=step < count[:, None], other=0.0)
    tl.store(out + item * HEADS + head, tl.sum(total, axis=1), mask=item < num_items)

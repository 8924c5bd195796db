"""Attention in one launch each way.

Weights lie in the order in which a pass reads them, never in the caller's. Backward computes them
again from each target's statistics, which is faster than permuting them and keeps none in memory.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_stc.ops import dropout
from pyg_stc.ops.cpu import passes
from pyg_stc.ops.cpu.memory import as_columns, as_vectors, empty
from pyg_stc.ops.cpu.softmax import normalize, slots_of
from pyg_stc.ops.cpu.spmm import address_for, weighted_sum
from pyg_stc.ops.dtypes import cast
from pyg_stc.ops.kernels import Attend, Tensors
from pyg_stc.ops.segments import Segments
from pyg_stc.ops.threads import SCALAR_COST, Array, RowKernel, first_row

_MOST_PARTS = 4  # each part of a backward pass holds a float64 for each target and head


@RowKernel
def _by_target(start: int, stop: int, ptr: Array, args: Any) -> None:
    """For targets ``start:stop``: the softmax of their entries, dropout, and the weighted sum."""
    (address, table), scores, drop, value, (statistics, total, room, sums) = args
    while start < stop:
        end = passes.end_of_batch(ptr, start, stop, room.shape[1])
        weight = room[ptr[stop] - ptr[end] :]  # so every batch reuses the same cached memory
        slots = slots_of(start, end, ptr, (table[1], None, table[0], table[2]))
        normalize(start, end, slots, scores, statistics, total, weight)
        if drop[0]:
            passes.drop(slots, weight, drop, weight)
        weighted_sum(start, end, ptr, (address, table, False, value, weight, value, sums, weight))
        start = end


@RowKernel
def _by_source(start: int, stop: int, ptr: Array, args: Any) -> None:
    """For sources ``start:stop``: their weights again, and the gradients of values and weights."""
    (address, table), scores, drop, saved, out = args
    (grad, value, statistics), (weight, kept, dots, grad_value) = saved, out
    peak, scale = statistics[0], statistics[1]
    while start < stop:
        end = passes.end_of_batch(ptr, start, stop, weight.shape[1])
        slots = slots_of(start, end, ptr, (table[0], None, table[1], table[2]))
        passes.write_shifted_logits(slots, scores, peak, weight)
        passes.exponentiate(slots, weight)
        passes.rescale(slots, scale, weight)
        if drop[0]:
            passes.drop(slots, weight, drop, kept)
        weighted_sum(start, end, ptr, (address, table, False, grad, kept, value, grad_value, dots))
        start = end


@RowKernel
def _score_gradients(start: int, stop: int, parts: Array, args: Any) -> None:
    """For the parts ``start:stop`` of the sources. Each has totals of its own for the targets.

    Without ``expected``, those are its share of it. With it, they are the targets' gradients.
    """
    (ptr, table), scores, per_entry, out = args
    (dots, _, kept), (expected, totals, by_source, by_entry) = per_entry, out
    for part in range(start, stop):
        first, last = first_row(ptr, part, len(parts) - 1), first_row(ptr, part + 1, len(parts) - 1)
        slots = slots_of(first, last, ptr, (table[0], None, table[1], table[2]))
        if len(expected):
            sums = (by_source, totals[part], by_entry)
            passes.sum_gradients(slots, scores, per_entry, sums, expected)
        else:
            passes.sum_products(slots, dots, kept, totals[part])


def _logit_arguments(
    like: Array, scores: Tensors, seed: Tensor | None, settings: Attend
) -> tuple[tuple[Any, ...], tuple[int, int, Any]]:
    """Return ``(source, target, edge, slope)`` and dropout's ``(seed, threshold, scale)``.

    Absent scores become empty arrays, so that one compiled kernel serves every mix.
    """
    absent = np.empty((0, like.shape[1]), like.dtype)
    number, rate = like.dtype.type, settings.dropout
    arrays = [absent if score is None else as_columns(score) for score in scores]
    drop = 0 if seed is None else int(seed), int(rate * dropout.LEVELS)
    return (*arrays, number(settings.slope)), (*drop, number(dropout.kept_scale(rate)))


def attend(tensors: Tensors, by_target: Segments, settings: Attend) -> Tensors:
    value, source, target, edge, seed = tensors
    values, ptr, table = as_vectors(value), by_target.ptr.numpy(), by_target.table.numpy()
    (_, heads, channels), rows, number = values.shape, len(ptr) - 1, values.dtype
    out, statistics = empty(rows, *value.shape[1:], like=value), np.empty((2, rows, heads), number)
    weight = np.empty((table.shape[1], heads), number)
    _by_target.run(
        weight.size * (channels + SCALAR_COST),
        ptr,
        (address_for(values, ptr, False), table),
        *_logit_arguments(values, (source, target, edge), seed, settings),
        values,
        (statistics, np.empty((rows, heads)), weight, as_vectors(out)),
    )
    return cast(out, value.dtype), torch.from_numpy(statistics), None


def attend_backward(grad: Tensor, saved: Tensors, by_source: Segments, settings: Attend) -> Tensors:
    value, source, target, edge, seed, statistics, _ = saved
    grads, ptr, table = as_vectors(grad), by_source.ptr.numpy(), by_source.table.numpy()
    (_, heads, channels), number = grads.shape, grads.dtype
    logits, drop = _logit_arguments(grads, (source, target, edge), seed, settings)
    values = as_vectors(value) if value is not None and settings.score_grads else grads
    grad_value = empty(len(ptr) - 1, *grad.shape[1:], like=grad)
    weight = np.empty((table.shape[1], heads), number)
    dots = np.empty_like(weight) if settings.score_grads else weight
    kept = np.empty_like(weight) if settings.score_grads and seed is not None else weight
    _by_source.run(
        weight.size * (channels + SCALAR_COST),
        ptr,
        (address_for(grads, ptr, settings.score_grads), table),
        logits,
        drop,
        (grads, values, statistics.numpy(force=True)),
        (weight, kept, dots, as_vectors(grad_value)),
    )
    if not settings.score_grads:
        return cast(grad_value, grad.dtype), None, None, None
    grad_edge = None if edge is None else empty(*edge.shape, like=edge)
    by_entry = weight[:0] if grad_edge is None else as_columns(grad_edge)
    # The number of parts follows from the shapes alone, so that threads never change a result.
    count = min(weight.size >> 19, len(weight) // (4 * max(len(grads), 1)), _MOST_PARTS)
    parts = np.arange(max(count // 2 * 2, 1) + 1, dtype=ptr.dtype)
    per_source, per_target = np.zeros(logits[0].shape), np.zeros((0, heads))
    for rows in (len(grads), len(logits[1])):
        by_part = np.zeros((len(parts) - 1, rows, heads))
        _score_gradients.run(
            weight.size * SCALAR_COST if len(by_part) > 1 else 0,
            *(parts, (ptr, table), logits, (dots, weight, kept)),
            (per_target, by_part, per_source, by_entry),
        )
        per_target = by_part.sum(0) if len(by_part) > 1 else by_part[0]
    del weight, kept, dots, by_entry
    pairs = (per_source, source), (per_target, target if settings.target_grad else None)
    grad_source, grad_target = (
        None if score is None else torch.from_numpy(total.astype(number).reshape(score.shape))
        for total, score in pairs
    )
    return cast(grad_value, grad.dtype), grad_source, grad_target, grad_edge

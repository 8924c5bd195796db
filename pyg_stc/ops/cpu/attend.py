"""Attention in one launch each way, for logits that depend on the two ends of an entry alone.

Weights lie in the order in which a pass reads them, never in the caller's. Backward computes them
again from each target's statistics, which is faster than permuting them and keeps none in memory.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pyg_stc.ops.cpu import passes
from pyg_stc.ops.cpu.memory import empty
from pyg_stc.ops.cpu.softmax import slots_of, softmax
from pyg_stc.ops.cpu.spmm import address_for, spmm
from pyg_stc.ops.cpu.threads import SCALAR_COST, Array, first_row, kernel, run, threaded
from pyg_stc.ops.segments import Segments


@kernel
def _by_target(
    start: int, stop: int, ptr: Array, address: int, table: Array, value: Array, source: Array,
    target: Array, slope: Any, statistics: Array, total: Array, weight: Array, out: Array,
) -> None:  # fmt: skip
    entries = (table[1], ptr[:0], table[0])
    softmax(
        start, stop, ptr, *entries, source, target, weight[:0], slope, statistics, total, weight
    )
    spmm(start, stop, ptr, address, table, False, value, weight, value, out, weight)


@kernel
def _by_source(
    start: int, stop: int, ptr: Array, address: int, table: Array, grad: Array, value: Array,
    source: Array, target: Array, slope: Any, statistics: Array, weight: Array, dots: Array,
    grad_value: Array,
) -> None:  # fmt: skip
    slots = slots_of(start, stop, ptr, table[0], ptr[:0], table[1])
    passes.write_shifted_logits(slots, weight, source, target, slope, statistics[0], weight)
    passes.exponentiate(slots, weight)
    passes.rescale(slots, weight, statistics[1], weight)
    spmm(start, stop, ptr, address, table, False, grad, weight, value, grad_value, dots)


@kernel
def _score_gradients(
    table: Array, source: Array, target: Array, slope: Any, weight: Array, dots: Array,
    expected: Array, by_source: Array, by_target: Array,
) -> None:  # fmt: skip
    """On one thread, since entries sorted by source add into any target."""
    slots = (0, table.shape[1], table[0], table[2, :0], table[1])
    passes.sum_products(slots, weight, dots, weight, expected)
    passes.sum_gradients(
        slots, weight, dots, weight, expected, source, target, slope, by_source, by_target
    )


@threaded
def _by_target_threaded(parts: int, ptr: Array, args: Any) -> None:
    for i in prange(parts):
        _by_target(first_row(ptr, i, parts), first_row(ptr, i + 1, parts), ptr, *args)


@threaded
def _by_source_threaded(parts: int, ptr: Array, args: Any) -> None:
    for i in prange(parts):
        _by_source(first_row(ptr, i, parts), first_row(ptr, i + 1, parts), ptr, *args)


def _with_heads(values: Tensor) -> Array:
    array = np.ascontiguousarray(values.numpy(force=True))
    return array if array.ndim == 3 else array.reshape(len(array), 1, array.shape[1])


def _scores(like: Array, *scores: Tensor | None) -> list[Array]:
    heads = like.shape[1]
    return [
        np.empty((0, heads), like.dtype)
        if score is None
        else np.ascontiguousarray(score.numpy(force=True)).reshape(len(score), heads)
        for score in scores
    ]


def forward(
    value: Tensor, source: Tensor | None, target: Tensor | None, by_target: Segments, slope: float
) -> tuple[Tensor, Tensor]:
    """The output, and the statistics that ``backward`` needs."""
    values, ptr, table = _with_heads(value), by_target.ptr.numpy(), by_target.table.numpy()
    (_, heads, channels), rows, number = values.shape, len(ptr) - 1, values.dtype
    out = empty(rows, *value.shape[1:], dtype=value.dtype)
    statistics, weight = (
        np.empty((2, rows, heads), number),
        np.empty((table.shape[1], heads), number),
    )
    run(
        _by_target, _by_target_threaded, weight.size * (channels + SCALAR_COST), ptr,
        address_for(values, ptr, False), table, values, *_scores(values, source, target),
        number.type(slope), statistics, np.empty((rows, heads)), weight, _with_heads(out),
    )  # fmt: skip
    return out, torch.from_numpy(statistics)


def backward(
    grad: Tensor, value: Tensor, source: Tensor | None, target: Tensor | None, statistics: Tensor,
    by_source: Segments, slope: float,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """The gradients of the value and the scores. An absent score's is empty."""
    values, ptr, table = _with_heads(value), by_source.ptr.numpy(), by_source.table.numpy()
    (_, heads, channels), number = values.shape, values.dtype
    scores, grad_value = _scores(values, source, target), empty(*value.shape, dtype=value.dtype)
    weight, dots = np.empty((2, table.shape[1], heads), number)
    run(
        _by_source, _by_source_threaded, weight.size * (channels + SCALAR_COST), ptr,
        address_for(values, ptr, True), table, _with_heads(grad), values, *scores,
        number.type(slope), statistics.numpy(force=True), weight, dots, _with_heads(grad_value),
    )  # fmt: skip
    expected, totals = np.zeros(statistics.shape[1:]), [np.zeros(score.shape) for score in scores]
    _score_gradients(table, *scores, number.type(slope), weight, dots, expected, *totals)
    del weight, dots
    grad_source, grad_target = (
        torch.from_numpy(total.astype(number).reshape(0 if score is None else score.shape))
        for total, score in zip(totals, (source, target), strict=True)
    )
    return grad_value, grad_source, grad_target

"""Tensors in, numba kernels run: the CPU side of ``Kernels``."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_stc.ops.cpu import scores as scoring
from pyg_stc.ops.cpu import softmax as scalars
from pyg_stc.ops.cpu import spmm as product
from pyg_stc.ops.cpu.attend import attend as attend
from pyg_stc.ops.cpu.attend import attend_backward as attend_backward
from pyg_stc.ops.cpu.memory import as_columns, as_vectors, empty
from pyg_stc.ops.dtypes import cast
from pyg_stc.ops.incidence import layout, of_entries
from pyg_stc.ops.kernels import Scoring, Softmax, Tensors
from pyg_stc.ops.segments import Segments, Unsorted
from pyg_stc.ops.threads import SCALAR_COST, Array, run

# A large table whose rows are each read many times, as in a word graph, goes through the cache in
# slabs of channels.
_SLAB, _SLAB_TABLE, _SLAB_REUSE = 64, 1 << 21, 32


def softmax(logit: Tensor, groups: Segments | Unsorted, settings: Softmax) -> Tensor:
    logits, out = as_columns(logit), empty(*logit.shape, like=logit)
    per_row = (groups.num_rows, logits.shape[1])
    room = (np.empty((2, *per_row), logits.dtype), np.empty(per_row), as_columns(out))
    arguments = (logits, settings.log, settings.eps, *room)
    _run_scalar(scalars.softmax, scalars.softmax_threaded, groups, arguments)
    return out


def softmax_backward(
    grad: Tensor, out: Tensor, groups: Segments | Unsorted, settings: Softmax
) -> Tensor:
    grads, grad_logit = as_columns(grad), empty(*out.shape, like=out)
    total = np.empty((groups.num_rows, grads.shape[1]))
    arguments = (grads, as_columns(out), settings.log, total, as_columns(grad_logit))
    _run_scalar(scalars.softmax_backward, scalars.softmax_backward_threaded, groups, arguments)
    return grad_logit


def _run_scalar(
    serial: Callable[..., None],
    parallel: Callable[..., None],
    groups: Segments | Unsorted,
    arguments: tuple[Any, ...],
) -> None:
    if isinstance(groups, Unsorted):
        row = groups.row.numpy()
        serial(0, groups.num_rows, row[:0], row, row[:0], *arguments)
    else:
        table, work = groups.table.numpy(), arguments[0].size * SCALAR_COST
        run(serial, parallel, work, groups.ptr.numpy(), table[1], table[2], *arguments)


def spmm(value: Tensor, weight: Tensor, segments: Segments) -> Tensor:
    channels = value.size(-1)
    reread = len(weight) >= _SLAB_REUSE * (len(value) + segments.num_rows)
    is_wide = channels >= 2 * _SLAB and value.shape[1:-1].numel() == 1
    if not (is_wide and reread and value.numel() >= _SLAB_TABLE):
        return _spmm(value, weight, None, segments, None)
    slabs = value.tensor_split(list(range(_SLAB, channels - _SLAB // 2, _SLAB)), dim=-1)
    return torch.cat([_spmm(slab.contiguous(), weight, None, segments, None) for slab in slabs], -1)


def spmm_with_dots(
    value: Tensor, weight: Tensor, row_value: Tensor, segments: Segments
) -> tuple[Tensor, Tensor]:
    dots = empty(*weight.shape, like=weight)
    return _spmm(value, weight, row_value, segments, dots), dots


def _spmm(
    value: Tensor, weight: Tensor, row_value: Tensor | None, segments: Segments, dots: Tensor | None
) -> Tensor:
    values, weights, ptr = as_vectors(value), as_columns(weight), segments.ptr.numpy()
    out = empty(len(ptr) - 1, *value.shape[1:], like=value)
    run(
        product.spmm,
        product.spmm_threaded,
        weights.size * values.shape[2],
        *(ptr, product.address_for(values, ptr, dots is not None), segments.table.numpy(), True),
        *(values, weights, _or_empty(row_value, values), as_vectors(out)),
        weights[:0] if dots is None else as_columns(dots),
    )
    return cast(out, value.dtype)


def scores(
    source: Tensor,
    target: Tensor,
    edge: Tensor | None,
    att: Tensor | None,
    by_target: Segments,
    settings: Scoring,
) -> Tensor:
    sources, out = as_vectors(source), empty(by_target.num_entries, source.size(1), like=source)
    run(
        scoring.scores,
        scoring.scores_threaded,
        out.numel() * (source.size(2) + SCALAR_COST),
        *(by_target.ptr.numpy(), by_target.table.numpy()),
        *(sources, as_vectors(target), _or_empty(edge, sources), _or_empty(att, sources)),
        sources.dtype.type(settings.scale if att is None else settings.slope),
        out.numpy(),
    )
    return out


def scores_backward(
    grad: Tensor,
    source: Tensor,
    target: Tensor,
    edge: Tensor | None,
    att: Tensor | None,
    by_target: Segments,
    by_source: Segments,
    settings: Scoring,
) -> Tensors:
    if att is None:
        return _dot_gradients(grad, source, target, edge, by_target, by_source, settings.scale)
    sources, targets = as_vectors(source), as_vectors(target)
    edges, slope = _or_empty(edge, sources), sources.dtype.type(settings.slope)
    grads = [empty(*vectors.shape, like=grad) for vectors in (sources, targets, edges)]
    by_entry = grads[2].numpy()
    for segments, own, other, sums in (
        (by_source, sources, targets, (grads[0].numpy(), by_entry[:0])),
        (by_target, targets, sources, (grads[1].numpy(), by_entry)),
    ):
        run(
            scoring.sum_pair_gradients,
            scoring.sum_pair_gradients_threaded,
            grad.numel() * (source.size(2) + SCALAR_COST),
            *(segments.ptr.numpy(), segments.table.numpy(), grad.numpy(force=True)),
            *(own, other, edges, slope, *sums),
        )
    weights = att.numpy(force=True).reshape(-1)
    grad_att = np.zeros(len(weights))
    for vectors, out in zip((sources, targets, edges), grads, strict=True):
        flat = (len(vectors), len(weights))
        scoring.apply_att(vectors.reshape(flat), weights, out.numpy().reshape(flat), grad_att)
    grad_source, grad_target, grad_edge = (cast(out, source.dtype) for out in grads)
    total = torch.from_numpy(grad_att.astype(weights.dtype).reshape(att.shape))
    return grad_source, grad_target, None if edge is None else grad_edge, total


def _dot_gradients(
    grad: Tensor,
    key: Tensor,
    query: Tensor,
    edge: Tensor | None,
    by_target: Segments,
    by_source: Segments,
    scale: float,
) -> Tensors:
    """Each is a weighted sum of the product's other side."""
    grad_key, grad_query = spmm(query, grad, by_source), spmm(key, grad, by_target)
    grad_edge = None
    if edge is not None:
        into_targets, into_entries = layout(of_entries(by_target))
        grad_query += spmm(edge, grad, into_targets)
        grad_edge = spmm(query, grad, into_entries)
    grads = (grad_key, grad_query, grad_edge, None)
    return grads if scale == 1 else tuple(None if x is None else x.mul_(scale) for x in grads)


def _or_empty(vectors: Tensor | None, like: Array) -> Array:
    """An absent tensor becomes an empty array, so that one compiled kernel serves every mix."""
    return like[:0] if vectors is None else as_vectors(vectors)

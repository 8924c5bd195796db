"""Tensors in, numba kernels run: the CPU side of ``fused.Kernels``, and the unsorted softmax."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_stc.ops.backends import cast
from pyg_stc.ops.cpu import softmax as scalars
from pyg_stc.ops.cpu import spmm as vectors
from pyg_stc.ops.cpu.memory import empty
from pyg_stc.ops.cpu.threads import SCALAR_COST, Array, run
from pyg_stc.ops.segments import Segments, Unsorted

# A large table whose rows are each read many times, as in a word graph, goes through the cache in
# slabs of channels.
_SLAB, _SLAB_TABLE, _SLAB_REUSE = 64, 1 << 21, 32


def _arrays(like: Array, *tensors: Tensor | None) -> list[Array]:
    """Absent tensors become empty arrays, so that one compiled kernel serves every mix."""
    return [like[:0] if tensor is None else tensor.numpy(force=True) for tensor in tensors]


def _columns(tensor: Tensor) -> Array:
    array = tensor.numpy(force=True)
    return array if array.ndim == 2 else array.reshape(-1, 1)


def _run_scalar(
    serial: Callable[..., None], parallel: Callable[..., None], groups: Segments | Unsorted,
    heads: int, *args: Any,
) -> None:  # fmt: skip
    if isinstance(groups, Unsorted):
        row = groups.row.numpy()
        serial(0, groups.num_rows, row[:0], row, row[:0], row[:0], *args)
    else:
        table = groups.table.numpy()
        work = table.shape[1] * heads * SCALAR_COST
        run(serial, parallel, work, groups.ptr.numpy(), table[1], table[2], table[0], *args)


def softmax(
    source: Tensor | None,
    target: Tensor | None,
    edge: Tensor | None,
    slope: float,
    by_target: Segments | Unsorted,
    weight: Tensor,
) -> None:
    out = _columns(weight)
    per_row = (by_target.num_rows, out.shape[1])
    _run_scalar(
        scalars.softmax, scalars.softmax_threaded, by_target, out.shape[1],
        *_arrays(out, source, target), out[:0] if edge is None else _columns(edge),
        out.dtype.type(slope), np.empty((2, *per_row), out.dtype), np.empty(per_row), out,
    )  # fmt: skip


def softmax_backward(
    grad: Tensor,
    weight: Tensor,
    source: Tensor | None,
    target: Tensor | None,
    slope: float,
    by_target: Segments | Unsorted,
    grad_logit: Tensor,
    grad_pair: Tensor | None,
) -> None:
    out = _columns(grad_logit)
    _run_scalar(
        scalars.softmax_backward, scalars.softmax_backward_threaded, by_target, out.shape[1],
        _columns(grad), _columns(weight), *_arrays(out, source, target), out.dtype.type(slope),
        np.empty((by_target.num_rows, out.shape[1])), out, *_arrays(out, grad_pair),
    )  # fmt: skip


def segment_sum(values: Tensor, segments: Segments) -> Tensor:
    array = values.numpy(force=True)
    total = np.empty((segments.num_rows, array.shape[1]))
    _run_scalar(
        scalars.segment_sum, scalars.segment_sum_threaded, segments, array.shape[1], array, total
    )
    return torch.from_numpy(total.astype(array.dtype))


def spmm(value: Tensor, weight: Tensor, segments: Segments) -> Tensor:
    sources, heads, channels = value.shape
    reread = len(weight) >= _SLAB_REUSE * (sources + segments.num_rows)
    if heads > 1 or channels < 2 * _SLAB or value.numel() < _SLAB_TABLE or not reread:
        return _spmm(value, weight, None, segments, None)
    slabs = value.tensor_split(list(range(_SLAB, channels - _SLAB // 2, _SLAB)), dim=2)
    return torch.cat([_spmm(slab.contiguous(), weight, None, segments, None) for slab in slabs], 2)


def spmm_with_dots(
    value: Tensor, weight: Tensor, row_value: Tensor, segments: Segments
) -> tuple[Tensor, Tensor]:
    dots = empty(*weight.shape, dtype=weight.dtype)
    return _spmm(value, weight, cast(row_value, weight.dtype), segments, dots), dots


def _spmm(
    value: Tensor, weight: Tensor, row_value: Tensor | None, segments: Segments, dots: Tensor | None
) -> Tensor:
    values, weights = cast(value, weight.dtype).numpy(force=True), weight.numpy(force=True)
    ptr, table, (_, heads, channels) = segments.ptr.numpy(), segments.table.numpy(), values.shape
    out = empty(len(ptr) - 1, heads, channels, dtype=weight.dtype)
    run(
        vectors.spmm, vectors.spmm_threaded, weights.size * channels, ptr,
        vectors.address_for(values, ptr, dots is not None), table, True, values, weights,
        *_arrays(values, row_value), out.numpy(), *_arrays(weights, dots),
    )  # fmt: skip
    return cast(out, value.dtype)

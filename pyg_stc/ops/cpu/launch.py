"""Tensors in, numba kernels run: the CPU side of ``fused.Kernels``."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pyg_stc.ops.cpu import softmax as scalars
from pyg_stc.ops.cpu import spmm as vectors
from pyg_stc.ops.cpu.memory import empty
from pyg_stc.ops.cpu.threads import Array, run
from pyg_stc.ops.segments import Segments, Unsorted

_SCALAR_COST = 16  # multiply-adds that take as long as one entry of a scalar kernel


def _arrays(like: Array, *tensors: Tensor | None) -> list[Array]:
    """Absent tensors become empty arrays, so that one compiled kernel serves every mix."""
    return [like[:0] if tensor is None else tensor.numpy(force=True) for tensor in tensors]


def _room(groups: Segments | Unsorted, like: Tensor, dtype: torch.dtype) -> Tensor:
    return empty(groups.num_rows, like.shape[1], dtype=dtype)


def _run_scalar(
    serial: Callable[..., None], parallel: Callable[..., None], groups: Segments | Unsorted,
    heads: int, *args: Any,
) -> None:  # fmt: skip
    if isinstance(groups, Unsorted):
        row = groups.row.numpy()
        serial(0, groups.num_rows, row[:0], row, row[:0], row[:0], *args)
    else:
        table = groups.table.numpy()
        work = table.shape[1] * heads * _SCALAR_COST
        run(serial, parallel, work, groups.ptr.numpy(), table[1], table[2], table[0], *args)


def softmax(
    source: Tensor | None,
    target: Tensor | None,
    edge: Tensor | None,
    slope: float,
    by_target: Segments | Unsorted,
    weight: Tensor,
) -> None:
    out = weight.numpy()
    peak, total = _room(by_target, weight, weight.dtype), _room(by_target, weight, torch.float64)
    _run_scalar(
        scalars.softmax, scalars.softmax_threaded, by_target, out.shape[1],
        *_arrays(out, source, target, edge), out.dtype.type(slope), peak.numpy(), total.numpy(), out,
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
    out, expected = grad_logit.numpy(), _room(by_target, weight, torch.float64)
    _run_scalar(
        scalars.softmax_backward, scalars.softmax_backward_threaded, by_target, out.shape[1],
        *_arrays(out, grad, weight, source, target), out.dtype.type(slope), expected.numpy(), out,
        *_arrays(out, grad_pair),
    )  # fmt: skip


def segment_sum(values: Tensor, segments: Segments) -> Tensor:
    total = _room(segments, values, torch.float64)
    _run_scalar(
        scalars.segment_sum, scalars.segment_sum_threaded, segments, values.shape[1],
        values.numpy(force=True), total.numpy(),
    )  # fmt: skip
    return total.to(values.dtype)


def spmm(value: Tensor, weight: Tensor, segments: Segments) -> Tensor:
    return _spmm(value, weight, None, segments, None)


def spmm_with_dots(
    value: Tensor, weight: Tensor, row_value: Tensor, segments: Segments
) -> tuple[Tensor, Tensor]:
    dots = empty(*weight.shape, dtype=weight.dtype)
    return _spmm(value, weight, row_value.to(weight.dtype), segments, dots), dots


def _spmm(
    value: Tensor, weight: Tensor, row_value: Tensor | None, segments: Segments, dots: Tensor | None
) -> Tensor:
    _, heads, channels = value.shape
    out = empty(segments.num_rows, heads, channels, dtype=weight.dtype)
    values, weights = value.to(weight.dtype).numpy(force=True), weight.numpy(force=True)
    run(
        vectors.spmm, vectors.spmm_threaded, weights.size * channels, segments.ptr.numpy(),
        segments.table.numpy(), values, weights, *_arrays(values, row_value), out.numpy(),
        *_arrays(weights, dots),
    )  # fmt: skip
    return out.to(value.dtype)

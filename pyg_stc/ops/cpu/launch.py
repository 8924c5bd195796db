"""Tensors in, numba kernels run: the CPU side of ``fused.Kernels``."""

import torch
from torch import Tensor

from pyg_stc.ops.cpu import softmax as scalars
from pyg_stc.ops.cpu import spmm as vectors
from pyg_stc.ops.cpu.threads import Array, run
from pyg_stc.ops.segments import Segments

_SCALAR_COST = 16  # multiply-adds that take as long as one entry of a scalar kernel


def _arrays(*tensors: Tensor) -> list[Array]:
    return [tensor.numpy(force=True) for tensor in tensors]


def _optional(like: Array, *tensors: Tensor | None) -> list[Array]:
    """Absent tensors become empty arrays, so that one compiled kernel serves every mix."""
    return [like[:0] if tensor is None else tensor.numpy(force=True) for tensor in tensors]


def softmax(
    source: Tensor | None,
    target: Tensor | None,
    edge: Tensor | None,
    slope: float,
    by_target: Segments,
    weight: Tensor,
) -> None:
    out = weight.numpy()
    run(
        scalars.softmax, scalars.softmax_threaded, out.size * _SCALAR_COST, *_arrays(*by_target),
        *_optional(out, source, target, edge), out.dtype.type(slope), out,
    )  # fmt: skip


def softmax_backward(
    grad: Tensor,
    weight: Tensor,
    source: Tensor | None,
    target: Tensor | None,
    slope: float,
    by_target: Segments,
    grad_logit: Tensor,
    grad_pair: Tensor | None,
) -> None:
    out = grad_logit.numpy()
    run(
        scalars.softmax_backward, scalars.softmax_backward_threaded, out.size * _SCALAR_COST,
        *_arrays(*by_target, grad, weight), *_optional(out, source, target),
        out.dtype.type(slope), out, *_optional(out, grad_pair),
    )  # fmt: skip


def segment_sum(values: Tensor, segments: Segments) -> Tensor:
    out = values.new_empty(segments.num_rows, values.size(1))
    work = values.numel() * _SCALAR_COST
    run(scalars.segment_sum, scalars.segment_sum_threaded, work, *_arrays(*segments, values, out))
    return out


def spmm(value: Tensor, weight: Tensor, segments: Segments) -> Tensor:
    return _spmm(value, weight, None, segments, None)


def spmm_with_dots(
    value: Tensor, weight: Tensor, row_value: Tensor, segments: Segments
) -> tuple[Tensor, Tensor]:
    dots = torch.empty_like(weight)
    return _spmm(value, weight, row_value.to(weight.dtype), segments, dots), dots


def _spmm(
    value: Tensor, weight: Tensor, row_value: Tensor | None, segments: Segments, dots: Tensor | None
) -> Tensor:
    out = weight.new_empty(segments.num_rows, *value.shape[1:])
    ptr, table, values, weights = _arrays(*segments, value.to(weight.dtype), weight)
    run(
        vectors.spmm, vectors.spmm_threaded, weights.size * value.size(2), ptr, table, values,
        weights, *_optional(values, row_value), out.numpy(), *_optional(weights, dots),
    )  # fmt: skip
    return out.to(value.dtype)

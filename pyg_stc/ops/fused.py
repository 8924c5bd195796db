"""The numba and Triton kernels as differentiable torch operators.

Attention is two operators: ``softmax`` turns scores into one weight per entry and head, and
``spmm`` sums values under those weights. Neither builds an entries-by-channels tensor.
"""

from functools import cache
from importlib import import_module
from typing import Any, Protocol, cast

import torch
from torch import Tensor

from pyg_stc.ops.registry import operator
from pyg_stc.ops.segments import Segments


class Kernels(Protocol):
    """What a fused back end provides.

    Tensors are contiguous. Values are ``[rows, H, C]`` in any float type. All else is
    ``[rows, H]`` in float32 or float64, and whatever is per entry is in the caller's order.
    """

    def softmax(
        self,
        source: Tensor | None,
        target: Tensor | None,
        edge: Tensor | None,
        slope: float,
        by_target: Segments,
        weight: Tensor,
    ) -> None:
        """Fill ``weight``."""

    def softmax_backward(
        self,
        grad: Tensor,
        weight: Tensor,
        source: Tensor | None,
        target: Tensor | None,
        slope: float,
        by_target: Segments,
        grad_logit: Tensor,
        grad_pair: Tensor | None,
    ) -> None:
        """Fill the gradient of each logit and, if given, of the LeakyReLU's input."""

    def segment_sum(self, values: Tensor, segments: Segments) -> Tensor:
        """Sum per-entry ``values`` by row."""

    def spmm(self, value: Tensor, weight: Tensor, segments: Segments) -> Tensor:
        """Sum neighbours' values by row."""

    def spmm_with_dots(
        self, value: Tensor, weight: Tensor, row_value: Tensor, segments: Segments
    ) -> tuple[Tensor, Tensor]:
        """``spmm``, and in the same pass each entry's ``value[neighbor] . row_value[row]``."""


@cache
def _kernels(backend: str) -> Kernels:
    folder = {"numba": "cpu", "triton": "cuda"}[backend]
    return cast(Kernels, import_module(f"pyg_stc.ops.{folder}.launch"))


def _dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def _empty_weight(
    source: Tensor | None, target: Tensor | None, edge: Tensor | None, _: Tensor, table: Tensor,
    *rest: Any,
) -> Tensor:  # fmt: skip
    score = next(score for score in (source, target, edge) if score is not None)
    return score.new_empty(table.size(1), score.size(1))


def _save_softmax(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    source, target, _, *segments, ctx.slope, ctx.backend = inputs
    ctx.save_for_backward(output, source, target, *segments)


def _differentiate_softmax(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    grads = _softmax_backward(grad, *ctx.saved_tensors, ctx.slope, ctx.backend)
    needed = ctx.needs_input_grad
    return *(grad if needed[i] else None for i, grad in enumerate(grads)), *[None] * 6


@operator("softmax", _empty_weight, _save_softmax, _differentiate_softmax)
def softmax(
    source: Tensor | None,
    target: Tensor | None,
    edge: Tensor | None,
    ptr: Tensor,
    table: Tensor,
    source_ptr: Tensor,
    source_table: Tensor,
    slope: float,
    backend: str,
) -> Tensor:
    weight = _empty_weight(source, target, edge, ptr, table)
    _kernels(backend).softmax(
        _dense(source), _dense(target), _dense(edge), slope, Segments(ptr, table), weight
    )
    return weight


def _empty_score_gradients(
    grad: Tensor, weight: Tensor, source: Tensor | None, target: Tensor | None, *rest: Any
) -> tuple[Tensor, ...]:
    return tuple(weight.new_empty(0 if x is None else x.shape) for x in (source, target, weight))


@operator("softmax_backward", _empty_score_gradients)
def _softmax_backward(
    grad: Tensor,
    weight: Tensor,
    source: Tensor | None,
    target: Tensor | None,
    ptr: Tensor,
    table: Tensor,
    source_ptr: Tensor,
    source_table: Tensor,
    slope: float,
    backend: str,
) -> tuple[Tensor, Tensor, Tensor]:
    kernels, by_target = _kernels(backend), Segments(ptr, table)
    grad_logit = torch.empty_like(weight)
    bends = slope != 1.0 and (source is not None or target is not None)
    grad_pair = torch.empty_like(weight) if bends else None
    kernels.softmax_backward(
        grad.contiguous(), weight, _dense(source), _dense(target), slope, by_target, grad_logit,
        grad_pair,
    )  # fmt: skip
    per_entry = grad_logit if grad_pair is None else grad_pair
    grad_source, grad_target = (
        weight.new_empty(0) if score is None else kernels.segment_sum(per_entry, segments)
        for score, segments in ((source, Segments(source_ptr, source_table)), (target, by_target))
    )
    return grad_source, grad_target, grad_logit


def _empty_sums(value: Tensor, weight: Tensor, ptr: Tensor, *rest: Any) -> Tensor:
    return value.new_empty(ptr.size(0) - 1, *value.shape[1:])


def _save_spmm(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    value, weight, *segments, ctx.backend = inputs
    ctx.save_for_backward(value if weight.requires_grad else None, weight, *segments)


def _differentiate_spmm(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    value, weight, ptr, table, *by_source = ctx.saved_tensors
    if value is None:
        return spmm(grad, weight, *by_source, ptr, table, ctx.backend), *[None] * 6
    return *_spmm_backward(grad, weight, value, *by_source, ctx.backend), *[None] * 5


@operator("spmm", _empty_sums, _save_spmm, _differentiate_spmm)
def spmm(
    value: Tensor,
    weight: Tensor,
    ptr: Tensor,
    table: Tensor,
    source_ptr: Tensor,
    source_table: Tensor,
    backend: str,
) -> Tensor:
    return _kernels(backend).spmm(value.contiguous(), weight.contiguous(), Segments(ptr, table))


def _empty_spmm_gradients(
    grad: Tensor, weight: Tensor, value: Tensor, *rest: Any
) -> tuple[Tensor, Tensor]:
    return value.new_empty(value.shape), weight.new_empty(weight.shape)


@operator("spmm_backward", _empty_spmm_gradients)
def _spmm_backward(
    grad: Tensor, weight: Tensor, value: Tensor, ptr: Tensor, table: Tensor, backend: str
) -> tuple[Tensor, Tensor]:
    return _kernels(backend).spmm_with_dots(
        grad.contiguous(), weight.contiguous(), value.contiguous(), Segments(ptr, table)
    )

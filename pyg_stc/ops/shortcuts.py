"""Two operators that only numba has, each faster than the general route to the same result."""

from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from pyg_stc.ops.registry import operator
from pyg_stc.ops.segments import Segments, Unsorted, check_range


@cache
def _cpu(name: str) -> Any:
    return import_module(f"pyg_stc.ops.cpu.{name}")  # numba takes a while to import


def _empty_like(tensor: Tensor, *rest: Any) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def _save_softmax(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, index, ctx.num_groups = inputs
    ctx.save_for_backward(output, index)


def _differentiate_softmax(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
    return _softmax_backward(grad, *ctx.saved_tensors, ctx.num_groups), None, None


@operator("unsorted_softmax", _empty_like, _save_softmax, _differentiate_softmax)
def unsorted_softmax(logit: Tensor, index: Tensor, num_groups: int) -> Tensor:
    """Weights from ``[E]`` or ``[E, H]`` logits and each entry's group, without sorting."""
    check_range(index, num_groups, "group")
    weight, groups = _empty_like(logit), Unsorted(index.contiguous(), num_groups)
    _cpu("launch").softmax(None, None, logit.contiguous(), 1.0, groups, weight)
    return weight


@operator("unsorted_softmax_backward", _empty_like)
def _softmax_backward(grad: Tensor, weight: Tensor, index: Tensor, num_groups: int) -> Tensor:
    out, groups = _empty_like(weight), Unsorted(index.contiguous(), num_groups)
    _cpu("launch").softmax_backward(grad.contiguous(), weight, None, None, 1.0, groups, out, None)
    return out


def _empty_attention(
    value: Tensor, source: Tensor | None, target: Tensor | None, ptr: Tensor, *rest: Any
) -> tuple[Tensor, Tensor]:
    rows, heads = ptr.size(0) - 1, value.size(1) if value.dim() == 3 else 1
    return value.new_empty(rows, *value.shape[1:]), value.new_empty(2, rows, heads)


def _save_attention(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    value, source, target, _, _, source_ptr, source_table, ctx.slope = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(value, source, target, output[1], source_ptr, source_table)


def _differentiate_attention(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    grads, needed = _attend_backward(grad, *ctx.saved_tensors, ctx.slope), ctx.needs_input_grad
    return *(grad if needed[i] else None for i, grad in enumerate(grads)), *[None] * 5


@operator("attend", _empty_attention, _save_attention, _differentiate_attention)
def attend(
    value: Tensor,
    source: Tensor | None,
    target: Tensor | None,
    ptr: Tensor,
    table: Tensor,
    source_ptr: Tensor,
    source_table: Tensor,
    slope: float,
) -> tuple[Tensor, Tensor]:
    """The output, and statistics for backward. All inputs are float32, or all are float64."""
    out, statistics = _cpu("attend").forward(value, source, target, Segments(ptr, table), slope)
    return out, statistics


def _empty_gradients(grad: Tensor, *inputs: Any) -> tuple[Tensor, ...]:
    return tuple(grad.new_empty(0 if x is None else x.shape) for x in inputs[:3])


@operator("attend_backward", _empty_gradients)
def _attend_backward(
    grad: Tensor,
    value: Tensor,
    source: Tensor | None,
    target: Tensor | None,
    statistics: Tensor,
    ptr: Tensor,
    table: Tensor,
    slope: float,
) -> tuple[Tensor, Tensor, Tensor]:
    grads: tuple[Tensor, Tensor, Tensor] = _cpu("attend").backward(
        grad, value, source, target, statistics, Segments(ptr, table), slope
    )
    return grads

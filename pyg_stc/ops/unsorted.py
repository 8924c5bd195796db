"""Softmax over a plain index on CPU, as a differentiable operator that does not sort."""

from typing import Any

from torch import Tensor

from pyg_stc.ops.registry import operator
from pyg_stc.ops.segments import Unsorted, check_range


def _empty_like(tensor: Tensor, *rest: Any) -> Tensor:
    return tensor.new_empty(tensor.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, index, ctx.num_groups = inputs
    ctx.save_for_backward(output, index)


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
    return _backward(grad, *ctx.saved_tensors, ctx.num_groups), None, None


@operator("unsorted_softmax", _empty_like, _save, _differentiate)
def softmax(logit: Tensor, index: Tensor, num_groups: int) -> Tensor:
    """``[E, H]`` weights from ``[E, H]`` logits and each entry's int64 group."""
    from pyg_stc.ops.cpu import launch

    check_range(index, num_groups, "group")
    weight, groups = _empty_like(logit), Unsorted(index.contiguous(), num_groups)
    launch.softmax(None, None, logit.contiguous(), 1.0, groups, weight)
    return weight


@operator("unsorted_softmax_backward", _empty_like)
def _backward(grad: Tensor, weight: Tensor, index: Tensor, num_groups: int) -> Tensor:
    from pyg_stc.ops.cpu import launch

    grad_logit, groups = _empty_like(weight), Unsorted(index.contiguous(), num_groups)
    launch.softmax_backward(grad.contiguous(), weight, None, None, 1.0, groups, grad_logit, None)
    return grad_logit

"""Softmax and log-softmax of ``[E]`` or ``[E, H]`` logits within groups."""

from typing import Any

from torch import Tensor

from pyg_stc.ops import plain
from pyg_stc.ops.checks import Operand
from pyg_stc.ops.custom_ops import operator
from pyg_stc.ops.kernels import Softmax, kernels
from pyg_stc.ops.segments import Segments, Unsorted, check_range
from pyg_stc.ops.torch_internals import needs_plain_backward


def _empty(tensor: Tensor, *rest: Any) -> Tensor:
    return tensor.new_empty(tensor.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, ctx.groups, ctx.settings = inputs
    # The caller's own index is saved as a tensor, so that torch notices an edit.
    ctx.save_for_backward(output, ctx.groups.row if isinstance(ctx.groups, Unsorted) else None)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
    (out, index), groups = ctx.saved_tensors, ctx.groups
    kernel = _softmax_backward if index is None else _unsorted_softmax_backward
    backward = _plain_backward if needs_plain_backward(grad) else kernel
    return (backward(grad, out, groups, ctx.settings),)


def _group_of_entries(groups: Segments | Unsorted) -> Tensor:
    return groups.row if isinstance(groups, Unsorted) else groups.edge_index()[1]


def _plain(logit: Tensor, groups: Segments | Unsorted, settings: Softmax) -> Tensor:
    columns, index = logit.reshape(len(logit), logit.shape[1:].numel()), _group_of_entries(groups)
    out = plain.grouped_softmax(columns, index, groups.num_rows, settings.log, settings.eps)
    return out.view(logit.shape).contiguous()


def _plain_backward(
    grad: Tensor, out: Tensor, groups: Segments | Unsorted, settings: Softmax
) -> Tensor:
    index = _group_of_entries(groups)
    if settings.log:
        return grad - out.exp() * plain.group_totals(grad, index, groups.num_rows)
    return out * (grad - plain.group_totals(grad * out, index, groups.num_rows))


def _operands(logit: Tensor, groups: Segments | Unsorted, settings: Softmax) -> list[Operand]:
    return [("src", logit, "entry", groups.num_entries, logit.shape[1:])]


@operator("softmax", _empty, _save, _backward, _operands, _plain)
def softmax(logit: Tensor, groups: Segments, settings: Softmax) -> Tensor:
    return kernels(settings.backend).softmax(logit.contiguous(), groups, settings)


@operator("softmax_backward", _empty, plain=_plain_backward)
def _softmax_backward(grad: Tensor, out: Tensor, groups: Segments, settings: Softmax) -> Tensor:
    return kernels(settings.backend).softmax_backward(grad.contiguous(), out, groups, settings)


@operator("unsorted_softmax", _empty, _save, _backward, _operands, _plain)
def unsorted_softmax(logit: Tensor, groups: Unsorted, settings: Softmax) -> Tensor:
    """Only numba can do without sorting."""
    from pyg_stc.ops.cpu import launch

    check_range(groups.row, groups.num_rows, "group")
    return launch.softmax(logit.contiguous(), groups, settings)


@operator("unsorted_softmax_backward", _empty, plain=_plain_backward)
def _unsorted_softmax_backward(
    grad: Tensor, out: Tensor, groups: Unsorted, settings: Softmax
) -> Tensor:
    from pyg_stc.ops.cpu import launch

    return launch.softmax_backward(grad.contiguous(), out, groups, settings)

"""The weighted sum."""

from functools import partial
from typing import Any

from torch import Tensor

from pyg_stc.ops import plain
from pyg_stc.ops.checks import Operand, vector_shape
from pyg_stc.ops.custom_ops import all_gradients, gradients_of, operator
from pyg_stc.ops.kernels import Spmm, Tensors, empty_like, kernels
from pyg_stc.ops.segments import Segments
from pyg_stc.ops.torch_internals import needs_plain_backward


def _empty_sums(value: Tensor, weight: Tensor, by_target: Segments, *rest: Any) -> Tensor:
    return value.new_empty(by_target.num_rows, *value.shape[1:])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    value, weight, ctx.by_target, ctx.by_source, ctx.settings = inputs
    ctx.save_for_backward(value if weight.requires_grad else None, weight)


def _backward(ctx: Any, grad: Tensor) -> Any:
    (value, weight), by_target, by_source = ctx.saved_tensors, ctx.by_target, ctx.by_source
    if not needs_plain_backward(grad):
        if value is None:
            return (spmm(grad, weight, by_source, by_target, ctx.settings),)
        return _spmm_backward(grad, weight, value, by_source, ctx.settings)
    if value is None:
        return (plain.spmm(grad, weight, by_source.edge_index(), by_source.num_rows),)
    return _by_autograd(gradients_of, grad, weight, value, by_source)


def _by_autograd(
    differentiate: Any, grad: Tensor, weight: Tensor, value: Tensor, *rest: Any
) -> Any:
    entries = (rest[0].edge_index().flip(0), len(grad))
    return differentiate(lambda x, w: plain.spmm(x, w, *entries), (value, weight), grad)


def _plain(value: Tensor, weight: Tensor, by_target: Segments, *rest: Any) -> Tensor:
    return plain.spmm(value, weight, by_target.edge_index(), by_target.num_rows)


def operands(value: Tensor, weight: Tensor | None, *inputs: Any) -> list[Operand]:
    row, (by_target, by_source) = vector_shape(value, "value"), inputs[:2]
    return [
        ("value", value, "source", by_source.num_rows, row),
        ("weight", weight, "entry", by_target.num_entries, row[:-1]),
    ]


@operator("spmm", _empty_sums, _save, _backward, operands, _plain)
def spmm(
    value: Tensor, weight: Tensor, by_target: Segments, by_source: Segments, settings: Spmm
) -> Tensor:
    return kernels(settings.backend).spmm(value.contiguous(), weight.contiguous(), by_target)


def _empty_gradients(grad: Tensor, weight: Tensor, value: Tensor, *rest: Any) -> Tensors:
    return empty_like(value, weight)


@operator("spmm_backward", _empty_gradients, plain=partial(_by_autograd, all_gradients))
def _spmm_backward(
    grad: Tensor, weight: Tensor, value: Tensor, by_source: Segments, settings: Spmm
) -> tuple[Tensor, Tensor]:
    return kernels(settings.backend).spmm_with_dots(
        grad.contiguous(), weight.contiguous(), value.contiguous(), by_source
    )

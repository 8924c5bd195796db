"""The weighted sum."""

from typing import Any

from torch import Tensor

from pyg_stc.ops import plain
from pyg_stc.ops.kernels import empty_like, kernels
from pyg_stc.ops.modes import needs_plain_backward
from pyg_stc.ops.registry import gradients_of, operator
from pyg_stc.ops.segments import Segments
from pyg_stc.ops.shapes import Operand


def _empty_sums(value: Tensor, weight: Tensor, by_target: Segments, *rest: Any) -> Tensor:
    return value.new_empty(by_target.num_rows, *value.shape[1:])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    value, weight, ctx.by_target, ctx.by_source, ctx.backend = inputs
    ctx.save_for_backward(value if weight.requires_grad else None, weight)


def _backward(ctx: Any, grad: Tensor) -> Any:
    (value, weight), by_target, by_source = ctx.saved_tensors, ctx.by_target, ctx.by_source
    if not needs_plain_backward(grad):
        if value is None:
            return (spmm(grad, weight, by_source, by_target, ctx.backend),)
        return _spmm_backward(grad, weight, value, by_source, ctx.backend)
    if value is None:
        return (plain.spmm(grad, weight, by_source.edge_index(), by_source.num_rows),)
    entries = (by_target.edge_index(), by_target.num_rows)
    return gradients_of(lambda x, w: plain.spmm(x, w, *entries), (value, weight), grad)


def _operands(value: Tensor, weight: Tensor, *inputs: Any) -> list[Operand]:
    by_target, by_source, _ = inputs
    return [
        ("value", value, "source", by_source.num_rows, value.shape[1:]),
        ("weight", weight, "entry", by_target.num_entries, value.shape[1:-1]),
    ]


@operator("spmm", _empty_sums, _save, _backward, _operands)
def spmm(
    value: Tensor, weight: Tensor, by_target: Segments, by_source: Segments, backend: str
) -> Tensor:
    return kernels(backend).spmm(value.contiguous(), weight.contiguous(), by_target)


@operator("spmm_backward", lambda grad, weight, value, *_: empty_like(value, weight))
def _spmm_backward(
    grad: Tensor, weight: Tensor, value: Tensor, by_source: Segments, backend: str
) -> tuple[Tensor, Tensor]:
    return kernels(backend).spmm_with_dots(
        grad.contiguous(), weight.contiguous(), value.contiguous(), by_source
    )

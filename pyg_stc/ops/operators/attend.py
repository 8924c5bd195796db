"""Softmax, dropout and weighted sum in one operator, which keeps nothing per entry."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyg_stc.ops import dropout, plain
from pyg_stc.ops.checks import Operand, vector_shape
from pyg_stc.ops.custom_ops import all_gradients, gradients_of, operator
from pyg_stc.ops.dtypes import sum_type
from pyg_stc.ops.kernels import Attend, Tensors, contiguous, empty_like, kernels
from pyg_stc.ops.segments import Segments
from pyg_stc.ops.torch_internals import needs_plain_backward


def _empty_results(value: Tensor, *inputs: Any) -> Tensors:
    by_target, _, settings = inputs[-3:]
    rows, heads, dtype = (
        by_target.num_rows,
        value.shape[1:-1].numel(),
        sum_type(value.dtype),
    )
    out, saved = value.new_empty(rows, *value.shape[1:]), None
    if settings.backend == "triton" and settings.score_grads:
        saved = out.new_empty(1 + settings.target_grad, *out.shape, dtype=dtype)
    return out, value.new_empty(2, rows, heads, dtype=dtype), saved


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensors) -> None:
    value, *tensors, ctx.by_target, ctx.by_source, ctx.settings = inputs
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(*[tensor for tensor in output[1:] if tensor is not None])
    ctx.save_for_backward(value if ctx.settings.score_grads else None, *tensors, *output[1:])


def _backward(ctx: Any, grad: Tensor) -> Any:
    if not needs_plain_backward(grad):
        return _attend_backward(grad, *ctx.saved_tensors, ctx.by_source, ctx.settings)
    return _by_autograd(gradients_of, grad, *ctx.saved_tensors, ctx.by_source, ctx.settings)


def _by_autograd(differentiate: Any, grad: Tensor, value: Tensor | None, *inputs: Any) -> Any:
    source, target, edge, seed, _, _, by_source, settings = inputs
    if value is None:  # under fixed scores, the gradient is the same for any value
        shape = (by_source.num_rows, *grad.shape[1:])
        value = torch.zeros(shape, dtype=grad.dtype, device=grad.device, requires_grad=True)
    formula = partial(_formula, seed, by_source.edge_index().flip(0), len(grad), settings)
    return differentiate(formula, (value, source, target, edge), grad)


def _plain(value: Tensor, *inputs: Any) -> Tensors:
    *scores, seed, by_target, _, settings = inputs
    out = _formula(seed, by_target.edge_index(), by_target.num_rows, settings, value, *scores)
    return out, *_empty_results(value, *inputs)[1:]


def _plain_backward(grad: Tensor, *inputs: Any) -> Tensors:
    pairs = zip(
        _by_autograd(all_gradients, grad, *inputs), _empty_gradients(grad, *inputs), strict=True
    )
    return tuple(None if wanted is None else found for found, wanted in pairs)


def _formula(
    seed: Any, edge_index: Tensor, rows: int, settings: Attend, value: Tensor, *scores: Any
) -> Tensor:
    has_heads = value.dim() == 3
    source, target, edge = (x if has_heads or x is None else x.unsqueeze(1) for x in scores)
    logit = plain.logits(source, target, edge, edge_index, settings.slope).to(sum_type(value.dtype))
    weight = plain.grouped_softmax(logit, edge_index[1], rows)
    weight = weight.expand(-1, value.shape[1:-1].numel())
    if seed is not None:
        weight = weight * dropout.factors(seed, weight, settings.dropout)
    return plain.spmm(value, weight if has_heads else weight.squeeze(1), edge_index, rows)


def score_operands(
    scores: Sequence[Any], heads: tuple[int, ...], by_target: Segments, by_source: Segments
) -> list[Operand]:
    return [
        ("source_score", scores[0], "source", by_source.num_rows, heads),
        ("target_score", scores[1], "target", by_target.num_rows, heads),
        ("edge_score", scores[2], "entry", by_target.num_entries, heads),
    ]


def operands(value: Tensor, *inputs: Any) -> list[Operand]:
    row, (by_target, by_source) = vector_shape(value, "value"), inputs[4:6]
    scores = score_operands(inputs, row[:-1], by_target, by_source)
    return [("value", value, "source", by_source.num_rows, row), *scores]


@operator("attend", _empty_results, _save, _backward, operands, _plain)
def attend(
    value: Tensor,
    source: Tensor | None,
    target: Tensor | None,
    edge: Tensor | None,
    seed: Tensor | None,
    by_target: Segments,
    by_source: Segments,
    settings: Attend,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The output, and what the backward pass needs."""
    scores = contiguous(source, target, edge)
    return kernels(settings.backend).attend(
        value.contiguous(), scores[0], scores[1], scores[2], seed, by_target, settings
    )


def _empty_gradients(grad: Tensor, *inputs: Any) -> Tensors:
    (_, source, target, edge), (by_source, settings) = inputs[:4], inputs[-2:]
    scores = (source, target if settings.target_grad else None, edge)
    grad_value = grad.new_empty(by_source.num_rows, *grad.shape[1:])
    return grad_value, *(empty_like(*scores) if settings.score_grads else (None, None, None))


@operator("attend_backward", _empty_gradients, plain=_plain_backward)
def _attend_backward(
    grad: Tensor,
    value: Tensor | None,
    source: Tensor | None,
    target: Tensor | None,
    edge: Tensor | None,
    seed: Tensor | None,
    statistics: Tensor,
    saved: Tensor | None,
    by_source: Segments,
    settings: Attend,
) -> tuple[Tensor, Tensor | None, Tensor | None, Tensor | None]:
    value, source, target, edge = contiguous(value, source, target, edge)
    grads: Any = kernels(settings.backend).attend_backward(
        grad.contiguous(), value, source, target, edge, seed, statistics, saved, by_source, settings
    )
    return grads  # type: ignore[no-any-return]

"""A score for each entry and head, from the vectors at the entry's two ends."""

from typing import Any

from torch import Tensor

from pyg_stc.ops import plain
from pyg_stc.ops.dtypes import wide
from pyg_stc.ops.kernels import Scoring, contiguous, empty_like, kernels
from pyg_stc.ops.modes import needs_plain_backward
from pyg_stc.ops.registry import gradients_of, operator
from pyg_stc.ops.segments import Segments
from pyg_stc.ops.shapes import Operand


def _empty_scores(source: Tensor, *inputs: Any) -> Tensor:
    by_target = inputs[-3]
    return source.new_empty(by_target.num_entries, source.size(1), dtype=wide(source.dtype))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.by_target, ctx.by_source, ctx.settings = inputs
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, grad: Tensor) -> Any:
    settings = ctx.settings
    if not needs_plain_backward(grad):
        return _scores_backward(grad, *ctx.saved_tensors, ctx.by_target, ctx.by_source, settings)

    def formula(source: Tensor, target: Tensor, edge: Tensor | None, att: Tensor | None) -> Tensor:
        edge_index = ctx.by_target.edge_index()
        return plain.scores(source, target, edge, att, edge_index, settings.slope, settings.scale)

    return gradients_of(formula, ctx.saved_tensors, grad)


def _operands(source: Tensor, *inputs: Any) -> list[Operand]:
    target, edge, att, by_target, by_source, _ = inputs
    row = source.shape[1:]
    return [
        ("source", source, "source", by_source.num_rows, row),
        ("target", target, "target", by_target.num_rows, row),
        ("edge", edge, "entry", by_target.num_entries, row),
        ("att", att, "head", row[0], row[1:]),
    ]


@operator("scores", _empty_scores, _save, _backward, _operands)
def scores(
    source: Tensor,
    target: Tensor,
    edge: Tensor | None,
    att: Tensor | None,
    by_target: Segments,
    by_source: Segments,
    settings: Scoring,
) -> Tensor:
    edge, att = contiguous(edge, att)
    return kernels(settings.backend).scores(
        source.contiguous(), target.contiguous(), edge, att, by_target, settings
    )


@operator("scores_backward", lambda grad, *inputs: empty_like(*inputs[:4]))
def _scores_backward(
    grad: Tensor,
    source: Tensor,
    target: Tensor,
    edge: Tensor | None,
    att: Tensor | None,
    by_target: Segments,
    by_source: Segments,
    settings: Scoring,
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    grad, source, target = grad.contiguous(), source.contiguous(), target.contiguous()
    edge, att = contiguous(edge, att)
    grads: Any = kernels(settings.backend).scores_backward(
        grad, source, target, edge, att, by_target, by_source, settings
    )
    return grads  # type: ignore[no-any-return]

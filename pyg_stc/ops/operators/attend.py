"""Softmax, dropout and weighted sum in one operator, which keeps nothing per entry."""

from typing import Any

from torch import Tensor

from pyg_stc.ops import dropout, plain
from pyg_stc.ops.checks import Operand, vector_shape
from pyg_stc.ops.dtypes import sum_type
from pyg_stc.ops.kernels import Attend, Tensors, kernels
from pyg_stc.ops.operators.base import Operator
from pyg_stc.ops.segments import Segments, counts


def score_operands(scores: Tensors, heads: tuple[int, ...], *entries: Segments) -> list[Operand]:
    sources, targets, count = counts(*entries)
    return [
        ("source_score", scores[0], "source", sources, heads),
        ("target_score", scores[1], "target", targets, heads),
        ("edge_score", scores[2], "entry", count, heads),
    ]


class _AttendOperator(Operator):
    """Its tensors are the value, the source, target and edge scores, and the seed of dropout."""

    def operands(self, tensors: Tensors, *entries: Any) -> list[Operand]:
        row = vector_shape(tensors[0], "value")
        scores = score_operands(tensors[1:], row[:-1], *entries)
        return [("value", tensors[0], "source", counts(*entries)[0], row), *scores]

    def formula(self, tensors: Tensors, *rest: Any) -> Tensor:
        (value, *scores, seed), (by_target, _, settings) = tensors, rest
        edge_index, rows, has_heads = by_target.edge_index(), by_target.num_rows, value.dim() == 3
        source, target, edge = (x if has_heads or x is None else x.unsqueeze(1) for x in scores)
        logit = plain.logits(source, target, edge, edge_index, settings.slope)
        weight = plain.grouped_softmax(logit.to(sum_type(value.dtype)), edge_index[1], rows)
        weight = weight.expand(-1, value.shape[1:-1].numel())
        if seed is not None:
            weight = weight * dropout.factors(seed, weight, settings.dropout)
        return plain.spmm(value, weight if has_heads else weight.squeeze(1), edge_index, rows)

    def empty_results(self, tensors: Tensors, *rest: Any) -> Tensors:
        """The output, each target's statistics, and on a GPU the sums that backward reads."""
        value, (by_target, _, settings), dtype = tensors[0], rest, sum_type(tensors[0].dtype)
        out, sums = value.new_empty(by_target.num_rows, *value.shape[1:]), None
        if settings.backend == "triton" and settings.score_grads:
            sums = out.new_empty(1 + settings.target_grad, *out.shape, dtype=dtype)
        return out, out.new_empty(2, out.size(0), out.shape[1:-1].numel(), dtype=dtype), sums

    def forward(self, tensors: Tensors, *rest: Any) -> Any:
        by_target, _, settings = rest
        return kernels(settings.backend).attend(tensors, by_target, settings)

    def keep(self, tensors: Tensors, results: Tensors, *rest: Any) -> Tensors:
        return tensors[0] if rest[-1].score_grads else None, *tensors[1:], *results[1:]

    def backward(self, grad: Tensor, saved: Tensors, *rest: Any) -> Any:
        _, by_source, settings = rest
        return kernels(settings.backend).attend_backward(grad, saved, by_source, settings)


attend = _AttendOperator("attend", 5, (Segments, Segments, Attend), results=3, kept=2)

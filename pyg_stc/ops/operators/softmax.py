"""Softmax and log-softmax of ``[E]`` or ``[E, H]`` logits within groups."""

from typing import Any

from torch import Tensor

from pyg_stc.ops import plain
from pyg_stc.ops.checks import Operand
from pyg_stc.ops.kernels import Softmax, Tensors, kernels
from pyg_stc.ops.operators.base import Operator
from pyg_stc.ops.segments import Segments, Unsorted, check_range


class _SoftmaxOperator(Operator):
    def operands(self, tensors: Tensors, *entries: Any) -> list[Operand]:
        return [("src", tensors[0], "entry", entries[0].num_entries, tensors[0].shape[1:])]

    def formula(self, tensors: Tensors, *rest: Any) -> Tensor:
        (logit,), (groups, settings) = tensors, rest
        columns, index = logit.reshape(len(logit), logit.shape[1:].numel()), _index(groups)
        out = plain.grouped_softmax(columns, index, groups.num_rows, settings.log, settings.eps)
        return out.view(logit.shape)

    def empty_results(self, tensors: Tensors, *rest: Any) -> Tensors:
        return [tensors[0].new_empty(tensors[0].shape)]

    def forward(self, tensors: Tensors, *rest: Any) -> Tensors:
        groups, settings = rest
        if isinstance(groups, Unsorted):
            check_range(groups.row, groups.num_rows, "group")
        return [kernels(settings.backend).softmax(*tensors, groups, settings)]

    def keep(self, tensors: Tensors, results: Tensors, *rest: Any) -> Tensors:
        """The output. The caller's own index is kept too, so that torch notices an edit."""
        return results[0], rest[0].row if isinstance(rest[0], Unsorted) else None

    def backward(self, grad: Tensor, saved: Tensors, *rest: Any) -> Tensors:
        return [kernels(rest[1].backend).softmax_backward(grad, saved[0], *rest)]

    def plain_backward(self, grad: Tensor, saved: Tensors, *rest: Any) -> Tensors:
        out, (groups, settings) = saved[0], rest
        terms = grad if settings.log else grad * out
        totals = plain.group_totals(terms, _index(groups), groups.num_rows)
        return [grad - out.exp() * totals if settings.log else out * (grad - totals)]


def _index(groups: Segments | Unsorted) -> Tensor:
    return groups.row if isinstance(groups, Unsorted) else groups.edge_index()[1]


softmax = _SoftmaxOperator("softmax", 1, (Segments, Softmax), kept=1)
unsorted_softmax = _SoftmaxOperator("unsorted_softmax", 1, (Unsorted, Softmax), kept=1)  # numba's

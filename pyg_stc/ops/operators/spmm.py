"""The weighted sum."""

from typing import Any

from torch import Tensor

from pyg_stc.ops import plain
from pyg_stc.ops.checks import Operand, vector_shape
from pyg_stc.ops.kernels import Spmm, Tensors, kernels
from pyg_stc.ops.operators.base import Operator
from pyg_stc.ops.segments import Segments, counts


class _SpmmOperator(Operator):
    """Its tensors are the value and the weight.

    Given a vector for each row, the kernel also takes each entry's dot product with it.
    """

    def operands(self, tensors: Tensors, *entries: Any) -> list[Operand]:
        row, (sources, _, count) = vector_shape(tensors[0], "value"), counts(*entries)
        return [
            ("value", tensors[0], "source", sources, row),
            ("weight", tensors[1], "entry", count, row[:-1]),
        ]

    def formula(self, tensors: Tensors, *rest: Any) -> Tensor:
        return plain.spmm(tensors[0], tensors[1], rest[0].edge_index(), rest[0].num_rows)

    def empty_results(self, tensors: Tensors, *rest: Any) -> Tensors:
        return [tensors[0].new_empty(rest[0].num_rows, *tensors[0].shape[1:])]

    def forward(self, tensors: Tensors, *rest: Any) -> Tensors:
        return [kernels(rest[-1].backend).spmm(*tensors, rest[0], None)[0]]

    def keep(self, tensors: Tensors, results: Tensors, *rest: Any) -> Tensors:
        value, weight = tensors
        return value if weight.requires_grad else None, weight

    def backward(self, grad: Tensor, saved: Tensors, *rest: Any) -> Any:
        (value, weight), (_, by_source, settings) = saved, rest
        return kernels(settings.backend).spmm(grad, weight, by_source, value)


spmm = _SpmmOperator("spmm", 2, (Segments, Segments, Spmm))

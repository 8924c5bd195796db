"""A score for each entry and head, from the vectors at its two ends, by generated kernels.

With an ``att`` the score is GATv2's, and otherwise a dot product.
"""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.ops.checks import Operand, vector_shape
from pyg_stc.ops.dtypes import cast, sum_type
from pyg_stc.ops.formulas import programs
from pyg_stc.ops.formulas.programs import EDGE, HEAD, NUMBER, SHARED, SOURCE, TARGET, Formula
from pyg_stc.ops.kernels import Scoring, Tensors, kernels
from pyg_stc.ops.operators.base import Operator
from pyg_stc.ops.segments import Segments, counts

_CACHED = 1 << 18  # numbers that a CPU's cache holds
_PLACES = (SOURCE, TARGET, EDGE, SHARED, NUMBER)  # the last is the scale or the slope


@cache
def _formula(heads: int, channels: int, has_edge: bool, has_att: bool) -> Formula:
    steps = [("add", (0, 2))]
    left = 5 if has_edge else 0
    if has_att:
        steps += [("add", (left, 1)), ("leaky_relu", (6, 4)), ("mul", (7, 3))]
    else:
        steps += [("mul", (left, 1)), ("mul", (6, 4))]
    if channels == 1:  # there is nothing to sum, and a vector can span the heads
        return Formula(_PLACES, tuple(steps), EDGE, 1, heads)
    return Formula(_PLACES, tuple(steps), HEAD, heads, channels)


class _ScoresOperator(Operator):
    """Its tensors are the vectors of the sources, the targets and the entries, and ``att``."""

    def operands(
        self, tensors: Tensors, *entries: Any, names: Any = ("source", "target")
    ) -> list[Operand]:
        row, (sources, targets, count) = vector_shape(tensors[0], names[0]), counts(*entries)
        return [
            (names[0], tensors[0], "source", sources, row),
            (names[1], tensors[1], "target", targets, row),
            ("edge", tensors[2], "entry", count, row),
            ("att", tensors[3], "head" if row[1:] else "channel", row[0], row[1:]),
        ]

    def formula(self, tensors: Tensors, *rest: Any) -> Tensor:
        (source, target, edge, att), (by_target, _, settings) = tensors, rest
        ends, dtype = by_target.edge_index(), sum_type(source.dtype)
        left, right = source.to(dtype).index_select(0, ends[0]), target.index_select(0, ends[1])
        left = left if edge is None else left + edge
        if att is None:
            return torch.sum(left * right, -1).mul(settings.factor)
        return torch.sum(F.leaky_relu(left + right, settings.factor) * att, -1)

    def empty_results(self, tensors: Tensors, *rest: Any) -> Tensors:
        source = tensors[0]
        return [source.new_empty(rest[0].num_entries, source.size(1), dtype=sum_type(source.dtype))]

    def forward(self, tensors: Tensors, *rest: Any) -> Any:
        (source, _, edge, att), (by_target, _, settings) = tensors, rest
        formula = _formula(*source.shape[1:], edge is not None, att is not None)
        program, _ = programs.forward(formula)
        inputs, dtype = [*tensors, settings.factor], sum_type(source.dtype)
        outputs = [((by_target.num_entries, source.size(1)), dtype)]
        return kernels(settings.backend).run_program(program, by_target, inputs, outputs, dtype)

    def backward(self, grad: Tensor, saved: Tensors, *rest: Any) -> Tensors:
        (source, _, edge, att), settings = saved, rest[-1]
        formula = _formula(*source.shape[1:], edge is not None, att is not None)
        if att is not None:  # it is applied afterwards, once for each row and not for each entry
            formula = formula._replace(steps=formula.steps[:-1])
        wanted, run = (0, 1) if edge is None else (0, 1, 2), kernels(settings.backend).run_program
        inputs, sums = [*saved, settings.factor, grad], dict[int, Tensor]()
        for program, served in programs.backward(formula, wanted):
            outputs = [(saved[at].shape, grad.dtype) for at in served]
            results = run(
                program, rest[program.side == programs.SOURCE], inputs, outputs, grad.dtype
            )
            sums.update(zip(served, results, strict=True))
        if att is not None:  # LeakyReLU is its slope times its input, which these sums hold
            grad_att = torch.stack([_dot_by_column(sums[at], saved[at]) for at in wanted]).sum(0)
            sums = {at: x.mul_(att) for at, x in sums.items()} | {3: grad_att}
        return [cast(sums[at], x.dtype) if at in sums else None for at, x in enumerate(saved)]


def _dot_by_column(a: Tensor, b: Tensor) -> Tensor:
    """``(a * b).sum(0)``, on a CPU on so few rows at a time that the product stays in its cache."""
    rows = max(_CACHED // max(a.shape[1:].numel(), 1) if a.is_cpu else len(a), 1)
    pairs = zip(a.split(rows), b.split(rows), strict=True)
    return torch.stack([(left * right).sum(0) for left, right in pairs]).sum(0)


scores = _ScoresOperator("scores", 4, (Segments, Segments, Scoring))

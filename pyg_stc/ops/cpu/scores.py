"""Dot-product scores, and GATv2's where there is an ``att``, as formulas for generated kernels."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from pyg_stc.ops.cpu.generated import run_program
from pyg_stc.ops.dtypes import cast, wide
from pyg_stc.ops.formulas import programs
from pyg_stc.ops.formulas.programs import EDGE, HEAD, NUMBER, SHARED, SOURCE, TARGET, Formula
from pyg_stc.ops.kernels import Scoring, Tensors
from pyg_stc.ops.segments import Segments

_CACHED = 1 << 18  # numbers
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


def _arguments(tensors: Tensors, settings: Scoring) -> tuple[Formula, list[Any]]:
    source, _, edge, att = tensors
    assert source is not None
    formula = _formula(*source.shape[1:], edge is not None, att is not None)
    return formula, [*tensors, settings.scale if att is None else settings.slope]


def scores(
    source: Tensor,
    target: Tensor,
    edge: Tensor | None,
    att: Tensor | None,
    by_target: Segments,
    settings: Scoring,
) -> Tensor:
    formula, inputs = _arguments((source, target, edge, att), settings)
    shape, dtype = (by_target.num_entries, source.size(1)), wide(source.dtype)
    return run_program(programs.forward(formula)[0], by_target, inputs, [(shape, dtype)], dtype)[0]


def scores_backward(
    grad: Tensor,
    source: Tensor,
    target: Tensor,
    edge: Tensor | None,
    att: Tensor | None,
    by_target: Segments,
    by_source: Segments,
    settings: Scoring,
) -> Tensors:
    formula, inputs = _arguments((source, target, edge, att), settings)
    if att is not None:  # it is applied afterwards, once for each row and not for each entry
        formula = formula._replace(steps=formula.steps[:-1])
    vectors, dtype = (source, target, edge), grad.dtype
    wanted, grads = (0, 1) if edge is None else (0, 1, 2), dict[int, Tensor]()
    for program, served in programs.backward(formula, wanted):
        segments = by_source if program.by_source else by_target
        outputs = [(inputs[at].shape, dtype) for at in served]
        results = run_program(program, segments, [*inputs, grad], outputs, dtype)
        grads.update(zip(served, results, strict=True))
    grad_att = None
    if att is not None:  # LeakyReLU is its slope times its input, which these sums hold
        grad_att = torch.stack([_dot_by_column(grads[at], inputs[at]) for at in wanted]).sum(0)
        grads = {at: sums.mul_(att) for at, sums in grads.items()}
    return *(
        None if x is None else cast(grads[at], x.dtype) for at, x in enumerate(vectors)
    ), grad_att


def _dot_by_column(a: Tensor, b: Tensor) -> Tensor:
    """``(a * b).sum(0)``, on so few rows at a time that the product stays in the cache."""
    rows = max(_CACHED // max(a.shape[1:].numel(), 1), 1)
    pairs = zip(a.split(rows), b.split(rows), strict=True)
    return torch.stack([(left * right).sum(0) for left, right in pairs]).sum(0)

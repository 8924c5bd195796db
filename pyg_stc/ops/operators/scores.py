"""A score for each entry and head, from the vectors at its two ends, by generated kernels.

With an ``att`` the score is GATv2's, and otherwise a dot product.
"""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from pyg_stc.ops import plain
from pyg_stc.ops.checks import Operand, vector_shape
from pyg_stc.ops.custom_ops import all_gradients, gradients_of, operator
from pyg_stc.ops.dtypes import cast, sum_type
from pyg_stc.ops.formulas import programs
from pyg_stc.ops.formulas.programs import EDGE, HEAD, NUMBER, SHARED, SOURCE, TARGET, Formula
from pyg_stc.ops.kernels import Scoring, empty_like, kernels
from pyg_stc.ops.segments import Segments
from pyg_stc.ops.torch_internals import needs_plain_backward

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


def _empty_scores(source: Tensor, *inputs: Any) -> Tensor:
    by_target = inputs[-3]
    return source.new_empty(by_target.num_entries, source.size(1), dtype=sum_type(source.dtype))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.by_target, ctx.by_source, ctx.settings = inputs
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, grad: Tensor) -> Any:
    inputs = (grad, *ctx.saved_tensors, ctx.by_target, ctx.by_source, ctx.settings)
    if needs_plain_backward(grad):
        return _by_autograd(gradients_of, *inputs)
    return _scores_backward(*inputs)


def _plain(*inputs: Any) -> Tensor:
    source, target, edge, att, by_target, _, settings = inputs
    return plain.scores(source, target, edge, att, by_target.edge_index(), settings.factor)


def _by_autograd(differentiate: Any, grad: Tensor, *inputs: Any) -> Any:
    return differentiate(lambda *tensors: _plain(*tensors, *inputs[4:]), inputs[:4], grad)


def operands(*inputs: Any, names: tuple[str, str] = ("source", "target")) -> list[Operand]:
    source, target, edge, att, by_target, by_source = inputs[:6]
    row = vector_shape(source, names[0])
    return [
        (names[0], source, "source", by_source.num_rows, row),
        (names[1], target, "target", by_target.num_rows, row),
        ("edge", edge, "entry", by_target.num_entries, row),
        ("att", att, "head", row[0], row[1:]),
    ]


@operator("scores", _empty_scores, _save, _backward, operands, _plain)
def scores(
    source: Tensor,
    target: Tensor,
    edge: Tensor | None,
    att: Tensor | None,
    by_target: Segments,
    by_source: Segments,
    settings: Scoring,
) -> Tensor:
    formula = _formula(*source.shape[1:], edge is not None, att is not None)
    inputs, dtype = [source, target, edge, att, settings.factor], sum_type(source.dtype)
    outputs = [((by_target.num_entries, source.size(1)), dtype)]
    run = kernels(settings.backend).run_program
    return run(programs.forward(formula)[0], by_target, inputs, outputs, dtype)[0]


def _empty_gradients(grad: Tensor, *inputs: Any) -> Any:
    return empty_like(*inputs[:4])


@operator("scores_backward", _empty_gradients, plain=partial(_by_autograd, all_gradients))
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
    formula = _formula(*source.shape[1:], edge is not None, att is not None)
    if att is not None:  # it is applied afterwards, once for each row and not for each entry
        formula = formula._replace(steps=formula.steps[:-1])
    vectors = [x for x in (source, target, edge) if x is not None]
    inputs, sums = [source, target, edge, att, settings.factor, grad], dict[int, Tensor]()
    for program, served in programs.backward(formula, tuple(range(len(vectors)))):
        segments = by_source if program.by_source else by_target
        outputs = [(vectors[at].shape, grad.dtype) for at in served]
        run = kernels(settings.backend).run_program
        sums.update(zip(served, run(program, segments, inputs, outputs, grad.dtype), strict=True))
    grad_att = None
    if att is not None:  # LeakyReLU is its slope times its input, which these sums hold
        grad_att = torch.stack([_dot_by_column(sums[at], x) for at, x in enumerate(vectors)]).sum(0)
        sums = {at: x.mul_(att) for at, x in sums.items()}
    grads = [cast(sums[at], x.dtype) for at, x in enumerate(vectors)]
    return grads[0], grads[1], None if edge is None else grads[2], grad_att


def _dot_by_column(a: Tensor, b: Tensor) -> Tensor:
    """``(a * b).sum(0)``, on a CPU on so few rows at a time that the product stays in its cache."""
    rows = max(_CACHED // max(a.shape[1:].numel(), 1) if a.is_cpu else len(a), 1)
    pairs = zip(a.split(rows), b.split(rows), strict=True)
    return torch.stack([(left * right).sum(0) for left, right in pairs]).sum(0)

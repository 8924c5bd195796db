"""Choosing the kernels that compute an expression."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc import ops
from pyg_stc.fusion import to_formula
from pyg_stc.fusion.blocks import in_blocks
from pyg_stc.fusion.context import TraceContext
from pyg_stc.fusion.costs import reason_for_blocks
from pyg_stc.fusion.expression import (
    ELEMENTWISE,
    RESHAPES,
    VIEWS,
    Node,
    Op,
    base_of,
    reader,
    walk,
    with_rows,
)
from pyg_stc.fusion.linear_sums import commutes_with_a_sum, with_factor_inside
from pyg_stc.fusion.rewrites import rewrite
from pyg_stc.ops import generated, plain
from pyg_stc.ops.dtypes import cast, sum_type
from pyg_stc.ops.formulas.functions import FUNCTIONS
from pyg_stc.ops.formulas.programs import EDGE, HEAD, MAX, SUM, Formula


def evaluate(node: Node, context: TraceContext) -> Any:
    """The value, by way of no tensor of edges by channels unless it is one itself."""
    if node.value is not None:
        return node.to_keep(context.modes.grad)
    if node.op == Op.REDUCE:
        node.value = _reduction(node, context)
        return node.value
    better = rewrite(node, context)
    value = _per_edge(better, context) if better.value is None else evaluate(better, context)
    value = cast(value, node.dtype)
    if node.op != Op.GATHER and _is_kept(node, context):  # a gather is cheap
        node.value = value
        if better.dtype == node.dtype and better.op != Op.GATHER and better.op not in VIEWS:
            better.value = value
    return value


def _is_kept(node: Node, context: TraceContext) -> bool:
    """A view follows its base."""
    return node.op not in VIEWS and (node.is_shared or not context.is_wide(node))


def replay(node: Node, context: TraceContext) -> Any:
    """The value as PyG computes it, but for the softmax."""
    if node.value is not None:
        return node.value
    if node.op in (Op.REDUCE, Op.SOFTMAX):
        return evaluate(node, context)
    value = apply(node, [replay(x, context) for x in node.operands], context)
    if _is_kept(node, context):
        node.value = value
    return value


def apply(node: Node, operands: list[Any], context: TraceContext) -> Tensor:
    """One operation in plain torch."""
    if node.op == Op.GATHER:
        table: Tensor = operands[0]
        return table.index_select(0, context.graph.indices[node.detail])
    if node.op == Op.SOFTMAX:
        inc = context.graph.incidence(node.detail.side)
        return cast(ops.scatter_softmax(operands[0], inc, 0, backend=context.backend), node.dtype)
    if node.op == Op.REDUCE:
        how = node.detail
        sign, index = -1 if how.kind == "min" else 1, context.graph.indices[how.side]
        kind = SUM if how.kind == SUM else MAX
        reduced = plain.reduce(sign * operands[0], index, how.count, kind)
        return sign * reduced + float(how.offset)
    result: Tensor = node.function(*operands)
    return result


def _per_edge(node: Node, context: TraceContext) -> Tensor:
    operand = node.operands[0]
    if context.is_wide(node) and context.saves_memory and node.op not in VIEWS:
        context.stopped = context.stopped or f"{node.op} gives a tensor of edges by channels"
    if node.op == Op.GATHER:  # it copies the rows anyway
        return apply(node, [_peek(operand, context)], context)
    if node.op == Op.SOFTMAX:
        context.ran.append("scatter_softmax")
    elif node.op == "sum" and _sums_last_dimensions(node) and operand.value is None:
        if (dots := _generated(operand, HEAD, None, context, node.width, node.dtype)) is not None:
            return dots.view(-1, *node.shape)
    elif (
        _is_for_a_kernel(node, context)
        and (out := _generated(node, EDGE, None, context)) is not None
    ):
        return out.view(-1, *node.shape)
    has_wide_steps = any(context.is_wide(x) and x.value is None for x in node.operands)
    if has_wide_steps and node.op != Op.SOFTMAX and context.uses_blocks:
        if _needs_blocks(node, context):
            return in_blocks(node, context.graph.partner(0), context, evaluate)
        return _per_edge(node, context)
    read = evaluate if node.op in VIEWS else _peek  # what this step saves, PyG saves too
    return apply(node, [read(x, context) for x in node.operands], context)


def _peek(node: Node, context: TraceContext) -> Any:
    """The value, for code that does not save it for backward, unless PyG does too."""
    return evaluate(node, context) if node.value is None else node.value


def _needs_blocks(node: Node, context: TraceContext) -> bool:
    """If not, the context uses none from now on, and tensors of edges by channels are stored."""
    if reason := reason_for_blocks(node, context):
        context.ran.append(f"blocks of edges ({reason})")
    else:
        context.stop("storing the messages is faster than computing them twice")
    return context.uses_blocks


def _sums_last_dimensions(node: Node) -> bool:
    count = len(node.operands[0].shape)
    return bool(node.detail == tuple(range(count + 1 - len(node.detail), count + 1)))


def _is_for_a_kernel(root: Node, context: TraceContext) -> bool:
    """Without a gather, torch's own kernels do as well."""
    inputs = to_formula.inputs_of(root)
    is_activation = root.op in FUNCTIONS and sum(x.per_edge for x in root.operands) == 1
    if (
        is_activation
        and context.is_wide(root)
        and any(context.is_wide(x) and x.op != Op.GATHER for x in inputs)
    ):
        return False  # the kernel would save that input, where torch may save only its result

    def is_step(node: Node) -> bool:
        return node.value is None and (node.op in ELEMENTWISE or node.op in RESHAPES)

    return any(node.is_lazy_gather for node in walk(root, is_step))


def _generated(
    node: Node, reduction: str, into: Any, context: TraceContext, heads: int = 1, dtype: Any = None
) -> Tensor | None:
    """A matrix from a generated kernel, unless the expression or the back end allows none.

    Where the result has a row for each edge, ``into`` is ``None``, and any side will do.
    """
    node = _with_softmax_spelled_out(node, context) if context.uses_blocks else node
    if not node.dtype.is_floating_point or not to_formula.fits_a_kernel(node, context):
        return None
    if not to_formula.has_steps(node) and node.op != Op.GATHER:
        return None
    operands = to_formula.inputs_of(node)
    inputs = [x for x in operands if x.per_edge and x.op != Op.GATHER]
    is_all_stored = not any(x.is_lazy_gather for x in operands)
    holds_more = is_all_stored and any(map(context.is_wide, inputs)) and reduction != EDGE
    if holds_more and not (context.modes.grad or context.uses_blocks):
        return None  # the message may be needed again, and is smaller than its inputs
    for x in inputs if node.is_shared or reduction != EDGE else []:
        base_of(x).is_shared = True  # for any other kernel that repeats these steps
    for x in [] if context.uses_blocks else inputs:
        if not context.is_wide(x):  # a gate, say, which may store some of the steps anyway
            _peek(x, context)
    sides = _sides(node, into, context)
    if sides[3:]:  # a kernel reads three
        return None
    is_saved = node.requires_grad and (reduction == MAX or to_formula.has_steps(node))
    read = reader(node, partial(evaluate if is_saved else _peek, context=context))
    formula, matrices = to_formula.build(node, reduction, sides, heads, read)
    dtype = dtype or node.dtype
    if (out := _launch(formula, matrices, sides, dtype, context)) is None:
        return None
    context.ran.append("dot products" if reduction == HEAD else "generated kernel")
    if reduction == HEAD and formula.heads > heads:
        return out.view(len(out), heads, -1).sum(2, dtype=dtype)
    return out


def _sides(node: Node, into: int | None, context: TraceContext) -> list[int]:
    """The targets, and then the other sides that are read, from the one with the most nodes."""
    gathers = [x for x in to_formula.inputs_of(node) if x.is_lazy_gather]
    sides = {x.detail for x in gathers if x.width > 1 or node.width == 1}
    read = sorted(sides, key=lambda side: (-context.graph.count(side), side))
    if into is None:
        into = context.graph.partner(0) if 1 in read or len(read) < 2 else read[0]
    return [into, *(side for side in read if side != into)]


def _launch(
    formula: Formula, inputs: list[Any], sides: list[int], dtype: torch.dtype, context: TraceContext
) -> Tensor | None:
    launch = generated.Launch(formula, context.graph.segments(*sides), dtype, "")
    backend = generated.backend_for(launch, inputs, context.backend)
    launch = launch._replace(backend=backend or "", may_fall_back=context.backend is None)
    return None if backend is None else generated.run(launch, *inputs)


def _with_softmax_spelled_out(root: Node, context: TraceContext) -> Node:
    """A softmax for each channel is too large to store, but its two statistics are by node."""
    new: dict[Node, Node] = {}
    for node in walk(root, lambda x: x.value is None and context.is_wide(x) and x.op != Op.GATHER):
        if node.op == Op.SOFTMAX and node.value is None and context.is_wide(node):
            new[node] = rewrite(node.detail.spelled_out, context)
        elif new and any(x in new for x in node.operands):
            new[node] = node.on(*(new.get(x, x) for x in node.operands))
    return new.get(root, root)


def _reduction(node: Node, context: TraceContext) -> Tensor:
    how, (values,) = node.detail, node.operands
    if how.kind == "min":
        values = replace(values, op="neg", operands=(values,), function=torch.neg, value=None)
    reduce = _Reducer(SUM if how.kind == SUM else MAX, how.side, context)
    out = reduce(rewrite(values, context), node.dtype)
    out = with_rows(0 - out if how.kind == "min" else out, how.count)
    return out + how.offset if how.offset else out


class _Reducer:
    """Sums or maximises expressions into one side's nodes, each of them once."""

    def __init__(self, kind: str, into: int, context: TraceContext) -> None:
        self.kind, self.into, self.context = kind, into, context
        self._done: dict[tuple[Node, torch.dtype], Tensor] = {}

    def __call__(self, node: Node, dtype: torch.dtype) -> Tensor:
        if (node, dtype) not in self._done:
            out, shape = (
                self._reduce(node, dtype),
                (self.context.graph.count(self.into), *node.shape),
            )
            self._done[node, dtype] = cast(out if out.shape == shape else out.reshape(shape), dtype)
        return self._done[node, dtype]

    def _reduce(self, node: Node, dtype: torch.dtype) -> Tensor:
        kind, into, context = self.kind, self.into, self.context
        if node.value is not None:
            return self._stored(node, dtype)
        if node.op in RESHAPES:
            return self(node.operands[0], dtype)
        if node.op in ("cat", "stack") and all(x.dtype == node.dtype for x in node.operands):
            return apply(node, [self(x, dtype) for x in node.operands], context)
        out = _weighted_sum(node, into, dtype, context) if kind == SUM else None
        if out is None:
            out = _generated(node, kind, into, context, dtype=dtype)
        if out is not None:
            return out
        if kind == SUM and node.op == Op.GATHER and node.detail != into:  # no kernel is generated
            context.ran.append("spmm")
            table = cast(_peek(node.operands[0], context), dtype).reshape(-1, node.width)
            inc = context.graph.incidence(into, node.detail)
            return ops.spmm(table, None, inc, backend=context.backend)
        if kind == SUM and (inside := with_factor_inside(node, context)) is not node:
            return self(inside, dtype)
        if kind == SUM and commutes_with_a_sum(node):
            return self._after_the_sum(node, dtype)
        if not (context.uses_blocks and context.is_wide(node)) or _is_beyond_blocks(node, into):
            return self._stored(node, dtype)
        if _needs_blocks(node, context):
            return in_blocks(
                node, into, context, evaluate, lambda x, own: _Reducer(kind, into, own)(x, dtype)
            )
        return self._reduce(node, dtype)

    def _stored(self, node: Node, dtype: torch.dtype) -> Tensor:
        context = self.context
        values = (_peek if self.kind == SUM else evaluate)(node, context)
        rows = values.reshape(len(values), node.width)
        formula = Formula((EDGE,), (), self.kind, 1, node.width)
        if (out := _launch(formula, [rows], [self.into], dtype, context)) is not None:
            return out
        index, count = context.graph.indices[self.into], context.graph.count(self.into)
        return plain.reduce(cast(rows, sum_type(dtype)), index, count, self.kind)

    def _after_the_sum(self, node: Node, dtype: torch.dtype) -> Tensor:
        """Nothing is rounded in between. Each edge would have added a linear layer's bias."""
        edgewise, exact = [x for x in node.operands if x.per_edge], sum_type(dtype)
        exact = torch.float64 if any(x.dtype == torch.float64 for x in edgewise) else exact
        sums, context = [self(x, exact) for x in edgewise], self.context
        if node.op != "linear":
            function = FUNCTIONS[node.op].in_torch if node.op in FUNCTIONS else node.function
            return context.unrounded(function, exact)(*sums)
        context.has_moved_work = True
        weight, *bias = (x.value for x in node.operands[1:])
        out = context.unrounded(F.linear, exact)(*sums, weight)
        degrees = context.graph.degrees(self.into).view(-1, *[1] * len(node.shape))
        out = torch.addcmul(out, degrees.to(exact), cast(bias[0], exact)) if bias else out
        return out.masked_fill(degrees == 0, 0)  # zero times an infinite weight is NaN


def _is_beyond_blocks(node: Node, into: int) -> bool:
    return node.op == Op.GATHER or (node.op == Op.SOFTMAX and node.detail.side != into)


def _weighted_sum(
    node: Node, into: int, dtype: torch.dtype, context: TraceContext
) -> Tensor | None:
    """A weight for each edge and head, times a gather from the sources."""
    if node.op != "mul":
        return None
    for weight, value in (node.operands, node.operands[::-1]):
        is_gather = value.is_lazy_gather and value.detail != into
        if not (is_gather and value.shape == node.shape and value.dtype.is_floating_point):
            continue
        if not weight.per_edge or context.is_wide(weight) or not weight.dtype.is_floating_point:
            continue
        if not to_formula.is_per_head(weight.shape, node.shape):
            continue
        table = (evaluate if weight.requires_grad else _peek)(value.operands[0], context)
        heads = weight.width
        table = cast(table, dtype).reshape(len(table), heads, node.width // heads)
        while weight.op in RESHAPES and weight.value is None:
            weight = weight.operands[0]
        inc = context.graph.incidence(into, value.detail)
        if weight.op == Op.SOFTMAX and weight.value is None and weight.detail.side == into:
            context.ran.append("attend")
            scores = _scores(weight.operands[0], (value.detail, into), heads, context)
            return ops.attend(table, inc=inc, **scores, backend=context.backend)
        context.ran.append("spmm")
        weights = evaluate(weight, context).reshape(-1, heads)
        return ops.spmm(table, weights, inc, backend=context.backend)
    return None


def _scores(
    logit: Node, sides: tuple[int, int], heads: int, context: TraceContext
) -> dict[str, Any]:
    """The arguments of ``attend``, which computes GAT's logits by itself."""
    pair, slope = logit, 1.0
    if logit.op == "leaky_relu" and logit.value is None:
        pair, slope = logit.operands[0], logit.operands[1].value
    terms = pair.operands if pair.op == "add" and pair.value is None else (pair,)
    gathers = [x for x in terms if x.is_lazy_gather and x.shape == logit.shape]
    if len({x.detail for x in gathers if x.dtype.is_floating_point} & {*sides}) < len(terms):
        return {"source_score": None, "edge_score": evaluate(logit, context).reshape(-1, heads)}
    tables = {x.detail: evaluate(x.operands[0], context).reshape(-1, heads) for x in terms}
    source, target = map(tables.get, sides)
    return {"source_score": source, "target_score": target, "negative_slope": slope}

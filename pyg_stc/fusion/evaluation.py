"""Choosing the kernels that compute an expression."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyg_stc import ops
from pyg_stc.fusion import elementwise, generated
from pyg_stc.fusion.blocks import in_blocks, numbers_in
from pyg_stc.fusion.context import Context
from pyg_stc.fusion.expression import (
    ELEMENTWISE,
    GATHER,
    REDUCE,
    RESHAPES,
    SOFTMAX,
    VIEWS,
    Node,
    walk,
    with_rows,
)
from pyg_stc.fusion.rewrites import rewrite
from pyg_stc.ops.dtypes import cast
from pyg_stc.ops.formulas.functions import FUNCTIONS
from pyg_stc.ops.formulas.programs import EDGE, HEAD, MAX, SUM, Formula
from pyg_stc.ops.incidence import layout


def evaluate(node: Node, context: Context) -> Any:
    """The value, by way of no tensor of edges by channels unless it is one itself."""
    if node.value is not None:
        return node.value
    if node.op == REDUCE:
        node.value = _reduction(node, context)
        return node.value
    better = rewrite(node, context)
    value = better.value if better.value is not None else _per_edge(better, context)
    value = cast(value, node.dtype)
    if node.op not in VIEWS and node.op != GATHER:  # a view follows its base, and a gather is cheap
        node.value = value
    return value


def replay(node: Node, context: Context) -> Any:
    """The value as PyG computes it, but for the softmax."""
    if node.value is not None or node.op in (REDUCE, SOFTMAX):
        return evaluate(node, context)
    value = apply(node, [replay(x, context) for x in node.operands], context)
    if node.op not in VIEWS:
        node.value = value
    return value


def apply(node: Node, operands: list[Any], context: Context) -> Tensor:
    """One operation in plain torch."""
    if node.op == GATHER:
        table: Tensor = operands[0]
        return table.index_select(0, context.graph.edge_index[node.detail])
    if node.op == SOFTMAX:
        inc = context.incidence(node.detail.side)
        return cast(ops.scatter_softmax(operands[0], inc, 0, backend=context.backend), node.dtype)
    if node.op == REDUCE:
        how = node.detail
        sign, index = -1 if how.kind == "min" else 1, context.graph.edge_index[how.side]
        kind = SUM if how.kind == SUM else MAX
        reduced = generated.scatter(sign * operands[0], index, how.count, kind)
        return sign * reduced + float(how.offset)
    result: Tensor = node.function(*operands)
    return result


def _per_edge(node: Node, context: Context) -> Tensor:
    operand = node.operands[0]
    if node.op == SOFTMAX:
        context.ran.append("scatter_softmax")
    elif node.op == "sum" and _sums_last_dimensions(node) and operand.value is None:
        if (dots := _generated(operand, HEAD, 1, context, node.width, node.dtype)) is not None:
            return dots.view(-1, *node.shape)
    elif _reads_a_gather(node) and (out := _generated(node, EDGE, 1, context)) is not None:
        return out.view(-1, *node.shape)
    has_wide_steps = any(context.is_wide(x) and x.value is None for x in node.operands)
    if has_wide_steps and node.op != SOFTMAX and context.uses_blocks:
        if _needs_blocks(node, context):
            return in_blocks(node, 1, context, evaluate)
        return _per_edge(node, context)
    return apply(node, [evaluate(x, context) for x in node.operands], context)


def _needs_blocks(node: Node, context: Context) -> bool:
    """If not, the context uses none from now on, and tensors of edges by channels are stored."""
    if numbers_in(node, context) < context.least_in_blocks:
        context.stop("the graph is so small that storing the messages is faster than recomputing")
    return context.uses_blocks


def _sums_last_dimensions(node: Node) -> bool:
    count = len(node.operands[0].shape)
    return bool(node.detail == tuple(range(count + 1 - len(node.detail), count + 1)))


def _reads_a_gather(root: Node) -> bool:
    """Through elementwise steps alone. Without a gather, torch's own kernels do as well."""

    def is_step(node: Node) -> bool:
        return node.value is None and (node.op in ELEMENTWISE or node.op in RESHAPES)

    return any(node.is_lazy_gather for node in walk(root, is_step))


def _generated(
    node: Node, reduction: str, into: int, context: Context, heads: int = 1, dtype: Any = None
) -> Tensor | None:
    """A matrix from a generated kernel, unless the expression or the back end allows none."""
    node = _with_softmax_spelled_out(node, context) if context.uses_blocks else node
    if not node.dtype.is_floating_point or not elementwise.fits_a_kernel(node, context):
        return None
    if not elementwise.has_steps(node) and node.op != GATHER:
        return None
    formula, inputs = elementwise.build(
        node, reduction, into, heads, partial(evaluate, context=context)
    )
    dtype, device = dtype or node.dtype, context.graph.device
    backend = generated.backend_for(formula, inputs, dtype, context.backend, device)
    if backend is None:
        return None
    context.ran.append("dot products" if reduction == HEAD else "generated kernel")
    call = generated.Call(formula, *layout(context.incidence(into)), dtype, backend)
    out = generated.run(call, *inputs)
    if reduction == HEAD and formula.heads > heads:
        return out.view(len(out), heads, -1).sum(2, dtype=dtype)
    return out


def _with_softmax_spelled_out(root: Node, context: Context) -> Node:
    """A softmax for each channel is too large to store, but its two statistics are by node."""
    new: dict[Node, Node] = {}
    for node in walk(root, lambda x: x.value is None and context.is_wide(x) and x.op != GATHER):
        if node.op == SOFTMAX and node.value is None and context.is_wide(node):
            new[node] = rewrite(node.detail.spelled_out, context)
        elif new and any(x in new for x in node.operands):
            new[node] = node.on(*(new.get(x, x) for x in node.operands))
    return new.get(root, root)


def _reduction(node: Node, context: Context) -> Tensor:
    how, (values,) = node.detail, node.operands
    if how.kind == "min":
        negate = FUNCTIONS["neg"].in_torch
        values = Node("neg", values.shape, values.dtype, (values,), negate)
    out = _reduce(rewrite(values, context), SUM if how.kind == SUM else MAX, how.side, context)
    out = with_rows(0 - out if how.kind == "min" else out, how.count)
    return cast(out + how.offset if how.offset else out, node.dtype)


def _reduce(node: Node, kind: str, into: int, context: Context) -> Tensor:
    def reduced(part: Node) -> Tensor:
        return _reduce(part, kind, into, context)

    inc = context.incidence(into)
    shape = (inc.num_targets, *node.shape)
    if node.value is not None:
        return _reduce_stored(node.value, kind, into, context)
    if node.op in RESHAPES:
        return reduced(node.operands[0]).reshape(shape)
    if node.op in ("cat", "stack") and all(x.dtype == node.dtype for x in node.operands):
        joined: Tensor = node.function(*map(reduced, node.operands))
        return joined
    out = _weighted_sum(node, into, context) if kind == SUM else None
    if out is None:
        out = _generated(node, kind, into, context)
    if out is not None:
        return out if out.shape == shape else out.view(shape)
    if kind == SUM and _commutes_with_a_sum(node):
        sums = [reduced(x) for x in node.operands if x.per_edge]
        return _after_the_sum(node, sums, into, context)
    if not (context.uses_blocks and context.is_wide(node)) or _is_beyond_blocks(node, into):
        return _reduce_stored(evaluate(node, context), kind, into, context)
    if _needs_blocks(node, context):
        return in_blocks(node, into, context, evaluate, lambda x, own: _reduce(x, kind, into, own))
    return reduced(node)


def _is_beyond_blocks(node: Node, into: int) -> bool:
    return node.op == GATHER or (node.op == SOFTMAX and node.detail.side != into)


def _reduce_stored(values: Tensor, kind: str, into: int, context: Context) -> Tensor:
    rows, inc = values.reshape(len(values), values.shape[1:].numel()), context.incidence(into)
    formula = Formula((EDGE,), (), kind, 1, rows.shape[1])
    backend = generated.backend_for(formula, [rows], rows.dtype, context.backend, rows.device)
    if backend is None:
        return generated.scatter(values, context.graph.edge_index[into], inc.num_targets, kind)
    out = generated.run(generated.Call(formula, *layout(inc), rows.dtype, backend), rows)
    return out.view(len(out), *values.shape[1:])


def _commutes_with_a_sum(node: Node) -> bool:
    if node.op in ("add", "sub"):
        return all(x.per_edge and x.dtype.is_floating_point for x in node.operands)
    is_additive = node.op in ("linear", "sum", "mean", "getitem", "permute")
    return is_additive and node.operands[0].dtype.is_floating_point


def _after_the_sum(node: Node, sums: list[Tensor], into: int, context: Context) -> Tensor:
    """Each edge would have added a linear layer's bias, so a node without edges gets none."""
    if node.op != "linear":
        return apply(node, sums, context)
    weight, *bias = (x.value for x in node.operands[1:])
    out = apply(node, [*sums, weight], context)
    if not bias:
        return out
    degrees = context.graph.degrees(context.size(), into).view(-1, *[1] * len(node.shape))
    return torch.addcmul(out, degrees.to(out.dtype), cast(bias[0], out.dtype))


def _weighted_sum(node: Node, into: int, context: Context) -> Tensor | None:
    """A weight for each edge and head, times a gather from the sources."""
    if node.op != "mul":
        return None
    for weight, value in (node.operands, node.operands[::-1]):
        is_gather = value.is_lazy_gather and value.detail != into
        if not (is_gather and value.shape == node.shape and value.dtype.is_floating_point):
            continue
        if not weight.per_edge or context.is_wide(weight) or not weight.dtype.is_floating_point:
            continue
        if not elementwise.is_per_head(weight.shape, node.shape):
            continue
        table, heads = evaluate(value.operands[0], context), weight.width
        table = cast(table, node.dtype).reshape(len(table), heads, node.width // heads)
        while weight.op in RESHAPES and weight.value is None:
            weight = weight.operands[0]
        inc = context.incidence(into)
        if weight.op == SOFTMAX and weight.value is None and weight.detail.side == into:
            context.ran.append("attend")
            scores = _scores(weight.operands[0], into, heads, context)
            return ops.attend(table, inc=inc, **scores, backend=context.backend)
        context.ran.append("spmm")
        weights = evaluate(weight, context).reshape(-1, heads)
        return ops.spmm(table, weights, inc, backend=context.backend)
    return None


def _scores(logit: Node, into: int, heads: int, context: Context) -> dict[str, Any]:
    """The arguments of ``attend``, which computes GAT's logits by itself."""
    pair, slope = logit, 1.0
    if logit.op == "leaky_relu" and logit.value is None:
        pair, slope = logit.operands[0], logit.operands[1].value
    terms = pair.operands if pair.op == "add" and pair.value is None else (pair,)
    gathers = [x for x in terms if x.is_lazy_gather and x.shape == logit.shape]
    if len({x.detail for x in gathers if x.dtype.is_floating_point}) < len(terms):
        return {"source_score": None, "edge_score": evaluate(logit, context).reshape(-1, heads)}
    tables = {x.detail: evaluate(x.operands[0], context).reshape(-1, heads) for x in terms}
    source, target = tables.get(1 - into), tables.get(into)
    return {"source_score": source, "target_score": target, "negative_slope": slope}

"""Moving work from the edges to the nodes, which are fewer, without losing precision."""

from functools import partial, reduce
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.fusion import by_type
from pyg_stc.fusion.context import TraceContext
from pyg_stc.fusion.expression import (
    ELEMENTWISE,
    VIEWS,
    Node,
    Op,
    base_of,
    existing,
    gather,
    row_wise,
    walk,
)
from pyg_stc.fusion.precision import type_for_splitting
from pyg_stc.ops.dtypes import cast, sum_type

_SAFE = "safe"  # marks a table whose rows without an edge are copies of a row with one
# These map a sum to the sum of their results. A linear layer's bias is added once.
ADDITIVE = frozenset({"linear", "sum", "mean"})


def rewrite(root: Node, context: TraceContext) -> Node:
    """An expression with the same value, in which as much as possible is a gather."""
    done = context.rewritten

    def is_open(node: Node) -> bool:
        return node not in done and node.value is None and node.op not in (Op.GATHER, Op.REDUCE)

    for node in walk(root, is_open):
        if is_open(node):
            result = _apply_rules(node.on(*(done.get(x, x) for x in node.operands)), context)
            done[node] = done[result] = result
            base_of(result).is_shared |= node.is_shared
    return done.get(root, root)


def _apply_rules(node: Node, context: TraceContext) -> Node:
    edgewise = [x for x in node.operands if x.per_edge]
    if node.op == Op.SOFTMAX or not edgewise:
        return node
    if all(_is_gather(x) and x.detail == edgewise[0].detail for x in edgewise):
        return _on_nodes(node, context)
    if _is_pair(node) and (joined := by_type.from_one_table(node, context)) is not None:
        return joined
    first = node.operands[0]
    if first.op == "cat" and first.value is None and first.detail == len(first.shape):
        if node.op == "linear" and node.dtype.is_floating_point:
            return _linear_by_part(node, context)
        if node.op == "getitem" and node.detail:  # it leaves the last dimension whole
            parts = [rewritten(context, node.op, node.function, x) for x in first.operands]
            return rewritten(context, "cat", _cat, *parts, detail=len(node.shape))
    if (
        node.op == "matmul"
        and _is_gather(node.operands[1])
        and by_type.has_few_matrices(node, context)
    ):
        (table,), index = node.operands[1].operands, context.graph.indices[node.operands[1].detail]
        operands = first, existing(Op.STORED, index), table
        context.has_moved_work = True
        return rewritten(context, "matmul by type", by_type.matmul, *operands)
    if node.op in ("getitem", "permute", "reshape") and _is_pair(first):
        views = [rewritten(context, node.op, node.function, x) for x in first.operands]
        return rewritten(context, first.op, first.function, *views)
    if node.op in ADDITIVE and _is_pair(first) and (dtype := _splits(first, node, context)):
        moved = [(term, *node.operands[1:2]) for term in _terms(first, context)]
        return _total(_on_terms(node, moved, dtype, context), node, context)
    if node.op in ("cat", "stack") and all(_is_pair(x) and x.dtype == node.dtype for x in edgewise):
        if len({y.detail for x in edgewise for y in x.operands}) > 2:
            return node
        sides = zip(*(_terms(x, context) for x in edgewise), strict=True)
        return _total(
            [rewritten(context, node.op, node.function, *x) for x in sides], node, context
        )
    return node


def rewritten(context: TraceContext, op: str, function: Any, *of: Node, detail: Any = None) -> Node:
    """A new row-wise operation, to which the rules have been applied."""
    node = row_wise(op, function, *of, device=context.graph.device, detail=detail)
    return _apply_rules(node, context)


def _cat(*parts: Tensor) -> Tensor:
    return torch.cat(parts, -1)


def _is_gather(node: Node) -> bool:
    return node.is_lazy_gather and node.operands[0].op == Op.CONSTANT


def _is_pair(node: Node) -> bool:
    """Whether it is the sum or difference of gathers from two sides."""
    is_lazy_sum = node.op in ("add", "sub") and node.value is None
    fits = (_is_gather(x) and x.shape == node.shape for x in node.operands)
    return is_lazy_sum and all(fits) and all(x.dtype.is_floating_point for x in node.operands)


def _on_nodes(node: Node, context: TraceContext) -> Node:
    """A row-wise operation on one side's gathers runs on their tables."""
    first = next(x for x in node.operands if x.per_edge)
    if node.op in VIEWS:
        (table,) = first.operands
        view = existing(Op.CONSTANT, node.function(table.value), table.detail)
        view.is_borrowed = table.is_borrowed
        return gather(view, first.detail)
    context.has_moved_work |= node.op not in ELEMENTWISE
    # Without gradients, a function of floats may give a row that no edge reads any value.
    has_integers = any(x.per_edge and not x.dtype.is_floating_point for x in node.operands)
    mark = _SAFE if context.modes.grad or has_integers else None
    table_of = _safe_table if mark else lambda x, _: x.operands[0].value
    if mark and node.op == "linear" and _is_finite_where_unused(first, context):
        mark, table_of = None, lambda x, _: x.operands[0].to_keep(True)  # its slopes are constant
    values = [table_of(x, context) if x.per_edge else x.value for x in node.operands]
    return gather(existing(Op.CONSTANT, node.function(*values), mark), first.detail)


def _is_finite_where_unused(node: Node, context: TraceContext) -> bool:
    if not context.graph.can_read or node.operands[0].detail == _SAFE or context.modes.autocast:
        return False
    unused = context.graph.unused_nodes(node.detail)
    return bool(node.operands[0].value.detach().index_select(0, unused).isfinite().all())


def _safe_table(node: Node, context: TraceContext) -> Any:
    """A row that no edge gathers may hold anything, and zero times an infinite slope is NaN."""
    (table,), side, graph = node.operands, node.detail, context.graph
    if table.detail == _SAFE or not len(unused := graph.unused_nodes(side)):
        return table.to_keep(context.modes.grad)
    used = table.value.detach().index_select(0, graph.indices[side][:1])
    if unused.dtype == torch.bool:
        return torch.where(unused.view(-1, *[1] * len(node.shape)), used, table.value)
    return table.value.index_put((unused,), used)


def _terms(pair: Node, context: TraceContext) -> list[Node]:
    """The gathers that add up to a pair, in the order of their sides."""
    first, second = pair.operands
    second = rewritten(context, "neg", torch.neg, second) if pair.op == "sub" else second
    return sorted([first, second], key=lambda x: x.detail)


def _splits(pair: Node, user: Node, context: TraceContext) -> torch.dtype | None:
    """The type in which ``user`` can run on a pair's two tables, if there is one."""
    if not context.graph.can_read:
        return None
    with torch.no_grad():
        tables = [_safe_table(x, context) for x in pair.operands]
    indices = [context.graph.indices[x.detail] for x in pair.operands]
    return type_for_splitting(pair.function, tables, indices, user.dtype)


def _on_terms(
    node: Node, moved: list[tuple[Node, ...]], dtype: torch.dtype, context: TraceContext
) -> list[Node]:
    """An additive operation on each gather, with its weight if it has one, and one bias in all."""
    # A weight is cast once, since its terms' gradients cancel as the terms do.
    weights = {x: existing(Op.CONSTANT, cast(x.value, dtype)) for _, *own in moved for x in own}
    function = context.unrounded(F.linear if weights else node.function, dtype)
    operands = [[term, *map(weights.__getitem__, own)] for term, *own in moved]
    operands[0] += node.operands[2:]
    return [rewritten(context, node.op, function, *own) for own in operands]


def _total(terms: list[Node], whole: Node, context: TraceContext) -> Node:
    """Their sum, which only at the end is rounded to the type of ``whole``."""
    dtype, add_up = whole.dtype, partial(rewritten, context, "add", torch.add)
    read = sorted({x.detail for x in terms if _is_gather(x)})
    sides = [[x for x in terms if _is_gather(x) and x.detail == side] for side in read]
    total, *rest = [reduce(add_up, x) for x in sides] + [x for x in terms if not _is_gather(x)]
    if not rest:
        return rewritten(context, "cast", lambda rows: cast(rows, dtype), total)
    for term in rest:
        add = (lambda a, b: cast(a + b, dtype)) if term is rest[-1] else torch.add
        total = row_wise("add", add, total, term, device=context.graph.device)
    return total


def _to_save(part: Node, context: TraceContext) -> Node:
    """PyG saves only the concatenation for backward, so the caller may edit a part of it."""
    return existing(Op.STORED, part.to_keep(context.modes.grad)) if part.is_borrowed else part


def _linear_by_part(node: Node, context: TraceContext) -> Node:
    """A linear layer on a concatenation is the sum of one on each part, with its own columns."""
    joined, weight = node.operands[:2]
    ends = list(accumulate(part.shape[-1] for part in joined.operands))
    columns = [existing(Op.CONSTANT, x) for x in weight.value.tensor_split(ends[:-1], -1)]
    dtype, moved, rest = sum_type(node.dtype), list[tuple[Node, ...]](), []
    for part, own in zip(joined.operands, columns, strict=True):
        if _is_gather(part):
            moved.append((part, own))
        elif _is_pair(part) and (needed := _splits(part, node, context)):
            moved += [(term, own) for term in _terms(part, context)]
            dtype = torch.promote_types(dtype, needed)
        else:
            rest.append((part, own.value))
    if not moved:
        return node
    terms = _on_terms(node, moved, dtype, context)
    if len(rest) == 1 and rest[0][0].shape == (1,) and rest[0][0].dtype == node.dtype == dtype:
        [(distance, column)] = rest  # its product with one column needs no tensor of its own
        terms.append(
            rewritten(
                context,
                "mul",
                torch.mul,
                _to_save(distance, context),
                existing(Op.CONSTANT, column[:, 0]),
            )
        )
    elif rest:
        parts, weights = zip(*rest, strict=True)
        rows = (
            rewritten(context, "cat", _cat, *parts, detail=joined.detail) if rest[1:] else parts[0]
        )
        linear = context.unrounded(F.linear, sum_type(node.dtype))
        operands = _to_save(rows, context), existing(Op.CONSTANT, _cat(*weights))
        terms.append(row_wise("linear", linear, *operands, device=context.graph.device))
    return _total(terms, node, context)

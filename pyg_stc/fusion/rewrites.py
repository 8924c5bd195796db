"""Moving work from the edges to the nodes, which are fewer."""

from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.fusion.context import Context
from pyg_stc.fusion.expression import (
    CONSTANT,
    GATHER,
    REDUCE,
    SOFTMAX,
    VIEWS,
    Node,
    existing,
    gather,
    row_wise,
    walk,
)
from pyg_stc.ops.formulas.functions import FUNCTIONS

_SAFE = "safe"  # marks a table whose rows without an edge are copies of a row with one
# These map a sum to the sum of their results. A linear layer's bias is added once.
_ADDITIVE = frozenset({"linear", "sum", "mean"})


def rewrite(root: Node, context: Context) -> Node:
    """An expression with the same value, in which as much as possible is a gather."""
    done = context.rewritten

    def is_open(node: Node) -> bool:
        return node not in done and node.value is None and node.op not in (GATHER, REDUCE)

    for node in walk(root, is_open):
        if is_open(node):
            result = _apply_rules(node.on(*(done.get(x, x) for x in node.operands)), context)
            done[node] = done[result] = result
    return done.get(root, root)


def _apply_rules(node: Node, context: Context) -> Node:
    edgewise = [x for x in node.operands if x.per_edge]
    if node.op == SOFTMAX or not edgewise:
        return node
    if all(_is_gather(x) and x.detail == edgewise[0].detail for x in edgewise):
        return _on_nodes(node, context)
    first = node.operands[0]
    if first.op == "cat" and first.value is None and first.detail == len(first.shape):
        if node.op == "linear" and any(_is_sum_of_gathers(x) for x in first.operands):
            return _linear_by_part(node, context)
        if node.op == "getitem" and node.detail:  # it leaves the last dimension whole
            parts = [_new(context, node.op, node.function, x) for x in first.operands]
            return _new(context, "cat", _cat, *parts, detail=len(node.shape))
    if node.op in ("getitem", "permute", "reshape") and _is_sum_of_gathers(first):
        views = [_apply_rules(node.on(x), context) for x in first.operands]
        return _elementwise(context, first.op, *views)
    if node.op in _ADDITIVE and _is_sum_of_gathers(first):
        return _by_side(node, context)
    if node.op in ("cat", "stack") and all(x.op == "add" for x in node.operands):
        return _by_side(node, context) if all(map(_is_sum_of_gathers, node.operands)) else node
    return node


def _new(context: Context, op: str, function: Any, *operands: Node, detail: Any = None) -> Node:
    node = row_wise(op, function, *operands, device=context.graph.device, detail=detail)
    return _apply_rules(node, context)


def _cat(*parts: Tensor) -> Tensor:
    return torch.cat(parts, -1)


def _elementwise(context: Context, name: str, *operands: Node) -> Node:
    return _new(context, name, FUNCTIONS[name].in_torch, *operands)


def _is_gather(node: Node) -> bool:
    return node.is_lazy_gather and node.operands[0].op == CONSTANT


def _on_nodes(node: Node, context: Context) -> Node:
    """A row-wise operation on one side's gathers runs on their tables."""
    gathers = [x for x in node.operands if x.per_edge]
    is_view = node.op in VIEWS
    values = [
        x.value if not x.per_edge else x.operands[0].value if is_view else _safe_table(x, context)
        for x in node.operands
    ]
    mark = gathers[0].operands[0].detail if is_view else _SAFE
    return gather(existing(CONSTANT, node.function(*values), mark), gathers[0].detail)


def _safe_table(node: Node, context: Context) -> Tensor:
    """A row that no edge gathers may hold anything, and zero times an infinite slope is NaN."""
    (table,), side = node.operands, node.detail
    rows: Tensor = table.value
    if table.detail == _SAFE or (not context.modes.grad and rows.is_floating_point()):
        return rows
    unused = context.graph.unused_nodes(context.size(), side)
    return rows.index_put((unused,), _a_used_row(node, context)) if len(unused) else rows


def _a_used_row(node: Node, context: Context) -> Tensor:
    table: Tensor = node.operands[0].value
    return table.detach().index_select(0, context.graph.edge_index[node.detail, :1])


def _is_sum_of_gathers(node: Node) -> bool:
    if node.op not in ("add", "sub", "neg") or node.value is not None:
        return _is_gather(node) and node.dtype.is_floating_point
    return all(
        x.per_edge and (x.shape, x.dtype) == (node.shape, node.dtype) and _is_sum_of_gathers(x)
        for x in node.operands
    )


def _terms(node: Node, context: Context) -> list[Node]:
    """Gathers that add up to a sum of gathers."""
    if node.op == GATHER:
        return [node]
    parts = [_terms(x, context) for x in node.operands]
    if node.op == "sub" and all(x.op == GATHER for x in node.operands):
        # Far from the origin, rounding in W x_j - W x_i would swallow a small difference.
        centre = _a_used_row(node.operands[0], context).nan_to_num(0.0, 0.0, 0.0)
        parts = [[_elementwise(context, "sub", x, existing(CONSTANT, centre))] for (x,) in parts]
    if node.op != "add":
        parts[-1] = [_elementwise(context, "neg", x) for x in parts[-1]]
    return _merged([term for part in parts for term in part], context)


def _merged(terms: list[Node], context: Context) -> list[Node]:
    """Those that are gathers become one for each side, and come first in the sides' order."""
    by_side: dict[int, Node] = {}
    for term in filter(_is_gather, terms):
        other = by_side.get(term.detail)
        by_side[term.detail] = term if other is None else _elementwise(context, "add", other, term)
    return [by_side[side] for side in sorted(by_side)] + [x for x in terms if not _is_gather(x)]


def _total(terms: list[Node], context: Context) -> Node:
    total, *rest = _merged(terms, context)
    for term in rest:
        operands = (total, term)
        total = row_wise("add", FUNCTIONS["add"].in_torch, *operands, device=context.graph.device)
    return total


def _by_side(node: Node, context: Context) -> Node:
    """An additive operation on sums of gathers runs on each side's table."""
    sums = [_terms(x, context) for x in node.operands if x.per_edge]
    shared = [x for x in node.operands if not x.per_edge]
    results = []
    for position, terms in enumerate(zip(*sums, strict=True)):
        without_bias = shared[:1] if position and node.op == "linear" else shared
        results.append(_on_nodes(node.on(*terms, *without_bias), context))
    return _total(results, context)


def _linear_by_part(node: Node, context: Context) -> Node:
    """A linear layer on a concatenation is the sum of one on each part, with its own columns."""
    joined, weight, *bias = node.operands
    if any(part.dtype != joined.dtype for part in joined.operands) and not context.modes.autocast:
        return node
    ends = list(accumulate(part.shape[-1] for part in joined.operands))
    terms: list[Node] = []
    rest = []
    for part, columns in zip(
        joined.operands, weight.value.tensor_split(ends[:-1], -1), strict=True
    ):
        if not _is_sum_of_gathers(part):
            rest.append((part, columns))
            continue
        for term in _terms(part, context):
            operands = (term, existing(CONSTANT, columns), *([] if terms else bias))
            terms.append(_new(context, "linear", F.linear, *operands))
    if rest:
        parts, weights = zip(*rest, strict=True)
        rows = _new(context, "cat", _cat, *parts, detail=joined.detail) if rest[1:] else parts[0]
        columns = existing(CONSTANT, _cat(*weights))
        terms.append(row_wise("linear", F.linear, rows, columns, device=context.graph.device))
    return _total(terms, context)

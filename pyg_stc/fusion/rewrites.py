"""Moving work from the edges to the nodes, which are fewer, without losing precision."""

from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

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
_ADDITIVE = frozenset({"linear", "sum", "mean"})
_FULL_TYPES = (torch.float32, torch.float64)
_EDGES_A_ROW = 8  # with fewer, a table costs as much as its gather
_EDGES_A_MATRIX = 32  # with fewer, a product for each matrix costs more than copying the matrices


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


def commutes_with_a_sum(node: Node) -> bool:
    """Terms may cancel, so they are summed apart only if PyG too rounds one of them by itself."""
    if node.op in ("add", "sub"):
        are_floats = all(x.per_edge and x.dtype.is_floating_point for x in node.operands)
        return are_floats and _ends_in_linear(node)
    is_additive = node.op in (*_ADDITIVE, "getitem", "permute")
    return is_additive and node.operands[0].dtype.is_floating_point


def with_factor_inside(node: Node, context: TraceContext) -> Node:
    """``(m W + b) s`` as ``(m s) W + b s``, so that ``W`` can wait until the edges are summed."""
    if not (_is_scaled(node) and _ends_in_linear(node)):
        return node
    inner, factor = _without_factor(node)

    def scaled(rows: Node) -> Node:
        return _new(context, node.op, node.function, rows, factor)

    if inner.op in ("add", "sub") and all(x.shape == node.shape for x in inner.operands):
        return _new(context, inner.op, inner.function, *map(scaled, inner.operands))
    if inner.op != "linear":
        inside = with_factor_inside(inner, context)
        return node if inside is inner else with_factor_inside(scaled(inside), context)
    rows, weight, *bias = inner.operands
    product = _new(context, "linear", inner.function, scaled(rows), weight)
    if not bias:
        return product
    if not factor.per_edge:
        bias = [existing(Op.CONSTANT, node.function(bias[0].value, factor.value))]
        return replace(
            product, operands=(*product.operands, *bias), requires_grad=node.requires_grad
        )
    return _new(context, "add", torch.add, product, _shares_of(bias[0], node, context))


def _shares_of(bias: Node, scaled: Node, context: TraceContext) -> Node:
    """The bias times each edge's factor, as a linear layer, which can wait as well."""
    factor = _without_factor(scaled)[1]
    if scaled.op == "div":
        factor = _new(context, "reciprocal", torch.reciprocal, factor)
    shares = _new(context, "expand", lambda rows: rows.expand(-1, *scaled.shape[:-1], 1), factor)
    return _new(context, "linear", F.linear, shares, existing(Op.CONSTANT, bias.value[:, None]))


def _without_factor(node: Node) -> tuple[Node, Node]:
    first, second = node.operands
    is_second = node.op == "mul" and second.per_edge and second.shape == node.shape
    return (second, first) if is_second else (first, second)


def _is_scaled(node: Node) -> bool:
    """Whether it is rows of float32 or wider, times a number for each row."""
    if node.op not in ("mul", "div") or node.value is not None or node.dtype not in _FULL_TYPES:
        return False
    inner, factor = _without_factor(node)
    fits = inner.per_edge and inner.shape == node.shape and inner.value is None
    has_one_type = {x.dtype for x in (inner, factor, *inner.operands)} <= {node.dtype, None}
    is_number = factor.shape[-1:] == (1,) if factor.per_edge else factor.width == 1
    return fits and has_one_type and is_number and node.shape[-1:] > (1,)


def _ends_in_linear(root: Node) -> bool:
    def enters(node: Node) -> bool:
        return node.value is None and (node.op in VIEWS | {"add", "sub"} or _is_scaled(node))

    terms = [x for x in walk(root, enters) if x.op == "linear" and x.value is None]
    return any(x.shape[-1] > 1 or x.shape == root.shape for x in terms)


def _apply_rules(node: Node, context: TraceContext) -> Node:
    edgewise = [x for x in node.operands if x.per_edge]
    if node.op == Op.SOFTMAX or not edgewise:
        return node
    if all(_is_gather(x) and x.detail == edgewise[0].detail for x in edgewise):
        return _on_nodes(node, context)
    if _is_pair(node) and (joined := _from_one_table(node, context)) is not None:
        return joined
    first = node.operands[0]
    if first.op == "cat" and first.value is None and first.detail == len(first.shape):
        if node.op == "linear" and node.dtype.is_floating_point:
            return _linear_by_part(node, context)
        if node.op == "getitem" and node.detail:  # it leaves the last dimension whole
            parts = [_new(context, node.op, node.function, x) for x in first.operands]
            return _new(context, "cat", _cat, *parts, detail=len(node.shape))
    if node.op == "matmul" and _has_a_matrix_by_type(node, context):
        (table,), index = node.operands[1].operands, context.graph.indices[node.operands[1].detail]
        operands = first, existing(Op.STORED, index), table
        context.has_moved_work = True
        return _new(context, "matmul by type", _matmul_by_type, *operands)
    if node.op in ("getitem", "permute", "reshape") and _is_pair(first):
        views = [_new(context, node.op, node.function, x) for x in first.operands]
        return _new(context, first.op, first.function, *views)
    if node.op in _ADDITIVE and _is_pair(first) and (dtype := _splits(first, node, context)):
        moved = [(term, *node.operands[1:2]) for term in _terms(first, context)]
        return _total(_on_terms(node, moved, dtype, context), node, context)
    if node.op in ("cat", "stack") and all(_is_pair(x) and x.dtype == node.dtype for x in edgewise):
        if len({y.detail for x in edgewise for y in x.operands}) > 2:
            return node
        sides = zip(*(_terms(x, context) for x in edgewise), strict=True)
        return _total([_new(context, node.op, node.function, *x) for x in sides], node, context)
    return node


def _new(context: TraceContext, op: str, function: Any, *of: Node, detail: Any = None) -> Node:
    node = row_wise(op, function, *of, device=context.graph.device, detail=detail)
    return _apply_rules(node, context)


def _cat(*parts: Tensor) -> Tensor:
    return torch.cat(parts, -1)


def _from_one_table(pair: Node, context: TraceContext) -> Node | None:
    """Two small tables, as of a bond's type and its ring, as one with a row for each two rows."""
    graph, sides = context.graph, [x.detail for x in pair.operands]
    first, second = (x.operands[0].value for x in pair.operands)
    is_small = _EDGES_A_ROW * len(first) * len(second) <= graph.num_edges
    side = graph.side_of_pairs(*sides) if is_small and graph.can_read else None
    if side is None:
        return None
    return gather(existing(Op.CONSTANT, pair.function(first[:, None], second).flatten(0, 1)), side)


def _has_a_matrix_by_type(product: Node, context: TraceContext) -> bool:
    rows, matrices = product.operands
    if not (rows.per_edge and _is_gather(matrices) and len(matrices.shape) == 2):
        return False
    graph = context.graph
    is_few = context.is_forced or _EDGES_A_MATRIX * graph.count(matrices.detail) <= graph.num_edges
    is_plain = not (context.modes.autocast or matrices.operands[0].is_borrowed)
    return graph.can_read and is_few and is_plain


def _matmul_by_type(rows: Tensor, types: Tensor, matrices: Tensor) -> Tensor:
    """``rows @ matrices[types]``, with one product for each type."""
    order, counts = types.argsort(stable=True), types.bincount(minlength=len(matrices)).tolist()
    parts = rows.index_select(0, order).split(counts)
    products = torch.cat([x @ matrix for x, matrix in zip(parts, matrices, strict=True)])
    return torch.empty_like(products).index_copy_(0, order, products)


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
    second = _new(context, "neg", torch.neg, second) if pair.op == "sub" else second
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
    return [_new(context, node.op, function, *own) for own in operands]


def _total(terms: list[Node], whole: Node, context: TraceContext) -> Node:
    """Their sum, which only at the end is rounded to the type of ``whole``."""
    dtype, add_up = whole.dtype, partial(_new, context, "add", torch.add)
    read = sorted({x.detail for x in terms if _is_gather(x)})
    sides = [[x for x in terms if _is_gather(x) and x.detail == side] for side in read]
    total, *rest = [reduce(add_up, x) for x in sides] + [x for x in terms if not _is_gather(x)]
    if not rest:
        return _new(context, "cast", lambda rows: cast(rows, dtype), total)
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
            _new(
                context,
                "mul",
                torch.mul,
                _to_save(distance, context),
                existing(Op.CONSTANT, column[:, 0]),
            )
        )
    elif rest:
        parts, weights = zip(*rest, strict=True)
        rows = _new(context, "cat", _cat, *parts, detail=joined.detail) if rest[1:] else parts[0]
        linear = context.unrounded(F.linear, sum_type(node.dtype))
        operands = _to_save(rows, context), existing(Op.CONSTANT, _cat(*weights))
        terms.append(row_wise("linear", linear, *operands, device=context.graph.device))
    return _total(terms, node, context)

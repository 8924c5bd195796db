"""Linear maps that can wait until the edges are summed, and then run on the nodes."""

from dataclasses import replace

import torch
import torch.nn.functional as F

from pyg_stc.fusion.context import TraceContext
from pyg_stc.fusion.expression import VIEWS, Node, Op, existing, walk
from pyg_stc.fusion.rewrites import ADDITIVE, rewritten

_FULL_TYPES = (torch.float32, torch.float64)


def commutes_with_a_sum(node: Node) -> bool:
    """Terms may cancel, so they are summed apart only if PyG too rounds one of them by itself."""
    if node.op in ("add", "sub"):
        are_floats = all(x.per_edge and x.dtype.is_floating_point for x in node.operands)
        return are_floats and _ends_in_linear(node)
    is_additive = node.op in (*ADDITIVE, "getitem", "permute")
    return is_additive and node.operands[0].dtype.is_floating_point


def with_factor_inside(node: Node, context: TraceContext) -> Node:
    """``(m W + b) s`` as ``(m s) W + b s``, so that ``W`` can wait until the edges are summed."""
    if not (_is_scaled(node) and _ends_in_linear(node)):
        return node
    inner, factor = _without_factor(node)

    def scaled(rows: Node) -> Node:
        return rewritten(context, node.op, node.function, rows, factor)

    if inner.op in ("add", "sub") and all(x.shape == node.shape for x in inner.operands):
        return rewritten(context, inner.op, inner.function, *map(scaled, inner.operands))
    if inner.op != "linear":
        inside = with_factor_inside(inner, context)
        return node if inside is inner else with_factor_inside(scaled(inside), context)
    rows, weight, *bias = inner.operands
    product = rewritten(context, "linear", inner.function, scaled(rows), weight)
    if not bias:
        return product
    if not factor.per_edge:
        bias = [existing(Op.CONSTANT, node.function(bias[0].value, factor.value))]
        return replace(
            product, operands=(*product.operands, *bias), requires_grad=node.requires_grad
        )
    return rewritten(context, "add", torch.add, product, _shares_of(bias[0], node, context))


def _shares_of(bias: Node, scaled: Node, context: TraceContext) -> Node:
    """The bias times each edge's factor, as a linear layer, which can wait as well."""
    factor = _without_factor(scaled)[1]
    if scaled.op == "div":
        factor = rewritten(context, "reciprocal", torch.reciprocal, factor)
    shares = rewritten(
        context, "expand", lambda rows: rows.expand(-1, *scaled.shape[:-1], 1), factor
    )
    return rewritten(
        context, "linear", F.linear, shares, existing(Op.CONSTANT, bias.value[:, None])
    )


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

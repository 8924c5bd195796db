"""Recognising PyG's ``scatter`` and ``softmax`` in the torch calls that they are made of."""

from dataclasses import replace
from typing import Any

from pyg_stc.fusion.context import TraceContext
from pyg_stc.fusion.expression import (
    Node,
    Op,
    Reduction,
    SoftmaxOf,
    base_of,
    existing,
    require,
    side_of,
    with_rows,
)
from pyg_stc.fusion.recording import functions_named

_KINDS = {"sum": "sum", "amax": "max", "amin": "min"}
SCATTERS = {
    function: name
    for name in ("scatter_add", "scatter_reduce", "index_add")
    for function in functions_named(f"{name} {name}_")
}
_LARGEST_OFFSET = 1e-15  # PyG adds 1e-16 to a softmax's total, which is at least 1


def scatter(
    name: str, out: Any, dim: int, index: Any, values: Node, context: TraceContext, settings: Any
) -> Node:
    """What a scatter of this name adds to ``out``, or for a maximum or minimum puts there."""
    kind = "sum"
    if name == "scatter_reduce":
        kind = _KINDS.get(str(settings.pop("reduce", None)), "")
        require(kind and settings.pop("include_self", True) is (kind == "sum"))
    side, shape, axis = side_of(index), tuple(out.shape), values.axis
    require(not settings and type(dim) is int and dim in (axis, axis - len(shape)))
    require(len(shape) > axis and shape[:axis] + shape[axis + 1 :] == values.shape)
    shape = (shape[axis], *values.shape)
    require((index.shape, index.axis) == (((), 0) if name == "index_add" else (values.shape, axis)))
    require(out.dtype == values.dtype and out.dtype.is_floating_point and values.width)
    require(side is not None and context.graph.takes_count(side, shape[0]))
    assert side is not None
    how = Reduction(kind, side, shape[0])
    return Node(
        Op.REDUCE, shape, values.dtype, (values,), None, how, per_edge=False,
        requires_grad=values.requires_grad, depth=values.depth,
    )  # fmt: skip


def may_be_in_a_softmax(node: Node) -> bool:
    """Whether a reduction is a softmax's peak or total, which then need not be computed."""
    return not node.operands[0].axis and (_peak_of(node) or _total_of(node)) is not None


def with_offset(node: Node, offset: Any) -> Node:
    require(node.op == Op.REDUCE and type(offset) is float and not node.detail.offset)
    return replace(node, detail=replace(node.detail, offset=offset), value=None)


def with_count(table: Node, count: Any) -> Node:
    """A table with so many rows. Those that it gains or loses belong to no edge."""
    if table.shape[0] == count:
        return table
    if table.op != Op.REDUCE:
        resized = existing(table.op, with_rows(table.value, count))
        return replace(resized, is_borrowed=table.is_borrowed)
    detail = replace(table.detail, count=count)
    return replace(table, shape=(count, *table.shape[1:]), detail=detail, value=None)


def as_softmax(node: Node) -> Node:
    """``exp(x - peak) / total`` as one operation, and any other node as it is."""
    if node.op != "div" or node.operands[1].op != Op.GATHER:
        return node
    shares, gathered = node.operands
    (total,) = gathered.operands
    logit = _total_of(total)
    if logit is None or total.operands[0] is not shares or gathered.detail != total.detail.side:
        return node
    if abs(total.detail.offset) > _LARGEST_OFFSET:
        return node
    base_of(logit).is_shared = True  # if the softmax is spelled out
    return replace(node, op=Op.SOFTMAX, operands=(logit,), detail=SoftmaxOf(gathered.detail, node))


def _peak_of(node: Node) -> Node | None:
    if node.op == Op.REDUCE and node.detail.kind == "max" and node.operands[0].op == "detach":
        return node.operands[0].operands[0]
    return None


def _total_of(node: Node) -> Node | None:
    """The logits, if this is the sum of ``exp(logits - their peak)``."""
    if node.op != Op.REDUCE or node.detail.kind != "sum" or node.operands[0].op != "exp":
        return None
    (shifted,) = node.operands[0].operands
    if shifted.op != "sub" or shifted.operands[1].op != Op.GATHER:
        return None
    logit, gathered = shifted.operands
    (peak,) = gathered.operands
    is_own_peak = _peak_of(peak) is logit and peak.detail.side == gathered.detail
    return logit if is_own_peak and gathered.detail == node.detail.side else None

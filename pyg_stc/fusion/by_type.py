"""Small tables that are read by an edge's type."""

import torch
from torch import Tensor

from pyg_stc.fusion.context import TraceContext
from pyg_stc.fusion.expression import Node, Op, existing, gather

_EDGES_A_ROW = 8  # with fewer, a table costs as much as its gather
_EDGES_A_MATRIX = 32  # with fewer, a product for each matrix costs more than copying the matrices


def from_one_table(pair: Node, context: TraceContext) -> Node | None:
    """Two small tables, as of a bond's type and its ring, as one with a row for each two rows."""
    graph, sides = context.graph, [x.detail for x in pair.operands]
    first, second = (x.operands[0].value for x in pair.operands)
    is_small = _EDGES_A_ROW * len(first) * len(second) <= graph.num_edges
    side = graph.side_of_pairs(*sides) if is_small and graph.can_read else None
    if side is None:
        return None
    return gather(existing(Op.CONSTANT, pair.function(first[:, None], second).flatten(0, 1)), side)


def has_few_matrices(product: Node, context: TraceContext) -> bool:
    """Whether a product of rows with gathered matrices is faster type by type."""
    rows, matrices = product.operands
    if not (rows.per_edge and len(matrices.shape) == 2):
        return False
    graph = context.graph
    is_few = context.is_forced or _EDGES_A_MATRIX * graph.count(matrices.detail) <= graph.num_edges
    is_plain = not (context.modes.autocast or matrices.operands[0].is_borrowed)
    return graph.can_read and is_few and is_plain


def matmul(rows: Tensor, types: Tensor, matrices: Tensor) -> Tensor:
    """``rows @ matrices[types]``, with one product for each type."""
    order, counts = types.argsort(stable=True), types.bincount(minlength=len(matrices)).tolist()
    parts = rows.index_select(0, order).split(counts)
    products = torch.cat([x @ matrix for x, matrix in zip(parts, matrices, strict=True)])
    return torch.empty_like(products).index_copy_(0, order, products)

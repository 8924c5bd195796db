"""Running any row-wise expression on a block of the graph at a time, and again in backward."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_stc.fusion.context import TraceContext
from pyg_stc.fusion.costs import widths_in
from pyg_stc.fusion.expression import (
    Node,
    Op,
    SoftmaxOf,
    existing,
    gather,
    mark_shared,
    reader,
    walk,
)
from pyg_stc.fusion.graph import Block, TracedGraph
from pyg_stc.ops.dtypes import cast, sum_type
from pyg_stc.ops.operators.base import gradients_of
from pyg_stc.ops.torch_internals import needs_plain_backward

# Numbers in a block's widest tensor: enough that Python's share of a block is small.
_CPU_BLOCK, _GPU_BLOCK = 1 << 22, 1 << 25
_FEWEST_BLOCKS = 4
Compute = Callable[[Node, TraceContext], Any]


class _Plan(NamedTuple):
    steps: list[Node]
    leaves: list[Node]
    into: int
    is_reduced: bool  # or else the result has a row for each edge
    compute: Compute
    context: TraceContext
    blocks: list[Block]

    def rows_read(self, block: Block) -> list[Tensor | None]:
        """For each leaf, which of its rows the block has, or ``None`` for all."""

        def rows(leaf: Node) -> Tensor | None:
            if leaf.op == Op.GATHER:
                side: int = leaf.detail
                return block.nodes[side]
            return block.edges if leaf.per_edge else None

        return [rows(leaf) for leaf in self.leaves]

    def rows_written(self, block: Block) -> Any:
        return block.nodes[self.into] if self.is_reduced else block.edges

    def run(self, block: Block | None, *inputs: Any) -> Tensor:
        """The same expression on a block's inputs, or without a block on all of them at once."""
        context = replace(self.context, uses_blocks=False, rewritten={}, ran=[])
        if block is not None:
            context.graph = TracedGraph(block.graph, block.counts)
        new = {leaf: _leaf_on(leaf, x) for leaf, x in zip(self.leaves, inputs, strict=True)}
        for node in self.steps:
            new[node] = replace(node, operands=tuple(new[x] for x in node.operands))
        mark_shared([new[self.steps[-1]]])
        context.rewritten = {node: node for node in new.values()}
        with context.modes.restored(grad=torch.is_grad_enabled()):
            out: Tensor = self.compute(new[self.steps[-1]], context)
        return out


def in_blocks(
    root: Node, into: int, context: TraceContext, evaluate: Compute, reduce: Compute | None = None
) -> Tensor:
    """``reduce(root)`` into a side's nodes, or else ``evaluate(root)``."""

    def is_step(node: Node) -> bool:
        if node.op == Op.SOFTMAX and not (node.detail.side == into and context.is_wide(node)):
            return False
        return node.per_edge and node.value is None and node.op != Op.GATHER

    nodes = list(walk(root, is_step))
    steps, leaves = [x for x in nodes if is_step(x)], [x for x in nodes if not is_step(x)]
    read = reader(root, lambda node: evaluate(node, context))
    inputs = [read(leaf.operands[0] if leaf.op == Op.GATHER else leaf) for leaf in leaves]
    size = _CPU_BLOCK if context.graph.device.type == "cpu" else _GPU_BLOCK
    count = max(context.graph.num_edges * max(widths_in(root)) // size, _FEWEST_BLOCKS)
    blocks = context.graph.blocks(into, 1 << (count - 1).bit_length())
    apply: Any = _Recomputed.apply
    bare = _without_values(steps, leaves)
    plan = _Plan(*bare, into, reduce is not None, reduce or evaluate, context, blocks)
    out: Tensor = apply(plan, *inputs)
    return out


def _without_values(steps: list[Node], leaves: list[Node]) -> tuple[list[Node], list[Node]]:
    """Copies that hold no tensor, so that backward keeps only what it has saved."""
    new = {x: replace(x, operands=(), value=None, copy=None) if x.dtype else x for x in leaves}
    for leaf in leaves:
        new[leaf].detail = leaf.detail if leaf.op == Op.GATHER else None
    for node in steps:
        detail = SoftmaxOf(node.detail.side, None) if node.op == Op.SOFTMAX else node.detail
        operands = tuple(new[x] for x in node.operands)
        new[node] = replace(node, operands=operands, detail=detail, value=None)
    return [new[x] for x in steps], [new[x] for x in leaves]


def _leaf_on(leaf: Node, value: Any) -> Node:
    if leaf.op == Op.GATHER:
        return gather(existing(Op.CONSTANT, value), leaf.detail)
    op = Op.STORED if leaf.per_edge else Op.CONSTANT
    return leaf if leaf.dtype is None else existing(op, value)


def _read(inputs: Sequence[Any], rows: Sequence[Tensor | None]) -> list[Any]:
    pairs = zip(inputs, rows, strict=True)
    return [x if index is None else x.index_select(0, index) for x, index in pairs]


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: _Plan, *inputs: Any) -> Tensor:
        graph, out = plan.context.graph, None
        rows = graph.count(plan.into) if plan.is_reduced else graph.num_edges
        for block in plan.blocks:
            part = plan.run(block, *_read(inputs, plan.rows_read(block)))
            out = part.new_zeros(rows, *part.shape[1:]) if out is None else out
            out.index_copy_(0, plan.rows_written(block), part)
        assert out is not None
        ctx.plan, ctx.numbers = plan, [None if isinstance(x, Tensor) else x for x in inputs]
        ctx.save_for_backward(*[x if isinstance(x, Tensor) else None for x in inputs])
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        plan, saved = ctx.plan, ctx.saved_tensors
        inputs = [n if x is None else x for x, n in zip(saved, ctx.numbers, strict=True)]
        if needs_plain_backward(grad):
            return None, *gradients_of(partial(plan.run, None), inputs, grad)
        wanted = [at for at, needed in enumerate(ctx.needs_input_grad[1:]) if needed]
        totals: list[Tensor | None] = [None] * len(inputs)
        for block in plan.blocks:
            rows = plan.rows_read(block)
            own = _read(inputs, rows)
            for at in wanted:
                own[at] = own[at].detach().requires_grad_()
            seed = grad.index_select(0, plan.rows_written(block))
            for at, part in enumerate(gradients_of(partial(plan.run, block), own, seed)):
                if part is not None:
                    totals[at] = _add(totals[at], part, rows[at], inputs[at].shape)
        return None, *totals


def _add(total: Tensor | None, part: Tensor, rows: Tensor | None, shape: torch.Size) -> Tensor:
    """A block names each row once, so the sum is the same on every run."""
    part = cast(part, sum_type(part.dtype))
    total = part.new_zeros(shape) if total is None else total
    if rows is None:
        return total.add_(part)
    return total.index_add_(0, rows, part)

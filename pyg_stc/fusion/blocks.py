"""Running any row-wise expression on a block of edges at a time, and again in backward."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_stc.fusion import generated
from pyg_stc.fusion.context import Context, Modes
from pyg_stc.fusion.expression import GATHER, SOFTMAX, Node, walk
from pyg_stc.ops import scatter_softmax
from pyg_stc.ops.dtypes import cast, wide
from pyg_stc.ops.formulas.programs import EDGE, Formula
from pyg_stc.ops.incidence import from_layout, layout
from pyg_stc.ops.modes import needs_plain_backward
from pyg_stc.ops.registry import gradients_of
from pyg_stc.ops.segments import Segments

# Numbers in a block's widest tensor. On a CPU they fit the cache, and on a GPU they hide a launch.
_CPU_BLOCK, _GPU_BLOCK = 1 << 19, 1 << 24
_LEAST_EDGES = 64  # or a very wide message would be all overhead


class _Block(NamedTuple):
    """Whole rows of the targets, so that a reduction or a softmax stays within it."""

    rows: slice
    slots: slice


class _Plan(NamedTuple):
    steps: list[Node]
    leaves: list[Node]
    into: int
    reduction: str  # EDGE for none
    by_target: Segments
    blocks: list[_Block]
    backend: str | None
    modes: Modes

    def indices(self, block: _Block) -> list[Tensor | None]:
        """For each leaf, its rows that the block reads."""
        source, target, entry = self.by_target.table[:, block.slots].long()
        return [
            (target if leaf.detail == self.into else source) if _is_gather(leaf)
            else entry if leaf.per_edge else None
            for leaf in self.leaves
        ]  # fmt: skip

    def place(self, block: _Block) -> slice | Tensor:
        """The block's rows of the result."""
        return self.by_target.entry[block.slots].long() if self.reduction == EDGE else block.rows

    def compute(self, block: _Block, *inputs: Any) -> Tensor:
        values, segments = dict(zip(self.leaves, inputs, strict=True)), self._segments(block)
        for node in self.steps:
            operands = [values[x] for x in node.operands]
            if node.op == SOFTMAX:
                inc = from_layout(segments, segments)
                values[node] = scatter_softmax(operands[0], inc, 0, backend=self.backend)
                values[node] = cast(values[node], node.dtype)
            else:
                values[node] = node.function(*operands)
        out: Tensor = values[self.steps[-1]]
        if self.reduction == EDGE:
            return out
        return reduce_stored(out, segments, self.reduction, self.backend)

    def _segments(self, block: _Block) -> Segments:
        ptr = self.by_target.ptr[block.rows.start : block.rows.stop + 1] - block.slots.start
        row = self.by_target.row[block.slots] - block.rows.start
        order = torch.arange(len(row), dtype=row.dtype, device=row.device)
        return Segments(ptr, torch.stack([row, row, order]), self.by_target.may_have_hubs)


def in_blocks(
    root: Node, reduction: str, into: int, context: Context, evaluate: Callable[[Node], Any]
) -> Tensor:
    def is_step(node: Node) -> bool:
        if node.op == SOFTMAX and not (node.detail.side == into and context.is_wide(node)):
            return False
        return node.per_edge and node.value is None and node.op != GATHER

    nodes = list(walk(root, is_step))
    leaves = [node for node in nodes if not is_step(node)]
    inputs = [evaluate(leaf.operands[0] if _is_gather(leaf) else leaf) for leaf in leaves]
    by_target = layout(context.incidence(into))[0]
    size = _CPU_BLOCK if context.graph.device.type == "cpu" else _GPU_BLOCK
    edges = max(size // max(node.width for node in nodes if node.per_edge), _LEAST_EDGES)
    blocks = _cut(by_target, edges if context.uses_blocks else by_target.num_entries)
    steps = list(filter(is_step, nodes))
    plan = _Plan(steps, leaves, into, reduction, by_target, blocks, context.backend, context.modes)
    if len(blocks) == 1:
        return _at_once(plan, *inputs)
    context.ran.append("blocks of edges")
    apply: Any = _Recomputed.apply
    out: Tensor = apply(plan, *inputs)
    return out


def reduce_stored(values: Tensor, by_row: Segments, reduction: str, backend: str | None) -> Tensor:
    """The sum or maximum by row of a tensor with a row for each entry."""
    rows = values.reshape(len(values), values.shape[1:].numel())
    formula = Formula((EDGE,), (), reduction, 1, rows.shape[1])
    chosen = generated.backend_for(formula, [rows], rows.dtype, backend, rows.device)
    if chosen is None:
        return generated.scatter(values, by_row.edge_index()[1], by_row.num_rows, reduction)
    out = generated.run(generated.Call(formula, by_row, by_row, rows.dtype, chosen), rows)
    return out.view(len(out), *values.shape[1:])


def _is_gather(leaf: Node) -> bool:
    return leaf.op == GATHER


def _cut(by_target: Segments, edges: int) -> list[_Block]:
    starts = [0]
    if by_target.num_entries > edges:
        starts = sorted({0, *by_target.row[edges::edges].tolist()})
    rows = [*starts, by_target.num_rows]
    slots = by_target.ptr[rows].tolist() if starts[1:] else [0, by_target.num_entries]
    pairs = zip(pairwise(rows), pairwise(slots), strict=True)
    return [_Block(slice(*own_rows), slice(*own_slots)) for own_rows, own_slots in pairs]


def _read(inputs: Sequence[Any], indices: Sequence[Tensor | None]) -> Iterator[Any]:
    for x, index in zip(inputs, indices, strict=True):
        yield x if index is None else x.index_select(0, index)


def _at_once(plan: _Plan, *inputs: Any) -> Tensor:
    whole = _Block(slice(0, plan.by_target.num_rows), slice(0, plan.by_target.num_entries))
    with plan.modes.restored(grad=torch.is_grad_enabled()):
        out = plan.compute(whole, *_read(inputs, plan.indices(whole)))
    if plan.reduction != EDGE:
        return out
    return torch.empty_like(out).index_copy(0, plan.by_target.entry.long(), out)


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: _Plan, *inputs: Any) -> Tensor:
        root, by_target = plan.steps[-1], plan.by_target
        rows = by_target.num_entries if plan.reduction == EDGE else by_target.num_rows
        out = by_target.ptr.new_empty((rows, *root.shape), dtype=root.dtype)
        with plan.modes.restored(grad=False):
            for block in plan.blocks:
                out[plan.place(block)] = plan.compute(block, *_read(inputs, plan.indices(block)))
        ctx.plan, ctx.numbers = plan, [None if isinstance(x, Tensor) else x for x in inputs]
        ctx.save_for_backward(*[x if isinstance(x, Tensor) else None for x in inputs])
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        plan = ctx.plan
        inputs = [
            n if x is None else x for x, n in zip(ctx.saved_tensors, ctx.numbers, strict=True)
        ]
        if needs_plain_backward(grad):
            return None, *gradients_of(partial(_at_once, plan), inputs, grad)
        wanted = [at for at, needed in enumerate(ctx.needs_input_grad[1:]) if needed]
        totals: list[Tensor | None] = [None] * len(inputs)
        for block in plan.blocks:
            indices = plan.indices(block)
            rows = list(_read(inputs, indices))
            for at in wanted:
                rows[at] = rows[at].detach().requires_grad_()
            with plan.modes.restored(grad=True):
                out = plan.compute(block, *rows)
            if not out.requires_grad:
                break
            leaves = [rows[at] for at in wanted]
            parts = torch.autograd.grad(out, leaves, grad[plan.place(block)], allow_unused=True)
            for at, part in zip(wanted, parts, strict=True):
                if part is not None:
                    totals[at] = _add(totals[at], part, indices[at], inputs[at].shape)
        return None, *totals


def _add(total: Tensor | None, part: Tensor, index: Tensor | None, shape: torch.Size) -> Tensor:
    part = cast(part, wide(part.dtype))
    total = part.new_zeros(shape) if total is None else total
    return total.add_(part) if index is None else total.index_add_(0, index, part)

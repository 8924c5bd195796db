"""The lazy tensors of one call, and giving them their numbers when unknown code needs those.

Such code may edit what it gets. So a tensor and its views are settled on the same memory, and what
depends on them is computed first or, if they are narrow, given a copy.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from pyg_stc.fusion.context import TraceContext
from pyg_stc.fusion.evaluation import apply, evaluate, replay
from pyg_stc.fusion.expression import VIEWS, Node, Op, base_of, mark_shared, moved, walk
from pyg_stc.fusion.lazy import Lazy, become, is_pending, numbers_of
from pyg_stc.ops.dtypes import cast
from pyg_stc.ops.torch_internals import saved_tensor_hooks


class LiveTensors:
    def __init__(self, context: TraceContext) -> None:
        self._context, self._hooks = context, saved_tensor_hooks()
        self._references: dict[int, weakref.ref[Lazy]] = {}  # in the order of their making
        self.has_kept_messages = False

    def is_as_at_the_start(self) -> bool:
        """False within a ``no_grad``, an autocast or a checkpoint that the message has entered."""
        return self._context.modes.hold() and saved_tensor_hooks() == self._hooks

    def add(self, lazy: Lazy) -> Lazy:
        self._references.pop(id(lazy), None)  # that of a tensor which has gone
        self._references[id(lazy)] = weakref.ref(lazy)
        return lazy

    def pending(self) -> list[Lazy]:
        return [lazy for ref in self._references.values() if (lazy := ref()) is not None]

    def has_wide_gathers(self) -> bool:
        """Whether any is still waiting, so that there is something left to fuse."""
        nodes = (x for lazy in self.pending() for x in walk(lazy.node, lambda x: x.value is None))
        return any(x.is_lazy_gather and self._context.is_wide(x) for x in nodes)

    def before_evaluating(self, *roots: Node) -> None:
        """Keep only the values that will be needed again, so that PyG holds no fewer than we do."""
        context, nodes = self._context, [*roots, *(lazy.node for lazy in self.pending())]
        for node in [] if context.modes.grad else mark_shared(nodes):
            image = context.rewritten.get(node, node)
            is_step = node.operands and node.op not in VIEWS and context.is_wide(node)
            if is_step and image.value is not None:
                for link in (node, image):  # or a long chain of steps would hold all its values
                    link.op, link.operands, link.detail = Op.STORED, (), None
                node.value = cast(image.value, node.dtype)
        needed = mark_shared(nodes)
        kept = {x: new for x, new in context.rewritten.items() if x in needed}
        context.rewritten = kept | {new: new for new in kept.values()}

    def fill(self, lazy: Lazy, value: Tensor) -> Tensor:
        """Make it plain, with these numbers."""
        del self._references[id(lazy)]  # torch swaps no tensor that has a weak reference
        return become(lazy, value)

    def replace(self, old: Lazy, new: Lazy) -> Lazy:
        """Make ``old`` what ``new`` is, its tie to the inputs included."""
        del self._references[id(old)], self._references[id(new)]
        torch.utils.swap_tensors(old, new)
        return self.add(old)

    def settle(self, lazy: Lazy, cause: str) -> Tensor:
        """For code that may do anything with it."""
        if lazy.numbers is not None:
            return numbers_of(lazy)
        context, base = self._context, base_of(lazy.node)
        is_wide = context.is_wide(base)
        if context.modes.grad and not torch.is_grad_enabled():  # its link may be needed in backward
            for node in walk(base):
                node.to_keep(True)
        if is_wide:
            context.stop(cause)
            inputs = set(walk(base)) - {base}  # its gradient must pass through those that are held
            for other in self.pending():
                if is_pending(other) and other.node in inputs and context.is_wide(other.node):
                    self.settle(other, cause)
            if not is_pending(lazy):  # it was among what depends on them
                return numbers_of(lazy) if type(lazy) is Lazy else lazy
        with self._as_at_the_start():
            result = self._share(lazy, replay if is_wide else evaluate)
            if not is_wide and base.op not in (Op.INDEX, Op.EDGE_INDEX):
                base.value, base.is_borrowed = base.value.clone(), False
        for other in self.pending() if is_wide else []:
            if is_pending(other) and base in walk(other.node):
                self.settle(other, cause)
        return result

    def settle_kept(self, lazy: Lazy, how: str) -> None:
        """For a layer that only holds it, so that the rest stays fused."""
        context, base = self._context, base_of(lazy.node)
        if context.is_wide(base) and base.op != Op.STORED:
            self.has_kept_messages = True
            context.stopped = context.stopped or f"a tensor of edges by channels is {how}"
        with self._as_at_the_start():
            self._share(lazy, evaluate)

    def settle_all(self, cause: str) -> None:
        for lazy in self.pending():
            if is_pending(lazy):
                self.settle(lazy, cause)

    @contextmanager
    def _as_at_the_start(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(self._context.modes.restored())
            if saved_tensor_hooks() != self._hooks:
                hooks = self._hooks or (Tensor.detach, lambda saved: saved)
                stack.enter_context(torch.autograd.graph.saved_tensors_hooks(*hooks))
            yield

    def _share(self, asking: Lazy, compute: Callable[[Node, TraceContext], Any]) -> Tensor:
        """Settle a tensor, its base and that one's other views on the same memory."""
        context, base = self._context, base_of(asking.node)
        if base.op == Op.ZEROS:
            base.value = torch.zeros(base.shape, dtype=base.dtype, device=context.graph.device)
        if base.value is None:
            self.before_evaluating()
        result: Tensor = compute(base, context) if base.value is None else base.value
        if base.axis:  # in memory too, the edges are where PyG has them
            result = result.movedim(0, base.axis).contiguous().movedim(base.axis, 0)
        base.value, base.detail = result, None if base.op == Op.STORED else base.detail
        context.rewritten.clear()
        for lazy in self.pending():
            if base_of(node := lazy.node) is base:
                real = self.fill(lazy, moved(self._view(node), 0, node.axis))
                base.value = moved(real, node.axis, 0) if node is base else base.value
                result = real if lazy is asking else result
        return result

    def _view(self, node: Node) -> Tensor:
        if node.op in VIEWS:
            return apply(node, [self._view(node.operands[0])], self._context)
        value: Tensor = node.value
        return value

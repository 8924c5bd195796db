"""One graph's lazy tensors in one call: each torch call on them is recorded, or else run.

An operation that is recorded runs later, so nothing that it reads may change meanwhile. A real
tensor is therefore copied as it enters an expression.
"""

import inspect
import linecache
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.fusion import reductions
from pyg_stc.fusion.context import TraceContext
from pyg_stc.fusion.evaluation import evaluate, replay
from pyg_stc.fusion.expression import (
    Node,
    Op,
    UnsupportedError,
    ask_torch,
    borrowed,
    existing,
    gather,
    moved,
    require,
    side_of,
    with_rows,
)
from pyg_stc.fusion.lazy import Lazy, is_pending, lazies_in, numbers_of, replace_lazy
from pyg_stc.fusion.recording import HANDLERS, functions_named, if_it_binds, on_any_axis
from pyg_stc.fusion.settling import LiveTensors
from pyg_stc.fusion.state import Outcome, state_of
from pyg_stc.ops import dense
from pyg_stc.ops.torch_internals import as_plain

_ONES = "ones"  # marks a stored tensor of ones
_ADDITIONS = frozenset(functions_named("add __add__"))
LOOK_UPS = frozenset(functions_named("index_select __getitem__"))
# These need only the shape, dtype or device of a lazy argument: the first, or else the second.
_FACTORIES = frozenset(functions_named("new_zeros new_ones new_full new_empty new_tensor"))
_IMITATIONS = frozenset(functions_named("to type_as expand_as view_as reshape_as", [Tensor]))
_IN_PLACE_OPERATORS = ("__setitem__", "__ior__", "__iand__", "__ixor__", "__imod__")
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_LIBRARIES = tuple(str(Path(file).parent / "_")[:-1] for file in (torch.__file__, __file__))


class HandlerWarning(RuntimeWarning):
    """A handler has a fault. The call still ran, on real tensors."""


class Trace:
    def __init__(self, context: TraceContext, layer: torch.nn.Module, copies_tables: bool) -> None:
        self.context, self.num_edges = context, context.graph.num_edges
        self.device = context.graph.device
        self._attributes, self._copies_tables = vars(layer), copies_tables
        self._state = state_of(layer)
        self._live, self._tables = LiveTensors(context), dict[int, Node]()

    def follow_index(self, index: Tensor) -> Tensor:
        """``edge_index``, or an aggregation's ``index``, whose use is then recognised."""
        if index.dim() == 1:
            return self._wrap(existing(Op.INDEX, index, 1))
        whole = Node(Op.EDGE_INDEX, index.shape, index.dtype, value=index, per_edge=False)
        return self._wrap(whole)

    def follow(self, argument: Any) -> Any:
        """A lazy tensor in place of one that has a row for each edge."""
        if not self._has_edge_rows(argument):
            return argument
        node = borrowed(Op.STORED, argument, self.context.own_since)
        self.context.widest = max(self.context.widest, node.width)
        return self._wrap(node)

    def finish(self, result: Any) -> Outcome:
        """Give every lazy tensor that outlives the call its numbers."""
        returned = lazies_in(result)
        with as_plain():
            for how, tensors in (("returned", returned), ("kept", self._live.pending())):
                for lazy in tensors:
                    if is_pending(lazy) and lazy.owner is self:
                        self._live.settle_kept(lazy, how)
        self.context.rewritten.clear()
        self._tables.clear()
        self._state.keeps_messages = self._live.has_kept_messages
        return Outcome(self.context.stopped, tuple(dict.fromkeys(self.context.ran)))

    def can_go_on(self, is_own_module: bool) -> bool:
        """Whether a further gather joins it. Another module's does if they may meet."""
        return self._live.is_as_at_the_start() and (is_own_module or bool(self._live.pending()))

    def try_gather(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor | None:
        """For a call on real tensors."""
        with suppress(UnsupportedError), as_plain():
            lazy: Tensor = self._record(func, args, kwargs)
            return lazy
        return None

    # What lazy tensors call.

    def call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if self._live.is_as_at_the_start():
            try:
                if func not in reductions.SCATTERS:
                    return self._record(func, args, kwargs)
                node = if_it_binds(self._record_scatter, func, *args, **kwargs)
            except UnsupportedError:  # real tensors then give torch's own values, or its own error
                pass
            except Exception as error:
                message = f"pyg_stc could not record {_describe_call(func)}, so it runs unfused"
                warnings.warn(f"{message}: {error!r}", HandlerWarning, stacklevel=1)
            else:
                return self._scatter(func, args[0], node)
        return self._run(func, args, kwargs)

    def settle(self, lazy: Lazy, cause: str) -> Tensor:
        return self._live.settle(lazy, cause)

    # What recording calls.

    def edges(self, argument: Any) -> Node:
        if isinstance(argument, Node):
            require(argument.per_edge)
            return argument
        require(self._has_edge_rows(argument))
        node = existing(Op.STORED, argument)
        is_wide, has_gathers = self.context.is_wide(node), self._live.has_wide_gathers
        require(not (is_wide and self.context.stopped) or has_gathers())
        if is_wide and isinstance(argument, torch.nn.Parameter):
            return node
        return existing(Op.STORED, argument.clone())

    def constant(self, argument: Any) -> Node:
        if isinstance(argument, Node):  # a table with as many rows as there are edges
            require(argument.op == Op.STORED)
            argument = argument.value
        require(type(argument) in _PLAIN_TYPES and argument.layout == torch.strided)
        require(argument.device == self.device or (argument.dim() == 0 and argument.is_cpu))
        return existing(Op.CONSTANT, argument.to(self.device, copy=True))

    def gather(self, table: Any, index: Any) -> Node:
        context, is_reduced = self.context, isinstance(table, Node) and table.op == Op.REDUCE
        if isinstance(table, Node) and not is_reduced:  # it has as many rows as there are edges
            require(table.op == Op.STORED)
            table = table.value
        require(is_reduced or (type(table) in _PLAIN_TYPES and table.layout == torch.strided))
        require(is_reduced or table.device == self.device)
        require(table.shape and all(table.shape) and not table.dtype.is_complex)
        is_known = isinstance(index, Node) and side_of(index) is not None
        require(is_known or is_reduced or table.shape[0] <= self.num_edges)
        side = self._side(index)
        require(context.graph.takes_count(side, table.shape[0]))
        if is_reduced:
            rows = table
        elif self._copies_tables or not is_known or not table.is_contiguous():
            rows = existing(Op.CONSTANT, table.clone(memory_format=torch.contiguous_format))
        else:
            rows = borrowed(Op.CONSTANT, table, context.own_since)
            rows = self._tables.setdefault(id(table), rows)
        node = gather(reductions.with_count(rows, context.graph.count(side)), side)
        context.widest = max(context.widest, node.width)
        return node

    # Recording.

    def _record(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        first: Any = args[0] if args else None
        if func in _FACTORIES:
            return self._new_tensor(func, first, args[1:], kwargs)
        if func in _IMITATIONS and type(first) is not Lazy:
            args, kwargs = replace_lazy((args, kwargs), _stand_in)
            return ask_torch(func, *args, **kwargs)
        require(func in HANDLERS and args)
        is_lazy = is_pending(first) and first.owner is self
        is_by_node = is_lazy and not first.node.per_edge
        if is_by_node and not (func in LOOK_UPS and first.node.op == Op.REDUCE):
            return if_it_binds(self._record_by_node, func, first.node, *args[1:], **kwargs)
        nodes = replace_lazy(args[1:], self._node_of)
        head = first.node if is_lazy else replace_lazy(first, self._node_of)
        named = replace_lazy(kwargs, self._node_of)
        try:
            require(not any(x.node.axis for x in lazies_in((args, kwargs)) if is_pending(x)))
            result = if_it_binds(HANDLERS[func], self, func, head, *nodes, **named)
        except UnsupportedError:
            result = on_any_axis(self, func, head, *nodes, **named)
        if isinstance(result, tuple):
            return type(result)([self._wrap(node) for node in result])
        return first if result is head else self._wrap(reductions.as_softmax(result))

    def _side(self, index: Any) -> int:
        """Of an index with one dimension. One that is new becomes a side of the graph."""
        if isinstance(index, Node):
            require(index.per_edge)
            if (side := side_of(index)) is not None:
                return side
            self._live.before_evaluating(index)
            index = evaluate(index, self.context) if index.value is None else index.value
        require(self._has_edge_rows(index) and index.dtype in (torch.int64, torch.int32))
        return self.context.graph.side_for(self._state.find_graph(index))

    def _index_of_scatter(self, index: Any, dim: int) -> Node:
        """A real one must repeat one dimension, as a broadcast does."""
        if is_pending(index):
            node: Node = self._node_of(index)
            return node
        require(type(index) is Tensor and type(dim) is int and index.dim() and index.numel())
        rows = index.movedim(axis := dim % index.dim(), 0)
        require(
            all(
                n == 1 or not step
                for n, step in zip(rows.shape[1:], rows.stride()[1:], strict=True)
            )
        )
        side = self._side(rows[(slice(None), *[0] * (rows.dim() - 1))])
        return Node(Op.INDEX, tuple(rows.shape[1:]), index.dtype, detail=side, axis=axis)

    def _record_by_node(self, func: Any, node: Node, argument: Any = 0) -> Any:
        if func in _ADDITIONS:
            return self._wrap(reductions.with_offset(node, argument))
        require(node.op == Op.EDGE_INDEX and type(argument) is int)

        def row(side: int) -> Tensor:
            return self._wrap(existing(Op.INDEX, node.value[side], side))

        if func is Tensor.unbind and argument == 0:
            return row(0), row(1)
        require(func is Tensor.__getitem__ and argument in (0, 1))
        return row(argument)

    def _new_tensor(self, func: Any, like: Lazy, args: Any, kwargs: dict[str, Any]) -> Any:
        """PyG scatters into new zeros, and counts edges by scattering new ones."""
        require(type(like) is Lazy and not lazies_in((args, kwargs)))
        size = args[0] if len(args) == 1 and isinstance(args[0], (tuple, list)) else args
        if not kwargs and like.is_floating_point() and size and all(type(n) is int for n in size):
            if func is Tensor.new_zeros and min(size) >= 0:
                return self._wrap(Node(Op.ZEROS, tuple(size), like.dtype, per_edge=False))
            if func is Tensor.new_ones and tuple(size) == (self.num_edges,):
                ones = torch.ones(size, dtype=like.dtype, device=self.device)
                return self._wrap(existing(Op.STORED, ones, _ONES))
        return ask_torch(func, _stand_in(like), *args, **kwargs)

    def _record_scatter(
        self, func: Any, out: Any, dim: int, index: Any, src: Any, *args: Any, **kwargs: Any
    ) -> Node:
        require(len(args) <= 1)
        require(_is_zeros(out) or (type(out) in _PLAIN_TYPES and out.device == self.device))
        settings = dict(zip(("reduce",), args, strict=False)) | kwargs
        values = self.edges(replace_lazy(src, self._node_of))
        name, side = reductions.SCATTERS[func], self._index_of_scatter(index, dim)
        node = reductions.scatter(name, out, dim, side, values, self.context, settings)
        require(_is_zeros(out) or node.detail.kind == "sum")
        return node

    def _scatter(self, func: Any, out: Any, node: Node) -> Tensor:
        context, (values,) = self.context, node.operands
        is_in_place, is_zeros = func.__name__.endswith("_"), _is_zeros(out)
        if is_zeros and reductions.may_be_in_a_softmax(node):
            waiting = self._wrap(node)
            return self._live.replace(out, waiting) if is_in_place else waiting
        for name, kept in list(self._attributes.items()):  # the result must depend on these
            if is_pending(kept) and kept.owner is self:
                self._live.settle_kept(kept, f"kept as self.{name}")
        if values.op == Op.STORED and values.detail == _ONES and node.detail.kind == "sum":
            degrees = context.graph.degrees(node.detail.side)
            result = with_rows(degrees.to(node.dtype), node.detail.count)
        else:
            self._live.before_evaluating(node)
            result = moved(evaluate(node, context), 0, values.axis).contiguous()
        if not is_zeros:
            total: Tensor = out.add_(result) if is_in_place else out + result
            return total
        if not is_in_place:
            return result
        return self._live.fill(out, result)

    def _node_of(self, lazy: Lazy) -> Any:
        if lazy.numbers is not None:
            return numbers_of(lazy)
        require(lazy.owner is self and lazy.node.per_edge)
        return lazy.node

    def _wrap(self, node: Node) -> Lazy:
        return self._live.add(Lazy.of(node, self))

    def _has_edge_rows(self, argument: Any) -> bool:
        return (
            type(argument) in _PLAIN_TYPES
            and argument.layout == torch.strided
            and argument.shape[:1] == (self.num_edges,)
            and argument.device == self.device
            and not argument.is_complex()
            and argument.numel() > 0
        )

    # Running on real tensors.

    def _run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Run a function that was not recorded, and follow its result if that is a new tensor."""
        name = getattr(func, "__name__", str(func))
        cause = "" if self.context.stopped else _describe_call(func)
        edits = name in _IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__"))
        inputs: list[Tensor] = []

        def numbers(lazy: Lazy) -> Tensor:
            if type(lazy) is not Lazy:  # settled along with an earlier argument
                return lazy
            is_index = lazy.node.op == Op.EDGE_INDEX or side_of(lazy.node) is not None
            if is_index and lazy.numbers is None and not (edits and lazy is args[0]):
                index = moved(replay(lazy.node, lazy.owner.context), 0, lazy.node.axis)
                inputs.append(index)
                return index
            if is_index:
                self._live.settle_all(cause)
            return lazy.owner.settle(lazy, cause) if type(lazy) is Lazy else lazy

        real_args, real_kwargs = replace_lazy((args, kwargs), numbers)
        is_dropout = func is F.dropout and self._live.is_as_at_the_start()
        result = (dense.dropout if is_dropout else func)(*real_args, **real_kwargs)
        if args and type(args[0]) is Lazy and result is real_args[0]:  # as after an edit in place
            return args[0]
        if not self._has_edge_rows(result) or not self._live.is_as_at_the_start():
            return result
        inputs += _tensors_in([*real_args, *real_kwargs.values()])
        memory = result.untyped_storage()
        if name == "__get__" or any(x.untyped_storage() is memory for x in inputs):
            return result
        if self.context.is_wide(node := existing(Op.STORED, result)):
            self.context.stop(cause)
        return self._wrap(node)


def _describe_call(func: Any) -> str:
    """A function's name, and the innermost line outside torch and this package that led to it."""
    name = getattr(func, "__name__", str(func))
    name = func.__self__.__name__ if name in ("__get__", "__set__") else name
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    if frame is None:
        return name
    file, line = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, line, frame.f_globals).strip()
    return f"{name} at {Path(file).name}:{line}" + (f": {source}" if source else "")


def _is_zeros(tensor: Any) -> bool:
    return is_pending(tensor) and tensor.node.op == Op.ZEROS


def _stand_in(lazy: Lazy) -> Tensor:
    return torch.empty((), dtype=lazy.dtype, device=lazy.device).expand(lazy.shape)


def _tensors_in(arguments: Iterable[Any]) -> list[Tensor]:
    parts = [part for x in arguments for part in (x if isinstance(x, (tuple, list)) else [x])]
    return [part for part in parts if isinstance(part, Tensor) and part.layout == torch.strided]

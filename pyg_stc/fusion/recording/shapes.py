"""Views, slices, concatenations, and looking rows up in a table."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.fusion.expression import VIEWS, Node, UnsupportedError, ask_torch, require, side_of
from pyg_stc.fusion.recording.pointwise import copied
from pyg_stc.fusion.recording.registry import (
    Recorder,
    axes_of,
    count_dimensions,
    handles,
    is_setting,
    record,
)

_LARGEST_TABLE = 1 << 18  # numbers; each block of edges gives a table a whole gradient


def _on_meta(to: Recorder, argument: Any) -> Any:
    """A tensor without numbers that has a node's shape and strides."""
    if not isinstance(argument, Node):
        return argument
    if argument.op in VIEWS:
        return argument.function(_on_meta(to, argument.operands[0]))
    shape, value = (to.num_edges, *argument.shape), argument.value
    if value is None:
        return torch.empty(shape, dtype=argument.dtype, device="meta")
    return torch.empty_strided(shape, value.stride(), dtype=argument.dtype, device="meta")


def _try_on_meta(to: Recorder, func: Any, *args: Any, **kwargs: Any) -> Any:
    require(isinstance(args[0], Node) and is_setting(list(kwargs.values())))
    return ask_torch(func, *(_on_meta(to, argument) for argument in args), **kwargs)


@handles("view reshape view_as reshape_as flatten unflatten squeeze unsqueeze")
def _reshape(to: Recorder, func: Any, x: Node, *args: Any, **kwargs: Any) -> Node:
    result = _try_on_meta(to, func, x, *args, **kwargs)
    require(result.shape[0] == to.num_edges and result.dtype == x.dtype)
    return reshaped(x, tuple(result.shape[1:]))


def reshaped(x: Node, shape: tuple[int, ...]) -> Node:
    def function(rows: Tensor) -> Tensor:
        return rows.reshape(rows.shape[0], *shape)

    return Node(
        "reshape", shape, x.dtype, (x,), function, requires_grad=x.requires_grad, depth=x.depth + 1
    )


@handles("expand expand_as broadcast_to")
def _expand(to: Recorder, func: Any, x: Node, *args: Any) -> Node:
    shape = _try_on_meta(to, func, x, *args).shape[1:]
    require(len(shape) == len(x.shape))
    return record(to, "expand", lambda rows: rows.expand(-1, *shape), x)


@handles("permute transpose swapaxes movedim")
def _permute(to: Recorder, func: Any, x: Node, *args: Any) -> Node:
    require(is_setting(args))
    return record(to, "permute", lambda rows: func(rows, *args), x)  # the edges must stay first


@handles("repeat")
def _repeat(to: Recorder, func: Any, x: Node, *args: Any) -> Node:
    counts = tuple(args[0]) if args and isinstance(args[0], (tuple, list)) else args
    require(len(counts) == len(x.shape) + 1 and all(type(n) is int and n > 0 for n in counts))
    require(counts[0] == 1)
    if all(count == 1 or size == 1 for count, size in zip(counts[1:], x.shape, strict=True)):
        shape = [count * size for count, size in zip(counts[1:], x.shape, strict=True)]
        repeated: Node = copied(to, torch.clone, _expand(to, Tensor.expand, x, -1, *shape))
        return repeated
    return record(to, "repeat", lambda rows: rows.repeat(counts), x)


@handles("__getitem__")
def _getitem(to: Recorder, _: Any, x: Any, key: Any) -> Any:
    key = key if isinstance(key, tuple) else (key,)
    require(key)
    if isinstance(key[0], (Node, Tensor)):
        require(all(takes_all(part) for part in key[1:]))
        return _look_up(to, x, key[0], lambda at, rows, rest=key[1:]: rows[at, *rest])
    require(isinstance(x, Node))
    require(all(part is None or part is Ellipsis or type(part) in (int, slice) for part in key))
    require(is_setting([(x.start, x.stop, x.step) for x in key if isinstance(x, slice)]))
    taken = sum(type(part) in (int, slice) for part in key)
    require(key[0] == slice(None) or (key[0] is Ellipsis and taken <= len(x.shape)))
    if all(part is None or takes_all(part) for part in key):
        return _reshape(to, Tensor.__getitem__, x, key)
    keeps_last = taken <= len(x.shape) and Ellipsis not in key
    return record(to, "getitem", lambda rows: rows[key], x, detail=keeps_last)


def takes_all(part: Any) -> bool:
    return part is Ellipsis or (
        type(part) is slice and part.start is part.stop is part.step is None
    )


@handles("narrow")
def _narrow(to: Recorder, func: Any, x: Node, dim: int, start: int, length: int) -> Node:
    require(type(dim) is type(start) is type(length) is int)
    (axis,) = axes_of(x, dim)
    return record(to, "getitem", lambda rows: rows.narrow(axis, start, length), x)


@handles("chunk split tensor_split unbind")
def _split(to: Recorder, func: Any, x: Node, *args: Any, **kwargs: Any) -> tuple[Node, ...]:
    count = func.__name__ != "unbind"  # the arguments before dim
    require(is_setting(args))
    positions = range(len(_try_on_meta(to, func, x, *args, **kwargs)))
    sizes, (axis,) = args[:count], axes_of(x, args[count] if args[count:] else kwargs.get("dim", 0))
    require(len(sizes) == count)

    def part(position: int, rows: Tensor) -> Any:
        return func(rows, *sizes, axis)[position]

    return tuple(record(to, "getitem", partial(part, position), x) for position in positions)


@handles("cat concat concatenate stack")
def _join(to: Recorder, func: Any, tensors: Sequence[Any], dim: int = 0) -> Node:
    require(isinstance(tensors, (tuple, list)) and type(dim) is int)
    parts, is_stack = [to.edges(x) for x in tensors], func.__name__ == "stack"
    (axis,) = axes_of(parts[0], dim, is_stack)
    require(len({len(part.shape) for part in parts}) == 1)
    return record(to, "stack" if is_stack else "cat", lambda *x: func(x, axis), *parts, detail=axis)


def _look_up(to: Recorder, table: Any, index: Any, read: Any, is_plain: bool = True) -> Node:
    """``read(index, table)`` is the caller's own function, with its rules for bad indices."""
    require(isinstance(index, (Node, Tensor)) and index.dtype in (torch.int64, torch.int32))
    require(isinstance(table, (Node, Tensor)))
    if count_dimensions(index) == 1 and is_plain:
        stand_in = torch.empty((1,) * count_dimensions(table), device="cpu")
        ask_torch(read, torch.empty(0, dtype=index.dtype, device="cpu"), stand_in)
        with suppress(UnsupportedError):
            return to.gather(table, index)
    require(isinstance(index, Node) and (side_of(index) is None or index.shape or not is_plain))
    rows = to.constant(table)
    require(rows.width <= _LARGEST_TABLE)
    return record(to, "lookup", read, index, rows)


@handles("index_select")
def _index_select(to: Recorder, _: Any, table: Any, dim: int, index: Node) -> Node:
    dimensions = count_dimensions(table)
    require(count_dimensions(index) == 1 and dimensions and type(dim) is int)
    require(dim in (0, -dimensions))
    return _look_up(to, table, index, lambda at, rows: rows.index_select(0, at))


@handles("embedding", [F])
def _embedding(to: Recorder, _: Any, index: Node, weight: Tensor, **settings: Any) -> Node:
    require(settings["max_norm"] is None and not settings["scale_grad_by_freq"])
    require(not settings["sparse"] and is_setting(padding := settings["padding_idx"]))
    return _look_up(to, weight, index, partial(F.embedding, padding_idx=padding), padding is None)

"""Views, slices, concatenations, and looking rows up in a table."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.fusion.expression import Node, side_of
from pyg_stc.fusion.recording.pointwise import copied
from pyg_stc.fusion.recording.registry import (
    HANDLERS,
    Recorder,
    axes_of,
    handles,
    is_setting,
    record,
    require,
)

_LARGEST_TABLE = 1 << 18  # numbers; each block of edges gives a table a whole gradient


def _shaped_like(to: Recorder, argument: Any) -> Any:
    if not isinstance(argument, Node):
        return argument
    return torch.empty((to.num_edges, *argument.shape), dtype=argument.dtype, device="meta")


@handles("view reshape view_as reshape_as flatten unflatten squeeze unsqueeze")
def _reshape(to: Recorder, func: Any, x: Node, *args: Any, **kwargs: Any) -> Node:
    require(isinstance(x, Node))
    result = func(*(_shaped_like(to, argument) for argument in (x, *args)), **kwargs)
    require(result.shape[0] == to.num_edges and result.dtype == x.dtype)
    return reshaped(x, tuple(result.shape[1:]))


def reshaped(x: Node, shape: tuple[int, ...]) -> Node:
    def function(rows: Tensor) -> Tensor:
        return rows.reshape(rows.shape[0], *shape)

    return Node("reshape", shape, x.dtype, (x,), function, requires_grad=x.requires_grad)


@handles("expand expand_as broadcast_to")
def _expand(to: Recorder, func: Any, x: Node, *args: Any) -> Node:
    require(isinstance(x, Node))
    shape = func(*(_shaped_like(to, argument) for argument in (x, *args))).shape[1:]
    require(len(shape) == len(x.shape))
    return record(to, "expand", lambda rows: rows.expand(-1, *shape), x)


@handles("permute transpose swapaxes movedim")
def _permute(to: Recorder, func: Any, x: Node, *args: Any) -> Node:
    return record(to, "permute", lambda rows: func(rows, *args), x)  # the edges must stay first


@handles("repeat")
def _repeat(to: Recorder, func: Any, x: Node, *args: Any) -> Node:
    counts = tuple(args[0]) if isinstance(args[0], (tuple, list)) else args
    require(len(counts) == len(x.shape) + 1 and counts[0] == 1)
    if all(count == 1 or size == 1 for count, size in zip(counts[1:], x.shape, strict=True)):
        shape = [count * size for count, size in zip(counts[1:], x.shape, strict=True)]
        repeated: Node = copied(to, torch.clone, _expand(to, Tensor.expand, x, -1, *shape))
        return repeated
    return record(to, "repeat", lambda rows: rows.repeat(counts), x)


@handles("__getitem__")
def _getitem(to: Recorder, _: Any, x: Any, key: Any) -> Any:
    key = key if isinstance(key, tuple) else (key,)
    if isinstance(key[0], Node):
        require(all(part is Ellipsis or part == slice(None) for part in key[1:]))
        return _look_up(to, x, key[0])
    require(all(part is None or part is Ellipsis or type(part) in (int, slice) for part in key))
    bounds = [(part.start, part.stop, part.step) for part in key if isinstance(part, slice)]
    require(all(is_setting(part) for part in bounds))
    taken = sum(type(part) in (int, slice) for part in key)
    require(key[0] == slice(None) or (key[0] is Ellipsis and taken <= len(x.shape)))
    if all(part is None or part is Ellipsis or part == slice(None) for part in key):
        return _reshape(to, Tensor.__getitem__, x, key)
    keeps_last = taken <= len(x.shape) and Ellipsis not in key
    return record(to, "getitem", lambda rows: rows[key], x, detail=keeps_last)


@handles("narrow")
def _narrow(to: Recorder, func: Any, x: Node, dim: int, start: int, length: int) -> Node:
    (axis,) = axes_of(x, dim)
    return record(to, "getitem", lambda rows: rows.narrow(axis, start, length), x)


@handles("chunk split tensor_split unbind")
def _split(to: Recorder, func: Any, x: Node, *args: Any, dim: int = 0) -> tuple[Node, ...]:
    count = func.__name__ != "unbind"  # the arguments before dim
    sizes, (axis,) = args[:count], axes_of(x, args[count] if args[count:] else dim)
    require(all(is_setting(size) for size in sizes))

    def part(position: int, rows: Tensor) -> Any:
        return func(rows, *sizes, axis)[position]

    positions = range(len(func(_shaped_like(to, x), *sizes, axis)))
    return tuple(record(to, "getitem", partial(part, position), x) for position in positions)


@handles("cat concat concatenate stack")
def _join(to: Recorder, func: Any, tensors: Sequence[Any], dim: int = 0) -> Node:
    parts, is_stack = [to.edges(x) for x in tensors], func is torch.stack
    (axis,) = axes_of(parts[0], dim, is_stack)
    require(len({len(part.shape) for part in parts}) == 1)
    return record(to, "stack" if is_stack else "cat", lambda *x: func(x, axis), *parts, detail=axis)


def _look_up(to: Recorder, table: Any, index: Node, padding: int | None = None) -> Node:
    require(index.dtype in (torch.int64, torch.int32))
    if index.shape == () and (side := side_of(index)) is not None and padding is None:
        return to.gather(table, side)
    rows = to.constant(table)
    require(rows.width <= _LARGEST_TABLE)
    if padding is None:
        return record(to, "lookup", lambda at, weight: weight[at], index, rows)
    return record(to, "lookup", partial(F.embedding, padding_idx=padding), index, rows)


@handles("index_select")
def _index_select(to: Recorder, _: Any, table: Any, dim: int, index: Node) -> Node:
    dims = len(table.shape) + (isinstance(table, Node) and table.per_edge)
    require(dim in (0, -dims) and isinstance(index, Node) and index.shape == ())
    return _look_up(to, table, index)


def _embedding(to: Recorder, _: Any, index: Node, weight: Tensor, **settings: Any) -> Node:
    require(not any(settings[name] for name in ("max_norm", "scale_grad_by_freq", "sparse")))
    return _look_up(to, weight, index, settings["padding_idx"])


HANDLERS[F.embedding] = _embedding

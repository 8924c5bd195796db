"""Calls in which the edges are not the first dimension, as for a batch of signals on one graph.

An expression always has them first, and the dimensions before them become more channels. A call is
translated into that form for its usual handler, and its result notes the ``axis`` of the edges.
"""

import math
from typing import Any

import torch
from torch import Tensor

from pyg_stc.fusion.expression import Node, ask_torch, require
from pyg_stc.fusion.recording.pointwise import pointwise
from pyg_stc.fusion.recording.registry import (
    HANDLERS,
    Recorder,
    count_dimensions,
    functions_named,
    if_it_binds,
    is_setting,
    record,
)
from pyg_stc.fusion.recording.shapes import reshaped, takes_all

_SELECTS, _EXPANDS = functions_named("index_select"), functions_named("expand expand_as")
_RESHAPES = functions_named("view reshape flatten unflatten squeeze unsqueeze")
_COPIES = functions_named("clone to type_as float double dropout")
_ON_LAST = functions_named("linear matmul __matmul__")
_ALONG = functions_named("sum mean amax amin softmax norm normalize cat concat")


def on_any_axis(to: Recorder, func: Any, *args: Any, **kwargs: Any) -> Node:
    first = args[0]
    if func in _SELECTS:
        return _gather(to, *if_it_binds(lambda x, dim, index: (x, dim, index), *args, **kwargs))
    if func is Tensor.__getitem__:
        key = args[1] if isinstance(args[1], tuple) else args[1:]
        places = [at for at, part in enumerate(key) if part is not None and not takes_all(part)]
        if places:
            (at, *others), count = places, count_dimensions(first)
            require(not others and all(x is not None for x in key) and len(key) <= count)
            ellipses = [x is Ellipsis for x in key]
            require(sum(ellipses) <= 1)
            return _gather(to, first, at - len(key) if any(ellipses[:at]) else at, key[at])
    if func in _RESHAPES or func in _EXPANDS or func is Tensor.__getitem__:
        return _view(to, func, *args, **kwargs)
    if func in _COPIES or func in _ON_LAST:
        require(isinstance(first, Node) and first.axis)
        matrices = [x for x in (*args[1:], *kwargs.values()) if x is not None]
        if func in _ON_LAST:
            require(first.axis < len(first.shape))
            require(all(isinstance(x, Tensor) and x.dim() <= 2 for x in matrices))
        result: Node = if_it_binds(HANDLERS[func], to, func, *args, **kwargs)
        result.axis = first.axis
        return result
    require(HANDLERS[func] is pointwise or func in _ALONG)
    return _aligned(to, func, args, kwargs)


def _gather(to: Recorder, table: Any, dim: Any, index: Any) -> Node:
    require(isinstance(table, Tensor) and type(dim) is int and -table.dim() <= dim < table.dim())
    require(isinstance(index, (Node, Tensor)) and index.dtype in (torch.int64, torch.int32))
    require(count_dimensions(index) == 1)
    node = to.gather(table.movedim(dim, 0), index)
    node.axis = dim % table.dim()
    return node


def _view(to: Recorder, func: Any, x: Any, *args: Any, **kwargs: Any) -> Node:
    def on_meta(node: Any) -> Any:
        if not isinstance(node, Node):
            return node
        return torch.empty(node.full_shape(to.num_edges), dtype=node.dtype, device="meta")

    require(isinstance(x, Node) and is_setting(list(kwargs.values())))
    require(x.op not in ("getitem", "permute", "expand"))  # their strides decide what is a view
    result = ask_torch(func, on_meta(x), *map(on_meta, args), **kwargs)
    shape, before = tuple(result.shape), math.prod(x.shape[: x.axis])
    if func in _EXPANDS:
        axis = x.axis + len(shape) - count_dimensions(x)
        rest = shape[:axis] + shape[axis + 1 :]
        node = record(to, "expand", lambda rows: rows.expand(-1, *rest), _widened(x, len(shape)))
    else:
        places = [at for at, size in enumerate(shape) if size == to.num_edges]
        axis = next((at for at in places if math.prod(shape[:at]) == before), -1)
        require(axis >= 0 and result.dtype == x.dtype)
        node = reshaped(x, shape[:axis] + shape[axis + 1 :])
    node.axis = axis
    return node


def _aligned(to: Recorder, func: Any, args: Any, kwargs: dict[str, Any]) -> Node:
    """Broadcasting counts dimensions from the end, and so does this."""
    given = [x for part in (*args, *kwargs.values()) for x in _as_list(part)]
    counts = {count_dimensions(x) for x in given if isinstance(x, (Node, Tensor))}
    dims = max(counts)
    axes = {x.axis + dims - count_dimensions(x) for x in given if isinstance(x, Node)}
    require(len(axes) == 1 and (func not in _ALONG or len(counts) == 1))
    (axis,) = axes
    require(axis)

    def align(x: Any) -> Any:
        if isinstance(x, (tuple, list)):
            return [*map(align, x)]
        if isinstance(x, Tensor) and x.dim():
            require(type(x) in (Tensor, torch.nn.Parameter) and x.layout == torch.strided)
            return x[(None,) * (dims - x.dim())].movedim(axis, 0)
        return _widened(x, dims) if isinstance(x, Node) else x

    named = {name: align(x) for name, x in kwargs.items()}
    result: Node = if_it_binds(HANDLERS[func], to, func, *map(align, args), **named)
    if func in _ALONG:  # dimensions after the edges have the same numbers in both forms
        require(min(_as_list(result.detail)) > axis)
    result.axis = axis
    return result


def _widened(x: Node, dims: int) -> Node:
    missing = dims - count_dimensions(x)
    return reshaped(x, (1,) * missing + x.shape) if missing else x


def _as_list(item: Any) -> list[Any]:
    return [*item] if isinstance(item, (tuple, list)) else [item]

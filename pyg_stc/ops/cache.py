"""Sorting a plain index once for all the layers and steps that get it.

A result is found by the memory of its index, and dropped when that memory is freed. A write
through NumPy or ``.data`` leaves no trace on a tensor, so every use compares the index with a copy.
On a GPU, that waits for the device.
"""

import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from pyg_stc.ops.incidence import (
    Incidence,
    checked_edge_index,
    from_layout,
    layout,
    with_singleton_entries,
    without_waiting,
)
from pyg_stc.ops.modes import is_capturing, is_traced, is_transformed
from pyg_stc.ops.registry import operator
from pyg_stc.ops.segments import Segments, check_range, index_type

T = TypeVar("T", Incidence, Segments)
_CAPACITY = 512  # results; enough for every edge type of a large heterogeneous graph
_CAPACITY_BYTES = 1 << 29
_ALWAYS_KEPT = 4  # the latest results, however large, so that one large graph is sorted once


class _Entry(NamedTuple):
    owner: Any  # a weak reference, whose callback drops this entry
    copy: Any  # of the index, if the result came from one
    result: Any
    nbytes: int


_entries: dict[Hashable, _Entry] = {}  # the least recently used comes first


def remembered(index: Tensor, variant: Hashable, build: Callable[[], T]) -> T:
    """``build()``, or its earlier result for the same ``variant`` of an unchanged ``index``."""
    if index.is_meta or is_capturing(index.device):  # a replay may find other numbers there
        return build()
    view = (index.storage_offset(), index.shape, index.stride(), index.dtype)
    return _lookup(index.untyped_storage(), (view, variant), build, index)


def _lookup(owner: object, variant: Hashable, build: Callable[[], T], index: Tensor | None) -> T:
    key = (id(owner), variant)
    entry = _entries.pop(key, None)
    if entry is None or not (index is None or is_equal(entry.copy, index)):
        with torch.inference_mode(False):  # training may use the result later
            result, copy = build(), None if index is None else index.clone()
        nbytes = result.nbytes + (0 if copy is None else copy.nbytes)
        _make_room(nbytes)
        entry = _Entry(weakref.ref(owner, partial(_entries.pop, key)), copy, result, nbytes)
    _entries[key] = entry
    found: T = entry.result
    return found


def _make_room(nbytes: int) -> None:
    latest_first = reversed(_entries.copy().items())  # other threads may change the dict
    for count, (key, entry) in enumerate(latest_first, 2):
        nbytes += entry.nbytes
        if count > _CAPACITY or (count > _ALWAYS_KEPT and nbytes > _CAPACITY_BYTES):
            _entries.pop(key, None)


def is_equal(copy: Tensor, index: Tensor) -> bool:
    return np.array_equal(copy.numpy(), index.numpy()) if index.is_cpu else copy.equal(index)


def incidence_of(
    entries: Tensor | Incidence, size: tuple[int, int], self_loops: bool = False
) -> Incidence:
    """The ``Incidence`` of these entries.

    With ``self_loops``, as in PyG, any given loops are dropped and one for each node comes last.
    """
    if isinstance(entries, Incidence):
        check_size(entries, size)
        if not self_loops:
            return entries
        if not is_traced():
            inc = entries
            return _lookup(inc, "loops", lambda: _build(inc.edge_index, size, True), None)
        entries = entries.edge_index
    edge_index = checked_edge_index(entries)
    if is_transformed():
        return _build(edge_index, size, self_loops)
    if is_traced():
        traced = _looped_layout if self_loops else _layout
        ptr, table, source_ptr, source_table = traced(edge_index, *size)
        return from_layout(Segments(ptr, table), Segments(source_ptr, source_table))
    return _remembered_incidence(edge_index, size, self_loops)


def with_singletons(inc: Incidence) -> Incidence:
    """With a further target for each source, whose entries come last: a hypergraph's self-loops."""

    def build() -> Incidence:
        size = (inc.num_sources, inc.num_targets + inc.num_sources)
        return without_waiting(with_singleton_entries(inc.edge_index, *inc.size), size)

    return build() if is_traced() else _lookup(inc, "singletons", build, None)


def check_size(inc: Incidence, size: tuple[int, int]) -> None:
    if inc.size != size:
        raise ValueError(
            f"The Incidence has size {inc.size}, but the inputs have {size[0]} sources and "
            f"{size[1]} targets. Build it with that size, or use .t() if the roles are swapped."
        )


def _remembered_incidence(edge_index: Tensor, size: tuple[int, int], self_loops: bool) -> Incidence:
    return remembered(edge_index, (size, self_loops), partial(_build, edge_index, size, self_loops))


def _build(edge_index: Tensor, size: tuple[int, int], self_loops: bool) -> Incidence:
    if not self_loops:
        return Incidence(edge_index, size)
    if is_capturing(edge_index.device):
        raise RuntimeError(
            "Replacing self-loops reads the graph's size from the GPU, which a CUDA graph cannot "
            "capture. Pass an Incidence, and call the layer on it once before the capture."
        )
    check_range(edge_index[1], size[1], "target")  # while the entries have the caller's numbers
    check_range(edge_index[0], size[0], "source")
    is_loop = edge_index[0] == edge_index[1]
    others = edge_index[:, ~is_loop] if is_loop.any() else edge_index
    loops = torch.arange(min(size), device=edge_index.device).expand(2, -1)
    return Incidence(torch.cat([others, loops], dim=1), size)


def _copied_layout(edge_index: Tensor, size: tuple[int, int], self_loops: bool) -> Any:
    """Copies, since compiled code may reuse the memory that an operator returns."""
    sides = layout(_remembered_incidence(edge_index, size, self_loops))
    return tuple(part.clone() for side in sides for part in (side.ptr, side.table))


def _empty_layout(edge_index: Tensor, sources: int, targets: int, self_loops: bool = False) -> Any:
    count: Any = edge_index.size(1)
    dtype = index_type(count + sources * self_loops, sources, targets)
    if self_loops:
        count = torch.library.get_ctx().new_dynamic_size()
    shapes = [(targets + 1,), (3, count), (sources + 1,), (3, count)]
    return tuple(edge_index.new_empty(shape, dtype=dtype) for shape in shapes)


@operator("layout", _empty_layout, waits=True)
def _layout(
    edge_index: Tensor, sources: int, targets: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return _copied_layout(edge_index, (sources, targets), False)  # type: ignore[no-any-return]


@operator("looped_layout", partial(_empty_layout, self_loops=True), waits=True)
def _looped_layout(
    edge_index: Tensor, sources: int, targets: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return _copied_layout(edge_index, (sources, targets), True)  # type: ignore[no-any-return]

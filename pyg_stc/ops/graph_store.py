"""The one store of sorted graphs, which all layers and steps share.

A graph stays while something holds it: the memory of an index, or a layer that made its index anew
and will do so again. One cap bounds the bytes of all graphs.

On a CPU a graph is found by its contents, so any edit is seen. Reading them from a GPU would wait
for it. There a graph is found by its address and by torch's count of its edits, and the GPU itself
asserts that the contents agree.
"""

import weakref
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from pyg_stc.ops.incidence import Incidence, layout, without_waiting
from pyg_stc.ops.torch_internals import assert_on_device, count_edits
from pyg_stc.ops.waits import can_read, is_capturing

T = TypeVar("T")
_MOST_GRAPHS = 512  # enough for every edge type of a large heterogeneous graph
_MOST_BYTES = 1 << 29
_ALWAYS_KEPT = 4  # the latest graphs, however large, so that one large graph is sorted once
_SAMPLES = 64  # entries that tell most graphs of one size apart, before all are compared
_EDITED = (
    "An index was changed without torch's knowledge, as through .data, so its sorted copy is "
    "stale. After such an edit, call torch.autograd.graph.increment_version on the index."
)


class StoredGraph:
    """A copy of an index, and all that has been worked out from it."""

    def __init__(self, index: Tensor) -> None:
        self._known: dict[Hashable, tuple[Any, Any]] = {}  # each with where and when it was made
        self._own_bytes, self._parts = 0, list[StoredGraph]()
        self._pairs = weakref.WeakKeyDictionary[StoredGraph, StoredGraph]()
        self._keep("index", index)

    @property
    def index(self) -> Tensor:
        index: Tensor = self._use("index")
        return index

    @property
    def nbytes(self) -> int:
        return self._own_bytes + sum(x.nbytes for x in (*self._parts, *self._pairs.values()))

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """``compute()``, or its earlier result. Its tensors, incidences and graphs are counted."""
        if key not in self._known:
            with torch.inference_mode(False):  # training may use it later
                self._keep(key, compute())
            _enforce_cap()
        known: T = self._use(key)
        return known

    def knows(self, key: Hashable) -> bool:
        return key in self._known

    def incidence(self, size: tuple[int, int]) -> Incidence:
        return self.once(size, lambda: without_waiting(self.index, size))

    def beside(self, other: "StoredGraph") -> "StoredGraph":
        """The place for what is worked out from both indices, which goes when either does."""
        if other not in self._pairs:
            self._pairs[other] = _without_index()
        return self._pairs[other]

    def _use(self, key: Hashable) -> Any:
        result, origin = self._known[key]
        if origin is not None:
            _share_with_this_stream(result, *origin)
        return result

    def _keep(self, key: Hashable, result: Any) -> None:
        parts = list(_parts_of(result))
        tensors = [x for x in parts if isinstance(x, Tensor)]
        self._own_bytes += sum(x.nbytes for x in tensors)
        self._parts += [x for x in parts if isinstance(x, StoredGraph)]
        stream = _current_stream(tensors[0].device) if tensors else None
        self._known[key] = result, None if stream is None else (stream, stream.record_event())


# Each holder with a weak reference to it, and its graph. The least recently used comes first.
_held: dict[Hashable, tuple[Any, StoredGraph]] = {}
_by_key: "weakref.WeakValueDictionary[Hashable, StoredGraph]" = weakref.WeakValueDictionary()


def find(index: Tensor, is_unchanged: bool = False) -> StoredGraph:
    """The graph of an index. ``is_unchanged`` promises that it is as when it was last seen."""
    if is_capturing(index.device):  # a replay may find other numbers there
        return StoredGraph(index)
    memory = index.untyped_storage()
    view = (index.storage_offset(), index.shape, index.stride(), index.dtype)
    key: Hashable
    if can_read(index):
        sample = index.numpy(force=True)[..., :: index.shape[-1] // _SAMPLES + 1]
        key = (index.shape, index.dtype, index.device, sample.tobytes())
    else:
        edits = count_edits(index)
        key = object() if edits is None else (id(memory), view, edits)
    graph, held = _by_key.get(key), _held.get((id(memory), view), (None, None))[1]
    if graph is not None and not (is_unchanged and graph is held):
        if can_read(index):
            graph = graph if _is_equal(graph.index, index) else None
        elif graph is held:
            assert_on_device((graph.index == index).all(), _EDITED)
        else:  # the address has passed to another tensor
            graph = None
    if graph is None:
        with torch.inference_mode(False):
            graph = _by_key[key] = StoredGraph(index.clone(memory_format=torch.contiguous_format))
    hold(graph, memory, view)
    return graph


def find_for(inc: Incidence) -> StoredGraph:
    """The place for what is worked out from an ``Incidence``, which never changes."""
    graph = _held.get((id(inc), None), (None, None))[1] or _without_index()
    hold(graph, inc, None)
    return graph


def hold(graph: StoredGraph, holder: object, slot: Hashable) -> None:
    """Keep a graph while ``holder`` lives, in place of any that it had in this ``slot``."""
    key = (id(holder), slot)
    reference, _ = _held.pop(key, None) or (weakref.ref(holder, partial(_held.pop, key)), None)
    _held[key] = reference, graph


def _without_index() -> StoredGraph:
    return StoredGraph(torch.empty(0, device="cpu"))


def _is_equal(copy: Tensor, index: Tensor) -> bool:
    return np.array_equal(copy.numpy(), index.numpy()) if index.is_cpu else copy.equal(index)


def _enforce_cap() -> None:
    nbytes, is_kept = 0, dict[StoredGraph, bool]()
    for key, (_, graph) in reversed(_held.copy().items()):  # other threads may change the dict
        if graph not in is_kept:
            nbytes, count = nbytes + graph.nbytes, len(is_kept) + 1
            is_kept[graph] = count <= (_MOST_GRAPHS if nbytes <= _MOST_BYTES else _ALWAYS_KEPT)
        if not is_kept[graph]:
            _held.pop(key, None)


def _parts_of(result: Any) -> Iterator[Any]:
    if isinstance(result, Incidence):
        result = layout(result)
    if isinstance(result, (tuple, list)):
        for part in result:
            yield from _parts_of(part)
    else:
        yield result


def _current_stream(device: torch.device) -> Any:
    is_eager = device.type == "cuda" and not is_capturing(device)
    return torch.cuda.current_stream(device) if is_eager else None


def _share_with_this_stream(result: Any, origin: Any, made: Any) -> None:
    """Make it run after the result is written, and keep the memory until it has read it."""
    stream = _current_stream(origin.device)
    if stream is not None and stream != origin:
        stream.wait_event(made)
        for part in _parts_of(result):
            if isinstance(part, Tensor):
                part.record_stream(stream)

"""The ``Incidence`` of a layer's graph, from the store, in eager and in compiled code."""

from typing import Any

import torch
from torch import Tensor

from pyg_stc.ops.custom_ops import custom_op
from pyg_stc.ops.graph_store import find, find_for
from pyg_stc.ops.incidence import (
    Incidence,
    check_size,
    checked_edge_index,
    from_layout,
    layout,
    with_singleton_entries,
    without_waiting,
)
from pyg_stc.ops.segments import Segments, check_range_without_waiting, index_type
from pyg_stc.ops.torch_internals import is_traced, is_transformed
from pyg_stc.ops.waits import can_read, is_capturing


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
            return find_for(inc).once("loops", lambda: _with_loops(inc.edge_index, size))
        entries = entries.edge_index
    edge_index = checked_edge_index(entries)
    if is_transformed():
        return _with_loops(edge_index, size) if self_loops else Incidence(edge_index, size)
    if is_traced():
        ptr, table, source_ptr, source_table = _layout(edge_index, *size, self_loops)
        return from_layout(Segments(ptr, table), Segments(source_ptr, source_table))
    return _stored(edge_index, size, self_loops)


def with_singletons(inc: Incidence) -> Incidence:
    """With a further target for each source, whose entries come last: a hypergraph's self-loops."""

    def build() -> Incidence:
        size = (inc.num_sources, inc.num_targets + inc.num_sources)
        return without_waiting(with_singleton_entries(inc.edge_index, *inc.size), size)

    return build() if is_traced() else find_for(inc).once("singletons", build)


def _stored(edge_index: Tensor, size: tuple[int, int], self_loops: bool) -> Incidence:
    graph = find(edge_index)
    if not self_loops:
        return graph.incidence(size)
    return graph.once(("loops", size), lambda: _with_loops(edge_index, size))


def _with_loops(edge_index: Tensor, size: tuple[int, int]) -> Incidence:
    """As in PyG, dropping the given loops waits for a GPU once."""
    if is_capturing(edge_index.device):
        raise RuntimeError(
            "Replacing self-loops reads the graph's size from the GPU, which a CUDA graph cannot "
            "capture. Pass an Incidence, and call the layer on it once before the capture."
        )
    # Checked now, while the entries have the caller's numbers.
    check_range_without_waiting(edge_index[1], size[1], "target")
    check_range_without_waiting(edge_index[0], size[0], "source")
    is_other = edge_index[0] != edge_index[1]
    others = edge_index if can_read(is_other) and is_other.all() else edge_index[:, is_other]
    loops = torch.arange(min(size), device=edge_index.device).expand(2, -1)
    return without_waiting(torch.cat([others, loops], dim=1), size)


def _empty_layout(edge_index: Tensor, sources: int, targets: int, self_loops: bool) -> Any:
    count: Any = edge_index.size(1)
    dtype = index_type(count + sources * self_loops, sources, targets)
    if self_loops:
        count = torch.library.get_ctx().new_dynamic_size()
    shapes = [(targets + 1,), (3, count), (sources + 1,), (3, count)]
    return tuple(edge_index.new_empty(shape, dtype=dtype) for shape in shapes)


@custom_op("layout", _empty_layout, results=4, waits=True)
def _layout(edge_index: Tensor, sources: int, targets: int, self_loops: bool) -> Any:
    """Copies, since compiled code may reuse the memory that an operator returns."""
    sides = layout(_stored(edge_index, (sources, targets), self_loops))
    return tuple(part.clone() for side in sides for part in (side.ptr, side.table))

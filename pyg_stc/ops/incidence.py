"""The sparse structure that the kernels share."""

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

from pyg_stc.ops.segments import Segments, check_integer, one_entry_a_row
from pyg_stc.ops.sorting import Grouping, group


class Incidence:
    """Entries from sources to targets, checked once and sorted both ways.

    Build one per batch and share it between layers. Repeated entries count separately. It holds a
    copy, so a later edit of ``edge_index`` does not reach it.

    Args:
        edge_index: ``[2, E]`` integers, sources in row 0 and targets in row 1, in any order.
        size: ``(num_sources, num_targets)``.

    Raises:
        ValueError: If an index is out of range.
    """

    _are_full = (False, False)  # whether every target, and every source, is known to have an entry

    def __init__(self, edge_index: Tensor, size: tuple[int, int]) -> None:
        sides, are_full = group(_both_ways(edge_index, size), wait=True)
        self._by_target, self._by_source = sides
        self._are_full = are_full[0], are_full[1]

    @property
    def num_sources(self) -> int:
        return self._by_source.ptr.shape[0] - 1

    @property
    def num_targets(self) -> int:
        return self._by_target.ptr.shape[0] - 1

    @property
    def num_entries(self) -> int:
        return self._by_target.table.shape[1]

    @property
    def size(self) -> tuple[int, int]:
        """``(num_sources, num_targets)``."""
        return self.num_sources, self.num_targets

    @property
    def device(self) -> torch.device:
        return self._by_target.ptr.device

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self._by_target.nbytes + self._by_source.nbytes

    @property
    def edge_index(self) -> Tensor:
        """The ``[2, E]`` entries in the caller's order, as a new tensor."""
        return self._by_target.edge_index()

    def t(self) -> "Incidence":
        """The same entries with sources and targets swapped. Nothing is copied."""
        return from_layout(self._by_source, self._by_target, self._are_full[::-1])

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Incidence":
        """The same entries on ``device``, without checking or sorting again.

        Args:
            device: Where to put them.
            non_blocking: Do not wait for the copy, as in ``Tensor.to``.
        """
        return from_layout(
            self._by_target.to(device, non_blocking),
            self._by_source.to(device, non_blocking),
            self._are_full,
        )

    def __repr__(self) -> str:
        return f"Incidence(size={self.size}, num_entries={self.num_entries}, device={self.device})"


# The functions below are for this package. Users' code should not depend on the layout.


def layout(inc: Incidence) -> tuple[Segments, Segments]:
    """The entries by target and by source."""
    by_target, by_source = inc._by_target, inc._by_source
    if torch.compiler.is_compiling():  # one compilation serves graphs with and without hubs
        return Segments(by_target.ptr, by_target.table), Segments(by_source.ptr, by_source.table)
    return by_target, by_source


def from_layout(
    by_target: Segments, by_source: Segments, are_full: tuple[bool, bool] = (False, False)
) -> Incidence:
    inc = object.__new__(Incidence)
    inc._by_target, inc._by_source, inc._are_full = by_target, by_source, are_full
    return inc


def may_have_isolated_sources(inc: Incidence) -> bool:
    """False if sorting showed that every source has an entry. It reads nothing from the device."""
    return not inc._are_full[1]


def without_waiting(edge_index: Tensor, size: tuple[int, int]) -> Incidence:
    """``Incidence(edge_index, size)``, but a GPU checks the range by itself."""
    (by_target, by_source), are_full = group(_both_ways(edge_index, size), wait=False)
    return from_layout(by_target, by_source, (are_full[0], are_full[1]))


def of_groups(index: Tensor, num_groups: int, name: str) -> Incidence:
    """Source ``i`` into target ``index[i]``, built without waiting for the device."""
    count = index.size(0)
    sources = torch.arange(count, device=index.device)
    (by_group,), _ = group([Grouping(index, sources, num_groups, count, name)], wait=False)
    return from_layout(by_group, one_entry_a_row(index.to(by_group.ptr.dtype)))


def of_entries(by_row: Segments) -> Incidence:
    """Each entry as a source of its own, which goes into the entry's row."""
    ptr, table, may_have_hubs = by_row
    by_entry = one_entry_a_row(by_row.edge_index()[1].to(ptr.dtype))
    table = torch.stack([by_row.entry, by_row.row, by_row.entry])
    return from_layout(Segments(ptr, table, may_have_hubs), by_entry)


def sorted_edge_index(inc: Incidence) -> EdgeIndex:
    """The form for which PyG's ``propagate`` takes its fused route."""
    return EdgeIndex(inc._by_target.table[:2], sparse_size=inc.size, sort_order="col")


def with_singleton_entries(edge_index: Tensor, num_sources: int, num_targets: int) -> Tensor:
    """With a further target for each source, which holds that source alone."""
    sources = torch.arange(num_sources, dtype=edge_index.dtype, device=edge_index.device)
    return torch.cat([edge_index, torch.stack([sources, sources + num_targets])], dim=1)


def checked(inc: Incidence) -> Incidence:
    if not isinstance(inc, Incidence):
        raise TypeError(
            f"inc is a {type(inc).__name__}, not an Incidence. Build one with "
            "Incidence(edge_index, size=(num_sources, num_targets))."
        )
    return inc


def check_size(inc: Incidence, size: tuple[int, int]) -> None:
    if inc.size != size:
        raise ValueError(
            f"The Incidence has size {inc.size}, but the inputs have {size[0]} sources and "
            f"{size[1]} targets. Build it with that size, or use .t() if the roles are swapped."
        )


def checked_edge_index(edge_index: Tensor, name: str = "edge_index") -> Tensor:
    """A plain ``[2, E]`` integer tensor."""
    if isinstance(edge_index, EdgeIndex):
        edge_index = edge_index.as_tensor()
    if not isinstance(edge_index, Tensor):
        raise TypeError(
            f"{name} is a {type(edge_index).__name__}, not a tensor. Convert it with "
            f"torch.as_tensor({name})."
        )
    if edge_index.dim() != 2 or edge_index.size(0) != 2:
        raise ValueError(
            f"{name} has shape {list(edge_index.shape)}, not [2, num_entries]. Put sources "
            "in row 0 and targets in row 1; a list of pairs needs .t()."
        )
    check_integer(edge_index, name)
    return edge_index


def _both_ways(edge_index: Tensor, size: tuple[int, int]) -> list[Grouping]:
    source, target = checked_edge_index(edge_index).unbind(0)
    if len(size) != 2 or any(count is None or count < 0 for count in size):
        raise ValueError(f"size is {size}. Pass two counts: (num_sources, num_targets).")
    num_sources, num_targets = size
    return [
        Grouping(target, source, num_targets, num_sources, "target"),
        Grouping(source, target, num_sources, num_targets, "source"),
    ]

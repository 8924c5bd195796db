"""The sparse structure that the kernels share."""

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

from pyg_stc.ops.segments import Segments, check_integer, group


class Incidence:
    """Entries from sources to targets, checked once and sorted both ways.

    Build one per batch and share it between layers. Repeated entries count separately.

    Args:
        edge_index: ``[2, E]`` integers, sources in row 0 and targets in row 1, in any order.
        size: ``(num_sources, num_targets)``.

    Raises:
        ValueError: If an index is out of range.
    """

    def __init__(self, edge_index: Tensor, size: tuple[int, int]) -> None:
        if isinstance(edge_index, EdgeIndex):
            edge_index = edge_index.as_tensor()
        if edge_index.dim() != 2 or edge_index.size(0) != 2:
            raise ValueError(
                f"edge_index has shape {list(edge_index.shape)}, not [2, num_entries]. Put sources "
                "in row 0 and targets in row 1; a list of pairs needs .t()."
            )
        check_integer(edge_index, "edge_index")
        if len(size) != 2 or any(count is None or count < 0 for count in size):
            raise ValueError(f"size is {size}. Pass two counts: (num_sources, num_targets).")
        num_sources, num_targets = size
        source, target = edge_index[0], edge_index[1]
        self._set(
            group(target, source, num_targets, num_sources, "target"),
            group(source, target, num_sources, num_targets, "source"),
            edge_index,
        )

    def _set(self, by_target: Segments, by_source: Segments, edge_index: Tensor | None) -> None:
        self._by_target = by_target
        self._by_source = by_source
        self._edge_index = edge_index
        self._sorted_edge_index: EdgeIndex | None = None

    @staticmethod
    def _from_segments(by_target: Segments, by_source: Segments) -> "Incidence":
        incidence = object.__new__(Incidence)
        incidence._set(by_target, by_source, None)
        return incidence

    @staticmethod
    def _of_groups(index: Tensor, num_groups: int, name: str) -> "Incidence":
        """Source ``i`` into target ``index[i]``, built without waiting for the device."""
        count = index.size(0)
        by_group = group(
            index, torch.arange(count, device=index.device), num_groups, count, name, wait=False
        )
        ptr = torch.arange(count + 1, dtype=by_group.ptr.dtype, device=index.device)
        table = torch.stack([index.to(ptr.dtype), ptr[:-1], ptr[:-1]])
        return Incidence._from_segments(by_group, Segments(ptr, table))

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
    def edge_index(self) -> Tensor:
        """The ``[2, E]`` entries in the caller's order."""
        if self._edge_index is None:
            table = self._by_target.table.long()
            self._edge_index = torch.empty_like(table[:2]).index_copy(1, table[2], table[:2])
        return self._edge_index

    def _as_sorted_edge_index(self) -> EdgeIndex:
        """The form for which PyG's ``propagate`` takes its fused route."""
        if self._sorted_edge_index is None:
            self._sorted_edge_index = EdgeIndex(
                self._by_target.table[:2], sparse_size=self.size, sort_order="col"
            )
        return self._sorted_edge_index

    def t(self) -> "Incidence":
        """The same entries with sources and targets swapped. Nothing is copied."""
        return self._from_segments(self._by_source, self._by_target)

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Incidence":
        """The same entries on ``device``, without checking or sorting again."""
        return self._from_segments(
            self._by_target.to(device, non_blocking), self._by_source.to(device, non_blocking)
        )

    def __repr__(self) -> str:
        return f"Incidence(size={self.size}, num_entries={self.num_entries}, device={self.device})"

"""Entries grouped by row: the layout that every kernel reads."""

from typing import NamedTuple

import torch
from torch import Tensor

from pyg_stc.ops.torch_internals import assert_on_device
from pyg_stc.ops.waits import can_read

HUB = 256  # a row with more entries than this is a hub, which a GPU cuts into chunks of this size


class Segments(NamedTuple):
    """Row ``r`` owns the columns ``ptr[r]:ptr[r + 1]`` of ``table``.

    ``table`` is ``[3, E]``: each entry's neighbour, its row, and its place in the caller's order.
    A column's position is the entry's slot. ``with_third`` adds a fourth row.
    """

    ptr: Tensor
    table: Tensor
    may_have_hubs: bool = True

    @property
    def num_rows(self) -> int:
        return self.ptr.shape[0] - 1

    @property
    def num_entries(self) -> int:
        return self.table.shape[1]

    @property
    def nbytes(self) -> int:
        return self.ptr.nbytes + self.table.nbytes

    @property
    def neighbor(self) -> Tensor:
        return self.table[0]

    @property
    def row(self) -> Tensor:
        return self.table[1]

    @property
    def entry(self) -> Tensor:
        return self.table[2]

    def edge_index(self) -> Tensor:
        """Neighbours and rows as a new ``[2, E]`` tensor, in the caller's order."""
        table = self.table.long()
        return torch.empty_like(table[:2]).scatter(1, table[2].expand(2, -1), table[:2])

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Segments":
        ptr, table = (move(part, device, non_blocking) for part in (self.ptr, self.table))
        return Segments(ptr, table, self.may_have_hubs)


class Unsorted(NamedTuple):
    """Each entry's row, in the caller's order."""

    row: Tensor
    num_rows: int

    @property
    def num_entries(self) -> int:
        return self.row.shape[0]


class OutOfRangeError(ValueError, IndexError):
    """Also an ``IndexError``, which is what PyG's layers raise."""


def counts(by_target: Segments, by_source: Segments) -> tuple[int, int, int]:
    """Sources, targets and entries. The compiler of torch 2.8 reads no property of a tuple."""
    return by_source.ptr.shape[0] - 1, by_target.ptr.shape[0] - 1, by_target.table.shape[1]


def move(tensor: Tensor, device: torch.device | str | int, non_blocking: bool = True) -> Tensor:
    """``tensor.to(device)``. A copy to a GPU waits for it unless the source is pinned."""
    if non_blocking and tensor.is_cpu and torch.device(device).type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=non_blocking)


def check_range(index: Tensor, size: int, name: str) -> None:
    """Refuse an index outside ``[0, size)``; the kernels do not check bounds."""
    if index.numel() == 0:
        return
    ends = torch.stack(torch.aminmax(index))
    low, high = map(int, ends) if index.is_cpu else ends.tolist()  # torch.func may refuse tolist
    if low < 0 or high >= size:
        entry = int(((index < 0) | (index >= size)).nonzero()[0])
        raise OutOfRangeError(
            f"Entry {entry} has {name} index {int(index[entry])}, which is out of range for "
            f"{size} {name}s. Indices run from 0 to size - 1: correct the index or pass a larger "
            "size."
        )


def check_range_without_waiting(index: Tensor, size: int, name: str) -> None:
    """A GPU checks by itself, and fails as it does for torch's indexing."""
    if not can_read(index):
        assert_on_device(((index >= 0) & (index < size)).all(), f"{name} index out of range")
    else:
        check_range(index, size, name)


def check_integer(index: Tensor, name: str) -> None:
    if index.is_floating_point() or index.is_complex() or index.dtype == torch.bool:
        raise ValueError(f"{name} has dtype {index.dtype}, not an integer type. Use {name}.long().")


def index_type(num_entries: int, num_rows: int, num_neighbors: int) -> torch.dtype:
    limit = torch.iinfo(torch.int32).max
    fits = num_entries < limit and num_rows < limit and num_neighbors < limit
    return torch.int32 if fits else torch.int64


def empty_segments(rows: Tensor, num_rows: int, num_neighbors: int) -> Segments:
    dtype = index_type(rows.size(0), num_rows, num_neighbors)
    ptr = rows.new_empty(num_rows + 1, dtype=dtype)
    return Segments(ptr, ptr.new_empty(3, rows.size(0)))


def sort_with_torch(
    rows: Tensor, neighbors: Tensor, out: Segments, is_sorted: bool = False
) -> None:
    """Fill ``out`` on any device, without waiting for it."""
    ptr, table, _ = out
    if is_sorted:
        table[0], table[1], table[2] = neighbors, rows, torch.arange(len(rows), device=ptr.device)
    else:
        table[1], order = rows.to(table.dtype).sort(stable=True)
        table[0], table[2] = neighbors[order], order
    every_row = torch.arange(ptr.size(0), dtype=table.dtype, device=ptr.device)
    torch.searchsorted(table[1], every_row, out_int32=ptr.dtype == torch.int32, out=ptr)


def with_third(segments: Segments, index: Tensor) -> Segments:
    """With a further index for each entry, given in the caller's order."""
    third = index.to(segments.table.dtype).index_select(0, segments.entry)
    return segments._replace(table=torch.cat([segments.table, third[None]]))


def one_entry_a_row(neighbors: Tensor) -> Segments:
    """Row ``e`` holds entry ``e`` alone."""
    ptr = torch.arange(neighbors.size(0) + 1, dtype=neighbors.dtype, device=neighbors.device)
    return Segments(ptr, torch.stack([neighbors, ptr[:-1], ptr[:-1]]), False)

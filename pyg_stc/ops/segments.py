"""Entries grouped by row: the layout that every kernel reads."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_stc.ops.registry import operator


class Segments(NamedTuple):
    """Row ``r`` owns the columns ``ptr[r]:ptr[r + 1]`` of ``table``.

    ``table`` is ``[3, E]``: each entry's neighbour, its row, and its place in the caller's order.
    """

    ptr: Tensor
    table: Tensor

    @property
    def num_rows(self) -> int:
        return self.ptr.shape[0] - 1

    @property
    def neighbor(self) -> Tensor:
        return self.table[0]

    @property
    def row(self) -> Tensor:
        return self.table[1]

    @property
    def entry(self) -> Tensor:
        return self.table[2]

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Segments":
        return Segments(*(part.to(device, non_blocking=non_blocking) for part in self))


class Unsorted(NamedTuple):
    """Each entry's row, in the caller's order."""

    row: Tensor
    num_rows: int


def check_range(index: Tensor, size: int, name: str) -> None:
    """Refuse an index outside ``[0, size)``; the kernels do not check bounds."""
    if index.numel() == 0:
        return
    low, high = torch.aminmax(index)
    if low.item() < 0 or high.item() >= size:
        entry = int(((index < 0) | (index >= size)).nonzero()[0])
        raise ValueError(
            f"Entry {entry} has {name} index {int(index[entry])}, which is out of range for "
            f"{size} {name}s. Indices run from 0 to size - 1: correct the index or pass a larger "
            "size."
        )


def check_integer(index: Tensor, name: str) -> None:
    if index.is_floating_point() or index.is_complex() or index.dtype == torch.bool:
        raise ValueError(f"{name} has dtype {index.dtype}, not an integer type. Use {name}.long().")


def _empty_segments(
    rows: Tensor, neighbors: Tensor, num_rows: int, num_neighbors: int, *rest: Any
) -> tuple[Tensor, Tensor]:
    limit = torch.iinfo(torch.int32).max
    fits = rows.size(0) < limit and num_rows < limit and num_neighbors < limit
    dtype = torch.int32 if fits else torch.int64
    return rows.new_empty(num_rows + 1, dtype=dtype), rows.new_empty(3, rows.size(0), dtype=dtype)


# An operator, so that the range check does not break full-graph compilation.
@operator("group", _empty_segments)
def _group(
    rows: Tensor, neighbors: Tensor, num_rows: int, num_neighbors: int, name: str, wait: bool
) -> tuple[Tensor, Tensor]:
    if wait or rows.is_cpu:
        check_range(rows, num_rows, name)
    else:
        torch._assert_async(((rows >= 0) & (rows < num_rows)).all(), f"{name} index out of range")
    ptr, table = _empty_segments(rows, neighbors, num_rows, num_neighbors)
    if rows.is_cpu:
        from pyg_stc.ops.cpu.sort import counting_sort

        rows, neighbors = rows.long().contiguous(), neighbors.long().contiguous()
        counting_sort(rows.numpy(), neighbors.numpy(), ptr.numpy(), table.numpy())
    else:
        sort_with_torch(rows, neighbors, ptr, table)
    return ptr, table


def sort_with_torch(rows: Tensor, neighbors: Tensor, ptr: Tensor, table: Tensor) -> None:
    """Fill ``ptr`` and ``table`` on any device."""
    table[1], order = rows.to(table.dtype).sort(stable=True)
    table[0], table[2] = neighbors[order], order
    every_row = torch.arange(ptr.size(0), dtype=table.dtype, device=ptr.device)
    ptr.copy_(torch.searchsorted(table[1], every_row))


def group(
    rows: Tensor, neighbors: Tensor, num_rows: int, num_neighbors: int, name: str, wait: bool = True
) -> Segments:
    """Group entries by ``rows``, keeping their order within a row. Errors call a row ``name``.

    Without ``wait``, a GPU checks the range by itself, and fails as it does for torch's indexing.
    """
    return Segments(*_group(rows, neighbors, num_rows, num_neighbors, name, wait))

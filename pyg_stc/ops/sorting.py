"""Checking entries and sorting them into ``Segments``."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_stc.ops.backends import resolve_backend
from pyg_stc.ops.custom_ops import custom_op
from pyg_stc.ops.segments import (
    HUB,
    Segments,
    check_range,
    check_range_without_waiting,
    empty_segments,
    sort_with_torch,
)
from pyg_stc.ops.torch_internals import assert_on_device, is_traced
from pyg_stc.ops.waits import can_read, is_capturing

_PROBE = ("spmm", torch.float32)


class Grouping(NamedTuple):
    """One way of grouping entries. Errors call a row ``name``."""

    rows: Tensor
    neighbors: Tensor
    num_rows: int
    num_neighbors: int
    name: str
    is_sorted: bool = False  # the caller says that ``rows`` never falls


def group(sides: Sequence[Grouping], wait: bool) -> tuple[list[Segments], list[bool]]:
    """Group entries by row, in their order. Also tell for each side if no row is known to be empty.

    One read from a GPU checks all sides and finds their hubs. Without ``wait`` there is none: the
    GPU checks the range by itself, and the kernels allow for hubs.
    """
    if is_traced():  # as operators, so that the checks do not break full-graph compilation
        traced = _group if wait else _group_without_waiting
        return [Segments(*traced(side)) for side in sides], [False] * len(sides)
    return _sort(sides, wait)


def _sort(sides: Sequence[Grouping], wait: bool) -> tuple[list[Segments], list[bool]]:
    grouped = [empty_segments(side.rows, side.num_rows, side.num_neighbors) for side in sides]
    device = sides[0].rows.device
    with torch.no_grad():  # one working kernel shows that numba can sort
        has_numba = can_read(sides[0].rows) and resolve_backend(None, device, *_PROBE) == "numba"
    if has_numba:
        from pyg_stc.ops.counting_sort import counting_sort

        longest = counting_sort([(side.rows, side.neighbors) for side in sides], grouped)
        are_full = [bool(np.diff(segments.ptr.numpy()).all()) for segments in grouped]
    else:
        for side, segments in zip(sides, grouped, strict=True):
            sort_with_torch(side.rows, side.neighbors, segments, side.is_sorted)
        if wait and not is_capturing(device):
            longest, are_full = _row_lengths(sides, grouped)
        else:
            longest, are_full = [len(side.rows) for side in sides], [False] * len(sides)
            for side in sides:
                check_range_without_waiting(side.rows, side.num_rows, side.name)
    for side, length in zip(sides, longest, strict=True):
        if length < 0:
            check_range(side.rows, side.num_rows, side.name)
        if side.is_sorted and device.type != "cpu":  # a counting sort does not rely on the claim
            rises = (side.rows[1:] >= side.rows[:-1]).all()
            assert_on_device(rises, f"is_sorted=True, but the {side.name} index is not sorted")
    pairs = zip(grouped, longest, strict=True)
    return [Segments(ptr, table, length > HUB) for (ptr, table, _), length in pairs], are_full


def _row_lengths(
    sides: Sequence[Grouping], grouped: Sequence[Segments]
) -> tuple[list[int], list[bool]]:
    """Each side's longest row, or -1 if an index is out of range, and whether none is empty."""
    if not len(sides[0].rows):
        return [0] * len(sides), [False] * len(sides)
    facts: list[Tensor] = []
    for side, (ptr, _, _) in zip(sides, grouped, strict=True):
        facts += [*side.rows.aminmax(), *(ptr.diff() if side.num_rows else ptr).aminmax()]
    read = torch.stack(facts).view(-1, 4).tolist()
    return [
        longest if low >= 0 and high < side.num_rows else -1
        for side, (low, high, _, longest) in zip(sides, read, strict=True)
    ], [shortest > 0 for _, _, shortest, _ in read]


def _empty(side: Grouping) -> Any:
    return empty_segments(side.rows, side.num_rows, side.num_neighbors)[:2]


@custom_op("group", _empty, results=2, waits=True)
def _group(side: Grouping) -> tuple[Tensor, Tensor]:
    return _sort([side], wait=True)[0][0][:2]


@custom_op("group_without_waiting", _empty, results=2, waits=False)
def _group_without_waiting(side: Grouping) -> tuple[Tensor, Tensor]:
    return _sort([side], wait=False)[0][0][:2]

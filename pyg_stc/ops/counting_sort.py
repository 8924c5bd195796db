"""Grouping entries by row in linear time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_stc.ops.dtypes import cast
from pyg_stc.ops.segments import Segments
from pyg_stc.ops.threads import SCALAR_COST, Array, RowKernel, kernel, pool


@kernel
def _sort(rows: Array, neighbors: Array, ptr: Array, table: Array) -> int:
    num_rows, longest = len(ptr) - 1, 0
    for row in range(len(ptr)):
        ptr[row] = 0
    for row in rows:
        if row < 0 or row >= num_rows:
            return -1
        ptr[row] += 1
    for row in range(len(ptr)):
        longest = max(longest, ptr[row])
        ptr[row] += ptr[row - 1] if row else 0
    # Only the entry numbers are scattered. Filling each row from its end leaves ptr at the starts.
    for entry in range(len(rows) - 1, -1, -1):
        ptr[rows[entry]] -= 1
        table[2, ptr[rows[entry]]] = entry
    for slot in range(len(rows)):
        table[0, slot] = neighbors[table[2, slot]]
        table[1, slot] = 0
    # Each row marks its first slot, and a running maximum fills the rest without a branch.
    for row in range(num_rows):
        if ptr[row] < len(rows):
            table[1, ptr[row]] = row
    current = 0
    for slot in range(len(rows)):
        current = max(current, table[1, slot])
        table[1, slot] = current
    return longest


@RowKernel
def _sort_each(start: int, stop: int, _: Array, args: Any) -> None:
    jobs, longest = args
    for i in range(start, stop):
        longest[i] = _sort(*jobs[i])


def counting_sort(pairs: Sequence[tuple[Tensor, Tensor]], out: Sequence[Segments]) -> list[int]:
    """Fill ``out`` from each pair of rows and neighbours. The sort is stable.

    Returns the most entries in a row of each, or -1 if an index is out of range.
    """
    jobs = [
        (*[cast(x, torch.int64).contiguous().numpy() for x in pair], ptr.numpy(), table.numpy())
        for pair, (ptr, table, _) in zip(pairs, out, strict=True)
    ]
    with pool(len(jobs[0][0]) * SCALAR_COST if len(jobs) == 2 else 0) as parts:
        if parts < 2:
            return [_sort(*job) for job in jobs]
        longest = np.empty(2, np.int64)
        _sort_each.run_in_parts(2, 2, np.arange(3, dtype=np.int32), (tuple(jobs), longest))
        return [int(length) for length in longest]

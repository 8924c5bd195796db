"""Grouping entries by row in linear time."""

from pyg_stc.ops.cpu.threads import Array, kernel


@kernel
def counting_sort(rows: Array, neighbors: Array, ptr: Array, table: Array) -> None:
    """Fill the two parts of a ``Segments``. The sort is stable."""
    for row in range(len(ptr)):
        ptr[row] = 0
    for entry in range(len(rows)):
        ptr[rows[entry]] += 1
    for row in range(1, len(ptr)):
        ptr[row] += ptr[row - 1]
    # Filling each row from its end leaves ptr at the starts.
    for entry in range(len(rows) - 1, -1, -1):
        row = rows[entry]
        slot = ptr[row] - 1
        ptr[row] = slot
        table[0, slot] = neighbors[entry]
        table[1, slot] = row
        table[2, slot] = entry

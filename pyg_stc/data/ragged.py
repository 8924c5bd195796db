"""Helpers for many short rows stored end to end, where row ``i`` is ``ptr[i]:ptr[i + 1]``."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Ints = NDArray[np.integer[Any]]


def pointers(lengths: Ints | list[int]) -> Ints:
    """``ptr`` for rows of these lengths."""
    ptr = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=ptr[1:])
    return ptr


def row_ids(ptr: Ints) -> Ints:
    """The row of each element."""
    return np.repeat(np.arange(len(ptr) - 1), np.diff(ptr))


def spans(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """The positions ``start:start + length`` for each pair, end to end, and their new ``ptr``."""
    ptr = pointers(lengths)
    return np.arange(ptr[-1]) + np.repeat(starts - ptr[:-1], lengths), ptr


def select(ptr: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The positions of the elements of ``rows``, and their new ``ptr``."""
    return spans(ptr[rows], ptr[rows + 1] - ptr[rows])


def rows_of(tensor: Tensor, rows: Tensor) -> Tensor:
    """``tensor[rows]``, for a sparse matrix too. Only a CSR one is read at just those rows."""
    if tensor.layout == torch.strided:
        return tensor[rows]
    matrix = tensor.to_sparse_csr()
    found = select(matrix.crow_indices().numpy(force=True), rows.numpy(force=True))
    places, ptr = (torch.from_numpy(part).to(tensor.device) for part in found)
    columns, values = matrix.col_indices()[places].long(), matrix.values()[places]
    size = (len(rows), tensor.size(1))
    return torch.sparse_csr_tensor(ptr, columns, values, size, check_invariants=False)


def windows(ptr: Ints, size: int) -> tuple[Ints, Ints]:
    """Start and length of every run of ``size`` elements in a row. A shorter row is one run."""
    lengths = np.diff(ptr)
    count = np.maximum(lengths - size + 1, lengths > 0)
    return spans(ptr[:-1], count)[0], np.repeat(np.minimum(lengths, size), count)

"""Finding a matrix's rows of zeros, and a linear layer's products without them."""

import torch.nn.functional as F
from torch import Tensor

Blocks = list[slice] | list[Tensor] | None  # the rows outside them are zero; None is all rows
_SAMPLE = 64  # rows that decide whether all are searched
_SEARCH_COST, _COPY_COST = 16, 64  # of a number, in multiply-adds
_MOST_WORK = 0.85  # as a share of the whole product
_PARTS = 32  # a copy holds at most one such part of the rows


def find_blocks(matrix: Tensor, narrowest: int) -> Blocks:
    """One slice, or else parts of an index, if that saves enough in a sample and in all rows."""
    copying, most = 1 + _COPY_COST / narrowest, _MOST_WORK - _SEARCH_COST / narrowest
    for rows in (matrix[:: len(matrix) // _SAMPLE | 1], matrix):
        index = rows.amax(1).logical_or(rows.amin(1)).nonzero()[:, 0]
        start, stop = (int(index[0]), int(index[-1]) + 1) if len(index) else (0, 0)
        if min(stop - start, copying * len(index)) > most * len(rows):
            return None
    if stop - start <= copying * len(index):
        return [slice(start, stop)]
    return list(index.split(len(matrix) // _PARTS + 1))


def product(x: Tensor, blocks: Blocks, weight: Tensor, bias: Tensor | None) -> Tensor:
    if blocks is None or not _is_finite(weight):
        return F.linear(x, weight, bias)
    out = x.new_zeros(len(x), len(weight)) if bias is None else bias.repeat(len(x), 1)
    for rows in blocks:
        if isinstance(rows, slice):
            out[rows].addmm_(x[rows], weight.t())
        else:
            out.index_copy_(0, rows, F.linear(x.index_select(0, rows), weight, bias))
    return out


def weight_gradient(grad: Tensor, of_grad: Blocks, x: Tensor, of_x: Blocks) -> Tensor:
    blocks, other = (of_x, grad) if of_grad is None else (of_grad, x)
    if blocks is None or not _is_finite(other):
        return grad.t() @ x
    total = x.new_zeros(grad.size(1), x.size(1))
    for rows in blocks:
        total.addmm_(grad[rows].t(), x[rows])
    return total


def _is_finite(tensor: Tensor) -> bool:
    """If not, its product with a row of zeros has NaNs, which must not be hidden."""
    return bool(tensor.sum().isfinite())

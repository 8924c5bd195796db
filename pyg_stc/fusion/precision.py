"""When ``W (a + b)`` may become ``W a + W b``.

The first form rounds in proportion to ``a + b``, and the second in proportion to ``a`` and ``b``.
Those can be far larger, as where ``a + b`` is the step between two points far from the origin.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_SAMPLE = 128  # edges
_TOLERATED = 8  # times the rounding of a typical edge; numbers around zero differ that much anyway
_MARGIN = 16  # a wider type must leave room for a gradient, which sums the errors of all nodes


@torch.no_grad()
def type_for_splitting(
    combine: Callable[..., Tensor],
    tables: Sequence[Tensor],
    indices: Sequence[Tensor],
    dtype: torch.dtype,
) -> torch.dtype | None:
    """The type in which the tables lose no more to rounding than their sum does in ``dtype``.

    In each column, the largest number in a table is set against the median edge's ``a + b``.
    """
    step = len(indices[0]) // _SAMPLE + 1
    rows = [table.reshape(len(table), -1) for table in tables]
    sums = combine(*(x[index[::step]] for x, index in zip(rows, indices, strict=True))).double()
    typical = sums.abs().masked_fill(sums == 0, torch.nan).nanmedian(0).values
    if typical.isnan().all():
        return None
    typical = typical.nan_to_num(float(typical.nan_to_num(torch.inf).min()))  # a constant column
    largest = torch.stack([end.double().abs() for x in rows for end in (x.amin(0), x.amax(0))])
    loss = float((largest / typical).max())
    for candidate in (torch.promote_types(dtype, torch.float32), torch.float64):
        allowed = _TOLERATED if candidate == dtype else 1 / _MARGIN
        if loss * torch.finfo(candidate).eps <= allowed * torch.finfo(dtype).eps:
            return candidate
    return None

"""The optimisers."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from pyg_stc.ops import spmm
from pyg_stc.ops.incidence import of_groups
from pyg_stc.ops.torch_internals import sparse_parts


def adam(
    parameters: Iterable[Any], lr: float, weight_decay: float, device: torch.device
) -> torch.optim.Adam:
    fused = device.type in ("cpu", "cuda")
    return torch.optim.Adam(parameters, lr, weight_decay=weight_decay, fused=fused)


class RowSGD(torch.optim.Optimizer):
    """Gradient descent on the embedding rows of a batch, divided by a running root mean square.

    One such scale serves the whole table. Adam's scale per element takes large steps on rare
    words, which overfits them; this also needs no state of the table's size.
    """

    def __init__(self, params: Iterable[Tensor], lr: float, beta: float = 0.99) -> None:
        super().__init__(params, {"lr": lr, "beta": beta})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for table in group["params"]:
                if table.grad is None:
                    continue
                (rows,), values = sparse_parts(table.grad)
                if len(rows):
                    self._update(table, rows, values, group["lr"], group["beta"])

    def _update(self, table: Tensor, rows: Tensor, values: Tensor, lr: float, beta: float) -> None:
        rows, values, num_distinct = _sum_repeats(rows, values)
        state: dict[str, Any] = self.state[table]
        state["step"] = state.get("step", 0) + 1
        square = torch.linalg.vector_norm(values).square() / (num_distinct * values.size(1))
        state["mean_square"] = beta * state.get("mean_square", 0.0) + (1 - beta) * square
        scale = (state["mean_square"] / (1 - beta ** state["step"])).sqrt() + 1e-12
        table.index_add_(0, rows, values.mul_(-lr / scale))


def _sum_repeats(rows: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Like ``coalesce``, but a GPU pads the result with zeros, so as not to read its size back."""
    ordered, order = rows.sort()
    ranks = (ordered.diff(prepend=ordered[:1]) != 0).cumsum(0)
    num_distinct = ranks[-1] + 1
    size = int(num_distinct) if rows.is_cpu else len(rows)
    places = torch.empty_like(ranks).scatter_(0, order, ranks)
    sums = spmm(values, None, of_groups(places, size, "row"))
    return rows.new_zeros(size).scatter_(0, ranks, ordered), sums, num_distinct

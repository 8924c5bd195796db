"""The optimisers."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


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
                if table.grad is not None and table.grad._nnz():
                    self._update(table, table.grad.coalesce(), group["lr"], group["beta"])

    def _update(self, table: Tensor, grad: Tensor, lr: float, beta: float) -> None:
        rows, values = grad.indices()[0], grad.values()
        state: dict[str, Any] = self.state[table]
        state["step"] = state.get("step", 0) + 1
        square = torch.linalg.vector_norm(values).square() / values.numel()
        state["mean_square"] = beta * state.get("mean_square", 0.0) + (1 - beta) * square
        scale = (state["mean_square"] / (1 - beta ** state["step"])).sqrt() + 1e-12
        table.index_add_(0, rows, values * (-lr / scale))

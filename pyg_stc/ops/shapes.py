"""The check that every operator passes before its kernel runs. Kernels check no bounds."""

from collections.abc import Iterable

import torch
from torch import Tensor

# A name, the tensor if there is one, what it has a row for, how many of those, and a row's shape.
Operand = tuple[str, Tensor | None, str, int, tuple[int, ...]]


def check_operands(operands: Iterable[Operand], device: torch.device) -> None:
    """Refuse a tensor that does not fit the index, which is on ``device``."""
    for name, tensor, unit, rows, row_shape in operands:
        if tensor is None:
            continue
        if tensor.shape != (rows, *row_shape):
            raise ValueError(
                f"{name} has shape {list(tensor.shape)}, which does not fit the graph and the "
                f"other inputs. Pass {[rows, *row_shape]}, with a row for each {unit}."
            )
        if tensor.device != device:
            raise ValueError(
                f"{name} is on {tensor.device}, but the graph is on {device}. Move one of them "
                "with .to(device)."
            )


def check_rows(tensor: Tensor | None, name: str, rows: int, unit: str) -> None:
    """For a layer's argument, which broadcasting or indexing could hide from the kernels' check."""
    if tensor is not None:
        check_operands([(name, tensor, unit, rows, tensor.shape[1:])], tensor.device)

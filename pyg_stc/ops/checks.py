"""Checking the operands of an operation. This guards memory, since kernels check no bounds."""

from collections.abc import Iterable

import torch
from torch import Tensor

# A name, the tensor if there is one, what it has a row for, how many of those, and a row's shape.
Operand = tuple[str, Tensor | None, str, int, tuple[int, ...]]


def check_operands(operands: Iterable[Operand], device: torch.device) -> None:
    """Refuse a tensor that is not of floats, or does not fit the graph, which is on ``device``."""
    for name, tensor, unit, rows, row_shape in operands:
        if tensor is None:
            continue
        if tensor.shape != (rows, *row_shape):
            raise _misfit(name, tensor, unit, rows, row_shape)
        if not tensor.is_floating_point():
            raise ValueError(
                f"{name} has dtype {tensor.dtype}, not a float type. Use {name}.float()."
            )
        if tensor.device != device:
            raise ValueError(
                f"{name} is on {tensor.device}, but the graph is on {device}. Move one of them "
                "with .to(device)."
            )


def check_rows(tensor: Tensor | None, name: str, rows: int, unit: str) -> None:
    """For a layer's argument, which broadcasting or indexing could hide from the kernels' check."""
    if tensor is not None and tensor.shape[:1] != (rows,):
        raise _misfit(name, tensor, unit, rows, tensor.shape[1:])


def vector_shape(tensor: Tensor, name: str) -> torch.Size:
    """The shape of a row, which is one vector or one for each head."""
    if tensor.dim() not in (2, 3):
        raise ValueError(
            f"{name} has shape {list(tensor.shape)}. Pass [rows, channels] or "
            "[rows, heads, channels]."
        )
    return tensor.shape[1:]


def fixed(number: float, name: str) -> float:
    """A setting that the kernels take as a constant."""
    if isinstance(number, Tensor) and number.requires_grad:
        raise TypeError(
            f"{name} is a tensor that requires a gradient, which the kernel does not compute. "
            "Pass a plain number."
        )
    return float(number)


def _misfit(name: str, tensor: Tensor, unit: str, rows: int, row: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"{name} has shape {list(tensor.shape)}. Pass {[rows, *row]}, which fits the other inputs "
        f"and has a row for each {unit}."
    )

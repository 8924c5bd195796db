"""Checking the arguments of the public operations."""

import torch
from torch import Tensor

from pyg_stc.ops.incidence import Incidence


def checked(inc: Incidence) -> Incidence:
    if not isinstance(inc, Incidence):
        raise TypeError(
            f"inc is a {type(inc).__name__}, not an Incidence. Build one with "
            "Incidence(edge_index, size=(num_sources, num_targets))."
        )
    return inc


def fixed(number: float, name: str) -> float:
    """A setting that the kernels take as a constant."""
    if isinstance(number, Tensor) and number.requires_grad:
        raise TypeError(
            f"{name} is a tensor that requires a gradient, which the kernel does not compute. "
            "Pass a plain number."
        )
    return float(number)


def check_vectors(tensor: Tensor, name: str, inc: Incidence) -> None:
    """Check a tensor of one vector per source, with or without heads."""
    sources = checked(inc).num_sources
    if tensor.dim() not in (2, 3) or tensor.size(0) != sources:
        raise ValueError(
            f"{name} has shape {list(tensor.shape)}, but the Incidence has {sources} sources. "
            f"Pass [{sources}, channels] or [{sources}, heads, channels]."
        )
    _check_kind(tensor, name, inc)


def check_numbers(
    tensor: Tensor, name: str, unit: str, rows: int, heads: torch.Size, inc: Incidence
) -> None:
    """Check a tensor of one number per ``unit`` and head."""
    meaning = f"one number per {unit}{' and head' if heads else ''}"
    check_shape(tensor, name, (rows, *heads), meaning, inc)


def check_shape(
    tensor: Tensor, name: str, shape: tuple[int, ...], meaning: str, inc: Incidence
) -> None:
    if tensor.shape != shape:
        raise ValueError(f"{name} has shape {list(tensor.shape)}. Pass {list(shape)}: {meaning}.")
    _check_kind(tensor, name, inc)


def _check_kind(tensor: Tensor, name: str, inc: Incidence) -> None:
    if not tensor.is_floating_point():
        raise ValueError(f"{name} has dtype {tensor.dtype}, not a float type. Use {name}.float().")
    if tensor.device != inc.device:
        raise ValueError(
            f"{name} is on {tensor.device}, but the Incidence is on {inc.device}. "
            "Move one of them with .to(device)."
        )

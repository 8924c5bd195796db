"""The back ends that have kernels of their own, and the settings that a call gives them."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import torch

Tensors = Sequence[Any]  # each a tensor or None
Outputs = Sequence[tuple[tuple[int, ...], torch.dtype]]  # the shape and type of each
WIDEST_ON_GPU = 1024  # channels a head that one program holds; wider ones take several calls
_MODULES = {"numba": "cpu.launch", "triton": "cuda.launch", "torch": "bags"}


class Attend(NamedTuple):
    """The settings of one call of ``attend``. Those of the other operators start alike."""

    backend: str
    may_fall_back: bool = False  # to plain torch, as where the caller named no back end
    slope: float = 1.0
    dropout: float = 0.0
    score_grads: bool = False  # whether any score needs a gradient
    target_grad: bool = False  # whether the target score does


class Spmm(NamedTuple):
    backend: str
    may_fall_back: bool = False


class Softmax(NamedTuple):
    backend: str
    may_fall_back: bool = False
    log: bool = False
    eps: float = 0.0  # added to a group's sum before the logarithm


class Scoring(NamedTuple):
    backend: str
    may_fall_back: bool = False
    factor: float = 1.0  # the slope of GATv2's scores, or the scale of dot products


@cache
def kernels(backend: str) -> Any:
    """A back end's module, which is imported on first use, since numba and Triton take a while.

    It has the functions that the operators call: ``attend``, ``softmax`` and their ``_backward``,
    ``spmm`` and ``run_program``. ``"torch"`` has only ``spmm``.
    """
    return import_module(f"pyg_stc.ops.{_MODULES[backend]}")

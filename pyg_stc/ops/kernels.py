"""What a back end with its own kernels provides."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

import torch
from torch import Tensor

from pyg_stc.ops.formulas.programs import Program
from pyg_stc.ops.segments import Segments

Tensors = tuple[Tensor | None, ...]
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


class Kernels(Protocol):
    """Tensors are contiguous, and whatever is per entry is in the caller's order.

    Vectors are ``[rows, H, C]`` or ``[rows, C]``, in any float type. Scores and weights are
    ``[rows, H]`` or ``[rows]``, in float32 or float64.
    """

    def attend(
        self,
        value: Tensor,
        source: Tensor | None,
        target: Tensor | None,
        edge: Tensor | None,
        seed: Tensor | None,
        by_target: Segments,
        settings: Attend,
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The output, and two tensors for ``attend_backward``."""

    def attend_backward(
        self,
        grad: Tensor,
        value: Tensor | None,
        source: Tensor | None,
        target: Tensor | None,
        edge: Tensor | None,
        seed: Tensor | None,
        statistics: Tensor,
        saved: Tensor | None,
        by_source: Segments,
        settings: Attend,
    ) -> Tensors:
        """The gradients of the value and the three scores."""

    def softmax(self, logit: Tensor, by_target: Segments, settings: Softmax) -> Tensor: ...

    def softmax_backward(
        self, grad: Tensor, out: Tensor, by_target: Segments, settings: Softmax
    ) -> Tensor: ...

    def spmm(self, value: Tensor, weight: Tensor, segments: Segments) -> Tensor:
        """Sum neighbours' values by row."""

    def spmm_with_dots(
        self, value: Tensor, weight: Tensor, row_value: Tensor, segments: Segments
    ) -> tuple[Tensor, Tensor]:
        """``spmm``, and in the same pass each entry's ``value[neighbor] . row_value[row]``."""

    def run_program(
        self,
        program: Program,
        segments: Segments,
        inputs: Sequence[Any],
        outputs: Sequence[tuple[tuple[int, ...], torch.dtype]],
        dtype: torch.dtype,
    ) -> list[Tensor]:
        """Compute in ``dtype``, and return a tensor of each shape and type in ``outputs``."""


@cache
def kernels(backend: str) -> Kernels:
    """Imported on first use, since numba and Triton take a while. ``"torch"`` has only ``spmm``."""
    return cast(Kernels, import_module(f"pyg_stc.ops.{_MODULES[backend]}"))


def contiguous(*tensors: Tensor | None) -> Tensors:
    return tuple([None if tensor is None else tensor.contiguous() for tensor in tensors])


def empty_like(*tensors: Tensor | None) -> Tensors:
    """Contiguous, as the kernels' results are."""
    return tuple([None if tensor is None else tensor.new_empty(tensor.shape) for tensor in tensors])

"""Choosing a back end."""

from importlib.util import find_spec

import torch
from torch import Tensor

BACKENDS = ("numba", "triton", "torch", "torch_scatter")
FUSED_BACKENDS = ("numba", "triton")
_HAS_TRITON = find_spec("triton") is not None
_HAS_TORCH_SCATTER = find_spec("torch_scatter") is not None


def default_backend(device: torch.device | str) -> str:
    """The back end that ``backend=None`` means on ``device``.

    That is ``"numba"`` on CPU, ``"triton"`` on CUDA where Triton is installed, and ``"torch"``
    elsewhere.
    """
    kind = (device if isinstance(device, torch.device) else torch.device(device)).type
    if kind == "cpu":
        return "numba"
    return "triton" if kind == "cuda" and _HAS_TRITON else "torch"


def check_backend(backend: str | None) -> None:
    if backend is not None and backend not in BACKENDS:
        raise ValueError(f"backend={backend!r} is unknown. Use None or one of {BACKENDS}.")


def resolve_backend(backend: str | None, device: torch.device) -> str:
    check_backend(backend)
    if backend == "numba" and device.type != "cpu":
        raise ValueError(
            f"backend='numba' runs on CPU, but the tensors are on {device}. Use backend=None."
        )
    if backend == "triton" and not _HAS_TRITON:
        raise ValueError(
            "backend='triton' needs Triton, which is not installed. Install a CUDA build of torch, "
            "or use backend=None."
        )
    if backend == "torch_scatter" and not _HAS_TORCH_SCATTER:
        raise ValueError(
            "backend='torch_scatter' needs torch-scatter, which is not installed. Install the "
            "build for your torch, as docs/kernels.md describes, or use backend=None."
        )
    return backend or default_backend(device)


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type in which values of ``dtype`` are accumulated."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """``tensor.to(dtype)``, which takes microseconds even when it has nothing to do."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)

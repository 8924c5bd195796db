"""Choosing a back end."""

import warnings
from importlib.util import find_spec

import torch
from torch import Tensor

from pyg_stc.ops import modes

BACKENDS = ("numba", "triton", "torch", "torch_scatter")
FUSED_BACKENDS = ("numba", "triton")
_HAS_TRITON = find_spec("triton") is not None
_HAS_TORCH_SCATTER = find_spec("torch_scatter") is not None
_REMEDIES = {
    "numba": "Upgrade pyg_stc, or install other versions of numba and torch.",
    "triton": "Triton needs a supported GPU, a C compiler and Python's headers.",
}
_faults: dict[tuple[str, str], str] = {}  # by back end and device; empty if the check passed
_warned: set[tuple[str, str]] = set()


def default_backend(device: torch.device | str) -> str:
    """The back end that ``backend=None`` means on ``device``.

    That is ``"numba"`` on CPU, ``"triton"`` on CUDA where Triton is installed, and ``"torch"``
    elsewhere, or once the first two have failed the check that precedes their first use.
    """
    device = torch.device(device)
    backend = _preferred(device)
    names = (str(device), f"{device}:0")
    return "torch" if any(_faults.get((backend, name)) for name in names) else backend


def check_backend(backend: str | None) -> None:
    if backend is not None and backend not in BACKENDS:
        raise ValueError(f"backend={backend!r} is unknown. Use None or one of {BACKENDS}.")


def resolve_backend(backend: str | None, device: torch.device) -> str:
    """The back end for this call. Only plain torch can serve ``torch.func``."""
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
    chosen = backend or _preferred(device)
    if chosen in FUSED_BACKENDS and not _works(chosen, str(device), backend is not None):
        return "torch"
    return "torch" if modes.is_transformed() else chosen


def _preferred(device: torch.device) -> str:
    if device.type == "cpu":
        return "numba"
    return "triton" if device.type == "cuda" and _HAS_TRITON else "torch"


def _works(backend: str, device: str, is_required: bool) -> bool:
    """Check a back end on its first use. Warn once if it fails, or raise if it was asked for."""
    key = (backend, device)
    if key not in _faults:
        from pyg_stc.ops.self_check import find_fault

        _faults[key] = find_fault(backend, torch.device(device))
    if not _faults[key]:
        return True
    message = f"The {backend} kernels do not work on {device}: {_faults[key]}. {_REMEDIES[backend]}"
    if is_required:
        raise RuntimeError(f"{message} With backend=None, plain torch takes their place.")
    if key not in _warned:
        _warned.add(key)
        warnings.warn(f"{message} Using the slower backend='torch'.", RuntimeWarning, stacklevel=4)
    return False


# What torch.compiler.assume_constant_result sets, without its slow import of the compiler.
_works._dynamo_marked_constant = True  # type: ignore[attr-defined]


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type in which values of ``dtype`` are accumulated."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """``tensor.to(dtype)``, which takes microseconds even when it has nothing to do."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)

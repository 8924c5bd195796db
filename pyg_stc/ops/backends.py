"""Choosing a back end."""

from importlib.util import find_spec
from typing import Any

import torch

from pyg_stc.ops import faults
from pyg_stc.ops.self_check import CASES, MakeCase, find_fault
from pyg_stc.ops.torch_internals import constant_when_compiled, is_supported, is_transformed

BACKENDS = ("numba", "triton", "torch", "torch_scatter")
FUSED_BACKENDS = ("numba", "triton")
_HAS_TRITON = find_spec("triton") is not None
_HAS_TORCH_SCATTER = find_spec("torch_scatter") is not None


def default_backend(device: torch.device | str) -> str:
    """The back end that ``backend=None`` means on ``device``.

    That is ``"numba"`` on CPU, ``"triton"`` on CUDA where Triton is installed, and ``"torch"``
    elsewhere, or once one of their kernels has failed.
    """
    device = torch.device(device)
    backend = _preferred(device)
    failed = {key[:2] for key, fault in list(faults.known.items()) if fault}
    has_failed = failed & {(backend, str(device)), (backend, f"{device}:0")}
    return backend if is_supported() and not has_failed else "torch"


def check_backend(backend: str | None) -> None:
    if backend is not None and backend not in BACKENDS:
        raise ValueError(f"backend={backend!r} is unknown. Use None or one of {BACKENDS}.")


def resolve_backend(
    backend: str | None, device: torch.device, kernel: str | MakeCase, dtype: torch.dtype
) -> str:
    """The back end for this call of a kernel. Only plain torch can serve ``torch.func``.

    ``kernel`` is the name of a case in ``self_check``, or a generated kernel's own case.
    """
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
    chosen = (backend or _preferred(device)) if is_supported() else "torch"
    use = (kernel, dtype, torch.is_grad_enabled())
    if chosen in FUSED_BACKENDS and not _works(chosen, str(device), backend is None, *use):
        return "torch"
    return "torch" if is_transformed() else chosen


def _preferred(device: torch.device) -> str:
    if device.type == "cpu":
        return "numba"
    return "triton" if device.type == "cuda" and _HAS_TRITON else "torch"


@constant_when_compiled
def _works(backend: str, device: str, may_fall_back: bool, *use: Any) -> bool:
    """Check a kernel on its first use with a dtype, and with or without a backward pass."""
    key, (kernel, dtype, backward) = (backend, device, use), use
    if key not in faults.known:
        case = CASES[kernel] if isinstance(kernel, str) else kernel
        faults.known[key] = find_fault(case, backend, torch.device(device), dtype, backward)
    if fault := faults.known[key]:
        faults.announce(backend, device, fault, may_fall_back)
    return not fault

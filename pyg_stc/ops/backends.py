"""Choosing a back end."""

import warnings
from importlib.util import find_spec

import torch

from pyg_stc.ops import modes
from pyg_stc.ops.self_check import CASES, MakeCase, find_fault

BACKENDS = ("numba", "triton", "torch", "torch_scatter")
FUSED_BACKENDS = ("numba", "triton")
_HAS_TRITON = find_spec("triton") is not None
_HAS_TORCH_SCATTER = find_spec("torch_scatter") is not None
_REMEDIES = {
    "numba": "Upgrade pyg_stc, or install other versions of numba and torch.",
    "triton": "Triton needs a supported GPU, a C compiler and Python's headers.",
}
# By back end, device, kernel, dtype and whether backward was tried. Empty if the check passed.
_faults: dict[tuple[str, str, str | MakeCase, torch.dtype, bool], str] = {}
_warned: set[str] = set()


def default_backend(device: torch.device | str) -> str:
    """The back end that ``backend=None`` means on ``device``.

    That is ``"numba"`` on CPU, ``"triton"`` on CUDA where Triton is installed, and ``"torch"``
    elsewhere, or once one of their kernels has failed the check that precedes its first use.
    """
    device = torch.device(device)
    backend = _preferred(device)
    failed = {key[:2] for key, fault in list(_faults.items()) if fault}
    return "torch" if failed & {(backend, str(device)), (backend, f"{device}:0")} else backend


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
    chosen = backend or _preferred(device)
    if chosen in FUSED_BACKENDS and not _works(
        chosen, str(device), kernel, dtype, torch.is_grad_enabled(), backend is not None
    ):
        return "torch"
    return "torch" if modes.is_transformed() else chosen


def _preferred(device: torch.device) -> str:
    if device.type == "cpu":
        return "numba"
    return "triton" if device.type == "cuda" and _HAS_TRITON else "torch"


def _works(
    backend: str,
    device: str,
    kernel: str | MakeCase,
    dtype: torch.dtype,
    backward: bool,
    is_required: bool,
) -> bool:
    """Check a kernel on its first use. Warn once of a fault, or raise if it was asked for."""
    key = (backend, device, kernel, dtype, backward)
    if key not in _faults:
        case = CASES[kernel] if isinstance(kernel, str) else kernel
        _faults[key] = find_fault(case, backend, torch.device(device), dtype, backward)
    if not _faults[key]:
        return True
    message = f"The {backend} kernels do not work on {device}: {_faults[key]}. {_REMEDIES[backend]}"
    if is_required:
        raise RuntimeError(f"{message} With backend=None, plain torch takes their place.")
    if message not in _warned:
        _warned.add(message)
        warnings.warn(f"{message} Using the slower backend='torch'.", RuntimeWarning, stacklevel=4)
    return False


# What torch.compiler.assume_constant_result sets, without its slow import of the compiler.
_works._dynamo_marked_constant = True  # type: ignore[attr-defined]

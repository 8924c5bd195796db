"""The kernels that do not work on this machine, and running plain torch in their place."""

import threading
import warnings
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import Tensor

from pyg_stc.ops.segments import OutOfRangeError
from pyg_stc.ops.torch_internals import with_autograd

T = TypeVar("T")
_REMEDIES = {
    "numba": "Upgrade pyg_stc, or install other versions of numba and torch.",
    "triton": "Triton needs a supported GPU, a C compiler and Python's headers.",
}
# By back end, device and kernel. The text is empty for a kernel that passed its check.
known: dict[tuple[str, str, Hashable], str] = {}
_failed_sizes: set[Hashable] = set()
_warned: set[str] = set()


class _Unfused(threading.local):
    cause = ""  # why this thread last built a tensor of entries by channels; layers report it


unfused = _Unfused()


def note_unfused(cause: str) -> None:
    if not torch.compiler.is_compiling():
        unfused.cause = cause


def describe(failure: Exception) -> str:
    """The text of a fault. Running out of memory is none, and neither is a bad index."""
    if isinstance(failure, (torch.OutOfMemoryError, MemoryError, OutOfRangeError)):
        raise failure
    return f"{type(failure).__name__}: {' '.join(str(failure).split()):.400}".rstrip(".")


def announce(backend: str, device: str, fault: str, may_fall_back: bool) -> None:
    """Warn once of a fault, or raise if the caller named the back end."""
    message = f"The {backend} kernels do not work on {device}: {fault}. {_REMEDIES[backend]}"
    if not may_fall_back:
        raise RuntimeError(f"{message} With backend=None, plain torch takes their place.")
    if message not in _warned:
        _warned.add(message)
        warnings.warn(f"{message} Using the slower plain torch.", RuntimeWarning, stacklevel=5)


def kernel_or_plain(
    name: Hashable, settings: Any, like: Tensor, kernel: Callable[[], T], plain: Callable[[], T]
) -> T:
    """``kernel()``, or ``plain()`` once it has failed for rows of the type and shape of ``like``.

    A kernel is compiled for each size, so it can fail although it passed its check. A forward and
    a backward pass share their ``name``, since the second kernel reads what the first one wrote.
    """
    if not settings.may_fall_back:
        return kernel()
    key = (settings.backend, like.device, name, like.dtype, like.shape[1:])
    if not _failed_sizes or key not in _failed_sizes:
        try:
            return kernel()
        except Exception as failure:
            announce(settings.backend, str(like.device), describe(failure), True)
            _failed_sizes.add(key)
    note_unfused(f"a {settings.backend} kernel failed at this size")
    with with_autograd():
        return plain()

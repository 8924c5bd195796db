"""Allocating the kernels' results."""

import ctypes
import mmap

import torch
from torch import Tensor

_HUGE_PAGE = 1 << 21
_ADVICE = getattr(mmap, "MADV_HUGEPAGE", None)  # Linux only
_libc = None if _ADVICE is None else ctypes.CDLL(None)


def empty(*shape: int, dtype: torch.dtype) -> Tensor:
    """Like NumPy, ask for huge pages: faulting in small ones takes longer than a kernel's pass."""
    tensor = torch.empty(shape, dtype=dtype, device="cpu")
    if _libc is not None and tensor.nbytes >= 2 * _HUGE_PAGE:
        gap = -tensor.data_ptr() % _HUGE_PAGE
        start, length = tensor.data_ptr() + gap, (tensor.nbytes - gap) // _HUGE_PAGE * _HUGE_PAGE
        _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), _ADVICE)
    return tensor

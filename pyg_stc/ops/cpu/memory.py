"""Allocating the kernels' results, and viewing tensors as the arrays that they take."""

import ctypes
import mmap

import torch
from torch import Tensor

from pyg_stc.ops.dtypes import cast, sum_type
from pyg_stc.ops.threads import Array

_HUGE_PAGE = 1 << 21
_ADVICE = getattr(mmap, "MADV_HUGEPAGE", None)  # Linux only
_libc = None if _ADVICE is None else ctypes.CDLL(None)


def empty(*shape: int, like: Tensor) -> Tensor:
    """Like NumPy, ask for huge pages: faulting in small ones takes longer than a kernel's pass."""
    tensor = torch.empty(shape, dtype=sum_type(like.dtype), device="cpu")
    if _libc is not None and tensor.nbytes >= 2 * _HUGE_PAGE:
        gap = -tensor.data_ptr() % _HUGE_PAGE
        start, length = tensor.data_ptr() + gap, (tensor.nbytes - gap) // _HUGE_PAGE * _HUGE_PAGE
        _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), _ADVICE)
    return tensor


def as_vectors(tensor: Tensor) -> Array:
    """``[rows, heads, channels]`` in float32 or float64. Only half precision is copied."""
    array = cast(tensor, sum_type(tensor.dtype)).numpy(force=True)
    return array if array.ndim == 3 else array.reshape(len(array), 1, array.shape[1])


def as_columns(tensor: Tensor) -> Array:
    """``[rows, heads]``."""
    array = tensor.numpy(force=True)
    return array if array.ndim == 2 else array.reshape(-1, 1)

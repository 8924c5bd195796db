"""The float types that the kernels compute in."""

import torch
from torch import Tensor


def sum_type(dtype: torch.dtype) -> torch.dtype:
    """The type in which values of ``dtype`` are accumulated."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """``tensor.to(dtype)``, which takes microseconds even when it has nothing to do."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)

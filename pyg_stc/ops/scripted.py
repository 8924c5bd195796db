"""``scatter_softmax`` and ``scatter_log_softmax`` as TorchScript compiles them, in plain torch.

A saved script then runs where this package is not installed. ``is_sorted`` and ``backend`` are
accepted and have no effect.
"""

import torch
from torch import Tensor

from pyg_stc.ops.plain import grouped_softmax


def scatter_softmax(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    dim_size: int | None = None,
    is_sorted: bool = False,
    backend: str | None = None,
) -> Tensor:
    return _softmax(src, index, dim, dim_size, False, 0.0)


def scatter_log_softmax(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    eps: float = 1e-12,
    dim_size: int | None = None,
    is_sorted: bool = False,
    backend: str | None = None,
) -> Tensor:
    return _softmax(src, index, dim, dim_size, True, eps)


def _softmax(
    src: Tensor, index: Tensor, dim: int, dim_size: int | None, log: bool, eps: float
) -> Tensor:
    if src.numel() == 0:
        return src.clone()
    if dim_size is None:
        dim_size = int(index.max()) + 1
    if index.dim() == 1:
        for _ in range(dim % src.dim()):
            index = index.unsqueeze(0)
    for _ in range(index.dim(), src.dim()):
        index = index.unsqueeze(-1)
    logits = src.movedim(dim, 0).to(torch.promote_types(src.dtype, torch.float32))
    groups = index.long().expand_as(src).movedim(dim, 0).reshape(logits.size(0), -1)
    out = grouped_softmax(logits.reshape(groups.shape), groups, dim_size, log, eps)
    return out.view(logits.shape).movedim(0, dim).to(src.dtype)

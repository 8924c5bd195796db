"""``scatter_softmax``, with torch-scatter's signature."""

import math

import torch
from torch import Tensor

from pyg_stc.ops import fused, unsorted
from pyg_stc.ops.backends import FUSED_BACKENDS, resolve_backend, wide
from pyg_stc.ops.functional import attention_weights, unfused_softmax
from pyg_stc.ops.incidence import Incidence
from pyg_stc.ops.segments import check_integer, check_range, group

_MOST_UNSORTED_COLUMNS = 15  # with more, sorting the index pays, since it lets threads share rows


def scatter_softmax(
    src: Tensor,
    index: Tensor | Incidence,
    dim: int = -1,
    dim_size: int | None = None,
    *,
    backend: str | None = None,
) -> Tensor:
    """Softmax along ``dim`` within each group of entries that share an index.

    A group that holds only ``-inf`` gives zeros.

    Args:
        src: The logits, of any shape.
        index: Each entry's group. A vector lies along ``dim``; any other tensor is matched with
            the leading dimensions of ``src`` and broadcast, as in torch-scatter. The groups of an
            :class:`Incidence` are its targets.
        dim: The dimension along which the entries lie.
        dim_size: The number of groups. Passing it saves reading the largest index.
        backend: As in :func:`attend`.
    """
    if not src.is_floating_point():
        raise ValueError(f"src has dtype {src.dtype}, not a float type. Use src.float().")
    entries = src.movedim(dim, 0)
    logits = entries.reshape(entries.size(0), math.prod(entries.shape[1:]))
    if not isinstance(index, Incidence):
        check_integer(index, "index")
        if dim_size is None:
            dim_size = int(index.max()) + 1 if index.numel() else 0
        if index.dim() != 1 or index.size(0) == 1:
            # Each column gets groups of its own, which could hide an index out of range.
            if not torch.compiler.is_compiling():
                check_range(index.flatten(), dim_size, "group")
            columns = torch.arange(logits.size(1), device=index.device)
            groups = _broadcast(index, src, dim).movedim(dim, 0).reshape(logits.shape)
            index, dim_size = (groups + columns * dim_size).flatten(), dim_size * logits.size(1)
            logits = logits.reshape(-1, 1)
    count = index.num_entries if isinstance(index, Incidence) else index.size(0)
    if count != logits.size(0):
        raise ValueError(
            f"index has {count} entries, but src has {logits.size(0)} along dim={dim}. "
            "Pass one index per entry, or another dim."
        )
    if index.device != src.device:
        raise ValueError(
            f"src is on {src.device}, but index is on {index.device}. Move one with .to(device)."
        )
    if isinstance(index, Incidence):
        weight = attention_weights(None, index, edge_score=logits, backend=backend)
    else:
        assert dim_size is not None
        weight = _by_index(logits.to(wide(src.dtype)), index, dim_size, backend).to(src.dtype)
    return weight.view(entries.shape).movedim(0, dim)


def _by_index(logits: Tensor, index: Tensor, num_groups: int, backend: str | None) -> Tensor:
    backend = resolve_backend(backend, logits.device)
    if backend == "numba" and logits.size(1) <= _MOST_UNSORTED_COLUMNS:
        weight: Tensor = unsorted.softmax(logits, index.long(), num_groups)
    elif backend in FUSED_BACKENDS:
        groups = group(index, index, num_groups, num_groups, "group")
        # With no source scores, the second ordering is never read.
        weight = fused.softmax(None, None, logits, *groups, *groups, 1.0, backend)
    else:
        if not torch.compiler.is_compiling():
            check_range(index, num_groups, "group")
        weight = unfused_softmax(logits, index.long(), num_groups, backend)
    return weight


def _broadcast(index: Tensor, src: Tensor, dim: int) -> Tensor:
    shape = (*index.shape, *[1] * (src.dim() - index.dim()))
    fits = index.dim() <= src.dim() and all(
        size in (1, wanted) for size, wanted in zip(shape, src.shape, strict=False)
    )
    if not fits:
        raise ValueError(
            f"index of shape {list(index.shape)} does not broadcast to src of shape "
            f"{list(src.shape)}. Pass a vector as long as dim={dim}, or an index shaped like src."
        )
    return index.reshape(shape).expand(src.shape)

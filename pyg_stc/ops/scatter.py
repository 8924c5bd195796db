"""``scatter_softmax``, with torch-scatter's signature."""

import math

import torch
from torch import Tensor

from pyg_stc.ops import fused, shortcuts
from pyg_stc.ops.backends import FUSED_BACKENDS, cast, resolve_backend, wide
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
            ``Incidence`` are its targets.
        dim: The dimension along which the entries lie.
        dim_size: The number of groups. Passing it saves reading the largest index.
        backend: As in ``attend``.
    """
    if not src.is_floating_point():
        raise ValueError(f"src has dtype {src.dtype}, not a float type. Use src.float().")
    if isinstance(index, Tensor):
        check_integer(index, "index")
        if dim_size is None:
            dim_size = int(index.max()) + 1 if index.numel() else 0
        if index.dim() != 1 or index.shape[0] == 1:
            return _by_columns(src, index, dim, dim_size, backend)
    if src.dim() in (1, 2) and dim in (0, -src.dim()):  # as the kernels take it
        return _by_rows(src, index, dim, dim_size, backend)
    entries = src.movedim(dim, 0)
    logits = entries.reshape(entries.size(0), math.prod(entries.shape[1:]))
    return _by_rows(logits, index, dim, dim_size, backend).view(entries.shape).movedim(0, dim)


def _by_columns(src: Tensor, index: Tensor, dim: int, dim_size: int, backend: str | None) -> Tensor:
    """Each column gets groups of its own, which could hide an index out of range."""
    if not torch.compiler.is_compiling():
        check_range(index.flatten(), dim_size, "group")
    groups = _broadcast(index, src, dim).movedim(dim, 0)
    count = math.prod(groups.shape[1:])
    columns = torch.arange(count, device=index.device).view(groups.shape[1:])
    logits, flat = src.movedim(dim, 0).flatten(), (groups + columns * dim_size).flatten()
    return _by_rows(logits, flat, dim, dim_size * count, backend).view(groups.shape).movedim(0, dim)


def _by_rows(
    logits: Tensor, index: Tensor | Incidence, dim: int, num_groups: int | None, backend: str | None
) -> Tensor:
    """For ``[E]`` or ``[E, H]`` logits."""
    count = index.num_entries if isinstance(index, Incidence) else index.shape[0]
    if count != logits.shape[0]:
        raise ValueError(
            f"index has {count} entries, but src has {logits.size(0)} along dim={dim}. "
            "Pass one index per entry, or another dim."
        )
    if index.device != logits.device:
        raise ValueError(
            f"src is on {logits.device}, but index is on {index.device}. Move one with .to(device)."
        )
    if isinstance(index, Incidence):
        return attention_weights(None, index, edge_score=logits, backend=backend)
    assert num_groups is not None
    backend, given = resolve_backend(backend, index.device), logits
    logits, index = cast(logits, wide(given.dtype)), cast(index, torch.int64)
    if backend == "numba" and (given.dim() == 1 or given.shape[1] <= _MOST_UNSORTED_COLUMNS):
        return cast(shortcuts.unsorted_softmax(logits, index, num_groups), given.dtype)
    logits = logits if given.dim() == 2 else logits.unsqueeze(1)
    if backend in FUSED_BACKENDS:
        groups = group(index, index, num_groups, num_groups, "group")
        # With no source scores, the second ordering is never read.
        weight = fused.softmax(None, None, logits, *groups, *groups, 1.0, backend)
    else:
        if not torch.compiler.is_compiling():
            check_range(index, num_groups, "group")
        weight = unfused_softmax(logits, index, num_groups, backend)
    return cast(weight.view(given.shape), given.dtype)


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

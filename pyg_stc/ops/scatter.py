"""``scatter_softmax`` and ``scatter_log_softmax``, with torch-scatter's signatures."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_stc.ops import scripted
from pyg_stc.ops.backends import FUSED_BACKENDS, resolve_backend
from pyg_stc.ops.checks import fixed
from pyg_stc.ops.dtypes import cast, sum_type
from pyg_stc.ops.functional import softmax_by_target, unfused_softmax
from pyg_stc.ops.graph_store import find
from pyg_stc.ops.incidence import Incidence
from pyg_stc.ops.kernels import Softmax
from pyg_stc.ops.operators.softmax import softmax, unsorted_softmax
from pyg_stc.ops.segments import Segments, Unsorted, check_integer, check_range
from pyg_stc.ops.sorting import Grouping, group
from pyg_stc.ops.torch_internals import is_traced, is_transformed

_MOST_UNSORTED_COLUMNS = 15  # with more, sorting the index pays, since it lets threads share rows


class _Groups(NamedTuple):
    ids: Tensor
    dim_size: int | None
    is_sorted: bool = False

    def size(self) -> int:
        if self.dim_size is not None:
            return self.dim_size
        return int(self.ids.max()) + 1 if self.ids.numel() else 0


def scatter_softmax(
    src: Tensor,
    index: Tensor | Incidence,
    dim: int = -1,
    dim_size: int | Tensor | None = None,
    *,
    is_sorted: bool = False,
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
        is_sorted: Says that a vector ``index`` never falls. With ``dim_size``, a GPU is then not
            waited for, and checks the claim and the range by itself.
        backend: As in ``attend``.
    """
    chosen = resolve_backend(backend, src.device, "softmax", sum_type(src.dtype))
    settings = Softmax(chosen, backend is None)
    return _along(src, _groups(index, dim_size, is_sorted), dim, settings)


def scatter_log_softmax(
    src: Tensor,
    index: Tensor | Incidence,
    dim: int = -1,
    eps: float = 1e-12,
    dim_size: int | Tensor | None = None,
    *,
    is_sorted: bool = False,
    backend: str | None = None,
) -> Tensor:
    """The logarithm of ``scatter_softmax``, which stays finite where that rounds to zero.

    As in torch-scatter, ``eps`` is added to each group's sum of exponentials. A group that holds
    only ``-inf`` gives ``-inf``. The other arguments are those of ``scatter_softmax``.
    """
    chosen = resolve_backend(backend, src.device, "softmax", sum_type(src.dtype))
    settings = Softmax(chosen, backend is None, True, fixed(eps, "eps"))
    return _along(src, _groups(index, dim_size, is_sorted), dim, settings)


# TorchScript compiles these in place of the two above.
vars(scatter_softmax)["__prepare_scriptable__"] = lambda: scripted.scatter_softmax
vars(scatter_log_softmax)["__prepare_scriptable__"] = lambda: scripted.scatter_log_softmax


def _groups(
    index: Tensor | Incidence, dim_size: int | Tensor | None, is_sorted: bool
) -> _Groups | Incidence:
    if isinstance(index, Incidence):
        return index
    check_integer(index, "index")
    return _Groups(index, int(dim_size) if isinstance(dim_size, Tensor) else dim_size, is_sorted)


def _along(src: Tensor, groups: _Groups | Incidence, dim: int, settings: Softmax) -> Tensor:
    if not src.is_floating_point():
        raise ValueError(f"src has dtype {src.dtype}, not a float type. Use src.float().")
    if isinstance(groups, _Groups) and (groups.ids.dim() != 1 or groups.ids.shape[0] == 1):
        return _by_columns(src, groups, dim, settings)
    if src.dim() in (1, 2) and dim in (0, -src.dim()):  # as the kernels take it
        return _by_rows(src, groups, dim, settings)
    entries = src.movedim(dim, 0)
    logits = entries.reshape(entries.size(0), math.prod(entries.shape[1:]))
    return _by_rows(logits, groups, dim, settings).view(entries.shape).movedim(0, dim)


def _by_columns(src: Tensor, groups: _Groups, dim: int, settings: Softmax) -> Tensor:
    """Each column gets groups of its own, which could hide an index out of range."""
    size = groups.size()
    _check_range(groups.ids.flatten(), size)
    index = _broadcast(groups.ids, src, dim).movedim(dim, 0)
    count = math.prod(index.shape[1:])
    columns = torch.arange(count, device=index.device).view(index.shape[1:])
    logits, flat = src.movedim(dim, 0).flatten(), (index + columns * size).flatten()
    out = _by_rows(logits, _Groups(flat, size * count), dim, settings)
    return out.view(index.shape).movedim(0, dim)


def _by_rows(given: Tensor, groups: _Groups | Incidence, dim: int, settings: Softmax) -> Tensor:
    """For ``[E]`` or ``[E, H]`` logits."""
    index = groups if isinstance(groups, Incidence) else groups.ids
    count = index.num_entries if isinstance(index, Incidence) else index.shape[0]
    if count != given.shape[0]:
        raise ValueError(
            f"index has {count} entries, but src has {given.size(0)} along dim={dim}. "
            "Pass one index per entry, or another dim."
        )
    if index.device != given.device:
        raise ValueError(
            f"src is on {given.device}, but index is on {index.device}. Move one with .to(device)."
        )
    logits = cast(given, sum_type(given.dtype))
    if isinstance(groups, Incidence):
        out = softmax_by_target(logits, groups, settings)
    elif settings.backend not in FUSED_BACKENDS:
        size = groups.size()
        _check_range(groups.ids, size)
        out = unfused_softmax(logits, groups.ids.long(), size, settings)
    elif settings.backend == "numba" and given.shape[1:].numel() <= _MOST_UNSORTED_COLUMNS:
        rows = Unsorted(cast(groups.ids, torch.int64).contiguous(), groups.size())
        out = unsorted_softmax(logits, rows, settings)
    else:
        out = softmax(logits, _segments(groups), settings)
    return cast(out, given.dtype)


def _segments(groups: _Groups) -> Segments:
    def sort() -> Segments:
        size = groups.size()
        side = Grouping(groups.ids, groups.ids, size, size, "group", groups.is_sorted)
        return group([side], wait=False)[0][0]

    if groups.is_sorted or is_traced():
        return sort()
    return find(groups.ids).once(("groups", groups.dim_size), sort)


def _check_range(index: Tensor, size: int) -> None:
    """Where the index cannot be read, the operations that use it report a bad one."""
    if not torch.compiler.is_compiling() and not is_transformed():
        check_range(index, size, "group")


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

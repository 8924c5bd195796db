"""The public operations over an ``Incidence``: they check arguments and pick a back end."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.ops import fused, plain, shortcuts
from pyg_stc.ops.backends import FUSED_BACKENDS, cast, resolve_backend, wide
from pyg_stc.ops.incidence import Incidence


def attend(
    value: Tensor,
    source_score: Tensor | None,
    inc: Incidence,
    *,
    target_score: Tensor | None = None,
    edge_score: Tensor | None = None,
    negative_slope: float = 1.0,
    dropout: float = 0.0,
    backend: str | None = None,
) -> Tensor:
    """Give each target the softmax-weighted sum of its sources' values.

    For an entry ``e`` from source ``s`` to target ``t``::

        logit[e] = leaky_relu(source_score[s] + target_score[t], negative_slope) + edge_score[e]
        out[t]   = sum over entries e into t of softmax(logit)[e] * value[s]

    A target with no entries, or only ``-inf`` logits, gives zeros and zero gradients.

    Args:
        value: ``[S, C]``, or ``[S, H, C]`` with heads.
        source_score: ``[S]``, or ``[S, H]`` with heads. Any score may be ``None``.
        inc: The entries.
        target_score: ``[T]`` or ``[T, H]``.
        edge_score: ``[E]`` or ``[E, H]``, in the order of the entries given to ``inc``.
        negative_slope: Slope of the LeakyReLU; 1 turns it off.
        dropout: Probability of dropping a normalised weight. Pass 0 when evaluating.
        backend: ``"numba"``, ``"triton"``, ``"torch"`` or ``"torch_scatter"``. ``None`` goes by
            the device.

    Returns:
        ``[T, C]`` or ``[T, H, C]``, with the dtype of ``value``.
    """
    _check_value(value, inc)
    if not 0.0 <= dropout <= 1.0:
        raise ValueError(f"dropout={dropout} is not a probability. Use a value from 0 to 1.")
    backend = resolve_backend(backend, inc.device)
    heads, dtype = value.shape[1:-1], wide(value.dtype)
    scores = _checked_scores((source_score, target_score, edge_score), inc, heads, dtype)
    # Under fixed weights the general route is linear, so its backward pass is cheaper.
    fixed = value.requires_grad and not any(x is not None and x.requires_grad for x in scores)
    if backend == "numba" and edge_score is None and dropout == 0.0 and not fixed:
        segments = (*inc._by_target, *inc._by_source)
        out, _ = shortcuts.attend(cast(value, dtype), *scores[:2], *segments, float(negative_slope))
        return cast(out, value.dtype)
    weight = _softmax(scores, inc, heads, dtype, negative_slope, backend)
    if dropout > 0.0:
        weight = F.dropout(weight, dropout)
    return _weighted_sum(value, weight, inc, backend)


def attention_weights(
    source_score: Tensor | None,
    inc: Incidence,
    *,
    target_score: Tensor | None = None,
    edge_score: Tensor | None = None,
    negative_slope: float = 1.0,
    backend: str | None = None,
) -> Tensor:
    """The weights that ``attend`` uses: ``[E]`` or ``[E, H]``, in the caller's entry order."""
    backend = resolve_backend(backend, _checked(inc).device)
    scores = (source_score, target_score, edge_score)
    given = [score for score in scores if score is not None]
    heads = given[0].shape[1:2] if given else torch.Size()
    dtype = given[0].dtype if given else torch.get_default_dtype()
    for score in given[1:]:
        dtype = torch.promote_types(dtype, score.dtype)
    checked = _checked_scores(scores, inc, heads, wide(dtype))
    weight = _softmax(checked, inc, heads, wide(dtype), negative_slope, backend)
    return cast(weight if heads else weight.squeeze(1), dtype)


def spmm(
    value: Tensor, weight: Tensor | None, inc: Incidence, *, backend: str | None = None
) -> Tensor:
    """A weighted sparse product: ``out[t] = sum over entries e into t of weight[e] * value[s]``.

    Args:
        value: ``[S, C]``, or ``[S, H, C]`` with heads.
        weight: ``[E]``, or ``[E, H]`` with heads, in the caller's entry order. ``None`` is ones.
        inc: The entries.
        backend: As in ``attend``.

    Returns:
        ``[T, C]`` or ``[T, H, C]``, with the dtype of ``value``.
    """
    _check_value(value, inc)
    backend = resolve_backend(backend, inc.device)
    heads = value.shape[1:-1]
    if weight is None:
        weight = value.new_ones(inc.num_entries, *heads)
    _check_numbers(weight, "weight", "entry", inc.num_entries, heads, inc)
    weight = cast(weight if heads else weight.unsqueeze(1), wide(value.dtype))
    return _weighted_sum(value, weight, inc, backend)


def _checked_scores(
    scores: Sequence[Tensor | None], inc: Incidence, heads: torch.Size, dtype: torch.dtype
) -> list[Tensor | None]:
    roles = (
        ("source_score", "source", inc.num_sources),
        ("target_score", "target", inc.num_targets),
        ("edge_score", "entry", inc.num_entries),
    )
    for score, role in zip(scores, roles, strict=True):
        if score is not None:
            _check_numbers(score, *role, heads, inc)
    return [None if score is None else cast(score, dtype) for score in scores]


def _softmax(
    scores: Sequence[Tensor | None],
    inc: Incidence,
    heads: torch.Size,
    dtype: torch.dtype,
    slope: float,
    backend: str,
) -> Tensor:
    source, target, edge = (x if heads or x is None else x.unsqueeze(1) for x in scores)
    if source is None and target is None and edge is None:
        edge = torch.zeros(inc.num_entries, heads.numel(), dtype=dtype, device=inc.device)
    if backend in FUSED_BACKENDS:
        weight: Tensor = fused.softmax(
            source, target, edge, *inc._by_target, *inc._by_source, float(slope), backend
        )
        return weight
    logit = plain.logits(source, target, edge, inc.edge_index, slope)
    return unfused_softmax(logit, inc.edge_index[1].long(), inc.num_targets, backend)


def unfused_softmax(logit: Tensor, group: Tensor, num_groups: int, backend: str) -> Tensor:
    if backend == "torch":
        return plain.grouped_softmax(logit, group, num_groups)
    from pyg_stc.ops import scatter_package

    return scatter_package.grouped_softmax(logit, group, num_groups)


def _weighted_sum(value: Tensor, weight: Tensor, inc: Incidence, backend: str) -> Tensor:
    headed = value if value.dim() == 3 else value.unsqueeze(1)
    if backend in FUSED_BACKENDS:
        out: Tensor = fused.spmm(headed, weight, *inc._by_target, *inc._by_source, backend)
    elif backend == "torch":
        out = plain.spmm(headed, weight, inc._by_target)
    else:
        from pyg_stc.ops import scatter_package

        out = scatter_package.spmm(headed, weight, inc.edge_index, inc.num_targets)
    return out if value.dim() == 3 else out.squeeze(1)


def _checked(inc: Incidence) -> Incidence:
    if not isinstance(inc, Incidence):
        raise TypeError(
            f"inc is a {type(inc).__name__}, not an Incidence. Build one with "
            "Incidence(edge_index, size=(num_sources, num_targets))."
        )
    return inc


def _check_value(value: Tensor, inc: Incidence) -> None:
    sources = _checked(inc).num_sources
    if value.dim() not in (2, 3) or value.size(0) != sources:
        raise ValueError(
            f"value has shape {list(value.shape)}, but the Incidence has {sources} sources. "
            f"Pass [{sources}, channels] or [{sources}, heads, channels]."
        )
    _check_kind(value, "value", inc)


def _check_numbers(
    tensor: Tensor, name: str, unit: str, rows: int, heads: torch.Size, inc: Incidence
) -> None:
    """Check a tensor of one number per ``unit`` and head."""
    if tensor.shape != (rows, *heads):
        raise ValueError(
            f"{name} has shape {list(tensor.shape)}. Pass {[rows, *heads]}: one number per "
            f"{unit}{' and head' if heads else ''}."
        )
    _check_kind(tensor, name, inc)


def _check_kind(tensor: Tensor, name: str, inc: Incidence) -> None:
    if not tensor.is_floating_point():
        raise ValueError(f"{name} has dtype {tensor.dtype}, not a float type. Use {name}.float().")
    if tensor.device != inc.device:
        raise ValueError(
            f"{name} is on {tensor.device}, but the Incidence is on {inc.device}. "
            "Move one of them with .to(device)."
        )

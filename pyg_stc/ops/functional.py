"""The public operations over an ``Incidence``: they check arguments and pick a back end."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pyg_stc.ops import plain
from pyg_stc.ops.backends import FUSED_BACKENDS, resolve_backend
from pyg_stc.ops.checks import check_numbers, check_vectors, checked, fixed
from pyg_stc.ops.dropout import draw_seed, factors
from pyg_stc.ops.dtypes import cast, wide
from pyg_stc.ops.incidence import Incidence, layout
from pyg_stc.ops.kernels import WIDEST_ON_GPU, Attention, Softmax
from pyg_stc.ops.modes import is_transformed
from pyg_stc.ops.operators.attend import attend as fused_attend
from pyg_stc.ops.operators.softmax import softmax as fused_softmax
from pyg_stc.ops.operators.spmm import spmm as fused_spmm
from pyg_stc.ops.scores import additive_scores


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
    check_vectors(value, "value", inc)
    negative_slope, dropout = fixed(negative_slope, "negative_slope"), fixed(dropout, "dropout")
    if not 0.0 <= dropout <= 1.0:
        raise ValueError(f"dropout={dropout} is not a probability. Use a value from 0 to 1.")
    backend = resolve_backend(backend, inc.device, "attend", value.dtype)
    heads, dtype = value.shape[1:-1], wide(value.dtype)
    scores = _checked_scores((source_score, target_score, edge_score), inc, heads, dtype)
    seed = draw_seed(inc.device) if dropout > 0.0 else None
    if backend not in FUSED_BACKENDS:
        weight = _softmax(scores, inc, heads, dtype, negative_slope, backend)
        if seed is not None:
            weight = weight * factors(seed, weight, dropout)
        return _weighted_sum(value, weight, inc, backend)
    learned = [x is not None and x.requires_grad and torch.is_grad_enabled() for x in scores]
    settings = Attention(backend, negative_slope, dropout, any(learned), learned[1])
    arguments = (*scores, seed, *layout(inc), settings)
    return _in_slices(lambda part: fused_attend(part, *arguments)[0], value, backend)


def attention_weights(
    source_score: Tensor | None,
    inc: Incidence,
    *,
    target_score: Tensor | None = None,
    edge_score: Tensor | None = None,
    negative_slope: float = 1.0,
    backend: str | None = None,
) -> Tensor:
    """The weights that ``attend`` uses: ``[E]`` or ``[E, H]``, in the caller's entry order.

    The arguments are those of ``attend``, without ``value`` and ``dropout``.
    """
    negative_slope = fixed(negative_slope, "negative_slope")
    scores = (source_score, target_score, edge_score)
    given = [score for score in scores if score is not None]
    heads = given[0].shape[1:2] if given else torch.Size()
    dtype = given[0].dtype if given else torch.get_default_dtype()
    for score in given[1:]:
        dtype = torch.promote_types(dtype, score.dtype)
    backend = resolve_backend(backend, checked(inc).device, "softmax", wide(dtype))
    widened = _checked_scores(scores, inc, heads, wide(dtype))
    return cast(_softmax(widened, inc, heads, wide(dtype), negative_slope, backend), dtype)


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
    check_vectors(value, "value", inc)
    backend = resolve_backend(backend, inc.device, "spmm", value.dtype)
    heads = value.shape[1:-1]
    if weight is None:
        weight = value.new_ones(inc.num_entries, *heads, dtype=wide(value.dtype))
    check_numbers(weight, "weight", "entry", inc.num_entries, heads, inc)
    return _weighted_sum(value, cast(weight, wide(value.dtype)), inc, backend)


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
            check_numbers(score, *role, heads, inc)
    return [None if score is None else cast(score, dtype) for score in scores]


def _softmax(
    scores: Sequence[Tensor | None],
    inc: Incidence,
    heads: torch.Size,
    dtype: torch.dtype,
    slope: float,
    backend: str,
) -> Tensor:
    source, target, logit = scores
    if source is not None or target is not None:
        pair = additive_scores(source, target, None, inc, slope, backend)
        logit = pair if logit is None else pair + logit
    if logit is None:
        logit = torch.zeros(inc.num_entries, *heads, dtype=dtype, device=inc.device)
    return softmax_by_target(logit, inc, Softmax(backend))


def softmax_by_target(logit: Tensor, inc: Incidence, settings: Softmax) -> Tensor:
    if settings.backend not in FUSED_BACKENDS:
        return unfused_softmax(logit, inc.edge_index[1], inc.num_targets, settings)
    weight: Tensor = fused_softmax(logit, layout(inc)[0], settings)
    return weight


def unfused_softmax(logit: Tensor, group: Tensor, num_groups: int, settings: Softmax) -> Tensor:
    if logit.dim() == 1:
        return unfused_softmax(logit.unsqueeze(1), group, num_groups, settings).squeeze(1)
    if settings.backend == "torch":
        return plain.grouped_softmax(logit, group, num_groups, settings.log, settings.eps)
    from pyg_stc.ops import scatter_package

    return scatter_package.grouped_softmax(logit, group, num_groups, settings.log, settings.eps)


def _weighted_sum(value: Tensor, weight: Tensor, inc: Incidence, backend: str) -> Tensor:
    if backend == "torch_scatter":
        from pyg_stc.ops import scatter_package

        return scatter_package.spmm(value, weight, inc.edge_index, inc.num_targets)
    if is_transformed():
        return plain.spmm(value, weight, inc.edge_index, inc.num_targets)
    return _in_slices(lambda part: fused_spmm(part, weight, *layout(inc), backend), value, backend)


def _in_slices(function: Callable[[Tensor], Tensor], value: Tensor, backend: str) -> Tensor:
    """``function(value)``, on slices of the channels where a kernel cannot hold them all."""
    if backend != "triton" or value.size(-1) <= WIDEST_ON_GPU:
        return function(value)
    return torch.cat([function(part) for part in value.split(WIDEST_ON_GPU, -1)], dim=-1)

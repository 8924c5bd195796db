"""The public operations over an ``Incidence``: they check arguments and pick a back end."""

from collections.abc import Callable

import torch
from torch import Tensor

from pyg_stc.ops import plain
from pyg_stc.ops.backends import FUSED_BACKENDS, resolve_backend
from pyg_stc.ops.checks import check_operands, fixed
from pyg_stc.ops.dropout import draw_seed, factors
from pyg_stc.ops.dtypes import cast, sum_type
from pyg_stc.ops.faults import note_unfused
from pyg_stc.ops.incidence import Incidence, checked, layout
from pyg_stc.ops.kernels import WIDEST_ON_GPU, Attend, Softmax, Spmm, Tensors
from pyg_stc.ops.operators.attend import attend as attend_operator
from pyg_stc.ops.operators.attend import score_operands
from pyg_stc.ops.operators.softmax import softmax as softmax_operator
from pyg_stc.ops.operators.spmm import spmm as spmm_operator
from pyg_stc.ops.scores import additive_scores
from pyg_stc.ops.torch_internals import is_transformed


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
    given, sides = (source_score, target_score, edge_score), layout(checked(inc))
    check_operands(attend_operator.operands((value, *given), *sides), inc.device)
    negative_slope, dropout = fixed(negative_slope, "negative_slope"), fixed(dropout, "dropout")
    if not 0.0 <= dropout <= 1.0:
        raise ValueError(f"dropout={dropout} is not a probability. Use a value from 0 to 1.")
    chosen = resolve_backend(backend, inc.device, "attend", value.dtype)
    dtype = sum_type(value.dtype)
    scores = [None if score is None else cast(score, dtype) for score in given]
    seed = draw_seed(inc.device) if dropout > 0.0 else None
    if chosen not in FUSED_BACKENDS:
        weight = _softmax(scores, inc, value.shape[1:-1], dtype, negative_slope, Softmax(chosen))
        if seed is not None:
            weight = weight * factors(seed, weight, dropout)
        return _weighted_sum(value, weight, inc, Spmm(chosen))
    learned = [x is not None and x.requires_grad and torch.is_grad_enabled() for x in scores]
    settings = Attend(chosen, backend is None, negative_slope, dropout, any(learned), learned[1])
    arguments = (*scores, seed, *sides, settings)
    return _in_slices(lambda part: attend_operator(part, *arguments), value, chosen)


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
    check_operands(score_operands(scores, heads, *layout(checked(inc))), inc.device)
    chosen = resolve_backend(backend, inc.device, "softmax", sum_type(dtype))
    widened = [None if score is None else cast(score, sum_type(dtype)) for score in scores]
    settings = Softmax(chosen, backend is None)
    return cast(_softmax(widened, inc, heads, sum_type(dtype), negative_slope, settings), dtype)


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
    check_operands(spmm_operator.operands((value, weight), *layout(checked(inc))), inc.device)
    chosen = resolve_backend(backend, inc.device, "spmm", value.dtype)
    dtype = sum_type(value.dtype)
    if weight is None:
        weight = value.new_ones(inc.num_entries, *value.shape[1:-1], dtype=dtype)
    settings = Spmm(chosen, backend is None and chosen in FUSED_BACKENDS)
    return _weighted_sum(value, cast(weight, dtype), inc, settings)


def _softmax(
    scores: Tensors,
    inc: Incidence,
    heads: torch.Size,
    dtype: torch.dtype,
    slope: float,
    settings: Softmax,
) -> Tensor:
    source, target, logit = scores
    if source is not None or target is not None:
        backend = None if settings.may_fall_back else settings.backend
        pair = additive_scores(source, target, None, inc, slope, backend)
        logit = pair if logit is None else pair + logit
    if logit is None:
        logit = torch.zeros(inc.num_entries, *heads, dtype=dtype, device=inc.device)
    return softmax_by_target(logit, inc, settings)


def softmax_by_target(logit: Tensor, inc: Incidence, settings: Softmax) -> Tensor:
    if settings.backend not in FUSED_BACKENDS:
        return unfused_softmax(logit, inc.edge_index[1], inc.num_targets, settings)
    return softmax_operator(logit, layout(inc)[0], settings)


def unfused_softmax(logit: Tensor, group: Tensor, num_groups: int, settings: Softmax) -> Tensor:
    if logit.dim() == 1:
        return unfused_softmax(logit.unsqueeze(1), group, num_groups, settings).squeeze(1)
    if settings.backend == "torch":
        return plain.grouped_softmax(logit, group, num_groups, settings.log, settings.eps)
    from pyg_stc.ops import scatter_package

    return scatter_package.grouped_softmax(logit, group, num_groups, settings.log, settings.eps)


def _weighted_sum(value: Tensor, weight: Tensor, inc: Incidence, settings: Spmm) -> Tensor:
    if settings.backend == "torch_scatter":
        from pyg_stc.ops import scatter_package

        note_unfused("torch-scatter sums messages that are built in full")
        return scatter_package.spmm(value, weight, inc.edge_index, inc.num_targets)
    if is_transformed():
        return plain.spmm(value, weight, inc.edge_index, inc.num_targets)
    arguments = (weight, *layout(inc), settings)
    return _in_slices(lambda part: spmm_operator(part, *arguments), value, settings.backend)


def _in_slices(function: Callable[[Tensor], Tensor], value: Tensor, backend: str) -> Tensor:
    """``function(value)``, on slices of the channels where a kernel cannot hold them all."""
    if backend != "triton" or value.size(-1) <= WIDEST_ON_GPU:
        return function(value)
    return torch.cat([function(part) for part in value.split(WIDEST_ON_GPU, -1)], dim=-1)

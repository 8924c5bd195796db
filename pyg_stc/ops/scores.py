"""The public operations that score each entry from the vectors at its two ends."""

import torch
from torch import Tensor

from pyg_stc.ops.backends import FUSED_BACKENDS, resolve_backend
from pyg_stc.ops.checks import check_operands, fixed
from pyg_stc.ops.dtypes import cast, sum_type
from pyg_stc.ops.faults import note_unfused
from pyg_stc.ops.incidence import Incidence, checked, layout
from pyg_stc.ops.kernels import WIDEST_ON_GPU, Scoring, Tensors
from pyg_stc.ops.operators.scores import scores


def dot_scores(
    query: Tensor,
    key: Tensor,
    inc: Incidence,
    *,
    edge: Tensor | None = None,
    scale: float | Tensor = 1.0,
    backend: str | None = None,
) -> Tensor:
    """Dot-product logits, for the ``edge_score`` of ``attend``.

    For an entry ``e`` from source ``s`` to target ``t``::

        score[e] = scale * query[t] . (key[s] + edge[e])

    Args:
        query: ``[T, C]``, or ``[T, H, C]`` with heads.
        key: ``[S, C]`` or ``[S, H, C]``.
        inc: The entries.
        edge: ``[E, C]`` or ``[E, H, C]``, in the order of the entries given to ``inc``.
        scale: A Transformer uses ``C ** -0.5``. A tensor, with one number or one for each head,
            gets its gradient.
        backend: As in ``attend``.

    Returns:
        ``[E]`` or ``[E, H]`` in that order: in float32, or in float64 if an input is.
    """
    tensors, sides = (key, query, edge, None), layout(checked(inc))
    check_operands(scores.operands(tensors, *sides, names=("key", "query")), inc.device)
    if not isinstance(scale, Tensor):
        return _scores(tensors, inc, backend, float(scale))
    if scale.shape not in ((), (1,), key.shape[1:-1]):
        raise ValueError(
            f"scale has shape {list(scale.shape)}. Pass one number, or one for each head."
        )
    return _scores(tensors, inc, backend, 1.0) * scale


def gatv2_scores(
    source: Tensor,
    target: Tensor,
    att: Tensor,
    inc: Incidence,
    *,
    edge: Tensor | None = None,
    negative_slope: float = 0.2,
    backend: str | None = None,
) -> Tensor:
    """GATv2's logits, for the ``edge_score`` of ``attend``.

    For an entry ``e`` from source ``s`` to target ``t``::

        score[e] = att . leaky_relu(source[s] + target[t] + edge[e], negative_slope)

    Args:
        source: ``[S, C]``, or ``[S, H, C]`` with heads.
        target: ``[T, C]`` or ``[T, H, C]``.
        att: ``[C]`` or ``[H, C]``.
        inc: The entries.
        edge: ``[E, C]`` or ``[E, H, C]``, in the order of the entries given to ``inc``.
        negative_slope: Slope of the LeakyReLU.
        backend: As in ``attend``.

    Returns:
        ``[E]`` or ``[E, H]`` in that order: in float32, or in float64 if an input is.
    """
    tensors = (source, target, edge, att)
    check_operands(scores.operands(tensors, *layout(checked(inc))), inc.device)
    return _scores(tensors, inc, backend, fixed(negative_slope, "negative_slope"))


def additive_scores(
    source: Tensor | None,
    target: Tensor | None,
    edge: Tensor | None,
    inc: Incidence,
    slope: float,
    backend: str | None,
) -> Tensor:
    """``leaky_relu(source[s] + target[t] + edge[e])``: GATv2's score with one channel.

    Indexing would give the same values, but on a GPU its gradient is an atomic sum.
    """
    like = source if source is not None else target
    assert like is not None
    heads = like.shape[1:]
    source = like.new_zeros(inc.num_sources, *heads) if source is None else source
    target = like.new_zeros(inc.num_targets, *heads) if target is None else target
    edge = None if edge is None else edge.unsqueeze(-1)
    ones = like.new_ones(*heads, 1)
    ends = source.unsqueeze(-1), target.unsqueeze(-1)
    return gatv2_scores(*ends, ones, inc, edge=edge, negative_slope=slope, backend=backend)


def _scores(tensors: Tensors, inc: Incidence, backend: str | None, factor: float) -> Tensor:
    """``factor`` is the slope where there is an ``att``, and otherwise the scale."""
    source, target, edge, att = tensors
    if source.dim() == 2:
        with_heads = [None if x is None else x.unsqueeze(-2) for x in tensors]
        return _scores(with_heads, inc, backend, factor).squeeze(1)
    dtype = source.dtype
    for other in (target, edge):
        if other is not None and other.dtype != dtype:
            dtype = torch.promote_types(dtype, other.dtype)
    if att is not None:  # a float32 att does not widen the vectors, as under autocast
        dtype = torch.float64 if att.dtype == torch.float64 else dtype
        att = cast(att, sum_type(dtype))
    tensors = [*(None if x is None else cast(x, dtype) for x in tensors[:3]), att]
    chosen = resolve_backend(backend, inc.device, "dots" if att is None else "gatv2", dtype)
    settings = Scoring(chosen, backend is None, factor)
    if chosen not in FUSED_BACKENDS:
        if source.size(2) > 1:
            note_unfused(f"the {chosen} back end has no kernel for scores")
        return scores.formula(tensors, *layout(inc), settings)
    if chosen != "triton" or source.size(2) <= WIDEST_ON_GPU:
        return scores(*tensors, *layout(inc), settings)
    parts = [
        [None if x is None else x[..., start : start + WIDEST_ON_GPU] for x in tensors]
        for start in range(0, source.size(2), WIDEST_ON_GPU)
    ]
    return torch.stack([scores(*part, *layout(inc), settings) for part in parts]).sum(0)

"""The ``"torch"`` back end: a grouped softmax and ``embedding_bag``, for any device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.ops.segments import Segments


def softmax(
    source_score: Tensor | None,
    target_score: Tensor | None,
    edge_score: Tensor | None,
    edge_index: Tensor,
    num_targets: int,
    slope: float,
) -> Tensor:
    """``[E, H]`` weights from scores with a head dimension. TorchScript can compile this."""
    logit = logits(source_score, target_score, edge_score, edge_index, slope)
    return grouped_softmax(logit, edge_index[1].long(), num_targets)


def logits(
    source_score: Tensor | None,
    target_score: Tensor | None,
    edge_score: Tensor | None,
    edge_index: Tensor,
    slope: float,
) -> Tensor:
    logit = torch.zeros((), device=edge_index.device)
    if source_score is not None:
        logit = source_score.index_select(0, edge_index[0].long())
    if target_score is not None:
        logit = logit + target_score.index_select(0, edge_index[1].long())
    if slope != 1.0:
        logit = F.leaky_relu(logit, slope)
    if edge_score is not None:
        logit = logit + edge_score
    return logit


def grouped_softmax(logit: Tensor, group: Tensor, num_groups: int) -> Tensor:
    zeros = logit.new_zeros(num_groups, logit.size(1))
    spread = group.unsqueeze(1).expand_as(logit)
    peak = zeros.scatter_reduce(0, spread, logit.detach(), "amax", include_self=False)
    peak = peak.masked_fill(peak == float("-inf"), 0.0)
    weight = (logit - peak.index_select(0, group)).exp()
    # A group's peak adds 1 to its sum, so only masked and empty groups are at 0.
    total = zeros.scatter_add(0, spread, weight)
    return weight / total.masked_fill(total == 0, 1.0).index_select(0, group)


def spmm(value: Tensor, weight: Tensor, segments: Segments) -> Tensor:
    """``[T, H, C]`` sums, from one bag per head and target."""
    num_sources, heads, channels = value.shape
    ptr, (neighbor, _, entry) = segments
    head = torch.arange(heads, device=value.device).unsqueeze(1)
    out = F.embedding_bag(
        (neighbor.long() * heads + head).flatten(),
        value.reshape(num_sources * heads, channels).to(weight.dtype),
        (ptr[:-1] + head * weight.size(0)).flatten(),
        mode="sum",
        per_sample_weights=weight.index_select(0, entry).t().flatten(),
    )
    out = out.view(heads, ptr.size(0) - 1, channels)
    return out.transpose(0, 1).to(value.dtype).contiguous()

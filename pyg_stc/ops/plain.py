"""The formulas in plain torch: for any device, any derivative, ``torch.func`` and TorchScript."""

import torch
import torch.nn.functional as F
from torch import Tensor


def summable(terms: Tensor) -> Tensor:
    """``terms`` in float64, if they are so many that adding them one by one would drift."""
    return terms.double() if terms.size(0) > 32768 and not terms.is_mps else terms


def softmax(
    source_score: Tensor | None,
    target_score: Tensor | None,
    edge_score: Tensor | None,
    edge_index: Tensor,
    num_targets: int,
    slope: float,
) -> Tensor:
    """``[E, H]`` weights from scores with a head dimension."""
    logit = logits(source_score, target_score, edge_score, edge_index, slope)
    wide = logit if logit.dtype == torch.float64 else logit.float()  # a half's total overflows
    return grouped_softmax(wide, edge_index[1].long(), num_targets).to(logit.dtype)


def logits(
    source_score: Tensor | None,
    target_score: Tensor | None,
    edge_score: Tensor | None,
    edge_index: Tensor,
    slope: float,
) -> Tensor:
    logit = torch.zeros(edge_index.size(1), 1, dtype=torch.float32, device=edge_index.device)
    if source_score is not None:
        logit = source_score.index_select(0, edge_index[0].long())
    if target_score is not None:
        logit = logit + target_score.index_select(0, edge_index[1].long())
    if slope != 1.0:
        logit = F.leaky_relu(logit, slope)
    if edge_score is not None:
        logit = logit + edge_score
    return logit


def grouped_softmax(
    logit: Tensor, group: Tensor, num_groups: int, log: bool = False, eps: float = 0.0
) -> Tensor:
    """For ``[E, H]`` logits, and ``[E]`` or ``[E, H]`` groups."""
    zeros = logit.new_zeros(num_groups, logit.size(1))
    spread = group if group.dim() == 2 else group.unsqueeze(1).expand_as(logit)
    peak = zeros.scatter_reduce(0, spread, logit.detach(), "amax", include_self=False)
    shifted = logit - peak.masked_fill(peak == float("-inf"), 0.0).gather(0, spread)
    weight = shifted.exp()
    # A group's peak adds 1 to its sum, so only masked and empty groups are at 0.
    terms = summable(weight)
    total = zeros.to(terms.dtype).scatter_add(0, spread, terms).to(weight.dtype)
    total = total.masked_fill(total == 0, 1.0).gather(0, spread)
    return shifted - (total + eps).log() if log else weight / total


def group_totals(values: Tensor, group: Tensor, num_groups: int) -> Tensor:
    """For each entry, the sum of its group's values."""
    terms = summable(values)
    zeros = terms.new_zeros([num_groups, *values.shape[1:]])
    return zeros.index_add(0, group, terms).to(values.dtype).index_select(0, group)


def spmm(value: Tensor, weight: Tensor, edge_index: Tensor, num_targets: int) -> Tensor:
    messages = value.to(weight.dtype).index_select(0, edge_index[0]) * weight.unsqueeze(-1)
    messages = summable(messages)
    zeros = messages.new_zeros([num_targets, *value.shape[1:]])
    return zeros.index_add(0, edge_index[1], messages).to(value.dtype)


def reduce(values: Tensor, rows: Tensor, count: int, reduction: str) -> Tensor:
    """PyG's ``"sum"`` or ``"max"`` by row."""
    zeros = values.new_zeros(count, *values.shape[1:])
    if reduction == "sum":
        return zeros.index_add(0, rows, values)
    spread = rows.long().view(-1, *[1] * (values.dim() - 1)).expand_as(values)
    return zeros.scatter_reduce(0, spread, values, "amax", include_self=False)

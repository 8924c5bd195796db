"""The ``"torch_scatter"`` back end, on the package of that name."""

from torch import Tensor
from torch_scatter import scatter_max, scatter_sum

from pyg_stc.ops.plain import summable


def grouped_softmax(logit: Tensor, group: Tensor, num_groups: int, log: bool, eps: float) -> Tensor:
    """torch-scatter's own softmax gives NaN for a fully masked group, where ours gives zeros."""
    peak: Tensor = scatter_max(logit.detach(), group, dim=0, dim_size=num_groups)[0]
    peak = peak.masked_fill(peak == float("-inf"), 0.0)
    shifted = logit - peak.index_select(0, group)
    weight = shifted.exp()
    total: Tensor = scatter_sum(summable(weight), group, dim=0, dim_size=num_groups).to(weight)
    total = total.masked_fill(total == 0, 1.0).index_select(0, group)
    return shifted - (total + eps).log() if log else weight / total


def spmm(value: Tensor, weight: Tensor, edge_index: Tensor, num_targets: int) -> Tensor:
    source, target = edge_index.long()
    messages = value.to(weight.dtype).index_select(0, source) * weight.unsqueeze(-1)
    out: Tensor = scatter_sum(summable(messages), target, dim=0, dim_size=num_targets)
    return out.to(value.dtype)

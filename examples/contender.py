"""A kernel to race against ours. Copy this file to start your own.

pyg-stc benchmark --contender examples/contender.py:attend
"""

import torch.nn.functional as F
from torch import Tensor

from pyg_stc.cli import main
from pyg_stc.ops import Incidence


def attend(
    value: Tensor,
    source_score: Tensor,
    inc: Incidence,
    *,
    target_score: Tensor,
    negative_slope: float,
) -> Tensor:
    """Normalises after summing, and skips the maximum, so it is right only for small scores."""
    source, target = inc.edge_index
    share = F.leaky_relu(source_score[source] + target_score[target], negative_slope).exp()
    total = share.new_zeros(target_score.shape).index_add(0, target, share)
    out = value.new_zeros(inc.num_targets, *value.shape[1:])
    out = out.index_add(0, target, value.index_select(0, source) * share.unsqueeze(2))
    return out / total.masked_fill(total == 0, 1.0).unsqueeze(2)


if __name__ == "__main__":
    main(["benchmark", "--quick", "--contender", f"{__file__}:attend"])

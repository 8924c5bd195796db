"""Smoothing text vectors over SimpleSTC's text graph."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.utils import remove_self_loops, to_undirected

from pyg_stc.few_labels.settings import FewLabelSettings
from pyg_stc.nn import TextGraphConv, cosine_graph
from pyg_stc.ops import Incidence


def count_steps(group_size: float, settings: FewLabelSettings) -> int:
    """A step about doubles a text's reach, which should stay within a group of that size."""
    doublings = math.log2(max(group_size / settings.neighbors, 1))
    return min(max(round(doublings) - 1, 0), settings.max_steps)


@torch.no_grad()
def smooth(x: Tensor, steps: int, settings: FewLabelSettings) -> Tensor:
    """Move each row towards its nearest neighbours' mean, ``steps`` times. Rows get length 1."""
    out = F.normalize(x)
    if not steps:
        return out
    edge_index, cosine = remove_self_loops(*cosine_graph(x, None, 0.0, settings.neighbors + 1))
    edge_index, weight = to_undirected(edge_index, cosine**3, len(x), reduce="max")
    graph = Incidence(edge_index, (len(x), len(x)))
    with torch.random.fork_rng([]):  # the layer draws weights, which a mean does not need
        mean = TextGraphConv(1, 1, normalize=True)
    mean.lin = torch.nn.Identity()
    for _ in range(steps):
        out = out.lerp(mean(out, graph, weight), settings.step_share)
    return F.normalize(out)

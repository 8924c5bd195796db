"""A graph of texts that needs no label: each text's vector, smoothed over its nearest others."""

import math
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor
from torch_geometric.utils import remove_self_loops, scatter, to_undirected

from pyg_stc.classifiers._settings import Count
from pyg_stc.nn import cosine_graph
from pyg_stc.ops import Incidence, spmm


@dataclass(kw_only=True, eq=False)
class SmoothingSettings:
    max_nodes: Count = 20_000  # unlabelled texts in the graph, whose cost grows with their square
    lsa_channels: Count = 128
    lsa_weight: float = 0.3  # beside a pretrained vector of length 1; it joins texts by rare words
    vector_weight: float = 0.5  # of word vectors beside an encoder
    neighbors: Count = 10
    max_steps: int = 5
    step_share: float = 0.8  # of a text's vector that its neighbours replace in a step
    own_weight: float = 0.3  # of a new text's own vector, beside its edges' cubed cosines


@dataclass(frozen=True)
class NeighborGraph:
    """Joins each text with its nearest others. The weights into a text add up to 1."""

    edges: Incidence
    weight: Tensor
    settings: SmoothingSettings

    @classmethod
    def of(cls, x: Tensor, settings: SmoothingSettings) -> "NeighborGraph":
        edge_index, cosine = remove_self_loops(*cosine_graph(x, None, 0.0, settings.neighbors + 1))
        edge_index, weight = to_undirected(edge_index, cosine**3, len(x), reduce="max")
        total = scatter(weight, edge_index[1], dim_size=len(x)).clamp(min=1e-12)
        edges = Incidence(edge_index, (len(x), len(x)))
        return cls(edges, weight / total[edge_index[1]], settings)

    def neighbor_mean(self, x: Tensor) -> Tensor:
        return spmm(x.to(self.weight.device), self.weight, self.edges).to(x.device)

    def smooth(self, x: Tensor, group_size: float) -> Tensor:
        """Move each row towards its neighbours' mean a few times, and give it length 1.

        A step about doubles a text's reach, which should stay within a group of that size.
        """
        out, doublings = F.normalize(x), math.log2(max(group_size / self.settings.neighbors, 1))
        for _ in range(min(round(doublings) - 1, self.settings.max_steps)):
            out = out.lerp(self.neighbor_mean(out), self.settings.step_share)
        return F.normalize(out)

    def separation(self, classes: Tensor) -> float:
        """How often neighbours share a class, where 0 is as often as by chance and 1 is always."""
        member = F.one_hot(classes).float()
        same = (self.neighbor_mean(member) * member).sum(1).mean()
        chance = member.mean(0).square().sum()
        return float((same - chance) / (1 - chance).clamp(min=1e-6))

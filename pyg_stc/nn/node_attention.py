"""HyperGAT's first hop."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn.inits import zeros

from pyg_stc.nn.attention_hop import AttentionHop


class NodeAttention(AttentionHop):
    """Node-level attention: each hyperedge gathers its nodes.

    Equations 4 and 5 of "Be More with Less: Hypergraph Attention Networks for Inductive Text
    Classification" (Ding et al., EMNLP 2020), without the final activation:

        f[j]        = sum over nodes k in hyperedge j of alpha[j, k] * W1 h[k]
        alpha[j, :] = softmax over k of a1 . LeakyReLU(W1 h[k])        # scoring="paper"
        alpha[j, :] = softmax over k of LeakyReLU(w . h[k] + context)  # scoring="gat"

    Call it as ``layer((x_node, x_hyperedge), edge_index)`` with nodes in row 0. ``x_hyperedge``
    only gives the number of hyperedges, and may be ``None``.

    Shapes:
        ``x_node`` is ``[N, in_channels]``, and the output ``[M, heads * out_channels]``.
    """

    def _add_target_weights(self, target_channels: int) -> None:
        self.context = Parameter(torch.empty(self.heads)) if self.scoring == "gat" else None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        zeros(self.context)

    def _node_scorer(self) -> Any:
        return self.source_score

    def _scores(
        self,
        x_source: Tensor,
        x_target: Tensor | None,
        value: Tensor,
        num_targets: int,
        node_score: Tensor | None = None,
    ) -> tuple[Tensor, Tensor | None, float]:
        target: Tensor | None = None
        if self.source_score is None:  # a1 . LeakyReLU(W1 h), where value is W1 h
            assert self.att is not None
            u = F.leaky_relu(value, self.negative_slope)
            return torch.einsum("nhc,hc->nh", u, self.att), target, 1.0
        assert self.context is not None  # LeakyReLU(w . h + context)
        source = self.source_score(x_source) if node_score is None else node_score
        return source, self.context.expand(num_targets, self.heads), self.negative_slope

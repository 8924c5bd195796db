"""HyperGAT's second hop."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import Linear

from pyg_stc.nn.attention_hop import AttentionHop


class HyperedgeAttention(AttentionHop):
    """Edge-level attention: each node gathers its hyperedges.

    Equations 6 and 7 of "Be More with Less: Hypergraph Attention Networks for Inductive Text
    Classification" (Ding et al., EMNLP 2020), without the final activation:

        out[i]     = sum over hyperedges j of node i of beta[i, j] * W2 f[j]
        beta[i, :] = softmax over j of a2 . LeakyReLU(W2 f[j])         # scoring="paper"
        beta[i, :] = softmax over j of LeakyReLU(w . f[j] + v . h[i])  # scoring="gat"

    Equation 7 also scores the node itself. With the LeakyReLU inside the dot product, that adds the
    same number to all of a node's logits, which cancels in the softmax. So ``scoring="paper"`` has
    no weights for it.

    Call it as ``layer((x_hyperedge, x_node), edge_index)`` with hyperedges in row 0.

    Shapes:
        ``x_hyperedge`` is ``[M, in_channels]``, and the output ``[N, heads * out_channels]``.
    """

    def _add_target_weights(self, target_channels: int) -> None:
        is_gat = self.scoring == "gat"
        self.target_score = Linear(target_channels, self.heads, False, "glorot") if is_gat else None

    def _node_scorer(self) -> Any:
        return self.target_score

    def _scores(
        self,
        x_source: Tensor,
        x_target: Tensor | None,
        value: Tensor,
        num_targets: int,
        node_score: Tensor | None = None,
    ) -> tuple[Tensor, Tensor | None, float]:
        target: Tensor | None = None
        if self.source_score is None:  # a2 . LeakyReLU(W2 f), where value is W2 f
            assert self.att is not None
            v = F.leaky_relu(value, self.negative_slope)
            return torch.einsum("ehc,hc->eh", v, self.att), target, 1.0
        assert self.target_score is not None  # LeakyReLU(w . f + v . h)
        if node_score is None:
            if x_target is None:
                raise ValueError(
                    "scoring='gat' scores the nodes too, but their features are None. "
                    "Pass (x_hyperedge, x_node)."
                )
            node_score = self.target_score(x_target)
        return self.source_score(x_source), node_score, self.negative_slope

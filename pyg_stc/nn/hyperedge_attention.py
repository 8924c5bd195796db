"""HyperGAT's second hop."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.nn.attention_hop import AttentionHop, Logits
from pyg_stc.nn.explainers import TO_NODES
from pyg_stc.nn.row_scores import ScoreLinear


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

    direction = TO_NODES

    def _logits(self, f: Tensor, w2_f: Tensor, h: Tensor | None) -> Logits:
        if self.source_score is None:  # equation 7: a2 . LeakyReLU(W2 f)
            v = F.leaky_relu(w2_f, self.negative_slope)
            return Logits(torch.einsum("jhc,hc->jh", v, self.att), None, 1.0)
        if h is None:
            raise ValueError(
                "scoring='gat' scores the nodes too, but their features are None. "
                "Pass (x_hyperedge, x_node)."
            )
        assert self.target_score is not None
        return Logits(self.source_score(f), self.target_score(h), self.negative_slope)

    def _add_target_weights(self, target_channels: int) -> None:
        self.target_score = (
            ScoreLinear(target_channels, self.heads) if self.scoring == "gat" else None
        )

"""HyperGAT's first hop."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn.inits import zeros

from pyg_stc.nn.attention_hop import AttentionHop, Logits
from pyg_stc.nn.explainers import TO_HYPEREDGES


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

    direction = TO_HYPEREDGES

    def _logits(self, h: Tensor, w1_h: Tensor, _: Tensor | None) -> Logits:
        if self.source_score is None:  # equation 5: a1 . LeakyReLU(W1 h)
            u = F.leaky_relu(w1_h, self.negative_slope)
            return Logits(torch.einsum("khc,hc->kh", u, self.att), None, 1.0)
        return Logits(self.source_score(h), self.context, self.negative_slope)

    def _add_target_weights(self, target_channels: int) -> None:
        self.context = Parameter(torch.empty(self.heads)) if self.scoring == "gat" else None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        zeros(self.context)

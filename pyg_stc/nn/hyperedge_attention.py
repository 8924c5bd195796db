"""HyperGAT's second hop."""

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

    _reads_targets = True

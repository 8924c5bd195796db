"""HyperGAT's first hop."""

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

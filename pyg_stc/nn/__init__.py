"""Message passing layers."""

from pyg_stc.nn.hyperedge_attention import HyperedgeAttention
from pyg_stc.nn.hypergat_conv import HyperGATConv
from pyg_stc.nn.node_attention import NodeAttention

__all__ = ["HyperGATConv", "HyperedgeAttention", "NodeAttention"]

"""Message passing layers."""

from pyg_stc.nn.cosine import cosine_graph
from pyg_stc.nn.hyperedge_attention import HyperedgeAttention
from pyg_stc.nn.hypergat_conv import HyperGATConv
from pyg_stc.nn.node_attention import NodeAttention
from pyg_stc.nn.text_graph_conv import TextGraphConv
from pyg_stc.nn.tfidf_pooling import TfidfPooling
from pyg_stc.nn.word_graph_conv import WordGraphConv

__all__ = [
    "HyperGATConv",
    "HyperedgeAttention",
    "NodeAttention",
    "TextGraphConv",
    "TfidfPooling",
    "WordGraphConv",
    "cosine_graph",
]

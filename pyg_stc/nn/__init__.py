"""Message passing layers."""

from pyg_stc.nn.acceleration import accelerate
from pyg_stc.nn.allset_conv import AllSetConv
from pyg_stc.nn.cosine import cosine_graph
from pyg_stc.nn.edhnn_conv import EDHNNConv
from pyg_stc.nn.gat_conv import GATConv
from pyg_stc.nn.gatv2_conv import GATv2Conv
from pyg_stc.nn.hyperedge_attention import HyperedgeAttention
from pyg_stc.nn.hypergat_conv import HyperGATConv
from pyg_stc.nn.hypergraph_conv import HypergraphConv
from pyg_stc.nn.node_attention import NodeAttention
from pyg_stc.nn.report import FusionReport, LayerReport, fusion_report
from pyg_stc.nn.text_graph_conv import TextGraphConv
from pyg_stc.nn.texting_conv import TextINGConv
from pyg_stc.nn.tfidf_pooling import TfidfPooling
from pyg_stc.nn.transformer_conv import TransformerConv
from pyg_stc.nn.unigcnii_conv import UniGCNIIConv
from pyg_stc.nn.word_graph_conv import WordGraphConv

__all__ = [
    "AllSetConv",
    "EDHNNConv",
    "FusionReport",
    "GATConv",
    "GATv2Conv",
    "HyperGATConv",
    "HyperedgeAttention",
    "HypergraphConv",
    "LayerReport",
    "NodeAttention",
    "TextGraphConv",
    "TextINGConv",
    "TfidfPooling",
    "TransformerConv",
    "UniGCNIIConv",
    "WordGraphConv",
    "accelerate",
    "cosine_graph",
    "fusion_report",
]

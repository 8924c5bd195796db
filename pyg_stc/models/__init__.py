"""The papers' models as plain modules: graphs in, logits out."""

from pyg_stc.models.hypergat import HyperGAT
from pyg_stc.models.node_hypergat import NodeHyperGAT
from pyg_stc.models.simplestc import SimpleSTC

__all__ = ["HyperGAT", "NodeHyperGAT", "SimpleSTC"]

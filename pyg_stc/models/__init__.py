"""The papers' models as plain modules: graphs in, logits out."""

from pyg_stc.models.hypergat import HyperGAT

__all__ = ["HyperGAT"]

"""Graph containers and batching."""

from pyg_stc.data.hypergraph import Hypergraph

__all__ = ["Hypergraph"]

"""Graph containers, their transforms, and batching."""

from pyg_stc.data.hypergraph import Hypergraph
from pyg_stc.data.loader import HypergraphLoader
from pyg_stc.data.transforms import AddSelfLoops, RemoveIsolatedNodes

__all__ = ["AddSelfLoops", "Hypergraph", "HypergraphLoader", "RemoveIsolatedNodes"]

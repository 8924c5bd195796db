"""Builders that turn texts into graphs."""

from pyg_stc.graphs.hypergraph_builder import HypergraphBuilder

__all__ = ["HypergraphBuilder"]

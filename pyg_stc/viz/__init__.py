"""Plots. Each returns a matplotlib figure, which a notebook shows and ``savefig`` saves."""

from pyg_stc.viz.graphs import plot_hypergraph, plot_text_graph, plot_word_neighbors
from pyg_stc.viz.results import plot_confusion, plot_embeddings, plot_history

__all__ = [
    "plot_confusion",
    "plot_embeddings",
    "plot_history",
    "plot_hypergraph",
    "plot_text_graph",
    "plot_word_neighbors",
]

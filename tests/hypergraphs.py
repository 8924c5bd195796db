"""Seeded hypergraphs with the shapes that break batching."""

import torch

from pyg_stc.data import Hypergraph


def random_hypergraph(nodes, hyperedges, channels=6, **attributes):
    """Its last node is isolated and its last hyperedge empty."""
    member = torch.rand(nodes, hyperedges) < 0.6
    member[-1:] = member[:, -1:] = False
    index = member.nonzero().t()
    return Hypergraph(
        x=torch.randn(nodes, channels),
        hyperedge_index=index[:, torch.randperm(index.size(1))],
        num_hyperedges=hyperedges,
        **attributes,
    )


def awkward_hypergraphs():
    """More, fewer and as many hyperedges as nodes, with empty graphs first, between and last."""
    sizes = [(0, 0), (4, 9), (5, 5), (0, 0), (8, 3), (3, 0), (1, 1), (6, 6), (0, 0)]
    return [random_hypergraph(*size, y=torch.tensor([row])) for row, size in enumerate(sizes)]

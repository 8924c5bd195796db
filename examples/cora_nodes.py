"""Classifying the papers of Cora, where a hyperedge joins the papers that one paper cites.

The first run downloads 0.5 MB.
"""

import sys
from functools import partial

import torch
import torch.nn.functional as F
from torch_geometric.nn import Sequential
from torch_geometric.transforms import RandomNodeSplit

from pyg_stc.data import Hypergraph
from pyg_stc.datasets import CitationHypergraph
from pyg_stc.models import NodeHyperGAT
from pyg_stc.nn import HyperGATConv


def two_layers(in_channels: int, out_channels: int) -> torch.nn.Module:
    """Nearly half the papers are in no hyperedge. Self-loops let them keep their features."""
    conv = partial(HyperGATConv, act=None, bias=True, add_self_loops=True)
    layers = [
        (conv(in_channels, 8, heads=8), "x, index -> x"),
        torch.nn.ELU(),
        torch.nn.Dropout(0.5),
        (conv(64, out_channels), "x, index -> x"),
    ]
    model: torch.nn.Module = Sequential("x, index", layers)
    return model


def accuracy(model: torch.nn.Module, x: torch.Tensor, graph: Hypergraph) -> float:
    """On the test papers, after the epoch that is best on the validation papers."""
    optimizer, scores = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4), []
    for _ in range(100):
        optimizer.zero_grad()
        logits = model.train()(x, graph.hyperedge_index)
        F.cross_entropy(logits[graph.train_mask], graph.y[graph.train_mask]).backward()
        optimizer.step()
        with torch.no_grad():
            is_right = (model.eval()(x, graph.hyperedge_index).argmax(1) == graph.y).float()
        scores.append((is_right[graph.val_mask].mean(), is_right[graph.test_mask].mean()))
    return float(max(scores, key=lambda pair: pair[0])[1])


def main() -> None:
    torch.manual_seed(0)
    split = RandomNodeSplit(num_val=0.25, num_test=0.25)
    try:
        dataset = CitationHypergraph(name="cora-cocitation", transform=split)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    graph, features, classes = dataset[0], dataset.num_features, dataset.num_classes
    print(f"Two HyperGATConv layers: {accuracy(two_layers(features, classes), graph.x, graph):.1%}")
    model = NodeHyperGAT(features, 64, classes)
    print(f"NodeHyperGAT: {accuracy(model, graph.x.to_sparse(), graph):.1%}")  # sparse is faster


if __name__ == "__main__":  # PyG's Sequential imports this file again
    main()

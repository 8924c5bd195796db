"""One line makes unchanged PyG models faster and smaller, and leaves their accuracy alone.

Three models train both ways on two graphs: movie reviews joined to their words, and Cora's papers
joined where one paper cites both. The first run downloads 0.5 MB for Cora.
"""

import copy
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.feature_extraction.text import CountVectorizer
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import GCN, GraphSAGE, MessagePassing
from torch_geometric.utils import (
    from_scipy_sparse_matrix,
    remove_self_loops,
    to_scipy_sparse_matrix,
)

from pyg_stc.benchmark import compare
from pyg_stc.datasets import CitationHypergraph, load_mr
from pyg_stc.graphs import WordGraphBuilder
from pyg_stc.nn import accelerate
from pyg_stc.text import tokenize

WIDTH, STEPS = 128, 15


class GatedConv(MessagePassing):  # type: ignore[misc]
    """A layer of your own, in plain PyG: both ends of an edge decide how much gets through."""

    def __init__(self, channels: int) -> None:
        super().__init__(aggr="mean")
        self.gate = torch.nn.Linear(2 * channels, channels)

    def forward(self, x: Tensor, edge_index: Tensor) -> Any:
        return x + self.propagate(edge_index, x=x)

    def message(self, x_i: Tensor, x_j: Tensor) -> Any:
        return self.gate(torch.cat([x_i, x_j], dim=-1)).sigmoid() * x_j


class Classifier(torch.nn.Module):
    """Embeds each node's features, which are a sparse matrix, and classifies what a GNN makes."""

    def __init__(self, graph: Data, gnn: torch.nn.Module) -> None:
        super().__init__()
        self.embedding = torch.nn.Parameter(0.02 * torch.randn(graph.x.size(1), WIDTH))
        self.gnn, self.head = gnn, torch.nn.Linear(WIDTH, int(graph.y.max()) + 1)

    def forward(self, x: Tensor, edge_index: Tensor) -> Any:
        return self.head(self.gnn(x @ self.embedding, edge_index).relu())


def word_graph() -> Data:
    """Words come first, and are joined by PMI. A review has no features, and reads its words."""
    (train, train_labels), (test, test_labels) = load_mr("train"), load_mr("test")
    words = WordGraphBuilder(min_count=3, max_neighbors=10, stop_words=False).build(train)
    counts = CountVectorizer(analyzer=tokenize, vocabulary=words.words).transform([*train, *test])
    review, word = from_scipy_sparse_matrix(counts)[0]
    first, nodes = len(words.words), len(words.words) + counts.shape[0]
    edge_index = torch.cat([words.edge_index, torch.stack([word, first + review])], dim=1)
    x = torch.sparse_coo_tensor(
        torch.arange(first).expand(2, -1), torch.ones(first), (nodes, first), check_invariants=True
    )
    labels = np.unique([*train_labels, *test_labels], return_inverse=True)[1]
    y, node = F.pad(torch.tensor(labels), (first, 0)), torch.arange(nodes)
    end = first + len(train)
    return Data(x, edge_index, y=y, train=node[first:end], test=node[end:], num_nodes=nodes)


def cora() -> Data:
    try:
        papers = CitationHypergraph(name="cora-cocitation")[0]
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    cited = to_scipy_sparse_matrix(papers.hyperedge_index, num_nodes=papers.num_nodes)
    edge_index, _ = remove_self_loops(from_scipy_sparse_matrix(cited @ cited.T)[0])
    train, test = torch.randperm(papers.num_nodes).chunk(2)
    return Data(papers.x.to_sparse(), edge_index, y=papers.y, train=train, test=test)


def train(model: torch.nn.Module, graph: Data) -> str:
    optimizer, seconds = torch.optim.Adam(model.parameters(), lr=0.01), []
    for _ in range(STEPS):
        start = time.perf_counter()
        optimizer.zero_grad()
        logits = model(graph.x, graph.edge_index)
        F.cross_entropy(logits[graph.train], graph.y[graph.train]).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    is_right = model(graph.x, graph.edge_index).argmax(1) == graph.y
    accuracy = is_right[graph.test].float().mean()
    return f"accuracy {accuracy:.1%}, {np.median(seconds) * 1e3:.0f} ms a step"


MODELS: dict[str, Callable[[], torch.nn.Module]] = {
    "GCN": partial(GCN, WIDTH, WIDTH, num_layers=2),
    "GraphSAGE": partial(GraphSAGE, WIDTH, WIDTH, num_layers=2),
    "GatedConv": partial(GatedConv, WIDTH),
}


def main() -> None:
    torch.manual_seed(0)
    for title, make_graph in (("MR's word graph", word_graph), ("Cora", cora)):
        graph = make_graph()
        for name, make_gnn in MODELS.items():
            model = Classifier(graph, make_gnn())
            faster = accelerate(copy.deepcopy(model))  # the one line; the copy is to train both
            print(f"\n=== {name} on {title}: {graph.num_nodes:,} nodes, {graph.num_edges:,} edges")
            print(f"PyG: {train(model, graph)}\nAccelerated: {train(faster, graph)}\n")
            print(compare(model, graph.x, graph.edge_index, rounds=3))


if __name__ == "__main__":
    main()

"""One line makes an existing PyG model faster and smaller, and leaves its accuracy alone.

The model is PyG's own GAT. Its nodes are movie reviews, each joined to those with similar words.
"""

import copy
import os
import time
import tracemalloc
from collections.abc import Callable
from itertools import accumulate
from statistics import median

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale
from torch_geometric.data import Data
from torch_geometric.nn import GAT
from torch_geometric.utils import from_scipy_sparse_matrix

from pyg_stc.datasets import load_mr
from pyg_stc.nn import accelerate

REVIEWS, NEIGHBOURS, FEATURES, STEPS = 4000, 30, 128, 20


def review_graph() -> Data:
    texts, labels = load_mr("train")
    chosen = np.random.default_rng(0).permutation(len(texts))[:REVIEWS]
    tfidf = TfidfVectorizer(sublinear_tf=True).fit_transform([texts[row] for row in chosen])
    x = scale(TruncatedSVD(FEATURES, random_state=0).fit_transform(tfidf))
    edge_index, _ = from_scipy_sparse_matrix(kneighbors_graph(tfidf, NEIGHBOURS, metric="cosine").T)
    y = np.unique(labels, return_inverse=True)[1][chosen]
    is_train = torch.arange(REVIEWS) < 0.8 * REVIEWS
    return Data(torch.tensor(x).float(), edge_index, y=torch.tensor(y), is_train=is_train)


def peak_megabytes(step: Callable[[], float]) -> float:
    """The most that torch holds during a step, plus the most that NumPy does."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces itself
    with torch.autograd.profiler.profile(profile_memory=True) as run:
        tracemalloc.start()
        step()
        _, outside_torch = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    events = sorted(run.kineto_results.events(), key=lambda event: event.start_ns())
    return float(max(accumulate(event.nbytes() for event in events)) + outside_torch) / 1e6


def train(name: str, model: torch.nn.Module, graph: Data) -> float:
    """Prints the test accuracy, the time of a step and its memory. Returns the time."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)

    def step() -> float:
        start = time.perf_counter()
        logits = model(graph.x, graph.edge_index)
        F.cross_entropy(logits[graph.is_train], graph.y[graph.is_train]).backward()
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    seconds, megabytes = median(step() for _ in range(STEPS)), peak_megabytes(step)
    is_right = model.eval()(graph.x, graph.edge_index).argmax(1) == graph.y
    accuracy = is_right[~graph.is_train].float().mean()
    print(f"{name}: accuracy {accuracy:.1%}, {seconds * 1e3:.0f} ms a step, {megabytes:.0f} MB")
    return seconds


def main() -> None:
    torch.manual_seed(0)
    graph = review_graph()
    print(f"{graph.num_nodes:,} reviews and {graph.num_edges:,} edges")
    model = GAT(FEATURES, 128, num_layers=2, out_channels=2, v2=True, heads=8, residual=True)
    faster = accelerate(copy.deepcopy(model))  # the one line; the copy is for the comparison
    before, after = train("PyG", model, graph), train("Accelerated", faster, graph)
    print(f"{before / after:.1f} times as fast")


if __name__ == "__main__":
    main()

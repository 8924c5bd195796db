"""This package's text models, with their defaults. Their baseline has ``backend="torch"``."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn
from torch_geometric.data import HeteroData
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import coalesce, to_undirected

from pyg_stc.benchmark.workloads.graphs import FEWEST_NODES, distinct_pairs, popularity, scaled
from pyg_stc.benchmark.workloads.parts import BATCHES, Inputs, Setup
from pyg_stc.models import HyperGAT, SimpleSTC


def _setup(make: Callable[..., nn.Module], batches: list[Inputs]) -> Setup:
    plain, fused = make(backend="torch"), make()
    fused.load_state_dict(plain.state_dict())
    return Setup(plain, batches, fused=fused)


def hypergat(scale: float) -> Setup:
    """A batch has 128 abstracts, each of 80 distinct words in 10 hyperedges."""
    words, count = scaled(14_000, scale, FEWEST_NODES), scaled(128, scale)
    common, batches = 1 / torch.arange(1.0, words + 1), list[Inputs]()  # Zipf's law
    for _ in range(BATCHES):
        x = torch.multinomial(common.expand(count, -1), 80).flatten()
        node = torch.cat([torch.arange(len(x)), torch.randint(len(x), (len(x) // 2,))])
        entries = coalesce(torch.stack([node, node // 80 * 10 + torch.randint(10, node.shape)]))
        batches.append((x, entries, torch.arange(len(x)) // 80, 10 * count))
    return _setup(partial(HyperGAT, words, 23), batches)


def simplestc(scale: float) -> Setup:
    """2,000 texts of 14 words on 8 topics, over 20,000 words with 32 neighbours each."""
    words, texts = scaled(20_000, scale, FEWEST_NODES), scaled(2000, scale, 16)
    rng, data = np.random.default_rng(0), HeteroData()
    p = popularity(words, 32, 60, 2000, rng)
    pairs = to_undirected(distinct_pairs(p, p, 16 * words, rng, undirected=True))
    graph, pooled = data["word", "cooccurs", "word"], data["word", "in", "text"]
    graph.edge_index, graph.edge_weight = gcn_norm(pairs, num_nodes=words)
    text = torch.arange(14 * texts) // 14
    word = 8 * torch.randint(words // 8, text.shape) + text % 8  # one of the text's topic
    pooled.edge_index, pooled.edge_weight = torch.stack([word, text]), torch.rand(len(text)) / 7
    data["word"].x = torch.randn(words, 300) + 0.5 * torch.randn(8, 300)[torch.arange(words) % 8]
    data["text"].num_nodes = texts
    return _setup(partial(SimpleSTC, words, 8, vector_dim=300), [(data,)])

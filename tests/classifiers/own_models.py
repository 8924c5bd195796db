"""Builders and modules as a user would write them."""

import re

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import GCNConv, HypergraphConv, SAGEConv, global_mean_pool

from pyg_stc import GraphModel, TextClassifier
from pyg_stc.graphs import HypergraphBuilder, TokenNodes
from tests.corpus import make_corpus

TEXTS, LABELS = make_corpus(60)
NEW, TRUTH = make_corpus(30, seed=1)
RAW = {"calibrate": False}
WIDTH = 8


class Net(nn.Module):
    """Reads hypergraphs."""

    def __init__(self, builder, num_classes, width=WIDTH):
        super().__init__()
        self.embedding = nn.Embedding(len(builder.words_), width)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.conv, self.head = HypergraphConv(width, width), nn.Linear(width, num_classes)

    def pooled(self, x, batch):
        return global_mean_pool(x + self.conv(x, batch.hyperedge_index).tanh(), batch.batch)

    def forward(self, batch):
        return self.head(self.pooled(self.embedding(batch.x), batch))


class Chains:
    """A node for each token, joined to its neighbours. Its state is in its attributes."""

    def fit(self, texts):
        self.words_ = sorted({word for text in texts for word in re.findall(r"\w+", text.lower())})
        self.index = {word: number for number, word in enumerate(self.words_)}

    def matches(self, text):
        return [m for m in re.finditer(r"\w+", text.lower()) if m[0] in self.index]

    def graph(self, text):
        x = torch.tensor([self.index[m[0]] for m in self.matches(text)], dtype=torch.long)
        places = torch.arange(len(x))
        steps = torch.stack([places[:-1], places[1:]])
        return Data(x=x, edge_index=torch.cat([steps, steps.flip(0)], 1))

    def transform(self, texts):
        return [self.graph(text) for text in texts]


class LocatedChains(Chains):
    def tokens(self, texts):
        spans = (torch.tensor([m.span() for m in self.matches(text)]).view(-1, 2) for text in texts)
        return [TokenNodes(torch.arange(len(own)), *own.t()) for own in spans]


class ChainNet(nn.Module):
    def __init__(self, builder, num_classes):
        super().__init__()
        self.embedding = nn.Embedding(len(builder.words_), WIDTH)
        self.conv, self.head = GCNConv(WIDTH, WIDTH), nn.Linear(WIDTH, num_classes)

    def pooled(self, x, batch):
        return global_mean_pool(self.conv(x, batch.edge_index).tanh(), batch.batch)

    def forward(self, batch):
        return self.head(self.pooled(self.embedding(batch.x), batch))


class Stars(LocatedChains):
    """One-hot words that point at a node for the text."""

    def graph(self, text):
        ids, graph = super().graph(text).x, HeteroData()
        graph["word"].x, graph["text"].x = torch.eye(len(self.words_))[ids], torch.ones(1, 1)
        graph["word", "in", "text"].edge_index = torch.stack([torch.arange(len(ids)), 0 * ids])
        return graph


class StarNet(nn.Module):
    """Both layers are lazy: one of PyG's and one of torch's."""

    def __init__(self, builder, num_classes):
        super().__init__()
        self.conv, self.head = SAGEConv((-1, -1), WIDTH, "sum"), nn.LazyLinear(num_classes)

    def forward(self, batch):
        edge_index = batch["word", "in", "text"].edge_index
        return self.head(self.conv((batch["word"].x, batch["text"].x), edge_index).tanh())


class Guess(nn.Module):
    """Ignores the text, so it can only learn the classes' shares."""

    def __init__(self, builder, num_classes):
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(num_classes))

    def forward(self, batch):
        return self.bias.expand(batch.num_graphs, -1)


def own(make_module=Net, builder=None, **settings):
    quick = {"epochs": 6, "learning_rate": 0.05, "batch_size": 16}
    return GraphModel(builder or HypergraphBuilder(num_topics=0), make_module, **quick | settings)


def alone(model, recipe=(), **arguments):
    """A classifier that trains ``model`` once, on one split."""
    once = {"validation_fraction": 0.2, "max_texts_for_refit": 0} | dict(recipe)
    return TextClassifier(model=model, linear=False, recipe_params=once, **arguments)


def batch_of(classifier, texts):
    return Batch.from_data_list(list(classifier.builder_.transform(texts)))


@torch.no_grad()
def logits_of(classifier, texts):
    return np.float64(classifier.model_(batch_of(classifier, texts)).numpy())

"""Other ways to pass labels over a link, in the classifier's own fit. They need all labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.utils import degree, scatter

from pyg_stc import TextClassifier
from pyg_stc.classifiers._fit.recipe import Recipe
from pyg_stc.classifiers._scorers.links.hyperedges import Entries, Messages
from pyg_stc.classifiers._scorers.links.scorer import FittedLinks, LinkScorer
from pyg_stc.classifiers._settings import values
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.run import Run
from pyg_stc.nn import HyperedgeAttention, NodeAttention
from pyg_stc.text.rules import TextRules

_CHANNELS, _HEADS, _STEPS = 16, 2, 150
_READERS = 0.3  # of the rows, whose labels a step hides and learns to tell


class Averages(nn.Module):
    def forward(
        self, y: Tensor, members: Tensor, readers: Tensor, sizes: tuple[int, int]
    ) -> Tensor:
        means = scatter((y - y.mean(0))[members[0]], members[1], 0, sizes[0], "mean")
        out: Tensor = scatter(means[readers[1]], readers[0], 0, sizes[1], "mean")
        return 4 * out  # about the scale of logits


class Attention(nn.Module):
    """HyperGAT's two hops. They also see how many values a row has, and how many rows a value."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        width = _HEADS * _CHANNELS
        self.nodes = NodeAttention(num_classes + 1, _CHANNELS, _HEADS)
        self.mix = nn.Linear(width + 1, width)
        self.hyperedges = HyperedgeAttention(width, _CHANNELS, _HEADS)
        self.classes = nn.Linear(width, num_classes, bias=False)

    def forward(
        self, y: Tensor, members: Tensor, readers: Tensor, sizes: tuple[int, int]
    ) -> Tensor:
        x = torch.column_stack([y - y.mean(0), degree(members[0], len(y)).log1p()])
        f = self.nodes((x, None), members, size=(len(y), sizes[0]))
        f = self.mix(torch.column_stack([f, degree(members[1], sizes[0]).log1p()])).relu()
        out: Tensor = self.classes(self.hyperedges((f, None), readers.flip(0), size=sizes))
        return out


@dataclass
class Network:
    """Stands in for the classifier's ``Hyperedges``."""

    keys: Any
    members: Tensor
    y: Tensor
    module: nn.Module

    @classmethod
    def fit(cls, own: Entries, targets: Tensor, num_classes: int, attends: bool) -> "Network":
        keys, hyperedges = np.unique(own.keys, return_inverse=True)
        index, y = (
            torch.from_numpy(np.stack([own.rows, hyperedges])),
            F.one_hot(targets, num_classes).float(),
        )
        if not attends:
            return cls(keys, index, y, Averages())
        module, prior = Attention(num_classes), y.mean(0).log()
        optimizer = torch.optim.AdamW(module.parameters(), lr=0.02, weight_decay=0.1)
        for _ in range(_STEPS):
            is_hidden = torch.rand(len(y)) < _READERS
            members, readers = index[:, ~is_hidden[index[0]]], index[:, is_hidden[index[0]]]
            readers = readers[:, torch.isin(readers[1], members[1])]
            logits = module(y, members, readers, (len(keys), len(y))) + prior
            optimizer.zero_grad()
            torch.autograd.backward(F.cross_entropy(logits[is_hidden], targets[is_hidden]))
            optimizer.step()
        return cls(keys, index, y, module)

    @torch.no_grad()
    def messages(self, entries: Entries) -> Messages:
        found = np.isin(entries.keys, self.keys)
        readers = np.stack([entries.rows[found], np.searchsorted(self.keys, entries.keys[found])])
        sizes, rows = (len(self.keys), entries.num_rows), np.unique(readers[0])
        out = self.module(self.y, self.members, torch.from_numpy(readers), sizes).numpy()
        return Messages(rows, rows, rows, out[rows], entries.num_rows)


@dataclass(kw_only=True, eq=False)
class NetworkScorer(LinkScorer):
    attends: bool

    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> FittedLinks:
        torch.manual_seed(data.seed)
        inputs = torch.from_numpy(data.targets), data.num_classes, self.attends
        links: Any = {
            k: Network.fit(Entries.of(data.texts, k), *inputs) for k in range(len(self.names))
        }
        return FittedLinks(self, TextRules(), links)


@dataclass(kw_only=True, eq=False, repr=False)
class NetworkClassifier(TextClassifier):
    attends: bool = True

    def _recipe(self) -> Recipe:
        recipe = super()._recipe()
        return replace(recipe, links=NetworkScorer(**values(recipe.links), attends=self.attends))

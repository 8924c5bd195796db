"""The variants of the two models that no setting gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.nn import LabelPropagation

from benchmarks.baselines.tuning import Fitted, Task, best
from pyg_stc.classifiers._scorers.base import Output
from pyg_stc.classifiers._scorers.corpus.simplestc import SimpleSTCScorer
from pyg_stc.classifiers._scorers.per_text.hypergat import HyperGATScorer
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.loop import seeded
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.sampler import BatchSampler
from pyg_stc.graphs import TextGraphBuilder, WordGraph
from pyg_stc.models import HyperGAT
from pyg_stc.nn import TfidfPooling, cosine_graph


class WithoutAttention(HyperGATScorer):
    """Scores fixed at zero, so that both hops take plain means. For ``scoring="gat"``."""

    def new_module(self, *arguments: Any) -> HyperGAT:
        model = super().new_module(*arguments)
        for name, parameter in model.convs.named_parameters():
            if "_score." in name or name.endswith("context"):
                parameter.requires_grad_(False).zero_()
        return model


@dataclass(kw_only=True, eq=False)
class RewiredSimpleSTC(SimpleSTCScorer):
    """With further word-level graphs, or without the text graph. It trains on one batch."""

    word_levels: dict[str, WordGraph]
    text_graph: bool

    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> Any:
        words = self.fit_builder(data, run)
        extras = {name: TextGraphBuilder(g).fit(data.texts) for name, g in self.word_levels.items()}

        def graphs(texts: list[str]) -> HeteroData:
            joined = words.transform(texts)
            for name, builder in extras.items():
                own = builder.transform(texts)
                joined[name].num_nodes = own["word"].num_nodes
                joined[name, "cooccurs", name].update(own["word", "cooccurs", "word"].to_dict())
                joined[name, "in", "text"].update(own["word", "in", "text"].to_dict())
            return joined

        whole, held_out = graphs(data.texts), graphs(data.validation_texts)
        sizes = {name: builder.num_words_ for name, builder in extras.items()}
        with seeded(run.device, data.seed):
            model = self.new_module(words.num_words_, whole, data, extra_graphs=sizes)

        def logits(new: HeteroData | None) -> Any:
            if self.text_graph:
                return model(whole, new)
            return model.network.classify(model.text_features(whole if new is None else new)[0])

        @torch.no_grad()
        def scores(texts: list[str]) -> Output:
            return Output(logits(graphs(texts)).numpy(), np.zeros(len(texts), bool))

        sampler = BatchSampler(np.ones(len(data.texts), np.int64), len(data.texts))
        optimizers = [self.new_optimizer(model, data, run)]
        both = (lambda rows: logits(None)[rows]), (lambda: logits(held_out))
        progress = self.train(model, optimizers, sampler, *both, data, run, (), 5)
        return SimpleNamespace(scores=scores, read=scores, remark="", **progress)


def features_only(task: Task, graph: WordGraph, vectors: Any) -> Fitted:
    """Pooled pretrained vectors, a cosine graph, and label propagation. Nothing is trained."""
    builder = TextGraphBuilder(graph, vectors=vectors).fit(task.train.texts)
    classes, ids = np.unique(task.train.labels, return_inverse=True)

    def features(texts: list[str]) -> Tensor:
        data = builder.transform(texts)
        edges, size = data["word", "in", "text"], (data["word"].num_nodes, len(texts))
        pooled = TfidfPooling()((data["word"].x, None), edges.edge_index, edges.edge_weight, size)
        return F.normalize(pooled)

    train = features(task.train.texts)

    def candidate(threshold: float) -> Fitted:
        edge_index, weight = cosine_graph(train, threshold=threshold)
        degree = torch.zeros(len(train)).index_add(0, edge_index[1], weight)
        weight = weight * degree[edge_index].prod(0).rsqrt()
        spread = LabelPropagation(10, 0.5)(torch.from_numpy(ids), edge_index, edge_weight=weight)

        def predict(texts: list[str]) -> object:
            cosine = features(texts) @ train.t()
            # A text with no neighbour follows the nearest one.
            weights = (cosine - threshold).relu() + 1e-6 * F.one_hot(cosine.argmax(1), len(train))
            return classes[(weights @ spread).argmax(1).numpy()]

        return Fitted(predict, {"threshold": threshold}, task.score(predict(task.validation.texts)))

    return best(map(candidate, (0.6, 0.4, 0.2, 0.0)))

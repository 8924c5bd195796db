"""The variants of the two models that no setting gives."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.nn import LabelPropagation

from benchmarks.baselines.tuning import Fitted, Task, best
from pyg_stc import HyperGATClassifier, SimpleSTCClassifier
from pyg_stc.classifiers.job import Job
from pyg_stc.graphs import TextGraphBuilder, WordGraph
from pyg_stc.models import HyperGAT, SimpleSTC
from pyg_stc.nn import TfidfPooling, cosine_graph
from pyg_stc.training.sampler import BatchSampler


class WithoutAttention(HyperGATClassifier):
    """Scores fixed at zero, so that both hops take plain means. For ``scoring="gat"``."""

    def _new_model(self, embedding_dim: int) -> HyperGAT:
        model = super()._new_model(embedding_dim)
        for name, parameter in model.convs.named_parameters():
            if "_score." in name or name.endswith("context"):
                parameter.requires_grad_(False).zero_()
        return model


class RewiredSimpleSTC(SimpleSTCClassifier):
    """With further word-level graphs, or without the text graph. It trains on one batch."""

    extra_graphs: dict[str, WordGraph]
    text_graph: bool

    def _fit(self, job: Job) -> int:
        self._builders = {"word": self._fit_builder(job)}
        for name, graph in self.extra_graphs.items():
            self._builders[name] = TextGraphBuilder(graph).fit(job.texts)
        self._data, held_out = self._graphs(job.texts), self._graphs(job.validation_texts)
        sizes = {name: builder.num_words_ for name, builder in self._builders.items()}
        self.model_: Any = self._new_model(sizes.pop("word"), self._data, extra_graphs=sizes)
        self._train(
            job,
            self.model_,
            [self._optimizer(self.model_, job)],
            BatchSampler(np.ones(len(job.texts), np.int64), len(job.texts)),
            lambda rows: self._logits(None)[rows],
            lambda: self._logits(held_out),
            validation_interval=5,
        )
        return 0

    def _logits(self, new: HeteroData | None) -> Tensor:
        model: SimpleSTC = self.model_
        if self.text_graph:
            logits: Tensor = model(self._data, new)
            return logits
        return model.network.classify(model._features(self._data if new is None else new)[0])

    def _graphs(self, texts: list[str]) -> HeteroData:
        data = self._builders["word"].transform(texts)
        for name in self.extra_graphs:
            own = self._builders[name].transform(texts)
            data[name].num_nodes = own["word"].num_nodes
            data[name, "cooccurs", name].update(own["word", "cooccurs", "word"].to_dict())
            data[name, "in", "text"].update(own["word", "in", "text"].to_dict())
        return data

    def _read(self, texts: list[str]) -> tuple[Tensor, Tensor, Any]:
        logits = self._logits(self._graphs(texts))
        return logits, logits, np.zeros(len(texts), bool)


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

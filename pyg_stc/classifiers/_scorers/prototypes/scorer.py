"""Scoring from few labels or class names, with a prototype for each class on the text graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_stc._utils import storage
from pyg_stc.classifiers._scorers.base import Doubles, Fitted, Output, Prior, Scorer
from pyg_stc.classifiers._scorers.labelled_nodes import LabelledNodes
from pyg_stc.classifiers._scorers.prototypes.features import Features
from pyg_stc.classifiers._scorers.prototypes.self_training import Examples, Nodes, SelfTraining
from pyg_stc.classifiers._scorers.prototypes.smoothing import (
    NeighborGraph,
    SmoothingSettings,
    count_steps,
)
from pyg_stc.classifiers._settings import Count
from pyg_stc.classifiers._training.data import Context, TrainingData
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.targets import indicator
from pyg_stc.data.ragged import Ints
from pyg_stc.explain.attribution import per_token
from pyg_stc.explain.evidence import Evidence
from pyg_stc.graphs.tfidf import tfidf_matrix
from pyg_stc.nn import cosine_graph
from pyg_stc.ops import Incidence, spmm
from pyg_stc.text.rules import Located, TextRules
from pyg_stc.text.texts import Texts

_LITTLE_USED = (
    "The text graph does not follow these classes, so it counts for little. Label more texts, or "
    "try another encoder: for sentiment, intfloat/e5-small-v2."
)


class TextGraph(NamedTuple):
    features: Features
    x: Tensor  # of the labelled texts, the unlabelled ones, and then the descriptions
    smoothed: Tensor


@dataclass(kw_only=True, eq=False)
class PrototypeScorer(SelfTraining, SmoothingSettings, Scorer):
    kind, title = "prototypes", "the text graph"

    description_weight: float = 3.0  # in labelled texts
    pseudo_label_weight: float = 0.03  # for the linear model, where a true label has 1
    linear_prior: float = 2.0
    texts_for_linear: Count = 20  # a class; a linear model that has seen fewer counts for less
    min_texts_for_calibration: int = 100  # fewer, picked as typical, make a model too sure

    def reads(self, resource: str) -> bool:
        return resource == "vectors"

    def prior(self, is_informed: bool) -> Prior:
        return Prior(1.0, 0.0)

    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> Fitted:
        graph, nodes = data.texts.store.once(self, lambda: self._graph(data, run))
        model, log_shares, trust = self.learn(nodes, self._examples(data, nodes))
        if data.class_weight != "balanced":
            model[-1] += log_shares
        if isinstance(data.class_weight, Mapping):
            model[-1] += torch.from_numpy(data.class_weights() + 1e-6).log()
        labelled = LabelledNodes(data.texts.rows, data.targets)
        parts = graph, labelled, model[:-1].numpy(), model[-1].numpy(), trust
        remark = _LITTLE_USED if trust < 0.5 else ""
        return FittedPrototypes(self, graph.features.vocabulary.rules, *parts, remark=remark)

    def _examples(self, data: TrainingData, nodes: Nodes) -> Examples:
        """The labelled texts are the first nodes, and the descriptions the last."""
        described, end = data.description_targets, len(nodes.own)
        labelled = np.flatnonzero(np.isin(data.labelled.rows, data.texts.rows))
        places = np.append(labelled, np.arange(end - len(described), end))
        each = self.description_weight / np.bincount(described)[described]
        member = indicator(np.append(data.targets, described), data.num_classes)
        member = member * np.append(data.weights_of(data.texts), each)[:, None].astype(np.float32)
        is_known = nodes.own[places].any(1).numpy() | (places < end - len(described))
        for target in sorted(set(described.tolist()) - set(member[is_known].argmax(1).tolist())):
            raise ValueError(
                f"The word vectors know no word that describes the class "
                f"{data.labels.classes[target].item()!r}. Describe it in other words, "
                "or label a text with it."
            )
        return Examples(*map(torch.from_numpy, (places, member, places >= end - len(described))))

    def restore(self, state: dict[str, Any], context: Context, device: torch.device) -> Fitted:
        features = Features.restore(state, context)
        shape = len(state["x"]), features(Texts.of([])).shape[1]
        for name in ("x", "smoothed"):
            storage.check_array(state[name], "texts' vectors", shape)
        storage.check_array(state["weight"], "prototypes", (2 * shape[1], context.num_classes))
        storage.check_array(state["bias"], "biases", (context.num_classes,))
        graph = TextGraph(features, *(torch.from_numpy(state[name]) for name in ("x", "smoothed")))
        labelled, rules = LabelledNodes.restore(state, context, shape[0]), features.vocabulary.rules
        return FittedPrototypes(self, rules, graph, labelled, state["weight"], state["bias"])

    def _graph(self, data: TrainingData, run: Run) -> tuple[TextGraph, Nodes]:
        """Return all that needs no label, and so serves every fold."""
        run.reporter.say("Building the text graph")
        unlabeled = data.sample_unlabeled(self.max_nodes)
        texts = data.labelled.followed_by(unlabeled).followed_by(data.descriptions)
        features, uncentred = Features.fit(
            texts, _rules(data), data.encoder, data.vectors, self, data.seed
        )
        x = torch.from_numpy(features(texts))
        edges = NeighborGraph.of(x.to(run.device), self)
        smoothed = edges.smooth(x, count_steps(len(x) / data.num_classes, self))
        graph, is_unlabeled = TextGraph(features, x, smoothed), np.isin(texts.rows, unlabeled.rows)
        embedded, uncentred = self.embed(graph, x)[0], uncentred.astype(np.float32)
        return graph, Nodes(x, embedded, torch.tensor(uncentred), torch.tensor(is_unlabeled), edges)

    def embed(self, graph: TextGraph, new: Tensor) -> tuple[Tensor, Tensor]:
        """Mix each new text with its neighbours' smoothed vectors. Also returns its own share."""
        edge_index, cosine = cosine_graph(graph.x, new, 0.0, self.neighbors)
        edges = Incidence(edge_index, (len(graph.x), len(new)))
        mixed = spmm(graph.smoothed, cosine**3, edges) + self.own_weight * new
        length = mixed.norm(dim=1, keepdim=True).clamp(min=1e-6)
        return mixed / length, self.own_weight / length


@dataclass(eq=False)
class FittedPrototypes(Fitted):
    scorer: PrototypeScorer
    graph: TextGraph
    labelled: LabelledNodes
    weight: Any  # a column for each class: for a text's own vector, and then for its embedding
    bias: Any
    graph_weight: float = 1.0  # from 0 to 1: how far the fit relied on the graph

    def text_graph(self, rows: Ints) -> tuple[Tensor, Tensor, Tensor]:
        x = self.graph.x
        edge_index, cosine = cosine_graph(x, x[rows], 0.0, self.scorer.neighbors)
        return x, edge_index, cosine**3

    def read(self, texts: Texts, embedding: bool = False) -> Output:
        new = self.graph.features(texts)
        new[[not text.strip() for text in texts]] = 0
        vectors = self.scorer.embed(self.graph, torch.from_numpy(new))[0].numpy()
        values = vectors if embedding else np.hstack([new, vectors]) @ self.weight + self.bias
        return Output(values, np.asarray(~new.any(1)))

    def evidence(self, text: Texts, tokens: list[Located], direction: Doubles) -> Evidence:
        """A text's own vector is a sum over its words. Its edges count as constants."""
        features = self.graph.features
        vocabulary, table, new = features.vocabulary, features.table, features(text)
        _, share = self.scorer.embed(self.graph, torch.from_numpy(new))
        own, embedded = np.split(self.weight @ direction, 2)
        of_words, of_encoder = np.split(own + share.item() * embedded, [table.shape[1]])
        tfidf = tfidf_matrix(text, vocabulary)
        (factor,), (offset,) = features.centring(tfidf @ table)
        by_word = tfidf.data * (table[tfidf.indices] @ (factor * of_words))
        words = vocabulary.lookup([token.form for token in tokens])
        others = {"bias": float(self.bias @ direction + offset @ of_words)}
        if features.encoder:
            others["encoder"] = float(new[0, table.shape[1] :] @ of_encoder)
        margin = self.read(text).values[0] @ direction
        others["neighbors"] = float(margin - by_word.sum() - sum(others.values()))
        nearest = self.labelled.nearest(self.graph.x, torch.from_numpy(new))
        return Evidence(per_token(by_word, tfidf.indices, words), others, neighbors=nearest)

    def state(self) -> dict[str, Any]:
        features, x, smoothed = self.graph
        own = {"x": x.numpy(), "smoothed": smoothed.numpy(), "weight": self.weight}
        return features.state() | self.labelled._asdict() | own | {"bias": self.bias}


def _rules(data: TrainingData) -> TextRules:
    """Stop words are dropped, but not those that make up a whole description, such as "us"."""
    rules = TextRules.for_language(data.language, data.tokenizer, stop_words=True, stem=False)
    words = (set(rules.tokenize([text], sentences=False).forms) for text in data.descriptions)
    needed = [own for own in words if own <= rules.stop_words]
    return replace(rules, stop_words=rules.stop_words.difference(*needed))

"""Scoring from few labels or class names, with a prototype for each class on the text graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from pyg_stc._utils import storage
from pyg_stc.classifiers._scorers.base import Doubles, Fitted, Output, Prior, Scorer
from pyg_stc.classifiers._scorers.labelled_nodes import LabelledNodes
from pyg_stc.classifiers._scorers.prototypes.features import Features
from pyg_stc.classifiers._scorers.prototypes.self_training import Nodes, learn
from pyg_stc.classifiers._scorers.prototypes.smoothing import (
    NeighborGraph,
    SmoothingSettings,
)
from pyg_stc.classifiers._training.data import Context, TrainingData
from pyg_stc.classifiers._training.run import Run
from pyg_stc.data.ragged import Ints
from pyg_stc.explain.attribution import per_token
from pyg_stc.explain.evidence import Evidence
from pyg_stc.graphs.tfidf import tfidf_matrix
from pyg_stc.nn import cosine_graph
from pyg_stc.ops import Incidence, spmm
from pyg_stc.text.near_copies import first_near_copies
from pyg_stc.text.rules import Located, TextRules
from pyg_stc.text.texts import Texts

# The factor on the logits where all neighbours share a class, and its power of how often they do.
_SUREST, _DOUBT = 0.5, 1.5


class TextGraph(NamedTuple):
    features: Features
    x: Tensor  # of the labelled texts, the unlabelled ones, and then the descriptions
    smoothed: Tensor


@dataclass(kw_only=True, eq=False)
class PrototypeScorer(SmoothingSettings, Scorer):
    kind, title = "prototypes", "the text graph"

    def reads(self, resource: str) -> bool:
        return resource == "vectors"

    def prior(self, is_informed: bool) -> Prior:
        return Prior(1.0, 0.0)

    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> Fitted:
        graph, edges, nodes = data.texts.store.once(self, lambda: self._graph(data, run))
        # Near copies share the weight of one label.
        first, labels = first_near_copies(data.texts), np.zeros_like(nodes.labels)
        places = np.flatnonzero(np.isin(data.labelled.rows, data.texts.rows))
        labels[places, data.targets] = data.weights_of(data.texts) / np.bincount(first)[first]
        model, log_shares = learn(nodes._replace(labels=labels))
        logits = (nodes.own + nodes.embedded) @ model[:-1] + model[-1] + log_shares
        separation = max(edges.separation(torch.from_numpy(logits.argmax(1))), 0.1)
        factor = _SUREST * separation**_DOUBT
        # Clear groups that are not the classes must not make it surer than it is right on labels.
        right = (np.sum(logits[places].argmax(1) == data.targets) + 1) / (len(places) + 1)
        while factor > 1e-3 and softmax(factor * logits, axis=1).max(1).mean() > right + 1e-6:
            factor *= 0.8
        model[-1] += log_shares * (data.class_weight != "balanced")
        model *= factor
        if isinstance(data.class_weight, Mapping):
            model[-1] += np.log(data.class_weights() + 1e-6)
        labelled = LabelledNodes(data.texts.rows, data.targets)
        parts = graph, labelled, np.tile(model[:-1], (2, 1)), model[-1], separation
        return FittedPrototypes(self, graph.features.vocabulary.rules, *parts)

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

    def _graph(self, data: TrainingData, run: Run) -> tuple[TextGraph, NeighborGraph, Nodes]:
        """Return all that needs no label, and so serves every fold."""
        run.reporter.say("Building the text graph")
        unlabeled, described = data.sample_unlabeled(self.max_nodes), data.description_targets
        texts = data.labelled.followed_by(unlabeled).followed_by(data.descriptions)
        inputs = _rules(data), data.encoder, data.vectors
        features, uncentred = Features.fit(texts, *inputs, self, data.seed)
        x = torch.from_numpy(own := features(texts))
        names = np.zeros((len(x), data.num_classes), np.float32)
        places = np.arange(len(x) - len(described), len(x))
        names[places, described] = own[places].any(1) / np.bincount(described)[described]
        for target in np.setdiff1d(data.classes_without_labels(), names.nonzero()[1]):
            raise ValueError(
                f"The word vectors know no word that describes the class "
                f"{data.labels.classes[target].item()!r}. Describe it in other words, "
                "or label a text with it."
            )
        edges = NeighborGraph.of(x.to(run.device), self)
        graph = TextGraph(features, x, edges.smooth(x, len(x) / data.num_classes))
        embedded, is_unlabeled = (
            self.embed(graph, x)[0].numpy(),
            np.isin(texts.rows, unlabeled.rows),
        )
        return graph, edges, Nodes(own, embedded, uncentred, is_unlabeled, 0 * names, names)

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
    separation: float = 1.0  # of the classes in the graph, which only the fit needs

    def text_graph(self, rows: Ints) -> tuple[Tensor, Tensor, Tensor]:
        x = self.graph.x
        edge_index, cosine = cosine_graph(x, x[rows], 0.0, self.scorer.neighbors)
        return x, edge_index, cosine**3

    def read(self, texts: Texts, embedding: bool = False) -> Output:
        key = self.graph.x, texts.rows.tobytes()  # the folds of a fit share their graph
        new, vectors = texts.store.once(key, partial(self._vectors, texts))
        values = vectors if embedding else np.hstack([new, vectors]) @ self.weight + self.bias
        return Output(values, np.asarray(~new.any(1)))

    def _vectors(self, texts: Texts) -> tuple[Any, Any]:
        new = self.graph.features(texts)
        new[[not text.strip() for text in texts]] = 0
        return new, self.scorer.embed(self.graph, torch.from_numpy(new))[0].numpy()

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

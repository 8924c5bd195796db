"""Scoring with linear SVMs, over TF-IDF and an encoder's vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix, hstack

from pyg_stc._utils import storage
from pyg_stc.classifiers._scorers.base import Doubles, Fitted, Output, Scorer
from pyg_stc.classifiers._scorers.linear import svm
from pyg_stc.classifiers._settings import Count
from pyg_stc.classifiers._training.data import Context, TrainingData
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.targets import indicator, text_weights
from pyg_stc.data.ragged import Ints
from pyg_stc.explain.evidence import Evidence
from pyg_stc.text import ngrams
from pyg_stc.text.encoder import CentredEncoder
from pyg_stc.text.inputs import check_choice
from pyg_stc.text.rules import Located
from pyg_stc.text.texts import Texts
from pyg_stc.text.tfidf import NgramTfidf
from pyg_stc.text.vectors import Floats


@dataclass(kw_only=True)
class LinearScorer(Scorer):
    kind, title = "linear", "the linear model"
    logit_scale = 3.0  # an SVM's margins are about a third of logits

    features: Sequence[str] = ngrams.KINDS
    lead_weight: float | None = None  # added to the log count of what a first sentence holds
    max_weights: Count = 2**24  # features times classes; bounds memory and the saved size
    min_features: Count = 10_000  # that are kept, however many classes there are
    cost_per_class: float = 0.2  # the SVM's C: the rarer a class is, the more an error must cost
    max_cost: float = 3.0  # more gained nothing, and converges slowly
    passes: Count = 6  # over the texts; more change no validation score
    refit_passes: Count = 3  # from a fold's solution
    min_visits: Count = 20_000  # texts times passes, since few texts are cheap to solve exactly
    even_labels: Count = 100  # a class, at which TF-IDF and the encoder count about the same

    def __post_init__(self) -> None:
        for kind in self.features or [""]:
            check_choice(ngrams.KINDS, features=kind)

    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> "FittedLinear":
        data = data.adding(data.descriptions, data.description_targets, 1.0)
        max_features = max(self.max_weights // data.num_classes, self.min_features)
        tfidf = NgramTfidf.fit(data.texts, data.rules, max_features, self.features)
        x = tfidf.transform(data.texts, self.lead_weight)
        member, weight = indicator(data.targets, data.num_classes), data.weights_of(data.texts)
        cost = text_weights(data.class_weights(), data.targets) * weight
        cost *= min(self.cost_per_class * data.num_classes, self.max_cost)
        variance = svm.class_ratios(x, member) + 1e-3
        energy = np.bincount(x.indices, x.data**2, x.shape[1]).astype(np.float32) / len(member)
        variance /= np.maximum(energy @ variance, 1e-6)  # so that texts keep their mean length
        encoder = CentredEncoder.fit(data.encoder, data.texts) if data.encoder else None
        if encoder:
            x = hstack([x, csr_matrix(encoder(data.texts))], "csr")
            even, num_true = (
                self.even_labels * data.num_classes,
                len(member) - data.num_pseudo_labels,
            )
            num_labels = float(weight.sum()) if data.num_pseudo_labels else num_true
            share = num_labels / (num_labels + even)  # TF-IDF's, which grows with the labels
            variance *= share
            variance = np.pad(
                variance, [(0, len(encoder.mean)), (0, 0)], constant_values=1.5 - share
            )
            cost *= min(num_true / even, 1)  # a few dense vectors are always separable
        dual, passes = np.zeros(member.shape, np.float32), self.passes
        if len(folds) == 1:
            dual[np.searchsorted(data.texts.rows, folds[0].rows)] = folds[0].dual
            passes = self.refit_passes
        passes = max(passes, self.min_visits // len(member))
        weight, bias = svm.fit_svms(x, member, variance, cost, dual, passes, data.seed)
        solution = (data.texts.rows, dual) if data.validation_texts else ()
        return FittedLinear(self, tfidf.rules, tfidf, encoder, weight, bias, *solution)

    def restore(
        self, state: dict[str, Any], context: Context, device: torch.device
    ) -> "FittedLinear":
        tfidf = NgramTfidf.from_state(state["tfidf"], context.tokenizer)
        encoder = CentredEncoder.restore(context.encoder, state["encoder_mean"])
        for kind, keys in tfidf.keys.items():
            ascending = keys.dtype == np.uint64 and keys.ndim == 1 and (keys[1:] > keys[:-1]).all()
            storage.require(bool(ascending), f"its keys of {kind} do not ascend")
            storage.check_array(tfidf.idf[kind], f"IDF of {kind}", keys.shape)
        shape = len(tfidf) + (len(encoder.mean) if encoder else 0), context.num_classes
        storage.check_array(state["weight"], "linear weights", shape)
        storage.check_array(state["bias"], "linear biases", shape[1:])
        return FittedLinear(self, tfidf.rules, tfidf, encoder, state["weight"], state["bias"])


@dataclass(eq=False)
class FittedLinear(Fitted):
    scorer: LinearScorer
    tfidf: NgramTfidf
    encoder: CentredEncoder | None
    weight: Floats  # a row for each feature, and then for each channel of the encoder
    bias: Floats
    rows: Ints | None = None  # a fold's training texts and their dual variables, for a refit
    dual: Floats | None = field(default=None, repr=False)

    def read(self, texts: Texts, embedding: bool = False) -> Output:
        """The scores are the only dense vectors that this model has."""
        x = self.tfidf.transform(texts, self.scorer.lead_weight)
        scores = x @ self.weight[: x.shape[1]] + self.bias
        if self.encoder is None:
            return Output(scores, x.getnnz(axis=1) == 0)
        scores += self.encoder(texts) @ self.weight[x.shape[1] :]
        return Output(scores, np.array([not text.strip() for text in texts], bool))

    def evidence(self, text: Texts, tokens: list[Located], direction: Doubles) -> Evidence:
        x, start = self.tfidf.transform(text, self.scorer.lead_weight), 0
        parts = x.data * (self.weight[x.indices] @ direction)
        evidence = Evidence(np.zeros(len(tokens)), {"bias": float(self.bias @ direction)})
        for kind, known in self.tfidf.keys.items():
            own = (start <= x.indices) & (x.indices < start + len(known))
            value = dict(zip(known[x.indices[own] - start].tolist(), parts[own], strict=True))
            keys, owners = ngrams.locate(kind, text[0], tokens)
            _, key, count = np.unique(keys, return_inverse=True, return_counts=True)
            each = np.array([value.get(one, 0.0) for one in keys.tolist()]) / count[key]
            np.add.at(evidence.tokens, owners[owners >= 0], each[owners >= 0])
            start += len(known)
        if abs(rest := float(parts.sum() - evidence.tokens.sum())) > 1e-9:
            evidence.others["punctuation"] = rest
        if self.encoder:
            vector = self.encoder(text)[0]
            evidence.others["encoder"] = float(vector @ self.weight[start:] @ direction)
        return evidence

    def state(self) -> dict[str, Any]:
        return {
            "tfidf": self.tfidf.state(),
            "weight": self.weight,
            "bias": self.bias,
            "encoder_mean": self.encoder.mean if self.encoder else None,
        }

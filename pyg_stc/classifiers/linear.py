"""The linear path: TF-IDF, and an encoder's vectors, under linear SVMs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, hstack

from pyg_stc import storage
from pyg_stc.classifiers import svm
from pyg_stc.classifiers.job import Job
from pyg_stc.classifiers.targets import ClassWeight, Targets, class_weights, indicator, text_weights
from pyg_stc.text.encoder import Encoder, centred
from pyg_stc.text.ngrams import KINDS
from pyg_stc.text.rules import TextRules, Tokenizer
from pyg_stc.text.tfidf import NgramTfidf
from pyg_stc.text.vectors import Floats

_MOST_WEIGHTS, _LEAST_FEATURES = 2**24, 10_000
_COST_PER_CLASS, _MOST_COST = 0.2, 3.0  # the rarer a class is, the more an error must cost
_EVEN_LABELS = 100  # a class; with fewer, TF-IDF gives way to the encoder
_GUESSED_WEIGHT = 3  # of all guessed labels together, as a multiple of all true ones


@dataclass(frozen=True)
class LinearPath:
    tfidf: NgramTfidf
    lead_weight: float
    weight: Floats  # a row for each feature, and then for each channel of the encoder
    bias: Floats
    encoder_mean: Floats | None

    @staticmethod
    def features_for(job: Job, rules: TextRules) -> NgramTfidf:
        most = max(_MOST_WEIGHTS // len(job.labels.classes), _LEAST_FEATURES)
        return NgramTfidf.fit(job.texts, rules, most)

    @staticmethod
    def gains_from_guesses(job: Job) -> bool:
        """Whether labels are few, one a text, and far outnumbered by unlabelled texts."""
        few = len(job.texts) < _EVEN_LABELS * len(job.labels.classes)
        outnumbered = len(job.unlabeled) >= _GUESSED_WEIGHT * len(job.texts)
        return few and outnumbered and not job.labels.is_multi_label

    def with_guesses(
        self, job: Job, texts: list[str], guesses: Targets, class_weight: ClassWeight
    ) -> "LinearPath":
        """Fitted anew, on the texts of ``job`` and on further ones whose labels are guessed."""
        wider = replace(job, texts=job.texts + texts, targets=np.append(job.targets, guesses))
        tfidf = self.features_for(wider, self.tfidf.rules)
        return self.fit(wider, tfidf, self.lead_weight, class_weight, len(texts))

    @classmethod
    def fit(
        cls, job: Job, tfidf: NgramTfidf, lead_weight: float, class_weight: ClassWeight,
        num_guessed: int = 0,
    ) -> "LinearPath":  # fmt: skip
        """The labels of the last ``num_guessed`` texts count for less."""
        classes, num_true = job.labels.classes, len(job.texts) - num_guessed
        trust = np.ones(len(job.texts), np.float32)
        trust[num_true:] = _GUESSED_WEIGHT * num_true / max(num_guessed, 1)
        cost = text_weights(class_weights(class_weight, classes, job.targets), job.targets) * trust
        cost *= min(_COST_PER_CLASS * len(classes), _MOST_COST)
        x, member = tfidf.transform(job.texts, lead_weight), indicator(job.targets, len(classes))
        variance = svm.class_ratios(x, member) + 1e-3
        energy = np.bincount(x.indices, x.data**2, x.shape[1]).astype(np.float32) / len(member)
        variance /= np.maximum(energy @ variance, 1e-6)  # so that texts keep their mean length
        mean = None
        if job.encoder:
            vectors = job.encoder.text_vectors(job.texts)
            mean = vectors.mean(0)
            x = hstack([x, csr_matrix(centred(vectors, mean))], "csr")
            even, labels = _EVEN_LABELS * len(classes), float(trust.sum())
            share = labels / (labels + even)
            variance *= share
            variance = np.pad(variance, [(0, len(mean)), (0, 0)], constant_values=1.5 - share)
            cost *= min(num_true / even, 1)  # a few dense vectors are always separable
        return cls(tfidf, lead_weight, *svm.fit_svms(x, member, variance, cost, job.seed), mean)

    def scores(self, texts: list[str], encoder: Encoder | None) -> tuple[Floats, NDArray[np.bool_]]:
        """``[texts, classes]`` margins, and which texts have no known feature."""
        x = self.tfidf.transform(texts, self.lead_weight)
        scores = x @ self.weight[: x.shape[1]] + self.bias
        if encoder is None or self.encoder_mean is None:
            return scores, x.getnnz(axis=1) == 0
        scores += (
            centred(encoder.text_vectors(texts), self.encoder_mean) @ self.weight[x.shape[1] :]
        )
        return scores, np.array([not text.strip() for text in texts], bool)

    def check(self, num_classes: int, encoder_width: int) -> None:
        for kind in KINDS:
            keys = self.tfidf.keys[kind]
            ascending = keys.dtype == np.uint64 and keys.ndim == 1 and (keys[1:] > keys[:-1]).all()
            storage.require(bool(ascending), f"its keys of {kind} do not ascend")
            storage.check_array(self.tfidf.idf[kind], f"IDF of {kind}", keys.shape)
        rows = len(self.tfidf) + encoder_width
        storage.check_array(self.weight, "linear weights", (rows, num_classes))
        storage.check_array(self.bias, "linear biases", (num_classes,))
        if encoder_width:
            storage.check_array(self.encoder_mean, "encoder mean", (encoder_width,))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"tfidf": self.tfidf.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any], tokenizer: Tokenizer | None) -> "LinearPath":
        state = state | {"tfidf": NgramTfidf.from_state(state["tfidf"], tokenizer)}
        return cls(**state)

"""Text vectors that need no label: pooled words, and then an encoder's."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_matrix
from sklearn.utils.extmath import randomized_svd

from pyg_stc._utils import storage
from pyg_stc.classifiers._scorers import half_table
from pyg_stc.classifiers._scorers.prototypes.smoothing import SmoothingSettings
from pyg_stc.classifiers._training.data import Context
from pyg_stc.graphs.tfidf import tfidf_matrix
from pyg_stc.text.encoder import CentredEncoder, Encoder
from pyg_stc.text.rules import TextRules
from pyg_stc.text.texts import Texts
from pyg_stc.text.vectors import Floats, vector_words, word_table
from pyg_stc.text.vocabulary import Vocabulary


class Features(NamedTuple):
    vocabulary: Vocabulary
    table: Floats  # a row for each word: its LSA channels, and then its pretrained vector
    vector_mean: Floats  # of the texts' pooled pretrained vectors, at length 1
    vector_weight: float
    encoder: CentredEncoder | None

    @classmethod
    def fit(
        cls,
        texts: Texts,
        rules: TextRules,
        encoder: Encoder | None,
        vectors: Any,
        settings: SmoothingSettings,
        seed: int,
    ) -> tuple["Features", Floats]:
        """Also returns the texts' vectors without centring, which tell how large a group is."""
        vocabulary = Vocabulary.fit(rules.tokenize(texts, sentences=False), rules)
        if vectors is not None:
            vocabulary = vocabulary.with_unseen(vector_words(vectors, rules))
        tfidf = tfidf_matrix(texts, vocabulary)
        lsa = _lsa(tfidf, settings.lsa_channels, seed)
        words = lsa[:, :0] if vectors is None else word_table(vectors, vocabulary)[0]
        words /= max(np.abs(words).max(initial=0), 1e-12)  # into the range of half precision
        table = np.hstack([settings.lsa_weight * _centred(lsa, tfidf), words], dtype=np.float32)
        table = half_table.rounded(torch.from_numpy(table)).numpy()
        pooled, weight = _unit(tfidf @ words), settings.vector_weight if encoder else 1.0
        centred = CentredEncoder.fit(encoder, texts) if encoder else None
        features = cls(vocabulary, table, pooled.mean(0), weight, centred)
        if encoder:
            return features, encoder.text_vectors(texts)
        return features, _unit(tfidf @ lsa) if vectors is None else pooled

    @classmethod
    def restore(cls, state: dict[str, Any], context: Context) -> "Features":
        vocabulary = Vocabulary.from_state(state["vocabulary"], context.tokenizer)
        table = half_table.unpack(state["table"])
        storage.check_array(table, "word vectors", (len(vocabulary), table.shape[1]))
        mean = state["vector_mean"]
        storage.check_array(mean, "mean word vector", (len(mean[: table.shape[1]]),))
        encoder = CentredEncoder.restore(context.encoder, state["encoder_mean"])
        return cls(vocabulary, table, mean, float(state["vector_weight"]), encoder)

    def state(self) -> dict[str, Any]:
        return {
            "vocabulary": self.vocabulary.state(),
            "table": half_table.pack(self.table),
            "vector_mean": self.vector_mean,
            "vector_weight": self.vector_weight,
            "encoder_mean": self.encoder.mean if self.encoder else None,
        }

    def __call__(self, texts: Texts) -> Floats:
        pooled = tfidf_matrix(texts, self.vocabulary) @ self.table
        factor, offset = self.centring(pooled)
        pooled = pooled * factor + offset
        return np.hstack([pooled, self.encoder(texts)] if self.encoder else [pooled])

    def centring(self, pooled: Floats) -> tuple[Floats, Floats]:
        """Return the factors and offsets that centre and scale pooled word vectors."""
        start = pooled.shape[1] - len(self.vector_mean)
        factor, offset = np.ones_like(pooled), np.zeros_like(pooled)
        length = _length(pooled[:, start:])
        scale = self.vector_weight / _length(pooled[:, start:] / length - self.vector_mean)
        scale *= pooled[:, start:].any(1, keepdims=True)
        factor[:, start:], offset[:, start:] = scale / length, -scale * self.vector_mean
        return factor, offset


def _length(x: Floats) -> Floats:
    return np.asarray(np.linalg.norm(x, axis=1, keepdims=True).clip(min=1e-6))


def _unit(x: Floats) -> Floats:
    return x / _length(x)


def _lsa(tfidf: csr_matrix, channels: int, seed: int) -> Floats:
    """Latent semantic analysis: vectors for the words that occur in two texts or more."""
    shared = np.flatnonzero(tfidf.getnnz(axis=0) > 1)
    table = np.zeros((tfidf.shape[1], channels), np.float32)
    if len(shared):
        components = randomized_svd(tfidf[:, shared], channels, n_iter=4, random_state=seed)[2]
        table[shared, : len(components)] = components.T
    return table


def _centred(table: Floats, tfidf: csr_matrix) -> Floats:
    """Return the table under which the texts' vectors have the mean 0, and length 1 on average."""
    mean = (tfidf @ table).mean(0)
    table = table - np.outer(table @ mean, mean) / max(mean @ mean, 1e-12)
    length = np.linalg.norm(tfidf @ table, axis=1).mean()
    return np.asarray(table / length if length > 1e-4 else 0 * table, np.float32)

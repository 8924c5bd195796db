"""A fitted classifier can be shared among threads, and no call edits its arguments."""

import copy
import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pyg_stc import TextClassifier, find_label_issues, suggest
from pyg_stc.classifiers._scorers.linear.scorer import FittedLinear
from pyg_stc.graphs import HypergraphBuilder, TextGraphBuilder, WordGraphBuilder
from pyg_stc.text.encoder import Encoder
from tests.corpus import make_corpus, theme_vectors
from tests.encoders import save_encoder

TEXTS, LABELS = make_corpus(60)


@pytest.fixture(scope="module", params=["hypergat", "simplestc"])
def fitted(request, tmp_path_factory):
    folder = save_encoder(tmp_path_factory.mktemp("encoder"))
    quick = {"epochs": 2, "embedding_dim": 8}
    return TextClassifier(model=request.param, graph_params=quick, encoder=folder).fit(
        TEXTS, LABELS
    )


def read(classifier, seed):
    texts, labels = make_corpus(1 + seed % 5, seed)
    why = classifier.explain(texts[0])
    return [
        classifier.predict_proba(texts).tolist(),
        classifier.transform(texts).tolist(),
        classifier.familiarity(texts).tolist(),
        classifier.score(texts, labels),
        (why.words, why.others, why.hyperedges, why.neighbors),
    ]


def test_threads_get_the_values_of_one_thread(fitted):
    expected, interval = [read(fitted, seed) for seed in range(24)], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(lambda seed: read(fitted, seed), range(24))) == expected
    finally:
        sys.setswitchinterval(interval)


def test_no_vector_outlives_its_call(fitted, monkeypatch):
    vectors, encode = [], Encoder._encode

    def watched(encoder, texts):
        found = encode(encoder, texts)
        vectors.extend(map(weakref.ref, found))
        return found

    monkeypatch.setattr(Encoder, "_encode", watched)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: read(fitted, seed), range(8)))
    gc.collect()
    assert vectors
    assert all(vector() is None for vector in vectors)


def test_a_large_prediction_leaves_the_number_of_threads_alone(fitted, monkeypatch):
    before, read, seen = torch.get_num_threads(), FittedLinear.read, []

    def watched(self, texts):
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(torch.get_num_threads).result())
        return read(self, texts)

    monkeypatch.setattr(FittedLinear, "read", watched)
    torch.set_num_threads(2)
    try:
        assert fitted.predict([TEXTS[0] * 2000] * 2).tolist() == [LABELS[0]] * 2
        assert {*seen, torch.get_num_threads()} == {2}
    finally:
        torch.set_num_threads(before)


def test_both_answers_come_from_one_call(fitted):
    probabilities, familiarity = fitted.predict_with_familiarity(TEXTS)
    assert np.array_equal(probabilities, fitted.predict_proba(TEXTS))
    assert np.array_equal(familiarity, fitted.familiarity(TEXTS))


def test_an_explanation_makes_no_float64_tensor_which_some_devices_lack(fitted):
    dtypes = set()

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            out = function(*args, **kwargs or {})
            dtypes.add(getattr(out, "dtype", None))
            return out

    with Watching():
        fitted.explain(TEXTS[0])
    assert torch.float32 in dtypes
    assert torch.float64 not in dtypes


def test_no_call_edits_its_arguments():
    given = {
        "texts": list(TEXTS),
        "labels": list(LABELS),
        "more": make_corpus(200, seed=1)[0],
        "validation": make_corpus(9, seed=2),
        "weights": [1.0, 2.0] * 30,
        "descriptions": {"food": ["soup", "bread"], "space": ["orbit"]},
        "class_weight": {"food": 2.0},
        "graph_params": {"epochs": 1, "stop_words": ["the"]},
    }
    before, vectors = copy.deepcopy(given), theme_vectors()
    texts, labels, more, validation, weights, descriptions, class_weight, params = given.values()

    classifier = TextClassifier(vectors=vectors, class_weight=class_weight, graph_params=params)
    classifier.fit(texts, labels, sample_weight=weights, validation=validation, unlabeled=more)
    classifier.fit_transform(texts, labels)
    TextClassifier(vectors=vectors).fit(texts, labels, unlabeled=more, descriptions=descriptions)
    suggest(more, 3, vectors=vectors, classifier=classifier, labelled=texts)
    find_label_issues(texts, labels)
    HypergraphBuilder().fit_transform(texts)
    graph = WordGraphBuilder().build(more)
    saved = graph.clone()
    options = {"extra_words": True, "word_neighbors": 2, "normalize_words": True, "idf": "texts"}
    TextGraphBuilder(graph, vectors=vectors, **options).fit(texts).transform(texts)

    assert given == before
    assert np.array_equal(vectors.vectors, theme_vectors().vectors)
    assert graph.words == saved.words
    assert graph.edge_weight.equal(saved.edge_weight)
    assert graph.document_frequency.equal(saved.document_frequency)

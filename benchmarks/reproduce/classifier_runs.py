"""Measuring ``TextClassifier``: each of its paths, its calibration, and several labels a text."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from benchmarks.baselines import encoder as minilm
from benchmarks.baselines.tuning import Examples, Task
from benchmarks.reproduce.inputs import Inputs
from benchmarks.reproduce.runs import Row
from pyg_stc import TextClassifier
from pyg_stc.classifiers._fit.metrics import score_labels

_BINS = 15


def calibration_error(confidence: NDArray[Any], right: NDArray[np.bool_]) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def text_classifier(
    task: Task, test: Examples, inputs: Inputs, *, refit: bool = False, vectors: bool = False,
    encoder: bool = False, unlabeled: int = 0, timed: bool = False,
) -> Row:  # fmt: skip
    """With ``refit`` it is given the whole training split. ``unlabeled`` texts leave the test."""
    order = np.random.default_rng(task.seed).permutation(len(test.texts))
    spare, kept = np.split(order, [min(unlabeled, len(order) // 2 if inputs.toy else len(order))])
    classifier = TextClassifier(
        vectors=inputs.vectors if vectors else None,
        encoder=inputs.encoder if encoder else None,
        random_state=task.seed,
        device="cpu",
        verbose=False,
    )
    start = time.process_time()
    if timed:  # nothing from the cache, and the same precision as SetFit
        classifier.encoder = minilm.BenchmarkEncoder(cache=False)
    if refit:
        labels = np.concatenate([task.train.labels, task.validation.labels])
        classifier.fit(task.train.texts + task.validation.texts, labels)
    else:
        further = [test.texts[row] for row in spare]
        classifier.fit(*task.train, validation=task.validation, unlabeled=further)
    row: Row = {"fit_seconds": round(time.process_time() - start, 2), "reason": classifier.reason_}
    if timed:
        return row
    texts, truth, ensemble = (
        [test.texts[row] for row in kept],
        test.labels[kept],
        classifier.fitted_.ensemble,
    )
    probabilities = classifier.predict_proba(texts)
    parts = [
        *(ensemble.only(name).probabilities(texts).values for name in ensemble.scorers),
        probabilities,
    ]
    graph, linear, both = (classifier.classes_[part.argmax(1)] for part in parts)
    return row | {
        **score_labels(truth, both),
        "graph_accuracy": float(np.mean(graph == truth)),
        "linear_accuracy": float(np.mean(linear == truth)),
        "calibration_error": calibration_error(probabilities.max(1), both == truth),
        "settings": classifier.fitted_.params | classifier.weights_,
    }


def multi_label(inputs: Inputs, seed: int, svm: bool = False) -> Row:
    (texts, topics), (test_texts, test_topics) = inputs.reuters()
    if not svm:
        classifier = TextClassifier(random_state=seed, device="cpu", verbose=False)
        return {**score_labels(test_topics, classifier.fit(texts, topics).predict(test_texts))}
    words, binarizer = TfidfVectorizer(sublinear_tf=True), MultiLabelBinarizer()
    x, y = words.fit_transform(texts), binarizer.fit_transform(topics)
    held = np.random.default_rng(seed).random(len(texts)) < 0.1

    def fit(c: float, rows: Any) -> Any:
        return OneVsRestClassifier(LinearSVC(C=c, random_state=seed)).fit(x[rows], y[rows])

    c = max(
        (1.0, 3.0, 10.0),
        key=lambda c: score_labels(y[held], fit(c, ~held).predict(x[held]))["micro_f1"],
    )
    predicted = fit(c, slice(None)).predict(words.transform(test_texts))
    return {**score_labels(binarizer.transform(test_topics), predicted), "settings": {"C": c}}

"""Fixed features under a linear SVM or logistic regression."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import hstack
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from benchmarks.baselines.tuning import Examples, Fitted, Task, best
from pyg_stc.text import tokenize

Features = Callable[[list[str]], Any]
_SVM_C = (1.0, 0.3, 3.0)
_LOGISTIC_C = (1.0, 0.3, 3.0, 10.0, 30.0, 100.0)


def _candidates(
    task: Task, features: Features, make: Any, strengths: Sequence[float], **settings: Any
) -> Iterator[Fitted]:
    train, held = features(task.train.texts), features(task.validation.texts)
    for c in strengths:
        model = make(C=c, random_state=task.seed).fit(train, task.train.labels)
        predict = partial(lambda model, texts: model.predict(features(texts)), model)
        yield Fitted(predict, {**settings, "C": c}, task.score(model.predict(held)))


def _word_features(task: Task, longest: int) -> Features:
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, longest), dtype=np.float32)
    if longest > 1 and not task.is_small:
        words.set_params(max_features=300_000)
    transform: Features = words.fit(task.train.texts).transform
    return transform


def _character_features(texts: list[str]) -> Features:
    """TF-IDF of ``char_wb`` 2- to 5-grams, cutting up each distinct word only once."""
    grams = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), dtype=np.float32)

    def counts(texts: list[str], cut: Features) -> Any:
        words = CountVectorizer(token_pattern=r"\S+", dtype=np.float32)
        return words.fit_transform(texts) @ cut(words.get_feature_names_out())

    weigh = TfidfTransformer(sublinear_tf=True).fit(counts(texts, grams.fit_transform))
    return lambda texts: weigh.transform(counts(texts, grams.transform))


def svm(task: Task) -> Fitted:
    return best(
        candidate
        for longest in (1, 2)
        for candidate in _candidates(
            task, _word_features(task, longest), LinearSVC, _SVM_C, word_ngrams=longest
        )
    )


def _mixed_features(task: Task, longest: int) -> Features:
    parts = _word_features(task, longest), _character_features(task.train.texts)
    return lambda texts: normalize(hstack([part(texts) for part in parts], "csr"))


def character_svm(task: Task) -> Fitted:
    """On the word n-grams that suit the word SVM, with character n-grams beside them."""
    longest = svm(task).settings["word_ngrams"]
    features = _mixed_features(task, longest)
    return best(_candidates(task, features, LinearSVC, _SVM_C, word_ngrams=longest))


def refitted_character_svm(task: Task) -> Fitted:
    """``character_svm``'s choice, fitted again on the validation texts too."""
    chosen = character_svm(task)
    labels = np.concatenate([task.train.labels, task.validation.labels])
    whole = task._replace(train=Examples(task.train.texts + task.validation.texts, labels))
    features = _mixed_features(whole, chosen.settings["word_ngrams"])
    refitted = next(_candidates(whole, features, LinearSVC, [chosen.settings["C"]]))
    return replace(chosen, predict=refitted.predict)


def lda_svm(task: Task) -> Fitted:
    def candidates(topics: int) -> Iterator[Fitted]:
        counter = CountVectorizer(stop_words="english", max_features=5000)
        lda = LatentDirichletAllocation(
            topics,
            learning_method="batch" if task.is_small else "online",
            max_iter=30 if task.is_small else 4,
            max_doc_update_iter=30,
            random_state=task.seed,
        )
        mixture = make_pipeline(counter, lda).fit(task.train.texts).transform
        return _candidates(
            task, lambda texts: np.sqrt(mixture(texts)), LinearSVC, (*_SVM_C, 10.0), topics=topics
        )

    return best(candidate for topics in (20, 100) for candidate in candidates(topics))


def logistic(task: Task, features: Features, **settings: Any) -> Iterator[Fitted]:
    """On centred features of length 1."""
    mean, make = features(task.train.texts).mean(0), partial(LogisticRegression, max_iter=500)
    return _candidates(
        task, lambda texts: normalize(features(texts) - mean), make, _LOGISTIC_C, **settings
    )


def mean_vectors(task: Task, vectors: Any) -> Fitted:
    """The mean of a text's word vectors: plain, or damping the words common in training."""
    counter = CountVectorizer(analyzer=tokenize, vocabulary=vectors.key_to_index, dtype=np.float32)
    counts = counter.transform(task.train.texts)

    def candidates(use_idf: bool) -> Iterator[Fitted]:
        weigh = TfidfTransformer(norm="l1", use_idf=use_idf, sublinear_tf=use_idf).fit(counts)
        return logistic(
            task,
            lambda texts: weigh.transform(counter.transform(texts)) @ vectors.vectors,
            idf=use_idf,
        )

    return best(candidate for use_idf in (False, True) for candidate in candidates(use_idf))

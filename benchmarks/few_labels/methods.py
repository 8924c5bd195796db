"""Ways to pick the texts to label, and to learn from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.preprocessing import normalize

from benchmarks.baselines import encoder as encoders
from benchmarks.baselines.tuning import Examples
from benchmarks.few_labels.corpora import class_name
from pyg_stc import TextClassifier, suggest
from pyg_stc.text import tokenize

_CALIBRATED_FROM = 100  # labels. With fewer, folds give only validation scores, and are skipped.


class Guesses(NamedTuple):
    labels: Any
    confidence: Any = None


@dataclass
class Draw:
    """Unlabelled texts, whose labels a method sees only for those that it picks, and test texts."""

    pool: Examples
    test: Examples
    seed: int
    shots: int  # labels a class, on average
    picks: str  # a key of PICKS
    name: str  # of the encoder
    inputs: dict[str, Any]  # the encoder or vectors, as arguments
    recipe: dict[str, Any]

    @cached_property
    def names(self) -> dict[str, str]:
        return {label: class_name(label) for label in np.unique(self.pool.labels).tolist()}

    @cached_property
    def rows(self) -> Any:
        return PICKS[self.picks](self, self.shots) if self.shots else np.array([], int)

    def encode(self, texts: list[str]) -> Any:
        """The encoder's vectors, or else the means of the words' vectors, at length 1."""
        if "encoder" in self.inputs:
            return self.inputs["encoder"].text_vectors(texts)
        vectors = self.inputs["vectors"]
        rows = ([vectors.key_to_index[w] for w in tokenize(text) if w in vectors] for text in texts)
        return normalize(np.array([vectors.vectors[own].sum(0) for own in rows]))

    def labelled(self, rows: Any) -> Examples:
        return Examples([self.pool.texts[row] for row in rows], self.pool.labels[rows])

    def fit(self, rows: Any, names: bool = False) -> Any:
        if not names and len(set(self.pool.labels[rows])) == 1:  # a user would have to label more
            return DummyClassifier().fit(*self.labelled(rows))
        return TextClassifier(
            **self.inputs, recipe_params=self.recipe, random_state=self.seed, verbose=False
        ).fit(
            *self.labelled(rows),
            unlabeled=np.delete(np.array(self.pool.texts, object), rows),
            descriptions=self.names if names or not len(rows) else None,
            validation=([], []) if len(rows) < _CALIBRATED_FROM else None,
        )


def _equal(draw: Draw, shots: int) -> Any:
    """The same number from each class, or all that it has. A user could not draw them."""
    order = np.random.default_rng(draw.seed).permutation(len(draw.pool.texts))
    return np.concatenate([order[draw.pool.labels[order] == k][:shots] for k in draw.names])


def _random(draw: Draw, shots: int) -> Any:
    """One of each class, and the others at random."""
    first, rng = _equal(draw, 1), np.random.default_rng([draw.seed, 1])
    order = rng.permutation(len(draw.pool.texts))
    return np.append(first, order[~np.isin(order, first)])[: shots * len(first)]


def _suggested(draw: Draw, shots: int) -> Any:
    return suggest(draw.pool.texts, shots * len(draw.names), **draw.inputs, random_state=draw.seed)


PICKS: dict[str, Callable[[Draw, int], Any]] = {
    "random": _random,
    "equal": _equal,
    "suggested": _suggested,
}


def _guesses(model: Any, inputs: Any) -> Guesses:
    chances = model.predict_proba(inputs)
    return Guesses(model.classes_[chances.argmax(1)], chances.max(1))


def ours(draw: Draw, names: bool = False) -> Guesses:
    return _guesses(draw.fit(draw.rows, names), draw.test.texts)


def signed(draw: Draw) -> Guesses:
    """A quarter of the unlabelled texts, and all test texts, have a greeting and a signature."""

    def sign(row: int, text: str) -> str:
        name = ("Ann", "Bob", "Li")[row % 3]
        return f"Hi team,\n\n{text}\n\nThanks,\n{name}\nSent from my iPhone"

    pool = [text if row % 4 else sign(row, text) for row, text in enumerate(draw.pool.texts)]
    draw = replace(draw, pool=draw.pool._replace(texts=pool))
    return _guesses(draw.fit(draw.rows), [*starmap(sign, enumerate(draw.test.texts))])


def simple(draw: Draw) -> Guesses:
    """The nearest class name by its cosine, or logistic regression on centred vectors."""
    encode = draw.encode
    new = encode(draw.test.texts)
    if not draw.shots:
        return Guesses(np.array([*draw.names])[(new @ encode([*draw.names.values()]).T).argmax(1)])
    mean, (texts, labels) = encode(draw.pool.texts).mean(0), draw.labelled(draw.rows)
    model = LogisticRegression(C=10) if len(set(labels)) > 1 else DummyClassifier()
    return _guesses(model.fit(normalize(encode(texts) - mean), labels), normalize(new - mean))


def set_fit(draw: Draw) -> Guesses:
    """With no count of labels, it takes all, and stops after 250 steps."""
    texts, labels = draw.labelled(draw.rows) if draw.shots else draw.pool
    prompt = encoders.PROMPTS.get(draw.name, "")
    train = Examples([prompt + text for text in texts], labels)
    iterations, steps = (20, -1) if draw.shots else (1, 250)
    model = encoders.trained_set_fit(train, draw.seed, iterations, draw.name, steps)
    found = model.predict([prompt + text for text in draw.test.texts])
    return Guesses(np.unique(labels)[np.asarray(found)])


def whole_split(draw: Draw) -> Guesses:
    classifier = TextClassifier(**draw.inputs, random_state=draw.seed, verbose=False)
    return _guesses(classifier.fit(*draw.pool), draw.test.texts)


def whole_split_simple(draw: Draw) -> Guesses:
    encode = draw.encode
    mean, (texts, labels) = encode(draw.pool.texts).mean(0), draw.pool
    model = LogisticRegressionCV(max_iter=500).fit(normalize(encode(texts) - mean), labels)
    return _guesses(model, normalize(encode(draw.test.texts) - mean))


METHODS: dict[str, Callable[[Draw], Guesses]] = {
    "ours": ours,
    "with-names": lambda draw: ours(draw, names=True),
    "signed": signed,
    "simple": simple,
    "setfit": set_fit,
    "whole": whole_split,
    "whole-simple": whole_split_simple,
}

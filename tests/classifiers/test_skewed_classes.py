"""Classes of very different sizes, classes without labels, and the copies and blanks of exports."""

import numpy as np
import pytest
from scipy.special import softmax

from pyg_stc import HyperGATClassifier, TextClassifier, suggest
from pyg_stc.classifiers._fit.class_shares import share_ratios
from pyg_stc.classifiers._training.data import TrainingData
from tests.corpus import THEMES, make_corpus, theme_vectors

VECTORS = theme_vectors()
DESCRIPTIONS = {"food": "soup", "space": "rocket", "sport": "tennis"}
NEW = make_corpus(60, seed=1)


def corpus(**counts):
    texts, labels = map(np.array, make_corpus(3 * max(counts.values())))
    rows = np.concatenate([np.flatnonzero(labels == name)[:n] for name, n in counts.items()])
    return texts[rows].tolist(), labels[rows].tolist()


SKEWED = corpus(food=300, space=30, sport=12)


def test_the_largest_class_keeps_its_texts_and_the_smallest_its_own():
    model = TextClassifier(vectors=VECTORS)
    model.fit([], [], unlabeled=SKEWED[0], descriptions=DESCRIPTIONS)
    assert model.score(*NEW) == 1


def test_shares_come_from_the_unlabelled_texts_and_not_from_the_labels():
    texts, labels = corpus(food=2, space=2, sport=2)

    def odds(**counts):
        model = TextClassifier(vectors=VECTORS).fit(texts, labels, unlabeled=corpus(**counts)[0])
        with pytest.warns(UserWarning, match="empty"):
            food, _, sport = model.predict_proba([""])[0]
        return food / sport

    assert odds(food=200, space=20, sport=20) > 1.5 > 1 / 1.5 > odds(food=20, space=20, sport=200)


@pytest.mark.parametrize("unlabeled", [None, make_corpus(120, seed=2)[0]])
def test_a_described_class_is_predicted_beside_classes_with_many_labels(unlabeled):
    model = TextClassifier(vectors=VECTORS)
    model.fit(*corpus(food=60, space=60), unlabeled=unlabeled, descriptions={"sport": "tennis"})
    assert model.score(*NEW) > 0.9
    assert "leave out the classes without labels: ['sport']" in model.reason_


def test_unlabelled_copies_and_blanks_change_nothing():
    untidy = SKEWED[0] + [SKEWED[0][-1].upper()] * 500 + ["", " \n"] * 50
    clean, other = (
        TextClassifier(vectors=VECTORS).fit([], [], unlabeled=texts, descriptions=DESCRIPTIONS)
        for texts in (SKEWED[0], untidy)
    )
    answers = (model.predict_with_familiarity(NEW[0]) for model in (other, clean))
    for ours, wanted in zip(*answers, strict=True):
        np.testing.assert_allclose(ours, wanted, atol=1e-4)


@pytest.mark.parametrize("model", [TextClassifier(model="linear"), HyperGATClassifier(epochs=2)])
def test_labelled_copies_and_blanks_change_nothing(model):
    texts, labels = make_corpus(40)
    wanted = model.fit(texts, labels).predict_with_familiarity(NEW[0])
    with pytest.warns(UserWarning, match="3 of 83 training texts"):
        model.fit(texts * 2 + [""] * 3, labels * 2 + ["food"] * 3)
    for ours, expected in zip(model.predict_with_familiarity(NEW[0]), wanted, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_copies_with_different_labels_share_one_weight():
    data = TrainingData.of(["a", "A", "a ", "a", "b", "b"], [0, 1, 0, 0, 1, 1]).distinct()
    assert (data.texts, data.targets.tolist()) == (["a", "A", "b"], [0, 1, 1])
    np.testing.assert_allclose(data.weights_of(data.texts), 1.5 * np.array([3 / 4, 1 / 4, 1]))


@pytest.mark.parametrize("shares", [(0.7, 0.2, 0.1), (0.15, 0.15, 0.7)])
def test_share_ratios_recover_the_shares_through_a_biased_model(shares):
    rng = np.random.default_rng(0)

    def chances(classes):
        return softmax(2 * np.eye(3)[classes] + [1, 0, 0] + rng.normal(size=(len(classes), 3)), 1)

    held = np.arange(3000) % 3
    found = share_ratios(chances(held), held, chances(rng.choice(3, 5000, p=shares)))
    np.testing.assert_allclose(found / 3, shares, atol=0.03)
    assert share_ratios(chances(held), held, chances(rng.choice(3, 5000))).tolist() == [1, 1, 1]


def test_shares_shift_a_model_of_words_alone():
    texts, labels = make_corpus(90, seed=3)
    model = TextClassifier(model="linear").fit(texts, labels, unlabeled=SKEWED[0])
    plain = TextClassifier(model="linear").fit(texts, labels)
    ours, even = (one.predict_proba(["The people said again."])[0] for one in (model, plain))
    assert ours[0] / ours[2] > 4 * even[0] / even[2]


def test_classes_that_the_texts_do_not_show_get_little_confidence():
    texts = make_corpus(300)[0]
    model = TextClassifier(vectors=VECTORS).fit(texts[:12], [0, 1] * 6, unlabeled=texts[12:])
    assert model.predict_proba(NEW[0]).max(1).mean() < 0.7


@pytest.mark.parametrize("seed", range(3))
def test_suggest_finds_the_rare_classes(seed):
    rows = suggest(SKEWED[0], 4, vectors=VECTORS, random_state=seed)
    assert {SKEWED[1][row] for row in rows} == set(THEMES)

"""Familiarity, likely wrong labels, and the advice of an evaluation."""

from pathlib import Path

import numpy as np
import pytest

from pyg_stc import SimpleSTCClassifier, TextClassifier, find_label_issues, load
from pyg_stc.classifiers._fit.familiarity import ClassCentres
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.cli import advice
from pyg_stc.text.texts import Texts
from tests.corpus import make_corpus, make_mixed_corpus

TEXTS, LABELS = make_corpus(120)
STRANGE = ["The violin and the cello today.", "People said a new tax report.", "zzz"]


@pytest.mark.parametrize("make", [lambda: TextClassifier(model="linear"), SimpleSTCClassifier])
def test_texts_of_no_class_are_the_least_familiar(make, tmp_path):
    make().fit(TEXTS, LABELS).save(tmp_path)
    classifier = load(tmp_path)
    known = classifier.familiarity(make_corpus(90, seed=1)[0])
    assert classifier.familiarity(STRANGE).max() < min(known.min(), 0.05)
    assert 0.25 < np.median(known) < 0.75
    assert (classifier.familiarity([" "]).tolist(), classifier.familiarity([]).size) == ([0], 0)


def test_nearness_is_the_cosine_with_a_centre_against_left_out_texts():
    centres = ClassCentres.fit(TrainingData.of(["a", "a a a a", "a b", "b"], [0, 0, 1, 1]))
    a, b = 1 + np.log(5 / 4), 1 + np.log(5 / 3)
    mixed = np.array([a, b]) / np.hypot(a, b)
    assert centres.usual[0] == pytest.approx(np.mean([1, 1, mixed[1], mixed[1]]))
    cosine = centres.nearness(Texts.of(["a unknown"])) * centres.usual[1] + centres.usual[0]
    assert cosine == pytest.approx(a / np.hypot(a, 1 + np.log(5)))


def test_an_older_model_must_be_fitted_again():
    with pytest.raises(ValueError, match="Fit it again"):
        load(Path(__file__).parents[1] / "fixtures" / "format-1" / "text").familiarity(["soup"])


def test_flipped_labels_are_found():
    labels = [*LABELS[:7], "sport", *LABELS[8:50], "food", *LABELS[51:]]
    found = {(i.row, i.label, i.suggested) for i in find_label_issues(TEXTS, labels)}
    assert found == {(7, "sport", "space"), (50, "food", "sport")}
    texts, lists = make_mixed_corpus(120)
    wrong = sorted({"food", "space", "sport"} - set(lists[0]))
    assert find_label_issues(texts, [wrong, *lists[1:]])[0].suggested == lists[0]


def test_interval_thresholds_and_mistakes():
    is_right, confidence = np.array([1, 0, 1, 0, 1], bool), [0.97, 0.92, 0.9, 0.4, 0.55]
    z, p, n = 1.959964, 0.6, 5
    half = z * np.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
    wilson = [(p + z * z / (2 * n) + sign * half) / (1 + z * z / n) for sign in (-1, 1)]
    assert advice.accuracy_interval(is_right) == pytest.approx(wilson)
    table = advice.threshold_table(is_right, confidence)
    rows = {row["threshold"]: (row["coverage"], row["accuracy"]) for row in table}
    assert (rows[0.5], rows[0.9], max(rows)) == ((0.8, 0.75), (0.6, 2 / 3), 0.95)
    assert advice.confident_mistakes(is_right, confidence, 9) == [1, 3]

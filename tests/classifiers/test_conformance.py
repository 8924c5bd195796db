"""What every classifier must do."""

import inspect
import json
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from pyg_stc import HyperGATClassifier, SimpleSTCClassifier, TextClassifier, load
from pyg_stc.classifiers import presets
from tests.corpus import make_corpus, theme_vectors

TEXTS, LABELS = make_corpus(90)
NEW_TEXTS, NEW_LABELS = make_corpus(30, seed=1)
QUICK = {
    "hypergat": partial(HyperGATClassifier, embedding_dim=16, epochs=8, learning_rate=0.03),
    "simplestc": partial(SimpleSTCClassifier, embedding_dim=8, epochs=20),
    "text": partial(TextClassifier, model="simplestc"),
}
graphs_only = pytest.mark.parametrize("make", ["hypergat", "simplestc"], indirect=True)


@pytest.fixture(scope="module", params=QUICK)
def make(request):
    return QUICK[request.param]


@pytest.fixture(scope="module")
def fitted(make):
    return make().fit(TEXTS, LABELS)


def test_learns_the_classes(fitted):
    probabilities = fitted.predict_proba(NEW_TEXTS)
    assert fitted.classes_.tolist() == ["food", "space", "sport"]
    assert fitted.predict(NEW_TEXTS).tolist() == NEW_LABELS
    assert fitted.classes_[probabilities.argmax(1)].tolist() == NEW_LABELS
    np.testing.assert_allclose(probabilities.sum(1), 1)
    held = 87 if isinstance(fitted, TextClassifier) else 9
    assert fitted.validation_scores_ == {
        "accuracy": 1, "macro_f1": 1, "majority_share": pytest.approx(1 / 3), "num_texts": held,
    }  # fmt: skip


def test_prediction_does_not_depend_on_the_batch(fitted):
    alone = np.concatenate([fitted.predict_proba([text]) for text in NEW_TEXTS])
    np.testing.assert_allclose(fitted.predict_proba(NEW_TEXTS), alone, atol=1e-6)
    assert fitted.predict_proba([]).shape == (0, 3)


def test_one_seed_gives_one_model_and_leaves_the_global_one_alone(make, fitted):
    state = torch.manual_seed(123).get_state()
    again, other = (make(random_state=seed).fit(TEXTS, LABELS) for seed in (0, 1))
    assert torch.get_rng_state().equal(state)
    assert np.array_equal(again.predict_proba(NEW_TEXTS), fitted.predict_proba(NEW_TEXTS))
    assert not np.array_equal(other.predict_proba(NEW_TEXTS), fitted.predict_proba(NEW_TEXTS))


def test_scikit_learn_tools(make):
    assert clone(make(random_state=7)).get_params() == make(random_state=7).get_params()
    assert cross_val_score(make(), TEXTS, LABELS, cv=2).min() > 0.9
    search = GridSearchCV(make_pipeline(make()), {}, cv=2, error_score="raise")
    step = search.estimator.steps[0][0]
    search.set_params(param_grid={f"{step}__class_weight": [{"food": 0, "space": 0}, None]})
    assert search.fit(pd.Series(TEXTS, range(90, 0, -1)), np.array(LABELS)).best_index_ == 1
    stacked = make_pipeline(make(), LogisticRegression()).fit(TEXTS, LABELS)
    assert stacked.score(NEW_TEXTS, NEW_LABELS) > 0.9
    with pytest.raises(NotFittedError):
        make().predict(TEXTS)


@pytest.mark.slow
def test_loaded_model_predicts_the_same_in_a_new_process(fitted, tmp_path):
    fitted.save(tmp_path)
    code = (
        "import json, sys, pyg_stc\n"
        "print(json.dumps(pyg_stc.load(sys.argv[1]).predict_proba(sys.argv[2:]).tolist()))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path, *NEW_TEXTS])
    np.testing.assert_allclose(json.loads(output), fitted.predict_proba(NEW_TEXTS), atol=1e-7)
    saved = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert not any(text.encode() in saved for text in TEXTS)


def test_loading_and_pickling_keep_everything(make, tmp_path):
    numbers = [sorted(set(LABELS)).index(label) * 10 for label in LABELS]
    settings = {"class_weight": {10: 2.0}, "stop_words": ("the",), "batch_size": np.int64(40)}
    settings = {name: settings[name] for name in settings.keys() & make().get_params().keys()}
    classifier = make(vectors=theme_vectors(), **settings).fit(TEXTS, numbers)
    classifier.save(tmp_path)
    load(tmp_path).save(tmp_path)
    for again in (load(tmp_path), pickle.loads(pickle.dumps(classifier))):
        assert again.get_params() | {"vectors": None} == classifier.get_params() | {"vectors": None}
        assert again.predict(NEW_TEXTS).tolist() == [0, 10, 20] * 10
        assert np.array_equal(again.transform(NEW_TEXTS), classifier.transform(NEW_TEXTS))
        assert again.history_ == classifier.history_


def test_own_tokenizer_must_be_passed_to_load(make, tmp_path):
    classifier = make(tokenizer=str.split).fit(TEXTS, LABELS)
    classifier.save(tmp_path)
    with pytest.raises(ValueError, match=r"tokenizer 'str.split'.*load\(folder, tokenizer="):
        load(tmp_path)
    again = load(tmp_path, tokenizer=str.split)
    assert np.array_equal(again.predict_proba(NEW_TEXTS), classifier.predict_proba(NEW_TEXTS))


def test_texts_without_known_words_are_counted(make, fitted):
    with pytest.warns(UserWarning, match="2 of 3 texts are empty or have no known word"):
        probabilities = fitted.predict_proba(["", "soup", "zzz qqq"])
    assert np.isfinite(probabilities).all()
    assert probabilities[0].tolist() == probabilities[2].tolist()
    with pytest.warns(UserWarning, match="1 of 4 training texts are empty"):
        (make() if make.func is TextClassifier else make(batch_size=1)).fit(
            ["", "soup", "goal", "goal soup"], [0, 0, 1, 1], validation=(["x"], [0])
        )


def test_class_with_one_example_trains(make):
    texts, labels = [*TEXTS, "Violin cello flute."], [*LABELS, "music"]
    own = {} if make.func is TextClassifier else {"validation_fraction": 0.5, "patience": None}
    classifier = make(class_weight="balanced", **own)
    classifier.fit(texts, labels)
    assert classifier.predict(texts[-1:]).tolist() == ["music"]
    assert make().fit(["good", "bad"], [True, False]).predict(["bad"]).tolist() == [False]


def test_class_weights_decide_a_tie(make):
    for favoured in "ab":
        classifier = make(class_weight={favoured: 9})
        classifier.fit(["soup goal"] * 40, ["a", "b"] * 20)
        assert classifier.predict(["soup goal"]).tolist() == [favoured]


def test_validation_texts_teach_no_words(make):
    classifier = make().fit(TEXTS, LABELS, validation=(["Xxzz soup."], ["food"]))
    assert classifier.validation_scores_["num_texts"] == 1
    with pytest.warns(UserWarning, match="1 of 1 texts"):
        classifier.predict(["xxzz"])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (["a", "b", "c"], [0, 1], "3 texts but 2 labels"),
        (["a", "b", "c"], ["x", None, "y"], r"y\[1\] is None: the label is missing"),
        (["a", "b", "c"], np.array([0, 1, np.nan]), r"y\[2\] is nan: the label is missing"),
        (["a", "b"], pd.Series(["x", pd.NA], dtype="string"), r"y\[1\] .* missing"),
        (["a", "b"], ["x", " "], r"y\[1\] .* missing"),
        (["a", "b"], ["x", 1], r"y\[1\] is 1: .* another type"),
        (["a", "b"], [0.5, 1.0], "continuous"),
        (["a", "b"], ["x", ["y", "z"]], "a list of them for every text"),
        (["a", "b"], ["x", "x"], "only one class, 'x'"),
        ([], [], "no class"),
        (["", " "], [0, 1], "All 2 training texts are empty"),
        ("ab", [0, 1], r"X is one str.*pass \[text\]"),
        (["a", None], [0, 1], r"X\[1\] is None"),
        (pd.DataFrame({"p": ["a", "b"], "q": ["c", "d"]}), [0, 1], r"shape \(2, 2\)"),
    ],
)
def test_bad_data_is_named(make, X, y, message):
    with pytest.raises(ValueError, match=message):
        make().fit(X, y)


@pytest.mark.parametrize(
    "setting",
    [
        {"epochs": 0},
        {"dropout": 1.0},
        {"schedule": "cosine"},
        {"device": "abacus"},
        {"class_weight": {"pasta": 1}},
        {"validation_fraction": 1.5},
        {"random_state": -1},
    ],
    ids=lambda setting: next(iter(setting)),
)
@graphs_only
def test_bad_settings_are_named(make, setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))}="):
        make(**setting).fit(TEXTS, LABELS)


@graphs_only
def test_failed_fit_leaves_the_earlier_model(make):
    classifier = make().fit(TEXTS, LABELS).set_params(learning_rate=1e30)
    with pytest.raises(FloatingPointError, match=r"epoch \d"):
        classifier.fit(TEXTS, [label.upper() for label in LABELS])
    assert classifier.predict(NEW_TEXTS).tolist() == NEW_LABELS


@graphs_only
def test_changing_settings_after_fit_does_not_change_what_is_saved(make, tmp_path):
    classifier = make().fit(TEXTS, LABELS)
    expected = classifier.predict_proba(NEW_TEXTS)
    classifier.set_params(stop_words=["soup"], embedding_dim=3).save(tmp_path)
    assert np.array_equal(load(tmp_path).predict_proba(NEW_TEXTS), expected)


@pytest.mark.parametrize("name", ["paper", "reference"])
@graphs_only
def test_presets_list_every_setting(make, name):
    inputs = {"vectors", "language", "tokenizer", "hyperedges", "device", "random_state", "verbose"}
    inputs |= {"pool", "encoder", "encoder_prompt"}
    assert (
        set(presets.SETTINGS["hypergat" if make.func is HyperGATClassifier else "simplestc"][name])
        == set(inspect.signature(make.func).parameters) - inputs
    )
    assert make.func.from_preset(name, epochs=3).epochs == 3
    with pytest.raises(ValueError, match="preset='best' is unknown"):
        make.func.from_preset("best")

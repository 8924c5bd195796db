"""What a user can set, and what a fit promises whichever scorers it has."""

import inspect
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy.special import softmax

from pyg_stc import HyperGATClassifier, SimpleSTCClassifier, TextClassifier, load
from pyg_stc.classifiers._fit.calibration import Calibration
from pyg_stc.classifiers._scorers.corpus.simplestc import SimpleSTCScorer
from pyg_stc.classifiers._scorers.per_text.hypergat import HyperGATScorer
from pyg_stc.classifiers._scorers.table import GRAPH_MODELS
from pyg_stc.classifiers._settings import values
from pyg_stc.classifiers._training import checkpoints
from pyg_stc.classifiers._training.loop import Trainer
from tests.corpus import make_corpus, theme_vectors

TEXTS, LABELS = make_corpus(60)
NEW = make_corpus(30, seed=1)
QUICK = {"embedding_dim": 8, "epochs": 4}
ONE_FOLD = {"min_held_out": 9}


@pytest.mark.parametrize(
    ("classifier", "scorer"),
    [(HyperGATClassifier, HyperGATScorer()), (SimpleSTCClassifier, SimpleSTCScorer())],
)
def test_a_scorer_has_its_classifiers_arguments_and_defaults(classifier, scorer):
    shared = [*inspect.signature(TextClassifier).parameters, "validation_fraction", "calibrate"]
    own = {name: value for name, value in classifier().get_params().items() if name not in shared}
    assert own.items() <= values(scorer).items()
    (planned,) = classifier()._recipe().graphs
    assert (type(planned), values(planned)) == (type(scorer), values(scorer))


def test_the_linear_model_alone(tmp_path):
    TextClassifier(model="linear").fit(TEXTS, LABELS).save(tmp_path)
    classifier = load(tmp_path)
    assert (classifier.score(*NEW), classifier.estimator_, classifier.history_) == (1, None, [])
    logits = classifier.weights_["linear"] * classifier.transform(NEW[0])
    np.testing.assert_allclose(classifier.predict_proba(NEW[0]), softmax(logits, 1), atol=1e-5)


def test_settings_reach_their_parts_and_the_graph_saves_alone(tmp_path):
    graph, recipe = {"heads": 4, **QUICK}, {"num_folds": 2, "linear__features": ("words",)}
    TextClassifier(graph_params=graph, recipe_params=recipe).fit(TEXTS, LABELS).save(tmp_path / "a")
    classifier = load(tmp_path / "a")
    assert (classifier.graph_params, classifier.recipe_params) == (graph, recipe)
    assert classifier.estimator_.model_.convs[0].heads == 4
    assert list(classifier.fitted_.ensemble.scorers["linear"].tfidf.keys) == ["words"]
    classifier.estimator_.save(tmp_path / "b")
    alone = load(tmp_path / "b")
    assert (type(alone), alone.heads) == (HyperGATClassifier, 4)
    assert np.array_equal(alone.predict_proba(TEXTS), classifier.estimator_.predict_proba(TEXTS))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"graph_params": {"head": 2}}, r"\['head'\].*HyperGAT or SimpleSTC"),
        ({"graph_params": {"heads": 2}, "model": "simplestc"}, "settings of SimpleSTC"),
        ({"graph_params": {"heads": 2}, "model": "linear"}, "no graph"),
        ({"graph_params": {"heads": 0}}, "heads=0"),
        ({"graph_params": "heads=2"}, "Pass a dict"),
        ({"recipe_params": {"folds": 2}}, "'folds', which is no setting"),
        ({"recipe_params": {"num_folds": 1}}, "num_folds=1"),
        ({"recipe_params": {"linear__passes": "x"}}, "passes='x'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        TextClassifier(**settings).fit(TEXTS, LABELS)


def test_one_line_of_the_table_adds_a_model(monkeypatch, tmp_path):
    @dataclass(kw_only=True, eq=False)
    class Windows(HyperGATScorer):
        kind, title = "windows", "Windows"
        window: int = 3

    monkeypatch.setitem(GRAPH_MODELS, "windows", Windows)
    fitted = TextClassifier(model="windows", graph_params=QUICK).fit(TEXTS, LABELS)
    fitted.save(tmp_path)
    classifier = load(tmp_path)
    assert (classifier.reason_.startswith("Chose Windows"), classifier.builder_.window) == (True, 3)
    assert np.array_equal(classifier.predict_proba(NEW[0]), fitted.predict_proba(NEW[0]))
    why = classifier.explain(NEW[0][0])
    total = sum(word.contribution for word in why.words) + sum(why.others.values())
    assert total == pytest.approx(why.margin, abs=1e-3)


def test_calibration_sees_the_scores_that_prediction_does(monkeypatch):
    seen, fit = [], Calibration.fit
    monkeypatch.setattr(Calibration, "fit", lambda *a: seen.append(a[0]) or fit(*a))
    held = (["cheeese", "soup", "rockett"], ["food", "food", "space"])
    TextClassifier(model="simplestc", graph_params=QUICK).fit(TEXTS, LABELS, validation=held)
    mixed = [scores for scores in seen if len(scores) == 2]
    assert mixed
    assert all(scores[0].any(1).tolist() == [False, True, False] for scores in mixed)


def test_a_text_is_tokenized_once_and_a_refit_learns_the_held_out_words():
    calls = Counter()
    texts = [f"{text.replace('.', '')} only{row}" for row, text in enumerate(TEXTS)]
    classifier = TextClassifier(
        model="hypergat",
        graph_params=QUICK,
        recipe_params=ONE_FOLD,
        tokenizer=lambda text: calls.update([text]) or text.split(),
    ).fit(texts, LABELS)
    assert {calls[text] for text in texts} == {2}  # by sentences for the graph, and whole
    assert {f"only{row}" for row in range(60)} <= set(classifier.estimator_.builder_.words_)


def test_a_refit_starts_from_the_folds_weights(monkeypatch):
    firsts, run = [], Trainer.train

    def spy(trainer):
        firsts.append(trainer.model.classifier.weight.clone())
        run(trainer)
        firsts.append(trainer.model.classifier.weight.clone())

    monkeypatch.setattr(Trainer, "train", spy)
    classifier = TextClassifier(model="hypergat", graph_params=QUICK, recipe_params=ONE_FOLD)
    assert classifier.fit(TEXTS, LABELS).score(*NEW) == 1
    assert (firsts[1].equal(firsts[2]), firsts[0].equal(firsts[1])) == (True, False)


def test_a_second_thread_changes_nothing():
    before, results = torch.get_num_threads(), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        classifier = TextClassifier(model="hypergat", graph_params=QUICK).fit(TEXTS, LABELS)
        results.append(classifier.predict_proba(TEXTS * 20))
        assert torch.get_num_threads() == threads
    torch.set_num_threads(before)
    np.testing.assert_allclose(*results, atol=1e-6)


@pytest.mark.parametrize(
    "change",
    [{"vectors": theme_vectors(13)}, {"pool": iter(TEXTS[1:])}, {"tokenizer": str.splitlines}],
    ids=lambda change: next(iter(change)),
)
def test_resume_refuses_other_resources(change, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEAST_SECONDS", 0)
    given = {"vectors": theme_vectors(), "pool": TEXTS, "tokenizer": str.split, **QUICK}
    for resume in (False, True):
        SimpleSTCClassifier(**given).fit(
            TEXTS, LABELS, checkpoints=tmp_path, resume=resume, keep_checkpoints=True
        )
    with pytest.raises(ValueError, match="from other data"):
        SimpleSTCClassifier(**given | change).fit(TEXTS, LABELS, checkpoints=tmp_path, resume=True)

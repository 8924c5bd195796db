import random
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

from pyg_stc import HyperGATClassifier, SimpleSTCClassifier, TextClassifier
from pyg_stc.classifiers._fit import pseudo_labels, selection
from pyg_stc.classifiers._fit.recipe import Recipe, text_recipe
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.progress import Reporter
from pyg_stc.classifiers._training.run import Run
from pyg_stc.datasets.splits import fold_splits
from pyg_stc.text.texts import Texts
from tests.corpus import make_corpus, make_mixed_corpus

TEXTS, LABELS = make_corpus(60)


def linear_of(classifier):
    return classifier.fitted_.ensemble.scorers["linear"]


@pytest.fixture(scope="module")
def fitted():
    return TextClassifier().fit(TEXTS, LABELS)


def test_few_labels_are_cross_validated_and_then_all_trained_on(fitted):
    assert isinstance(fitted.estimator_, SimpleSTCClassifier)
    assert fitted.reason_.startswith("Chose SimpleSTC, as the texts are short and the labels few")
    assert fitted.validation_scores_["num_texts"] == 57  # each class keeps one text in every fold
    assert len(fitted.estimator_.model_.features) == 60


def test_the_reason_gives_scores_only_of_enough_texts():
    for count, shown in ((30, True), (29, False)):
        _, reason = selection.choose({"A": np.full(count, 0.25), "B": np.ones(count)}, "so", 2.0)
        assert ("0.250 with A and 1.000 with B" in reason) is shown


def test_probabilities_mix_the_two_paths(fitted):
    new, weights = make_corpus(5, seed=1)[0], fitted.weights_
    linear = linear_of(fitted)
    x = linear.tfidf.transform(Texts.of(new), linear.scorer.lead_weight).toarray()
    logits = weights["linear"] * (x @ linear.weight + linear.bias)
    graph = fitted.estimator_.model_.network.classifier
    logits += weights["graph"] * (fitted.transform(new) @ graph.weight.data.numpy().T)
    logits += weights["graph"] * graph.bias.data.numpy()
    np.testing.assert_allclose(fitted.predict_proba(new), softmax(logits, axis=1), atol=1e-5)


def test_character_ngrams_read_misspelt_words(fitted):
    assert fitted.predict(["cheeese noodels", "rockett galaxi"]).tolist() == ["food", "space"]


@pytest.mark.parametrize(
    ("size", "repeats", "models"),
    [
        (60, 1, ["simplestc", "hypergat"]),
        (60, 10, ["hypergat", "simplestc"]),
        (600, 1, ["hypergat", "simplestc"]),
        (600, 10, ["hypergat"]),
        (6000, 1, ["hypergat"]),
    ],
)
def test_shortlist_follows_length_and_labels(size, repeats, models):
    texts, labels = make_corpus(size)
    data = TrainingData.of([f"{text} " * repeats for text in texts], labels)
    recipe = text_recipe(TextClassifier().get_params())
    recipe, _ = selection.list_candidates(data, recipe, Run(torch.device("cpu"), Reporter(False)))
    assert [graph.kind for graph in recipe.graphs] == models


def test_the_favourite_loses_only_clearly():
    losses = np.random.default_rng(0).random((2, 100))
    for lead, chosen in ((0.0, "hypergat"), (0.3, "simplestc")):
        trial = {"hypergat": losses[0] + lead, "simplestc": losses[1]}
        assert selection.choose(trial, "of this", 2)[0] == chosen


def test_folds_keep_copies_together_and_every_class_in_training():
    texts, y = [*TEXTS, TEXTS[7].upper(), "violin"], np.array([*LABELS, LABELS[7], "music"])
    splits = fold_splits(texts, y, 4, seed=0)
    held = np.concatenate([held for _, held in splits])
    assert len(held) == len(set(held)) >= 57
    for kept, held in splits:
        assert sorted([*kept, *held]) == list(range(62))
        assert set(y[kept]) == set(y)
        assert (7 in held) == (60 in held)


def test_unlabelled_texts_join_the_text_graph_and_carry_labels_along_it():
    labelled = ["soup", "goal"]
    forms = "{} {}", "{1} {0}", "{0} {0} {0} the {1} {1} {1}"
    bridges = [form.format(*two) for two in (("soup", "oven"), ("goal", "medal")) for form in forms]
    settings = {"pool": ["soup", "oven", "goal", "medal"], "center": False}
    classifier = SimpleSTCClassifier(**settings).fit(labelled, [0, 1], unlabeled=bridges)
    assert len(classifier.model_.features) == 8
    assert classifier.predict_proba(["oven", "medal"]).diagonal().min() > 0.6
    capped = SimpleSTCClassifier(max_unlabeled=2).fit(labelled, [0, 1], unlabeled=bridges)
    assert len(capped.model_.features) == 4


NEW_WORDS = {"food": "kiwi", "space": "vvyx", "sport": "judo"}


def with_new_words(size):
    """Unlabelled texts, each with a word that no labelled text has."""
    return [
        f"{text[:-1]} {NEW_WORDS[y]}" for text, y in zip(*make_corpus(size, seed=2), strict=True)
    ]


@pytest.mark.parametrize("validation", [None, make_corpus(12, seed=3)])
def test_the_linear_path_learns_words_from_pseudo_labels(validation):
    classifier = TextClassifier(model="simplestc")
    classifier.fit(TEXTS[:18], LABELS[:18], validation=validation, unlabeled=with_new_words(90))
    assert "learned from pseudo-labels" in classifier.reason_
    scores, is_unknown = linear_of(classifier).scores(Texts.of(NEW_WORDS.values()))
    assert not is_unknown.any()
    assert classifier.classes_[scores.argmax(1)].tolist() == list(NEW_WORDS)


def test_pseudo_labels_that_do_clearly_worse_are_dropped(monkeypatch):
    labelled = pseudo_labels.Teacher.labelled

    def mislabelled(*arguments):
        data = labelled(*arguments)
        return replace(data, targets=(data.targets + 1) % 3)

    monkeypatch.setattr(pseudo_labels.Teacher, "labelled", mislabelled)
    classifier = TextClassifier(model="simplestc")
    classifier.fit(TEXTS[:18], LABELS[:18], unlabeled=with_new_words(90))
    assert "pseudo-labels" not in classifier.reason_
    assert linear_of(classifier).scores(Texts.of(["vvyx"])).is_empty.all()


@pytest.mark.parametrize(
    ("corpus", "num_unlabeled", "expected"),
    [
        (make_corpus(60), 180, True),
        (make_corpus(60), 179, False),
        (make_corpus(300), 900, False),
        (make_mixed_corpus(60), 180, False),
    ],
)
def test_self_training_needs_few_single_labels_and_many_texts(corpus, num_unlabeled, expected):
    data = TrainingData.of(*corpus, None, with_new_words(num_unlabeled))
    assert pseudo_labels.are_wanted(data, Recipe(prototypes=False)) is expected


def test_an_id_column_is_refused():
    with pytest.raises(ValueError, match=r"60 different labels.*looks like an ID"):
        TextClassifier().fit(TEXTS, [f"T-{1000 + row}" for row in range(60)])


WORDS = {
    "chinese": (["上海", "明天", "事故"], ["海上", "天明", "故事"], ""),
    "thai": (["กาม", "นอก", "รัก"], ["มาก", "กอน", "กัร"], ""),
    "hindi": (["किला", "दिन", "मिला"], ["कली", "दान", "मेला"], " "),
}


@pytest.mark.parametrize("language", WORDS)
@pytest.mark.parametrize("kind", [HyperGATClassifier, SimpleSTCClassifier])
def test_classes_that_differ_only_in_the_order_or_marks_of_their_letters(kind, language):
    *words, space = WORDS[language]
    rng = random.Random(0)
    texts = [space.join(rng.choices(words[row % 2], k=4)) for row in range(80)]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        classifier = kind(language=language).fit(texts[:60], [0, 1] * 30)
    assert classifier.score(texts[60:], [0, 1] * 10) == 1


@pytest.mark.parametrize(
    ("texts", "guess"),
    [
        (["Das ist nicht mein Hund", "Wir haben keine Zeit und kein Geld"], "look like German"),
        (["இது ஒரு நல்ல படம்", "மோசமான கதை"], "mostly in another script"),
    ],
)
def test_english_rules_are_not_applied_silently(texts, guess):
    with pytest.warns(UserWarning, match=f"{guess}.*language="):
        SimpleSTCClassifier(epochs=1).fit(texts, [0, 1])


@pytest.mark.parametrize(("pool", "heavier"), [(None, "linear"), (TEXTS * 10, "graph")])
def test_with_nothing_held_out_the_better_informed_path_weighs_more(pool, heavier):
    one_each = dict(zip(LABELS, TEXTS, strict=True))
    weights = TextClassifier(pool=pool).fit([*one_each.values()], [*one_each]).weights_
    assert max(weights, key=weights.get) == heavier

"""From class names, or from the few labels that `suggest` asks for."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pyg_stc import HyperGATClassifier, TextClassifier, load, suggest
from pyg_stc.classifiers._scorers.prototypes.smoothing import NeighborGraph, SmoothingSettings
from pyg_stc.text.texts import Texts
from tests.corpus import THEMES, make_corpus, theme_vectors
from tests.encoders import save_encoder

TEXTS, LABELS = make_corpus(240)
NEW = make_corpus(30, seed=1)
DESCRIPTIONS = {"food": "soup bread", "space": ["rocket", "a comet"], "sport": "tennis goal"}
VECTORS = theme_vectors()


@pytest.fixture(scope="module")
def named():
    return TextClassifier(vectors=VECTORS).fit([], [], unlabeled=TEXTS, descriptions=DESCRIPTIONS)


def test_smoothing_equals_its_dense_formula():
    x = torch.randn(40, 5, dtype=torch.float64)
    expected = F.normalize(x)
    cosine = (expected @ expected.t()).fill_diagonal_(-1)
    nearest = (cosine >= cosine.topk(4).values[:, -1:]) & (cosine > 0)
    adjacency = (nearest | nearest.t()) * cosine**3
    for _ in range(3):
        expected = 0.2 * expected + 0.8 * adjacency @ expected / adjacency.sum(1, keepdim=True)
    graph = NeighborGraph.of(x, SmoothingSettings(neighbors=4))
    torch.testing.assert_close(graph.smooth(x, 4 * 2**4), F.normalize(expected))


def test_descriptions_alone_teach_an_inductive_model_that_round_trips(named, tmp_path):
    named.save(tmp_path)
    loaded = load(tmp_path)
    alone = np.concatenate([loaded.predict_proba([text]) for text in NEW[0]])
    np.testing.assert_allclose(alone, named.predict_proba(NEW[0]), atol=1e-5)
    assert (loaded.score(*NEW), loaded.estimator_.score(*NEW)) == (1, 1)
    why = loaded.explain("Cheese and salad today.")
    parts = sum(word.contribution for word in why.words) + sum(why.others.values())
    assert (why.label, parts) == ("food", pytest.approx(why.margin, abs=1e-4))
    assert (named.validation_scores_, named.history_) == (None, [])


def test_a_new_text_takes_its_neighbours_smoothed_vectors(named):
    graph = named.fitted_.ensemble.scorers["graph"].graph
    new = torch.from_numpy(graph.features(Texts.of(NEW[0][:1])))[0]
    cosine, rows = torch.cosine_similarity(graph.x, new[None]).topk(10)
    expected = F.normalize(cosine**3 @ graph.smoothed[rows] + 0.3 * new, dim=0)
    np.testing.assert_allclose(named.transform(NEW[0][:1])[0], expected, atol=1e-5)


@pytest.mark.parametrize("unlabeled", [TEXTS, None])
def test_a_class_may_have_a_name_or_labels(unlabeled):
    classifier = TextClassifier(vectors=VECTORS).fit(
        TEXTS[:6:3], LABELS[:6:3], unlabeled=unlabeled, descriptions=["lunar_probe", "tennis"]
    )
    found = classifier.predict(["oven soup", "orbit galaxy", "league medal"]).tolist()
    assert found == ["food", "lunar_probe", "tennis"]


def test_it_works_with_an_encoder(tmp_path):
    encoder, descriptions = save_encoder(tmp_path), {LABELS[k]: TEXTS[k:60:3] for k in range(3)}
    classifier = TextClassifier(encoder=encoder)
    assert classifier.fit([], [], unlabeled=TEXTS, descriptions=descriptions).score(*NEW) > 0.8
    assert len(set(suggest(TEXTS, 6, classifier=classifier))) == 6


def test_a_setting_that_was_removed_says_so():
    with pytest.raises(ValueError, match=r"'smoothing__ridge'.*were removed.*leave them out"):
        TextClassifier(recipe_params={"smoothing__ridge": 5}).fit(TEXTS, LABELS)


@pytest.mark.parametrize(
    ("classifier", "descriptions", "message"),
    [
        (TextClassifier(), DESCRIPTIONS, "Supply an encoder.* or word vectors"),
        (TextClassifier(vectors=VECTORS), ["soup"], "only one class"),
        (TextClassifier(vectors=VECTORS), "soup,goal", "Pass a list of class names"),
        (TextClassifier(vectors=VECTORS), {0: "soup", 1: ""}, "class 1 has no description"),
        (TextClassifier(vectors=VECTORS), ["soup", "zzz"], "describes the class 'zzz'"),
        (TextClassifier(vectors=VECTORS, model="linear"), DESCRIPTIONS, "leave out model="),
        (HyperGATClassifier(vectors=VECTORS), DESCRIPTIONS, "Use TextClassifier"),
    ],
)
def test_what_is_missing_is_named(classifier, descriptions, message):
    with pytest.raises(ValueError, match=message):
        classifier.fit([], [], unlabeled=TEXTS, descriptions=descriptions)


def test_one_suggestion_a_class_finds_every_class():
    rows = suggest(TEXTS, 3, vectors=VECTORS)
    texts, labels = ([column[row] for row in rows] for column in (TEXTS, LABELS))
    classifier = TextClassifier(vectors=VECTORS).fit(texts, labels, unlabeled=TEXTS)
    assert (sorted(labels), classifier.score(*NEW)) == (sorted(THEMES), 1)


def test_the_next_round_goes_to_the_class_without_a_label():
    known = [row for row in range(3) if LABELS[row] != "sport"]
    classifier = TextClassifier(model="linear").fit(
        [TEXTS[row] for row in known], [LABELS[row] for row in known]
    )
    (row,) = suggest(TEXTS, 1, vectors=VECTORS, classifier=classifier)
    assert LABELS[row] == "sport"


def test_copies_blanks_and_labelled_texts_are_skipped():
    texts = ["soup", " SOUP", "", "goal", "orbit", "orbit"]
    with pytest.warns(UserWarning, match="Only 2 distinct"):
        assert suggest(texts, 5, vectors=VECTORS, labelled=["Goal"]).tolist() == [0, 4]
    rows = suggest(TEXTS[:20] * 3, 14, vectors=VECTORS, labelled=TEXTS[:5]).tolist()
    assert (len(set(rows)), set(rows) <= set(range(5, 20))) == (14, True)


def test_without_vectors_suggest_says_what_to_supply():
    with pytest.warns(UserWarning, match="Supply encoder="):
        assert len(set(suggest(list("abcdef"), 4))) == 4

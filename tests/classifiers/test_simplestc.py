import shutil

import numpy as np
import pytest
import torch

from pyg_stc import SimpleSTCClassifier, load
from pyg_stc.graphs import WordGraphBuilder
from pyg_stc.models import SimpleSTC
from tests.corpus import make_corpus, theme_vectors

TEXTS, LABELS = make_corpus(60)
POOL, (NEW_TEXTS, NEW_LABELS) = make_corpus(300, seed=2)[0], make_corpus(60, seed=1)


@pytest.mark.parametrize("preset", ["paper", "reference"])
def test_presets_learn(preset):
    classifier = SimpleSTCClassifier.from_preset(preset, pool=POOL, epochs=100)
    classifier.fit(TEXTS, LABELS, validation=make_corpus(30, seed=3))
    assert classifier.score(NEW_TEXTS, NEW_LABELS) > 0.9


def test_every_form_of_pool_gives_one_model_that_outlives_it(tmp_path):
    (tmp_path / "pool").mkdir()
    (tmp_path / "pool" / "texts.txt").write_text("\n".join(POOL))
    graph = WordGraphBuilder().build(POOL)
    graph.save(tmp_path / "pool" / "graph")
    results = []
    for pool in (POOL, graph, tmp_path / "pool" / "texts.txt", str(tmp_path / "pool" / "graph")):
        classifier = SimpleSTCClassifier(pool=pool, epochs=5).fit(TEXTS, LABELS)
        results.append(classifier.predict_proba(NEW_TEXTS))
    classifier.save(tmp_path / "model")
    shutil.rmtree(tmp_path / "pool")
    assert all(
        np.array_equal(load(tmp_path / "model").predict_proba(NEW_TEXTS), r) for r in results
    )


def test_folded_table_predicts_what_the_full_model_did(monkeypatch):
    seen, forward = [], SimpleSTC.forward
    monkeypatch.setattr(SimpleSTC, "forward", lambda *a: seen.append(forward(*a)) or seen[-1])
    classifier = SimpleSTCClassifier(pool=POOL, vectors=theme_vectors(), epochs=3, calibrate=False)
    classifier.fit(TEXTS, LABELS, validation=(NEW_TEXTS, NEW_LABELS))
    expected = torch.softmax(seen[-1], 1)
    np.testing.assert_allclose(classifier.predict_proba(NEW_TEXTS), expected, atol=1e-5)


def test_words_outside_the_pool_count_by_their_vectors(capsys):
    texts, labels = ["soup bread", "rocket orbit", "goal medal violin"], ["food", "space", "sport"]
    classifier = SimpleSTCClassifier(pool=["soup orbit"], vectors=theme_vectors(), verbose=True)
    classifier.fit(texts, labels)
    assert classifier.predict(["cheese", "comet", "tennis"]).tolist() == labels
    assert classifier.coverage_ == {"words": 7, "pool": 2, "vectors": 6}
    assert "7 words. The pool covers 2 (29%). The vectors cover 6 (86%)" in capsys.readouterr().err


def test_unlabeled_texts_join_the_pool():
    classifier = SimpleSTCClassifier().fit(["soup", "goal"], ["food", "sport"], unlabeled=POOL)
    assert classifier.predict(["cheese", "tennis"]).tolist() == ["food", "sport"]
    classifier.set_params(pool=WordGraphBuilder().build(["soup goal"]))
    assert len(classifier.fit(["soup", "goal"], [0, 1], unlabeled=POOL).vocabulary_) == 2


def test_text_with_no_neighbour_is_classified_by_its_own_words():
    classifier = SimpleSTCClassifier(threshold=0.999).fit(TEXTS, LABELS)
    assert classifier.predict(["soup", "comet"]).tolist() == ["food", "space"]


def test_bad_pools_are_named():
    with pytest.raises(ValueError, match="The pool is empty"):
        SimpleSTCClassifier(pool=[]).fit(TEXTS, LABELS)
    foreign = ["der Hund schläft", "die Katze auch"]
    with pytest.raises(ValueError, match="pool and the training texts share almost no words"):
        SimpleSTCClassifier(pool=foreign).fit(TEXTS, LABELS)
    with pytest.warns(UserWarning, match="pool and the training texts share almost no words"):
        SimpleSTCClassifier(pool=foreign, vectors=theme_vectors(), epochs=1).fit(TEXTS, LABELS)


def test_the_printed_model_points_to_the_released_one():
    with pytest.warns(UserWarning, match=r"points below .* equation 5.*'reference'") as found:
        SimpleSTCClassifier.from_preset("paper"), SimpleSTCClassifier.from_preset("reference")
    assert len(found) == 1

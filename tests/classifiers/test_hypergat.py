import numpy as np
import pytest

from pyg_stc import HyperGATClassifier, load
from pyg_stc.ops.cpu import launch
from tests.corpus import make_corpus, theme_vectors

TEXTS, LABELS = make_corpus(90)


@pytest.mark.parametrize("preset", [None, "paper", "reference"])
def test_defaults_and_presets_learn(preset):
    classifier = HyperGATClassifier.from_preset(preset) if preset else HyperGATClassifier()
    assert classifier.fit(TEXTS, LABELS).score(*make_corpus(60, seed=1)) > 0.9
    assert len(classifier.builder_.topics_) == (3 if preset else 10)


def test_default_fit_runs_the_numba_kernels(monkeypatch):
    def spy(name, kernel):
        return lambda *args: called.add(name) or kernel(*args)

    called, names = set(), {"attend", "attend_backward", "spmm"}
    for name in (*names, "softmax"):  # the prior does not take the first hop off attend
        monkeypatch.setattr(launch, name, spy(name, getattr(launch, name)))
    HyperGATClassifier(epochs=1, device="cpu").fit(TEXTS, LABELS)
    assert called == names


def test_embeddings_start_from_the_vectors():
    vectors = theme_vectors()
    classifier = HyperGATClassifier(
        vectors=vectors, standardize_vectors=False, learning_rate=0, epochs=1
    ).fit(TEXTS, LABELS)
    row = classifier.model_.embedding.weight[classifier.builder_.words_.index("chees")]
    np.testing.assert_allclose(row.numpy(force=True), vectors["cheese"], rtol=1e-6)
    with pytest.raises(ValueError, match="vectors cover none of the 2 words"):
        classifier.fit(["gut", "schlecht"], [0, 1])


def test_unlabeled_texts_join_the_vocabulary():
    classifier = HyperGATClassifier(epochs=1).fit(TEXTS, LABELS, unlabeled=["violin"])
    assert "violin" in classifier.builder_.words_


def first_words(text):
    return [text.split()[:3]]


def test_own_hyperedges_must_be_passed_to_load(tmp_path):
    classifier = HyperGATClassifier(hyperedges=first_words, window=3, epochs=1).fit(TEXTS, LABELS)
    classifier.save(tmp_path)
    with pytest.raises(ValueError, match=r"first_words.*load\(folder, hyperedges="):
        load(tmp_path)
    again = load(tmp_path, hyperedges=first_words)
    assert np.array_equal(again.predict_proba(TEXTS), classifier.predict_proba(TEXTS))


@pytest.mark.parametrize(("verbose", "lines"), [(None, 0), (True, 3)])
def test_progress_goes_to_standard_error(capsys, verbose, lines):
    HyperGATClassifier(epochs=2, verbose=verbose).fit(TEXTS, LABELS)
    output = capsys.readouterr()
    assert (output.out, len(output.err.splitlines())) == ("", lines)

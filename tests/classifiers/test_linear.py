import numpy as np
import pytest
from scipy.sparse import random as random_matrix
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from pyg_stc.classifiers._scorers.linear import svm
from pyg_stc.text import tokenize
from pyg_stc.text.rules import TextRules
from pyg_stc.text.texts import Texts
from pyg_stc.text.tfidf import NgramTfidf, first_sentence
from tests.corpus import make_corpus


def test_each_class_is_liblinears_svm_on_its_own_scaled_features(monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 1e-5)
    rng = np.random.default_rng(0)
    x = random_matrix(60, 25, 0.3, "csr", np.float32, rng)
    member, cost = rng.random((60, 3)) < 0.4, rng.uniform(0.5, 2, 60).astype(np.float32)
    variance = rng.uniform(0.2, 3, (25, 3)).astype(np.float32)
    dual = np.zeros((60, 3), np.float32)
    svm.fit_svms(x, member, variance, cost, dual, passes=1, seed=0)  # the next starts from there
    weight, bias = svm.fit_svms(x, member, variance, cost, dual, passes=300, seed=0)
    for label, scale in enumerate(np.sqrt(variance).T):
        theirs = LinearSVC(tol=1e-8).fit(x.toarray() * scale, member[:, label], cost)
        np.testing.assert_allclose(weight[:, label], theirs.coef_[0] * scale, atol=2e-3)
        assert bias[label] == pytest.approx(theirs.intercept_[0], abs=2e-3)


def test_class_ratios_are_naive_bayes_log_counts():
    x = random_matrix(30, 8, 0.4, "csr", np.float32, np.random.default_rng(0))
    member = np.arange(30)[:, None] % 3 == np.arange(3)
    p, q = (1 + (x.toarray() > 0)[rows].sum(0) for rows in (member[:, 1], ~member[:, 1]))
    expected = np.abs(np.log((p / p.sum()) / (q / q.sum())))
    np.testing.assert_allclose(svm.class_ratios(x, member)[:, 1], expected, atol=1e-5)


def character_grams(text):
    chunks = [f" {chunk} " for chunk in text.lower().split()]
    return [c[i : i + n] for c in chunks for n in range(2, 6) for i in range(len(c) - n + 1)]


def test_features_give_the_inner_products_of_scikit_learns():
    texts, new = make_corpus(20)[0], ["Unseen rockets, the the goal again!", "", "soup", "a b"]
    ours = NgramTfidf.fit(Texts.of(texts), TextRules(), 10**6).transform(
        Texts.of(texts + new), lead_weight=0
    )

    def pairs(text):
        return list(zip(tokenize(text), tokenize(text)[1:], strict=False))

    expected = 0
    for analyzer, share in ((tokenize, 4 / 9), (pairs, 1 / 9), (character_grams, 4 / 9)):
        x = TfidfVectorizer(analyzer=analyzer, sublinear_tf=True).fit(texts).transform(texts + new)
        expected += share * (x @ x.T).toarray()
    np.testing.assert_allclose((ours @ ours.T).toarray(), expected, atol=1e-5)


def test_lead_words_weigh_more():
    tfidf = NgramTfidf.fit(Texts.of(["Soup. Goal"]), TextRules(), 100)
    words = tfidf.transform(Texts.of(["Soup. Goal"]), lead_weight=2)[:, :2].toarray()[0]
    assert words.max() / words.min() == pytest.approx(3)
    assert [first_sentence(t, TextRules()) for t in ("Title\n\nBody.", "One. ")] == ["Title", ""]


def test_the_commonest_features_are_kept_within_the_bound():
    texts = make_corpus(50)[0]
    whole, cut = (NgramTfidf.fit(Texts.of(texts), TextRules(), most) for most in (10**6, 200))
    assert 100 < len(cut) <= 200
    idfs = [np.sort(np.concatenate(list(tfidf.idf.values()))) for tfidf in (whole, cut)]
    assert np.array_equal(idfs[0][: len(cut)], idfs[1])

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer

from pyg_stc.graphs import TextGraphBuilder, WordGraphBuilder
from pyg_stc.text import tokenize
from tests.corpus import THEMES, make_corpus, theme_vectors
from tests.dense import edge_matrix

POOL, TEXTS = make_corpus(60)[0], [*make_corpus(9, seed=1)[0], "", "violin"]
WORDS, IN_TEXT = ("word", "cooccurs", "word"), ("word", "in", "text")


@pytest.mark.parametrize(("idf", "norm"), [("pool", "l1"), ("texts", "l2"), ("pool", None)])
def test_edges_are_scikit_learns_tfidf(idf, norm):
    graph = WordGraphBuilder().build(POOL)
    data = TextGraphBuilder(graph, idf=idf, norm=norm).fit(TEXTS).transform(TEXTS)
    oracle = TfidfVectorizer(analyzer=tokenize, vocabulary=graph.words, norm=norm)
    expected = oracle.fit(POOL if idf == "pool" else TEXTS).transform(TEXTS).toarray()
    assert data.validate()
    assert data[WORDS].edge_index is graph.edge_index
    np.testing.assert_allclose(edge_matrix(data, IN_TEXT), expected, rtol=1e-5)


def test_normalised_word_graph():
    graph = WordGraphBuilder().build(POOL)
    raw, scaled = (
        edge_matrix(TextGraphBuilder(graph, normalize_words=on).fit(TEXTS).transform([]), WORDS)
        for on in (False, True)
    )
    degree = raw.sum(1).clamp(min=1e-9)
    torch.testing.assert_close(scaled, raw / torch.outer(degree, degree).sqrt())


def test_extra_words_count_though_the_pool_lacks_them():
    graph, vectors = WordGraphBuilder().build(["soup bread"]), theme_vectors()
    builder = TextGraphBuilder(graph, vectors=vectors, extra_words=True, standardize_vectors=False)
    data = builder.fit(["the soup violin goal"]).transform(["comet"])
    assert builder.words_[: builder.num_words_] == ["bread", "soup", "goal", "the", "violin"]
    assert builder.coverage_ == {"words": 3, "pool": 1, "vectors": 2}
    (word,) = data[IN_TEXT].edge_index[0]
    np.testing.assert_allclose(data["word"].x[word], vectors["comet"])


def test_learned_vectors_put_a_theme_together():
    builder = TextGraphBuilder(WordGraphBuilder().build(make_corpus(600)[0]), pool_vectors=1.0)
    x = builder.fit(TEXTS).transform([])["word"].x
    x = x[[builder.words_.index(word) for words in THEMES.values() for word in words]]
    similarity = (x @ x.T).view(3, 8, 3, 8).mean((1, 3))
    assert similarity.diagonal().min() > 0.5
    assert (similarity - similarity.diagonal().diag()).max() < 0.1

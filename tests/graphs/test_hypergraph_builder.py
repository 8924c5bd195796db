import random
from collections import Counter

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

from pyg_stc.graphs import HypergraphBuilder
from pyg_stc.text import split_sentences, tokenize
from tests.corpus import THEMES, make_corpus


def hyperedges(builder, graph):
    """Each hyperedge as its kind and its sorted words."""
    node, hyperedge = graph.hyperedge_index
    return [
        (
            builder.kinds_[kind],
            sorted(builder.words_[w] for w in graph.x[node[hyperedge == number]]),
        )
        for number, kind in enumerate(graph.hyperedge_type)
    ]


def ends(text):
    return [text.split()[:1] + text.split()[-1:], ["nowhere"], []]


@pytest.mark.parametrize("seed", range(3))
def test_every_kind_matches_a_direct_construction(seed):
    builder = HypergraphBuilder(num_topics=4, topic_words=5, window=3, hyperedges={"ends": ends})
    builder.fit(make_corpus(40, seed)[0])
    texts = [*make_corpus(8, seed + 10)[0], "", "Unknown only.", "soup", "Soup zzz soup. Zzz. Goal"]
    random.Random(seed).shuffle(texts)

    def known(text):
        return [word for word in tokenize(text) if word in builder.words_]

    for text, graph in zip(texts, builder.transform(texts), strict=True):
        words = known(text)
        groups = {
            "sentence": map(known, split_sentences(text)),
            "topic": (set(topic) & set(words) for topic in builder.topics_),
            "window": (words[start : start + 3] for start in range(max(len(words) - 2, 1))),
            "ends": [known(" ".join(ends(text)[0]))],
        }
        expected = [(kind, sorted(set(g))) for kind, found in groups.items() for g in found if g]
        assert hyperedges(builder, graph) == expected
        counts = zip(graph.x.tolist(), graph.word_count.tolist(), strict=True)
        assert {builder.words_[word]: count for word, count in counts} == Counter(words)


def test_flat_batches_equal_pygs():
    texts = ["", *make_corpus(9)[0]]
    graphs, rows = HypergraphBuilder().fit_transform(texts), np.array([7, 0, 2, 2])
    expected = Batch.from_data_list([graphs[row] for row in rows])
    for name, tensor in graphs.collate(rows)._asdict().items():
        assert tensor.equal(expected[name]), name


def test_topics_find_the_themes_and_skip_stop_words():
    builder = HypergraphBuilder(num_topics=5, topic_words=10).fit(make_corpus(600)[0])
    assert len(builder.topics_) == 5
    assert not {"the", "a", "with"} & {word for topic in builder.topics_ for word in topic}
    overlaps = [
        [len({*words} & {*topic}) for words in THEMES.values()] for topic in builder.topics_
    ]
    assert {row.index(max(row)) for row in overlaps if max(row) == sum(row) >= 3} == {0, 1, 2}


@pytest.mark.parametrize("num_topics", [0, 1, 50])
def test_any_number_of_topics(num_topics):
    builder = HypergraphBuilder(num_topics=num_topics).fit(["red fish", "blue fish"])
    assert builder.transform(["fish"])[0].hyperedge_type.tolist() == [0] + [1] * num_topics


def test_vocabulary_rules_and_idf():
    texts = ["The cats ran", "a cat, a dog", "dogs and birds"]
    assert HypergraphBuilder(stop_words=True, stem=True, min_count=2).fit(texts).words_ == [
        "cat",
        "dog",
    ]
    assert HypergraphBuilder(tokenizer=str.split).fit(["A a, a,"]).words_ == ["a,", "A"]
    builder = HypergraphBuilder().fit(texts)
    oracle = TfidfVectorizer(analyzer=tokenize, vocabulary=builder.words_).fit(texts)
    np.testing.assert_allclose(builder.vocabulary_.idf(), oracle.idf_, rtol=1e-6)


def test_no_text_is_truncated():
    text = " ".join(f"w{number}." for number in range(30_000))
    (graph,) = HypergraphBuilder(num_topics=0).fit_transform([text])
    assert graph.num_nodes == graph.num_hyperedges == 30_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_count": 9}, "no word to learn from.*min_count=9"),
        ({"window": 0}, "window=0"),
        ({"sentences": False, "num_topics": 0}, "Every kind of hyperedge is off"),
        ({"hyperedges": str.split}, "gave 'red' for text 0. It must return groups of words"),
        ({"hyperedges": {"topic": ends}}, "as the kind 'topic'"),
        ({"stop_words": "english"}, "stop_words='english' is one string"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        HypergraphBuilder(**settings).fit_transform(["red fish"])


def test_labels_set_on_the_graphs_reach_the_batch():
    graphs = HypergraphBuilder().fit_transform(["red fish", "", "blue fish"])
    for label, graph in enumerate(graphs):
        graph.y = label
    assert next(iter(DataLoader(graphs, batch_size=3))).y.tolist() == [0, 1, 2]


def test_hyperedges_know_which_sentence_window_or_group_they_are():
    builder = HypergraphBuilder(num_topics=0, window=2, hyperedges=lambda text: [["x"], ["c"]])
    graph = builder.fit(["a b c"]).transform(["a b", "Bee! A b! Zed! C!"])[1]
    assert graph.hyperedge_type.tolist() == [0, 0, 1, 1, 2]
    assert graph.hyperedge_number.tolist() == [1, 3, 0, 1, 1]

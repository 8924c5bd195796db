import math

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from pyg_stc import HyperGATClassifier, SimpleSTCClassifier, viz
from pyg_stc.graphs import WordGraphBuilder
from tests.corpus import make_corpus

TEXTS, LABELS = make_corpus(60)


def captions(labels):
    return [label.get_text() for label in labels]


@pytest.fixture(scope="module")
def simplestc():
    return SimpleSTCClassifier(epochs=10, threshold=0.3).fit(TEXTS, LABELS)


def test_hypergraph_shows_the_attention(simplestc):
    classifier = HyperGATClassifier(epochs=2, num_topics=0).fit(TEXTS, LABELS)
    why = classifier.explain("Soup bread. Rocket soup orbit.")
    bars, grid = viz.plot_hypergraph(why).axes
    edges = sorted(why.hyperedges, key=lambda edge: edge.number)
    assert [bar.get_height() for bar in bars.patches] == [edge.attention for edge in edges]
    words = captions(grid.get_yticklabels())
    members = [{words[int(row)] for _, row in dots.get_offsets()} for dots in grid.collections]
    assert members == [{"soup", "bread"}, {"rocket", "soup", "orbit"}]
    with pytest.raises(ValueError, match="no hyperedges"):
        viz.plot_hypergraph(simplestc.explain("soup"))


def test_text_graph_has_the_edges_above_the_threshold(simplestc):
    x = simplestc.model_.features.numpy()
    x = (x - x.mean(0)) / np.linalg.norm(x - x.mean(0), axis=1, keepdims=True)
    lines, *classes = viz.plot_text_graph(simplestc).axes[0].collections
    assert len(lines.get_segments()) == np.triu(x @ x.T > 0.3, 1).sum()
    assert [len(dots.get_offsets()) for dots in classes] == [18] * 3


def test_word_neighbors_are_the_heaviest_edges():
    graph = WordGraphBuilder().build(["red fish", "red sky", "blue sky", "green tree"])
    axes = viz.plot_word_neighbors(graph, "Sky", count=1).axes[0]
    assert captions(axes.get_yticklabels()) == ["blue"]
    assert axes.patches[0].get_width() == pytest.approx(math.log(2))
    with pytest.raises(ValueError, match="'the' is not in the word graph"):
        viz.plot_word_neighbors(graph, "the")


def test_embeddings_put_a_class_together(simplestc):
    axes = viz.plot_embeddings(simplestc, TEXTS, LABELS).axes[0]
    assert captions(axes.get_legend().get_texts()) == ["food", "space", "sport"]
    points = np.stack([dots.get_offsets() for dots in axes.collections])
    nearest = np.linalg.norm(points[:, :, None] - points.mean(1), axis=3).argmin(2)
    assert (nearest == np.arange(3)[:, None]).mean() > 0.9


def test_history(simplestc):
    loss, accuracy = viz.plot_history(simplestc).axes
    assert list(loss.lines[0].get_ydata()) == [record["loss"] for record in simplestc.history_]
    assert list(accuracy.lines[0].get_xdata()) == [5, 10]


def test_confusion_counts_and_labels_that_look_like_mathematics():
    true, predicted = np.random.default_rng(0).choice(["$a_$", "_b", "c"], (2, 50)).tolist()
    figure = viz.plot_confusion(true, predicted)
    assert captions(figure.axes[0].texts) == [*map(str, confusion_matrix(true, predicted).ravel())]
    assert figure._repr_png_().startswith(b"\x89PNG")
    folded = viz.plot_confusion(true, predicted, max_classes=2).axes[0]
    assert sum(map(int, captions(folded.texts))) == 50

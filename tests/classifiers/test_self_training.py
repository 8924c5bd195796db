"""The method behind class names and few labels, on vectors whose truth is known."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.preprocessing import normalize

from pyg_stc.classifiers._scorers.prototypes import self_training
from pyg_stc.classifiers._scorers.prototypes.self_training import Nodes, learn
from pyg_stc.classifiers._scorers.prototypes.smoothing import NeighborGraph, SmoothingSettings

TONE, TOPIC = np.arange(400) % 2, np.arange(400) // 2 % 2


def nodes_with(rows, named=True):
    """Texts that differ much in topic and a little in tone, and then the names of the two tones."""
    x = np.random.default_rng(0).normal(0, 0.1, (402, 64)).astype(np.float32)
    x[:400, 0] += 0.3 * TONE - 0.15
    x[:400, 1] += 0.6 * TOPIC - 0.3
    x[400:] = np.array([[-0.3, 0, 1], [0.3, 0, 1]]) @ np.eye(3, 64)
    x, (labels, names) = normalize(x), np.zeros((2, 402, 2), np.float32)
    labels[rows, TONE[rows]], names[400:] = 1, np.eye(2) * named
    graph = NeighborGraph.of(torch.from_numpy(x), SmoothingSettings())
    is_unlabeled = ~labels.any(1) & (np.arange(402) < 400)
    return Nodes(x, graph.smooth(torch.from_numpy(x), 80).numpy(), x, is_unlabeled, labels, names)


def accuracy(nodes):
    model, log_shares = learn(nodes)
    scores = (nodes.own + nodes.embedded) @ model[:-1] + model[-1] + log_shares
    return np.mean(scores[:400].argmax(1) == TONE)


@pytest.mark.parametrize("rows", [[0, 4, 3, 7], [0, 2, 4, 6, 8, 10, 12, 1, 3]])
def test_labels_that_follow_topics_or_favour_a_class_do_not_undo_the_names(rows):
    assert accuracy(nodes_with(rows)) > accuracy(nodes_with([])) - 0.03 > 0.85


def test_those_labels_alone_teach_the_topics():
    assert accuracy(nodes_with([0, 4, 3, 7], named=False)) < 0.8


def test_the_correction_is_the_optimum_of_its_penalised_likelihood():
    nodes, rng = nodes_with(np.arange(20)), np.random.default_rng(0)
    x, prior = np.c_[nodes.own, np.ones(402, np.float32)], rng.normal(size=(65, 2))
    model = self_training._corrected(prior.astype(np.float32), x, nodes)
    slope = x[:20].T @ (np.eye(2)[TONE[:20]] - softmax(x[:20] @ model, 1))
    np.testing.assert_allclose(np.c_[[0.2] * 64 + [0.8]] * (model - prior), slope, atol=0.01)


def test_separation_is_the_share_of_like_neighbours_above_chance():
    x = torch.eye(2).repeat_interleave(4, 0) + 0.01 * torch.rand(8, 2)
    graph = NeighborGraph.of(x, SmoothingSettings(neighbors=3))
    assert graph.separation(torch.arange(8) // 4) == pytest.approx(1)
    assert graph.separation(torch.arange(8) % 2) == pytest.approx((1 / 3 - 0.5) / 0.5, abs=1e-3)

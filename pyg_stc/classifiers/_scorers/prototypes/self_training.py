"""Learning classes from their names, a few labels and many unlabelled texts.

The names give each text a first score for each class. A logistic regression on the labels corrects
those scores. They then stay as evidence while each class gets a prototype and a share of the texts.
Every model here is a matrix with a column for each class, and its bias in the last row.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from pyg_stc.text.vectors import Floats

_WHITENING = 10.0  # damps the few directions of broad topics, to which prototypes would drift
_PENALTY, _PENALTY_WITH_NAMES = 0.05, 0.2  # of the regression; names need only correcting
_BIAS_PENALTY = 4.0  # times that, since the counts of a few labels are mostly chance
_EVIDENCE, _GROWTH = 1.3, 0.3  # its weight beside the prototypes, and its power of the labels
_TEMPERATURE = 0.02  # about the variance of a class's texts along one direction
_LENGTH_COST = 0.75  # a Gaussian's 1 would give too many texts to vague classes near the centre
_SHARE_POWER = 1.25  # above 1, small classes cannot take pieces of large ones
_EVEN_TEXTS = 5.0  # added to each share, so that no class dies out
_LABEL_WEIGHT = 3.0  # in a prototype; more would let one odd text spoil that of a small class
_ROUNDS = 10  # more let the prototypes drift


class Nodes(NamedTuple):
    """The texts of the graph. The last two arrays have each one's weight in each class."""

    own: Floats
    embedded: Floats  # mixed with the neighbours' smoothed vectors
    uncentred: Floats
    is_unlabeled: Any
    labels: Floats
    names: Floats  # a class's descriptions share the weight 1


def learn(nodes: Nodes) -> tuple[Floats, Floats]:
    """Return a model of even classes over ``own + embedded``, and the bias for their shares."""
    x = nodes.own + nodes.embedded
    variance, axes = np.linalg.eigh(x.T @ x / len(x))
    scale = (1 + _WHITENING * variance.clip(min=0)) ** -0.5
    whitening = axes * scale @ axes.T / max(np.sqrt(variance.clip(min=0) @ scale**2), 1e-6)
    x = np.pad(x @ whitening, [(0, 0), (0, 1)], constant_values=1)
    evidence = _corrected(_from_names(x, nodes), x, nodes)
    evidence *= _EVIDENCE * (1 + nodes.labels.sum(0).mean()) ** _GROWTH
    model, log_shares = _with_prototypes(evidence, x, nodes)
    return np.vstack([whitening @ model[:-1], model[-1]]), log_shares


def _from_names(x: Floats, nodes: Nodes) -> Floats:
    """Nearness to each name, in standard deviations."""
    is_named = nodes.names.any(0)
    model = np.zeros((x.shape[1], nodes.names.shape[1]), np.float32)
    if is_named.any():
        model[:-1] = nodes.own.T @ nodes.names
        model[-1] = -x.mean(0) @ model
        model /= _deviation(x @ model)
        # Centring hid that the name of a large class is near to all texts.
        cosines = nodes.uncentred @ (nodes.uncentred.T @ nodes.names[:, is_named])
        model[-1, is_named] += (cosines.mean(0) - cosines.mean()) / _deviation(cosines)
    return model


def _deviation(scores: Floats) -> float:
    """How far a text's scores lie from each other, apart from each class's mean."""
    spread = (scores - scores.mean(0)).std(1, ddof=scores.shape[1] > 1).mean()
    return float(spread) if spread > 1e-6 else 1.0


def _corrected(prior: Floats, x: Floats, nodes: Nodes) -> Floats:
    """Logistic regression that shrinks towards ``prior``. It leaves out classes without labels."""
    rows, classes = nodes.labels.any(1), nodes.labels.any(0)
    if not rows.any():
        return prior
    x, member, model = x[rows], nodes.labels[rows][:, classes], prior.copy()
    member *= np.sqrt(member.sum(0).mean() / member.sum(0))  # half way to even classes
    start, penalty = x @ prior[:, classes], np.ones((x.shape[1], 1), np.float32)
    penalty[-1] = _BIAS_PENALTY
    penalty *= _PENALTY_WITH_NAMES if prior.any() else _PENALTY

    def loss(flat: Any) -> tuple[float, Any]:
        change = flat.reshape(x.shape[1], -1).astype(np.float32)
        logs = log_softmax(start + x @ change, axis=1)
        slope = x.T @ (np.exp(logs) * member.sum(1, keepdims=True) - member) + penalty * change
        return (penalty * change**2).sum() / 2 - (member * logs).sum(), slope.ravel().astype(float)

    found = minimize(loss, np.zeros(prior[:, classes].size), jac=True, method="L-BFGS-B", tol=1e-4)
    model[:, classes] += found.x.reshape(x.shape[1], -1)
    return model


def _with_prototypes(evidence: Floats, x: Floats, nodes: Nodes) -> tuple[Floats, Floats]:
    """Expectation maximisation of a mixture, in which labelled texts keep their classes."""
    known, unlabeled = _LABEL_WEIGHT * nodes.labels + nodes.names, x[nodes.is_unlabeled]
    known_sums, model, log_shares = x.T @ known, evidence, np.zeros_like(evidence[-1])
    for _ in range(_ROUNDS):
        chances = softmax(unlabeled @ model + log_shares, axis=1)
        log_shares = _SHARE_POWER * np.log(chances.sum(0) + nodes.labels.sum(0) + _EVEN_TEXTS)
        sums = unlabeled.T @ chances + known_sums
        means = sums[:-1] / (sums[-1] + 1)
        bias = -_LENGTH_COST * np.square(means).sum(0) / 2
        model = evidence + np.vstack([means, bias]) / _TEMPERATURE
    return model, log_shares - log_shares.mean()

"""Learning classes from a few examples and a text graph, without assuming that they are even.

Every model here is linear in a text's own vector, its vector on the graph, and a constant 1. So it
is one matrix with a column for each class, and models mix by adding.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from torch import Tensor

from pyg_stc.classifiers._scorers.prototypes.confidence import factor_for
from pyg_stc.classifiers._scorers.prototypes.smoothing import NeighborGraph
from pyg_stc.classifiers._settings import Count

# The mean text of a class lies about this far along the way towards its description.
_DESCRIPTION_LENGTH = 0.4
_RIDGE_WITHOUT_GRAPH = 4.0
_TEXTS_FOR_BIAS = 5
_FIRST_TEXTS = 3
_CLEAR_SKEW = 0.12  # the share by which the entropy lies below that of even classes
_MAX_FACTOR = 0.5  # on the prototypes' logits, which count a text's neighbours as new evidence


class Nodes(NamedTuple):
    own: Tensor  # centred
    embedded: Tensor  # mixed with the neighbours' smoothed vectors
    uncentred: Tensor  # the pretrained vectors, of length 1
    is_unlabeled: Tensor
    graph: NeighborGraph

    def scores(self, model: Tensor) -> Tensor:
        own, embedded, bias = torch.split(model, self.own.size(1))
        return self.own @ own + self.embedded @ embedded + bias


class Examples(NamedTuple):
    """The nodes whose class is known: labelled texts and descriptions."""

    places: Tensor
    member: Tensor  # a row for each, which is 0 but for its weight in its class's column
    is_description: Tensor

    def shares(self) -> Tensor:
        """Each example's share of its class."""
        return self.member / self.member.sum(0).clamp(min=1e-9)

    def descriptions_alone(self) -> "Examples":
        """Return these examples without the labelled texts, if every class is then still known."""
        if self.is_description.all() or not self.member[self.is_description].any(0).all():
            return self
        return Examples(*(part[self.is_description] for part in self))

    def log_counts(self) -> Tensor:
        """Having no label is no sign that a class is rarer than the rarest labelled one."""
        counts, is_labelled = self.member.sum(0), self.member[~self.is_description].any(0)
        if is_labelled.any():
            counts = counts.clamp(min=counts[is_labelled].min())
        return counts.log() - counts.log().mean()

    def sure_log_counts(self) -> Tensor:
        """The same, shrunk to 0 as far as a draw from even classes could give such counts."""
        counts = self.member[~self.is_description].sum(0)
        counts = counts[counts > 0]
        if len(counts) < 2:
            return 0 * self.log_counts()
        chi_squared = (counts - counts.mean()).square().sum() / counts.mean()
        by_chance: float = len(counts) - 1 + 2 * (2 * (len(counts) - 1)) ** 0.5
        return self.log_counts() * (1 - by_chance / chi_squared.clamp(min=by_chance))


@dataclass(kw_only=True, eq=False)
class SelfTraining:
    """``docs/api/recipe.md`` describes these."""

    ridge: float = 20.0
    rounds: Count = 8
    temperature: float = 0.05
    anchor_weight: float = 2.1
    own_share: float = 0.4
    label_weight: float = 5.0
    share_power: float = 1.5
    even_texts: float = 20.0
    min_agreement: float = 0.15
    full_agreement: float = 0.4

    def learn(self, nodes: Nodes, examples: Examples) -> tuple[Tensor, Tensor, float]:
        """Return a model of even classes, the log of each class's share, and the graph's weight."""
        first = self._first_model(nodes, examples)
        labels_per_class = examples.member[~examples.is_description].sum(0).mean()
        anchor = self.anchor_weight * (1 + labels_per_class) ** 0.4
        start = nodes.scores(first)
        prototypes, log_shares = self._prototypes(nodes, examples, start, anchor)

        # A graph joins texts by topic. Where the classes are something else, such as sentiment,
        # the prototypes drift off to the topics and no longer agree with the examples.
        names = examples.descriptions_alone()
        if names is not examples:  # a few labelled texts would bring their own topics
            start = nodes.scores(self._first_model(nodes, names))
        agreement = _agreement(nodes.scores(prototypes) + log_shares, start, examples)
        span = max(self.full_agreement - self.min_agreement, 1e-6)
        trust = min(max((agreement - self.min_agreement) / span, 0.0), 1.0)
        trust *= min(int(nodes.is_unlabeled.sum()) / len(examples.places), 1.0)

        model = prototypes + anchor * first
        logits = nodes.scores(model) + log_shares
        accuracy = _likely_accuracy(logits, nodes, examples)
        factor = min(factor_for(logits.numpy(), accuracy), _MAX_FACTOR)
        model = self._model_without_graph(nodes, examples).lerp(factor * model, trust)
        return model, examples.sure_log_counts().lerp(factor * log_shares, trust), trust

    def _regression(self, x: Tensor, examples: Examples, penalty: float) -> Tensor:
        """The weights of a ridge regression in which every class counts the same."""
        weight = examples.shares().sum(1) * examples.member.sum(0).mean()
        found = Ridge(penalty).fit(x.numpy(), examples.member.sign().numpy(), weight.numpy())
        return torch.from_numpy(found.coef_.T).float()

    def _first_model(self, nodes: Nodes, examples: Examples) -> Tensor:
        """What the examples alone say, scaled so that a text's scores have the variance 1."""
        own, embedded = nodes.own[examples.places], nodes.embedded[examples.places]
        # A description is no typical text, so its neighbours may be of any class.
        embedded = torch.where(
            examples.is_description[:, None], _DESCRIPTION_LENGTH * own, embedded
        )
        weight = self._regression(torch.cat([own, embedded], 1), examples, self.ridge)
        model = F.pad(F.normalize(weight, dim=0), (0, 0, 0, 1))
        scores = nodes.scores(model)
        model[-1] = -scores.mean(0)
        model /= _deviation(scores)
        model[-1] += _nearness_to_mean(nodes, examples) + 0.7 * examples.log_counts()
        return model

    def _model_without_graph(self, nodes: Nodes, examples: Examples) -> Tensor:
        """A regression on the texts' own vectors, scaled to give logits."""
        own, shares = nodes.own[examples.places], examples.shares().mean(1)
        own[examples.is_description] *= _DESCRIPTION_LENGTH
        weight = self._regression(own, examples, _RIDGE_WITHOUT_GRAPH)
        # Labels tell how far apart the classes lie. Descriptions give only the direction.
        described = examples.member[examples.is_description].sum() / examples.member.sum()
        # Names such as "good" and "bad" lie close together, so a few texts would drown them.
        direction, names = weight, examples.descriptions_alone()
        if names is not examples:
            x = own[examples.is_description]
            direction = self._regression(x, names, _RIDGE_WITHOUT_GRAPH)
        direction = 0.6 * direction / _deviation(nodes.own @ direction)
        weight = (1 - described) * 7 * weight + described * direction
        bias = -(shares * ~examples.is_description) @ own @ weight
        # The mean of very few texts lies too far out, which would shift the boundary towards it.
        fewest = examples.member.sum(0).min()
        bias *= fewest / (fewest + _TEXTS_FOR_BIAS)
        bias += described * 0.6 * F.softshrink(_nearness_to_mean(nodes, examples), 0.3)
        return torch.cat([weight, 0 * weight, bias[None]])

    def _prototypes(
        self, nodes: Nodes, examples: Examples, start: Tensor, anchor: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Fit a Gaussian and a share to each class by EM, with ``start`` as evidence throughout."""
        is_text = ~examples.is_description
        labelled, known = examples.places[is_text], examples.member[is_text]
        chances = (2 * start).softmax(1)
        chances[labelled] = known.sign()
        chances = (3 * (nodes.graph.spread(chances) + 1e-9).log()).softmax(1)
        # However rare a described class seems, it starts with the texts that suit it best.
        suited = start.masked_fill(~nodes.is_unlabeled[:, None], -torch.inf)
        for label in torch.nonzero(~known.any(0)).flatten():
            best = suited[:, label].topk(min(_FIRST_TEXTS, int(nodes.is_unlabeled.sum()))).indices
            chances[best] = F.one_hot(label, start.size(1)).float()
        x, unlabeled = nodes.embedded + self.own_share * nodes.own, nodes.is_unlabeled.float()
        for _ in range(self.rounds):
            log_shares = (unlabeled @ chances + self.even_texts + 1e-6).log()
            chances[examples.places] = 0
            chances[labelled] = self.label_weight * known
            # A class without texts stays at the centre, and takes those that fit no other.
            means = x.t() @ chances / (chances.sum(0) + 1)
            weight = means / self.temperature
            bias = -(means * weight).sum(0) / 2
            power = 1 + (self.share_power - 1) * _skew(log_shares)
            logits = x @ weight + bias + power * log_shares + anchor * start
            chances = logits.softmax(1)
        model = torch.cat([self.own_share * weight, weight, bias[None]])
        return model, log_shares - log_shares.mean()


def _skew(log_shares: Tensor) -> float:
    """From 0 for nearly even shares to 1 for clearly skewed ones, by their entropy."""
    entropy = float(torch.special.entr(log_shares.softmax(0)).sum()) / math.log(len(log_shares))
    return min((1 - entropy) / _CLEAR_SKEW, 1) ** 4


def _deviation(scores: Tensor) -> Tensor:
    """How far a text's scores usually lie from each other, apart from each class's mean."""
    return (scores - scores.mean(0)).var(1).mean().sqrt().clamp(min=1e-6)


def _nearness_to_mean(nodes: Nodes, examples: Examples) -> Tensor:
    """A bias for each class: the larger a class is, the nearer its examples lie to the mean text.

    Centring takes this out. Descriptions and texts are each compared among their own kind.
    """
    x, shares = nodes.uncentred, examples.shares()
    nearness = x[examples.places] @ x.mean(0)
    for kind, weight in ((examples.is_description, 1.0), (~examples.is_description, 0.5)):
        nearness[kind] = weight * (nearness[kind] - nearness[kind].mean())
    deviation = _deviation(x @ (x[examples.places].t() @ shares))
    return nearness @ shares / deviation * nodes.is_unlabeled.float().mean()


def _agreement(scores: Tensor, start: Tensor, examples: Examples) -> float:
    """Cohen's kappa of ``scores`` with the labels, and with the surest guesses of ``start``."""
    is_text, guessed, num_classes = ~examples.is_description, scores.argmax(1), scores.size(1)
    top = start.topk(2).values
    sure = (top[:, 0] - top[:, 1]).topk(min(max(len(top) // 10, 10 * num_classes), len(top)))[1]
    kappas = (
        _kappa(guessed[examples.places[is_text]], examples.member[is_text].argmax(1), num_classes),
        _kappa(guessed[sure], start[sure].argmax(1), num_classes),
    )
    share = float(examples.member[is_text].sum() / examples.member.sum())
    # The prototypes were fitted to these same examples, so some agreement comes by itself.
    luck = 1.5 * (max(int(is_text.sum()), 1) * (num_classes - 1)) ** -0.5  # standard errors
    return float(share * (kappas[0] - luck) + (1 - share) * (kappas[1] - 0.15))


def _likely_accuracy(logits: Tensor, nodes: Nodes, examples: Examples) -> float:
    """Guess it from how often neighbours get the same class, and less boldly from few examples.

    Classes that the graph separates badly are learned badly. The exponent is a fit to corpora.
    """
    guessed = F.one_hot(logits.argmax(1), logits.size(1)).float()
    same = (nodes.graph.neighbor_mean(guessed) * guessed).sum(1).mean()
    chance, count = guessed.mean(0).square().sum(), examples.member.sum()
    separation = ((same - chance) / (1 - chance).clamp(min=1e-6)).clamp(0, 1)
    exponent = 0.8 + 0.6 * (logits.size(1) / count).sqrt() + (7 / count) ** 2
    return float(chance + (1 - chance) * separation**exponent)


def _kappa(first: Tensor, second: Tensor, num_classes: int) -> float:
    if torch.equal(first, second):
        return 1.0
    shares = [one.bincount(minlength=num_classes) / len(one) for one in (first, second)]
    chance = shares[0] @ shares[1]
    return float(((first == second).float().mean() - chance) / (1 - chance))

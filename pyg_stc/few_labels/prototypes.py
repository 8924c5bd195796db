"""A SimpleSTC that is not trained by gradients: smoothed texts, and a prototype for each class."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.metrics import cohen_kappa_score
from torch import Tensor

from pyg_stc.few_labels.features import IDF_POWER, NORM, Features
from pyg_stc.few_labels.settings import FewLabelSettings
from pyg_stc.few_labels.smoothing import count_steps, smooth
from pyg_stc.models.folded import FoldedSimpleSTC
from pyg_stc.models.text_network import TextNetwork
from pyg_stc.scorers.neural import Progress
from pyg_stc.scorers.simplestc import NETWORK_SETTINGS, FittedSimpleSTC, SimpleSTCScorer
from pyg_stc.text.rules import TextRules
from pyg_stc.text.texts import Texts
from pyg_stc.training.data import TrainingData
from pyg_stc.training.loop import seeded


@dataclass(frozen=True, eq=False)
class TextGraph:
    """All that needs no label, so that it serves every fold. The labelled texts come first."""

    settings: FewLabelSettings
    scorer: SimpleSTCScorer
    nodes: Texts
    features: Features
    network: TextNetwork
    x: Tensor
    smoothed: Tensor
    embedded: Tensor  # the nodes, as the rule for new texts sees them

    @classmethod
    @torch.no_grad()
    def of(
        cls, data: TrainingData, settings: FewLabelSettings, device: torch.device
    ) -> "TextGraph":
        nodes = data.texts.followed_by(data.sample_unlabeled(settings.max_nodes))
        nodes = nodes.followed_by(data.descriptions)
        rules = _rules(data)
        features = Features.fit(nodes, rules, data.encoder, data.vectors, settings, data.seed)
        x = torch.from_numpy(features(nodes)).to(device)
        scorer = SimpleSTCScorer(
            encoder_weight=1.0,
            idf_power=IDF_POWER,
            norm=NORM,
            center=False,
            threshold=0.0,
            edge_weights="cubed",
            max_neighbors=settings.neighbors,
        )
        with seeded(device, data.seed):
            options = scorer.pick("threshold", *NETWORK_SETTINGS)
            network = TextNetwork(x.size(1), data.num_classes, **options).to(device).eval()
        network.first.lin.weight *= settings.own_weight
        smoothed = smooth(x, count_steps(len(x) / data.num_classes, settings), settings)
        embedded = F.normalize(network.embed_new(x, x, smoothed))
        return cls(settings, scorer, nodes, features, network, x, smoothed, embedded)

    @torch.no_grad()
    def fit(self, data: TrainingData) -> tuple[FittedSimpleSTC, bool]:
        """Learn from the labels of ``data``. Also returns whether the smoothing was kept."""
        places = torch.from_numpy(np.flatnonzero(np.isin(self.nodes.rows, data.texts.rows)))
        known = F.one_hot(torch.from_numpy(data.targets), data.num_classes).to(self.x)
        weighted = known * torch.from_numpy(data.weights_of(data.texts)).to(self.x)[:, None]
        described = self.settings.description_weight * self._described(data)
        unit = F.normalize(self.x)
        plain = F.normalize(weighted.t() @ unit[places] + described)
        prototypes = anchors = F.normalize(weighted.t() @ self.embedded[places] + described)
        new = torch.from_numpy(self.features(data.validation_texts)).to(self.x)
        held_out = self.network.embed_new(new, self.x, self.smoothed)
        history = []
        for number in range(1, self.settings.rounds + 1):
            shares = (self.embedded @ prototypes.t() / self.settings.temperature).softmax(1)
            shares[places] = known
            centres = F.normalize(shares.t() @ self.embedded)
            prototypes = F.normalize(centres.lerp(anchors, self.settings.anchor_weight))
            distance = 1 - (shares * (self.embedded @ prototypes.t())).sum(1).mean()
            record = self._validate(held_out @ prototypes.t(), data)
            history.append({"epoch": number, "loss": distance.item(), **record})

        # A graph joins texts by topic. Where the classes are something else, such as sentiment,
        # self-training drifts off to the topics and no longer agrees with where it began.
        before, after = unit @ plain.t(), self.embedded @ prototypes.t()
        settings = self.settings
        least = settings.min_agreement_with_labels if data.texts else settings.min_agreement
        is_kept = _agreement(before, after) >= least
        network = copy.deepcopy(self.network)
        if not is_kept:
            network.first.lin.weight.copy_(network.second.lin.weight)
        network.classifier.weight.copy_(prototypes if is_kept else plain)
        network.classifier.bias.copy_(self._bias(data))
        vocabulary, table, encoder, coverage = self.features
        model = FoldedSimpleSTC(
            torch.from_numpy(table).to(self.x.device), self.x, self.smoothed * is_kept, network
        )
        progress = Progress(history, len(history))
        fitted = FittedSimpleSTC(
            self.scorer, vocabulary, model.eval(), encoder, progress, coverage,
            data.texts.rows, data.targets,
        )  # fmt: skip
        return fitted, is_kept

    def _validate(self, cosines: Tensor, data: TrainingData) -> dict[str, float]:
        """Only for ``history_``; nothing is chosen by it."""
        if not len(cosines):
            return {}
        targets = torch.from_numpy(data.validation_targets).to(cosines.device)
        return {
            "validation_accuracy": (cosines.argmax(1) == targets).float().mean().item(),
            "validation_loss": F.cross_entropy(cosines / self.settings.temperature, targets).item(),
        }

    def _described(self, data: TrainingData) -> Tensor:
        """``[classes, C]``: the direction of each class's descriptions, or zeros."""
        vectors = self.x[len(self.x) - len(data.descriptions) :]
        member = F.one_hot(torch.from_numpy(data.description_targets), data.num_classes)
        sums = F.normalize(member.to(vectors).t() @ F.normalize(vectors))
        for target in set(data.description_targets.tolist()) - set(data.targets.tolist()):
            if not sums[target].any():
                raise ValueError(
                    f"The word vectors know no word that describes the class "
                    f"{data.labels.classes[target].item()!r}. Describe it in other words, "
                    "or label a text with it."
                )
        # Names resemble each other more than they do texts, which their mean takes out.
        return F.normalize(sums - sums.mean(0)) if member.any(0).all() else sums

    def _bias(self, data: TrainingData) -> Tensor:
        """Prototypes treat all classes alike, unless the user has weighed them by name."""
        weights = data.class_weights() if isinstance(data.class_weight, Mapping) else [1.0]
        return torch.tensor(weights).clamp(min=1e-6).log() / self.settings.graph_prior


def _rules(data: TrainingData) -> TextRules:
    """Stop words are dropped, but not those that make up a whole description, such as "us"."""
    rules = TextRules.for_language(data.language, data.tokenizer, stop_words=True, stem=False)
    words = (set(rules.tokenize([text], sentences=False).forms) for text in data.descriptions)
    needed = [own for own in words if own <= rules.stop_words]
    return replace(rules, stop_words=rules.stop_words.difference(*needed))


def _agreement(scores: Tensor, others: Tensor) -> float:
    first, second = (one.argmax(1).numpy(force=True) for one in (scores, others))
    return 1.0 if (first == second).all() else float(cohen_kappa_score(first, second))

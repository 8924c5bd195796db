"""Self-training: the linear model also learns the labels that the ensemble gives new texts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pyg_stc.classifiers._fit.calibration import Calibration
from pyg_stc.classifiers._fit.ensemble import GRAPH, stack
from pyg_stc.classifiers._fit.folds import HeldOut, Trial
from pyg_stc.classifiers._fit.recipe import Recipe
from pyg_stc.classifiers._scorers.base import Fitted
from pyg_stc.classifiers._scorers.prototypes.confidence import factor_for, mean_confidence
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.targets import class_counts


def are_wanted(data: TrainingData, recipe: Recipe) -> bool:
    """With prototypes, or where labels are few, one a text, and far outnumbered."""
    few = len(data.texts) < recipe.few_labels * data.num_classes
    outnumbered = len(data.unlabeled) >= max(recipe.pseudo_label_ratio * len(data.texts), 1)
    return recipe.prototypes or (few and outnumbered and not data.labels.is_multi_label)


@dataclass(frozen=True)
class Teacher:
    held: HeldOut
    calibration: Calibration

    def labelled(self, data: TrainingData, models: Mapping[str, Fitted]) -> TrainingData:
        """Add unlabelled texts to ``data``, with the labels that ``models`` predict together."""
        recipe = self.held.recipe
        texts = data.sample_unlabeled(recipe.max_pseudo_labels)
        if recipe.prototypes:  # the prototypes teach alone
            guessed = models[GRAPH].scores(texts).values.argmax(1)
            return data.adding(texts, guessed, recipe.graphs[0].pseudo_label_weight)
        scores = stack({name: model.scores(texts) for name, model in models.items()})
        guessed = self.calibration.logits(scores).argmax(1)
        weight = recipe.pseudo_label_ratio * len(data.texts) / len(texts)
        return replace(data.adding(texts, guessed, weight), num_pseudo_labels=len(texts))

    def folds(self, trials: Mapping[str, Trial]) -> list[TrainingData]:
        """Pseudo-label with each fold's own models, which never trained on its held-out texts."""
        return [
            self.labelled(fold, {name: trial.models[k] for name, trial in trials.items()})
            for k, fold in enumerate(self.held.folds)
        ]

    def student_prior(self, taught: TrainingData, models: Mapping[str, Fitted]) -> list[float]:
        """The factors on the graph model and on the linear model that learned from ``taught``."""
        data, settings = self.held.data, self.held.recipe.graphs[0]
        if not self.held.recipe.prototypes:
            return list(self.held.recipe.pseudo_label_prior)
        seen = class_counts(taught.targets, data.num_classes)
        # Beside classes with labels, a linear model would drown one of which it has seen little.
        described = seen[data.classes_without_labels()] if data.texts else seen[:0]
        least = described.min(initial=seen.mean())
        prior = np.array([1, settings.linear_prior * min(least / settings.texts_for_linear, 1)])
        prior[1] *= 4 ** (1 - getattr(models[GRAPH], "graph_weight", 1))  # words then tell more
        # The linear model knows only what it was taught, so the mix is no surer than the teacher.
        texts = data.sample_unlabeled(self.held.recipe.sampled_texts) or data.texts
        if texts:
            scores = stack({name: model.scores(texts) for name, model in models.items()})
            mixed = np.tensordot(prior, scores, 1)
            prior *= min(factor_for(mixed, mean_confidence(scores[0])), 1)
        return [*map(float, prior)]

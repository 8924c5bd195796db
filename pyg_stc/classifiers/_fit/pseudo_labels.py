"""Self-training: the linear model also learns the labels that the ensemble gives new texts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pyg_stc.classifiers._fit.calibration import Calibration
from pyg_stc.classifiers._fit.ensemble import GRAPH, stack
from pyg_stc.classifiers._fit.folds import HeldOut, Trial
from pyg_stc.classifiers._fit.recipe import Recipe
from pyg_stc.classifiers._scorers.base import Fitted
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.targets import class_counts

_BESIDE_PROTOTYPES = 0.03  # a pseudo-label's weight, which is small since they are so many
_LINEAR_SHARE = 0.5  # at most, of the mix with the prototypes, until held-out texts can tell
_TEXTS_FOR_LINEAR = 20  # of each class; a linear model would drown one of which it saw fewer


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
            return data.adding(texts, guessed, _BESIDE_PROTOTYPES)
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
        data, recipe = self.held.data, self.held.recipe
        if not recipe.prototypes:
            return list(recipe.pseudo_label_prior)
        seen = class_counts(taught.targets, data.num_classes)[data.classes_without_labels()]
        share = _LINEAR_SHARE * seen.min(initial=_TEXTS_FOR_LINEAR) / _TEXTS_FOR_LINEAR
        share *= getattr(models[GRAPH], "separation", 1) ** 2  # it would learn their doubts too
        # It knows only what it was taught, so the mix is about as sure as the teacher.
        texts = data.sample_unlabeled(recipe.sampled_texts) or data.texts or data.descriptions
        scores = stack({name: model.scores(texts) for name, model in models.items()})
        teacher, student = (scores.max(2) - scores.mean(2)).mean(1).clip(min=1e-6)
        return [float(1 - share), float(share * teacher / student)]

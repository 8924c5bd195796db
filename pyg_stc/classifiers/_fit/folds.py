"""Holding out texts, and trying a scorer on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyg_stc.classifiers._fit.calibration import Calibration
from pyg_stc.classifiers._fit.class_shares import share_ratios
from pyg_stc.classifiers._fit.ensemble import stack
from pyg_stc.classifiers._fit.recipe import Recipe
from pyg_stc.classifiers._scorers.base import Doubles, Fitted, Output, Scorer
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.progress import Reporter
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.targets import Targets, class_counts, strata, text_weights
from pyg_stc.data.ragged import Ints
from pyg_stc.datasets.splits import fold_splits
from pyg_stc.text.vectors import Floats


@dataclass(frozen=True)
class HeldOut:
    """Splits of ``data``. Scores and targets of their validation texts stand end to end."""

    data: TrainingData
    folds: list[TrainingData]
    recipe: Recipe
    share_ratios: Doubles | None = None  # each class's share of new texts, over that of these

    @classmethod
    def of(cls, data: TrainingData, recipe: Recipe) -> "HeldOut":
        """Use the given validation texts; or hold out one part; or, of few texts, several."""
        size, enough = len(data.texts), recipe.num_folds * recipe.min_held_out
        if recipe.validation_fraction is not None:
            return cls(data, [data.holding_out(recipe.validation_fraction)], recipe)
        if not size:
            return cls(data, [replace(data, is_split=True)], recipe)
        if data.is_split or size >= enough:
            count = np.clip(size * recipe.held_out_share, recipe.min_held_out, recipe.max_held_out)
            return cls(data, [data.holding_out(count / size)], recipe)
        splits = fold_splits(data.texts, strata(data.targets), recipe.num_folds, data.seed)
        folds = [data.split(kept, held) for kept, held in splits[: -(-enough // size)] if len(held)]
        return cls(data, folds or [replace(data, is_split=True)], recipe)

    @property
    def targets(self) -> Targets:
        return np.concatenate([fold.validation_targets for fold in self.folds])

    @property
    def weights(self) -> Doubles:
        """Held-out texts count as their classes do among new texts."""
        weight: Any = text_weights(self.data.class_weights(), self.targets)
        weight *= np.concatenate([f.weights_of(f.validation_texts) for f in self.folds])
        return np.asarray(
            weight if self.share_ratios is None else weight * self.share_ratios[self.targets]
        )

    @property
    def unseen_classes(self) -> Ints:
        """Those that have neither labels nor held-out texts."""
        return np.setdiff1d(self.data.classes_without_labels(), self.targets)

    @property
    def can_calibrate(self) -> bool:
        """Prototypes set their own confidence, which a handful of typical texts would spoil."""
        enough = len(self.targets) >= (self.recipe.few_labels if self.recipe.prototypes else 1)
        return self.recipe.calibrate and enough

    @property
    def refits(self) -> bool:
        """Whether the models are finally trained on the held-out texts too."""
        is_partial = not self.data.is_split and len(self.targets) > 0
        return is_partial and len(self.data.texts) <= self.recipe.max_texts_for_refit

    @property
    def whole(self) -> TrainingData:
        return replace(self.data, is_split=True)

    def first(self, count: int) -> "HeldOut":
        return replace(self, folds=self.folds[:count])

    def with_share_ratios(self, trials: Mapping[str, "Trial"], prior: Sequence[float]) -> "HeldOut":
        """Compare the classes of the unlabelled texts with those of the held-out ones."""
        data, sample = self.data, self.data.sample_unlabeled(self.recipe.max_held_out)
        if not (self.can_calibrate and len(sample) >= self.recipe.min_held_out):
            return self
        if data.labels.is_multi_label or data.class_weight == "balanced":
            return self
        calibration, parts = self.calibrate(scores_of(trials), prior), []
        for k in range(len(self.folds)):
            texts = sample.take(slice(k, None, len(self.folds)))
            parts.append(stack({name: t.models[k].scores(texts) for name, t in trials.items()}))
        held, further = map(calibration.probabilities, (scores_of(trials), np.hstack(parts)))
        return replace(self, share_ratios=share_ratios(held, self.targets, further))

    def calibrate(self, scores: Floats, prior: Sequence[float]) -> Calibration:
        counts = class_counts(self.data.targets, self.data.num_classes).clip(min=1)
        settings, offset = self.recipe.calibration, np.zeros(self.data.num_classes)
        if self.share_ratios is not None:
            offset = np.log(self.share_ratios)
        if self.recipe.prototypes:  # their scores hold the shares already
            settings, offset = replace(settings, class_prior_spread=0.0), 0 * offset
        used = slice(None if self.can_calibrate else 0)
        return Calibration.fit(
            scores[:, used], self.targets[used], prior, self.weights[used], counts, settings, offset
        )

    def losses(self, scores: Floats, prior: Sequence[float]) -> Doubles:
        """Return each held-out text's Brier score, after calibration."""
        return self.calibrate(scores, prior).losses(scores, self.targets)


@dataclass(frozen=True)
class Trial:
    """A scorer's model for each of the first folds, and its output on their validation texts."""

    scorer: Scorer
    models: tuple[Fitted, ...] = ()
    outputs: tuple[Output, ...] = ()

    def on(self, folds: Sequence[TrainingData], run: Run) -> "Trial":
        """Fit the scorer on those of ``folds`` that it has not been tried on."""
        models, outputs = list(self.models), list(self.outputs)
        for fold in folds[len(models) :]:
            models.append(self.scorer.fit(fold, run))
            outputs.append(models[-1].scores(fold.validation_texts))
        return Trial(self.scorer, tuple(models), tuple(outputs))

    def refit(self, data: TrainingData, run: Run) -> Fitted:
        return self.scorer.fit(data, run, self.models)

    def reported(self, held: HeldOut, count: int, run: Run) -> "Trial":
        """Like ``on``, for the first ``count`` folds. Several small fits get a line each."""
        trial, total = self, len(held.folds)
        for number in range(len(self.models) + 1, count + 1):
            fold = f", fold {number} of {total}" if total > 1 else ""
            if fold or held.recipe.linear or len(held.recipe.graphs) > 1:
                run.reporter.say(f"Trying {self.scorer.title}{fold}")
            quiet = replace(run, reporter=Reporter(False))
            trial = trial.on(held.folds[:number], quiet if fold else run)
        return trial

    def output(self, count: int | None = None) -> Output:
        """Join the outputs of the first ``count`` folds, or of all."""
        return Output.joined(self.outputs[:count])


def scores_of(trials: Mapping[str, Trial], count: int | None = None) -> Floats:
    return stack({name: trial.output(count) for name, trial in trials.items()})

"""Choosing the graph model, and the rows on which to check that choice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyg_stc.classifiers.calibration import Calibration, Doubles
from pyg_stc.classifiers.job import Job
from pyg_stc.classifiers.targets import (
    ClassWeight,
    Targets,
    class_counts,
    class_weights,
    strata,
    text_weights,
)
from pyg_stc.data.ragged import Ints
from pyg_stc.datasets.splits import fold_splits
from pyg_stc.text.rules import TextRules
from pyg_stc.text.vectors import Floats

NAMES = {"hypergat": "HyperGAT", "simplestc": "SimpleSTC"}
_FEW_LABELS, _SHORT_WORDS = 100, 60
_MOST_TEXTS_FOR_RIVAL = 5000  # SimpleSTC's cost grows with the square of their number
_FOLDS, _LEAST_HELD, _MOST_HELD = 4, 300, 2000
_SAMPLED_TEXTS = 500


def sample(texts: list[str]) -> list[str]:
    return texts[:: -(-len(texts) // _SAMPLED_TEXTS)]


def shortlist(job: Job, rules: TextRules, asked: str) -> tuple[list[str], str]:
    """The models to try, the favourite first, and why it is the favourite."""
    if asked != "auto":
        return [asked], "it was asked for"
    words = np.median(np.diff(rules.tokenize(sample(job.texts), sentences=False).text_ptr))
    labels = np.median(class_counts(job.targets, len(job.labels.classes))[strata(job.targets)])
    few, short = labels < _FEW_LABELS, words <= _SHORT_WORDS
    reason = (
        f"the texts are {'short' if short else 'long'} and the labels {'few' if few else 'many'} "
        f"(a typical text has {words:,.0f} words, and its class {labels:,.0f} texts)"
    )
    models = ["simplestc", "hypergat"] if few and short else ["hypergat", "simplestc"]
    open_question = (few or short) and len(job.texts) <= _MOST_TEXTS_FOR_RIVAL
    return models if open_question else models[:1], reason


@dataclass(frozen=True)
class HeldOut:
    """The folds, and the targets of their validation texts end to end."""

    folds: list[Job]
    targets: Targets
    text_weight: Floats
    class_counts: Ints

    @classmethod
    def of(cls, job: Job, class_weight: ClassWeight) -> "HeldOut":
        folds = _folds(job) or [replace(job, is_split=True)]
        targets = np.concatenate([fold.validation_targets for fold in folds])
        weights = class_weights(class_weight, job.labels.classes, job.targets)
        counts = class_counts(job.targets, len(weights))
        return cls(folds, targets, text_weights(weights, targets), counts)

    def calibrate(self, scores: Floats, prior: Sequence[float]) -> Calibration:
        return Calibration.fit(scores, self.targets, prior, self.text_weight, self.class_counts)


def _folds(job: Job) -> list[Job]:
    """The given validation texts; or a held-out part; or, of few texts, several parts in turn."""
    size = len(job.texts)
    if job.is_split or size >= _FOLDS * _LEAST_HELD:
        return [job.holding_out(np.clip(size / 10, _LEAST_HELD, _MOST_HELD) / size)]
    splits = fold_splits(job.texts, strata(job.targets), _FOLDS, job.seed)
    needed = -(-_LEAST_HELD * _FOLDS // size)
    return [job.split(kept, held) for kept, held in splits[:needed] if len(held)]


def is_clearly_lower(losses: Doubles, others: Doubles) -> bool:
    """By two standard errors of the difference, text by text."""
    gain = others - losses
    return len(gain) > 1 and bool(gain.mean() > 2 * gain.std(ddof=1) / np.sqrt(len(gain)))


def choose(losses: dict[str, Doubles], reason: str) -> tuple[str, str]:
    """The favourite, unless its rival's losses are clearly lower; and why."""
    favourite, rival = next(iter(losses)), next(reversed(losses))
    num_held = len(losses[favourite])
    chosen, opening = favourite, f"Chose {NAMES[favourite]}, as {reason}."
    if is_clearly_lower(losses[rival], losses[favourite]):
        chosen, opening = rival, f"Chose {NAMES[rival]}, as it did clearly better, though {reason}."
    if not num_held:
        return chosen, f"{opening} There were too few texts to check that."
    found = " and ".join(f"{loss.mean():.3f} with {NAMES[name]}" for name, loss in losses.items())
    return chosen, f"{opening} On {num_held:,} held-out texts, the Brier score was {found}."

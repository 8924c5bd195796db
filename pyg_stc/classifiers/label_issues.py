"""``find_label_issues``: from raw texts and labels to the rows worth a second look."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyg_stc._utils.devices import resolve_device
from pyg_stc.classifiers._fit.folds import HeldOut, Trial
from pyg_stc.classifiers._fit.recipe import Recipe
from pyg_stc.classifiers._scorers.base import Output
from pyg_stc.classifiers._scorers.linear.scorer import LinearScorer
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.progress import Reporter
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.targets import indicator, strata
from pyg_stc.datasets.splits import fold_splits
from pyg_stc.text.encoder import EncoderSource, open_encoder
from pyg_stc.text.inputs import seed_from

_FOLDS = 5


@dataclass(frozen=True)
class LabelIssue:
    """A text whose label a model disputes after training on the other texts.

    Attributes:
        row: The text's position.
        label: Its given label, or its list of labels.
        suggested: What the model would give it.
        doubt: From 0 to 1: the probability of the likeliest label that it lacks, less that of the
            label that it has. With several labels, the largest error in one probability.
    """

    row: int
    label: Any
    suggested: Any
    doubt: float


def find_label_issues(
    texts: Iterable[str],
    labels: Any,
    *,
    encoder: "EncoderSource | None" = None,
    encoder_prompt: str | None = None,
    language: str | None = "english",
    device: str = "auto",
    random_state: int | None = 0,
) -> list[LabelIssue]:
    """Return the texts whose labels are most likely wrong, the most doubtful first.

    The linear model is cross-validated in five folds. A text that gets another label is listed.

    Args:
        texts: Raw strings.
        labels: Their labels, in any form that ``fit`` takes.
        encoder: The name or folder of a sentence-transformers model, which helps with short texts.
        encoder_prompt: What the encoder expects before each text.
        language: As for ``TextClassifier``.
        device: Where the encoder runs.
        random_state: Seeds the folds.
    """
    run = Run(resolve_device(device), Reporter(False))
    data = replace(TrainingData.of(texts, labels), seed=seed_from(random_state), language=language)
    data = replace(data, encoder=open_encoder(encoder, run.device, language, encoder_prompt))
    splits = fold_splits(data.texts, strata(data.targets), _FOLDS, data.seed)
    held = HeldOut(
        data, [data.split(kept, out) for kept, out in splits if len(out)], Recipe(prototypes=False)
    )
    if not held.folds:
        return []
    parts = (Trial(LinearScorer()).on([fold], run).output() for fold in held.folds)
    scores = Output.joined(parts).values[None]
    calibration = held.calibrate(scores, [LinearScorer.logit_scale])
    probabilities, targets = calibration.probabilities(scores), held.targets
    chosen, member = calibration.decide(probabilities), indicator(targets, data.num_classes)
    if data.labels.is_multi_label:
        doubt = np.abs(probabilities - member).max(1)
    else:
        doubt = probabilities.max(1) - probabilities[member]
    disputed = np.flatnonzero((indicator(chosen, data.num_classes) != member).any(1))
    order = disputed[np.argsort(-doubt[disputed], kind="stable")]
    rows = np.concatenate([fold.validation_texts.rows for fold in held.folds])[order].tolist()
    names = (data.labels.names(one[order]) for one in (targets, chosen))
    return [*map(LabelIssue, rows, *names, doubt[order].tolist())]

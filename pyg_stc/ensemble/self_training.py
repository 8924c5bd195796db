"""Self-training: the partners also learn the labels that the ensemble gives unlabelled texts."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pyg_stc.ensemble.calibration import Calibration
from pyg_stc.ensemble.mixing import score_in_chunks, stack
from pyg_stc.ensemble.recipe import Recipe
from pyg_stc.scorers.base import Fitted
from pyg_stc.training.data import TrainingData


def can_self_train(data: TrainingData, recipe: Recipe) -> bool:
    """Whether labels are few, one a text, and far outnumbered by unlabelled texts."""
    few = len(data.texts) < recipe.few_labels * data.num_classes
    outnumbered = len(data.unlabeled) >= max(recipe.pseudo_label_ratio * len(data.texts), 1)
    return few and outnumbered and not data.labels.is_multi_label


def with_pseudo_labels(
    data: TrainingData, models: Mapping[str, Fitted], calibration: Calibration, recipe: Recipe
) -> TrainingData:
    """Add unlabelled texts to ``data``, with the labels that ``models`` predict together."""
    texts = data.sample_unlabeled(recipe.max_pseudo_labels)
    scores = stack({name: score_in_chunks(model, texts) for name, model in models.items()})
    return replace(
        data,
        texts=data.texts.followed_by(texts),
        targets=np.append(data.targets, calibration.logits(scores).argmax(1)),
        num_pseudo_labels=len(texts),
        pseudo_label_weight=recipe.pseudo_label_ratio * len(data.texts) / len(texts),
    )

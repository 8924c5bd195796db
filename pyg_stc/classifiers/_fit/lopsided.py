"""Warning of a model that gives nearly all unlabelled texts one class, or a class none."""

import warnings

import numpy as np

from pyg_stc.classifiers._fit.ensemble import Ensemble
from pyg_stc.classifiers._training.targets import indicator
from pyg_stc.text.texts import Texts

SAMPLED_TEXTS = 2000
_NEARLY_ALL = 0.85
_TEXTS_TO_TELL = 10  # a class; with fewer, one may get none by chance


def warn_if_lopsided(ensemble: Ensemble, texts: Texts) -> None:
    classes, faults = ensemble.labels.classes.tolist(), []
    if len(texts) < _TEXTS_TO_TELL * len(classes):
        return
    chosen = ensemble.validation.calibration.decide(ensemble.probabilities(texts).values)
    shares = indicator(chosen, len(classes)).mean(0)
    if shares.max() > _NEARLY_ALL and not ensemble.labels.is_multi_label:
        faults.append(f"the class {classes[shares.argmax()]!r:.60} takes {shares.max():.0%}")
    if empty := [f"{classes[k]!r:.60}" for k in np.flatnonzero(shares == 0)]:
        more = f" and {len(empty) - 8:,} more" * (len(empty) > 8)
        faults.append(f"none goes to {', '.join(empty[:8])}{more}")
    if faults:
        warnings.warn(
            f"Of the unlabelled texts, {', and '.join(faults)}. If that is not how your texts are, "
            "describe those classes in the words that their texts use, or label a few more texts "
            "of each.",
            stacklevel=4,
        )

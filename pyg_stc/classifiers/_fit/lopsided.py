"""Warning of a model that gives nearly all unlabelled texts one class, or a class none."""

import warnings

import numpy as np

from pyg_stc.classifiers._fit.ensemble import Ensemble
from pyg_stc.classifiers._training.targets import indicator
from pyg_stc.text.inputs import first_few
from pyg_stc.text.near_copies import first_near_copies
from pyg_stc.text.texts import Texts

_SAMPLED_TEXTS = 2000
_NEARLY_ALL = 0.85
_TEXTS_TO_TELL = 10  # a class; with fewer, one may get none by chance


def sample_to_show(texts: Texts) -> Texts:
    """The texts that class shares are told of. Near copies count once, as they did in the fit."""
    filled = np.flatnonzero([bool(text.strip()) for text in texts])
    drawn = texts.take(np.sort(np.random.default_rng(0).permutation(filled)[:_SAMPLED_TEXTS]))
    return drawn.take(np.unique(first_near_copies(drawn)))


def warn_if_lopsided(ensemble: Ensemble, unlabeled: Texts) -> None:
    classes, texts, faults = ensemble.labels.classes.tolist(), sample_to_show(unlabeled), []
    if len(texts) < _TEXTS_TO_TELL * len(classes):
        return
    chosen = ensemble.validation.calibration.decide(ensemble.probabilities(texts).values)
    shares = indicator(chosen, len(classes)).mean(0)
    if shares.max() > _NEARLY_ALL and not ensemble.labels.is_multi_label:
        faults.append(f"the class {classes[shares.argmax()]!r:.60} takes {shares.max():.0%}")
    if empty := [f"{classes[k]!r:.60}" for k in np.flatnonzero(shares == 0)]:
        faults.append(f"none goes to {first_few(empty)}")
    if faults:
        warnings.warn(
            f"Of the unlabelled texts, {', and '.join(faults)}. If that is not how your texts are, "
            "describe those classes in the words that their texts use, or label a few more texts "
            "of each.",
            stacklevel=4,
        )

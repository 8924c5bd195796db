"""What a fitted model makes of the unlabelled texts, which shows a wrong class at a glance."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from pyg_stc.classifiers._fit.ensemble import Ensemble
from pyg_stc.classifiers._training.targets import indicator
from pyg_stc.text.texts import Texts

SAMPLED_TEXTS = 2000
_NEARLY_ALL = 0.85
_TEXTS_TO_TELL = 10  # a class; with fewer, one may get none by chance


class ClassOverview(NamedTuple):
    label: Any
    share: float  # of the texts
    typical: list[str]  # its most familiar texts


def overview(ensemble: Ensemble, texts: Texts, count: int = 0) -> list[ClassOverview]:
    """Each class with ``count`` typical texts, the largest first."""
    probabilities, _, familiarity = ensemble.predict(texts, with_familiarity=count > 0)
    classes, order = ensemble.labels.classes.tolist(), np.argsort(-familiarity, kind="stable")
    member = indicator(ensemble.validation.calibration.decide(probabilities), len(classes))
    found = [
        ClassOverview(label, float(own.mean()), [texts[row] for row in order[own[order]][:count]])
        for label, own in zip(classes, member.T, strict=True)
    ]
    return sorted(found, key=lambda one: -one.share)


def warn_if_lopsided(ensemble: Ensemble, texts: Texts) -> None:
    if len(texts) < _TEXTS_TO_TELL * len(ensemble.labels.classes):
        return
    largest, *others = overview(ensemble, texts)
    faults = []
    if largest.share > _NEARLY_ALL and not ensemble.labels.is_multi_label:
        faults.append(f"the class {largest.label!r:.60} takes {largest.share:.0%}")
    if empty := [f"{one.label!r:.60}" for one in others if not one.share]:
        more = f" and {len(empty) - 8:,} more" * (len(empty) > 8)
        faults.append(f"none goes to {', '.join(empty[:8])}{more}")
    if faults:
        warnings.warn(
            f"Of the unlabelled texts, {', and '.join(faults)}. If that is not how your texts are, "
            "describe those classes in the words that their texts use, or label a few more texts "
            "of each.",
            stacklevel=4,
        )

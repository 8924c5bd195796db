"""Showing what a new model makes of the unlabelled texts."""

from typing import Any, NamedTuple

import numpy as np

from pyg_stc.classifiers._fit.lopsided import sample_to_show
from pyg_stc.classifiers._training.targets import indicator
from pyg_stc.classifiers.base import Classifier
from pyg_stc.io.writing import printable
from pyg_stc.text.texts import Texts

_TYPICAL_TEXTS, _MOST_CLASSES = 3, 20  # more classes get one text each
_WIDTH = 90


class ClassOverview(NamedTuple):
    label: Any
    share: float  # of the texts
    typical: list[str]  # its most familiar texts


def of_unlabelled(classifier: Classifier, texts: list[str]) -> list[ClassOverview]:
    """The largest class comes first."""
    if not (texts := sample_to_show(Texts.of(texts))):
        return []
    ensemble, classes = classifier.fitted_.ensemble, classifier.classes_.tolist()
    probabilities, _, familiarity = ensemble.predict(texts, with_familiarity=True)
    member = indicator(ensemble.validation.calibration.decide(probabilities), len(classes))
    order = np.argsort(-familiarity, kind="stable")
    count = _TYPICAL_TEXTS if len(classes) <= _MOST_CLASSES else 1
    found = [
        ClassOverview(label, float(own.mean()), [texts[row] for row in order[own[order]][:count]])
        for label, own in zip(classes, member.T, strict=True)
    ]
    return sorted(found, key=lambda one: -one.share)


def as_text(classes: list[ClassOverview]) -> str:
    lines = ["", "Each class's share of the unlabelled texts, and its most typical ones:"]
    for one in classes:
        lines.append(f"{one.share:6.1%}  {_one_line(str(one.label))}")
        lines += [f"          {_one_line(text)}" for text in one.typical]
    return "".join(f"{line}\n" for line in lines) if classes else ""


def _one_line(text: str) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 3]}..."

"""Showing what a new model makes of the unlabelled texts."""

import random

from pyg_stc.classifiers._fit.overview import SAMPLED_TEXTS, ClassOverview, overview
from pyg_stc.classifiers.base import Classifier
from pyg_stc.io.writing import printable
from pyg_stc.text.near_copies import first_near_copies
from pyg_stc.text.texts import Texts

_TYPICAL_TEXTS, _MOST_CLASSES = 3, 20  # more classes get one text each
_WIDTH = 90


def of_unlabelled(classifier: Classifier, texts: list[str]) -> list[ClassOverview]:
    """Near copies count once, as they did in the fit."""
    filled = [text for text in texts if text.strip()]
    drawn = random.Random(0).sample(filled, min(len(filled), SAMPLED_TEXTS))
    distinct = Texts.of(drawn[row] for row in sorted(set(first_near_copies(drawn))))
    count = _TYPICAL_TEXTS if len(classifier.classes_) <= _MOST_CLASSES else 1
    return overview(classifier.fitted_.ensemble, distinct, count) if distinct else []


def as_text(classes: list[ClassOverview]) -> str:
    lines = ["", "Each class's share of the unlabelled texts, and its most typical ones:"]
    for one in classes:
        lines.append(f"{one.share:6.1%}  {_one_line(str(one.label))}")
        lines += [f"          {_one_line(text)}" for text in one.typical]
    return "".join(f"{line}\n" for line in lines) if classes else ""


def _one_line(text: str) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 3]}..."

"""Checking labels, and numbering their classes."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyg_stc.data.ragged import Ints

Labels = NDArray[Any]
ClassWeight = str | Mapping[Any, float] | None


def as_labels(y: Any, num_texts: int, name: str = "y") -> Labels:
    """One label per text: all strings, or all whole numbers."""
    if isinstance(y, (str, bytes, Mapping)) or not isinstance(y, Iterable):
        raise ValueError(f"{name} is {y!r:.60}, where a list of labels belongs. Pass one per text.")
    if len(getattr(y, "shape", ())) == 2:
        y = np.asarray(y)
        y = y[:, 0] if y.shape[1] == 1 else y
    labels = y.tolist() if hasattr(y, "tolist") else list(y)
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if len(labels) != num_texts:
        raise ValueError(
            f"There are {num_texts} texts but {len(labels)} labels in {name}. Pass one label per "
            "text, in the same order."
        )
    for position, label in enumerate(labels):
        if fault := _fault(label, labels[0]):
            raise ValueError(f"{name}[{position}] is {label!r:.60}: {fault}.")
    return np.array(labels)


def _fault(label: Any, first: Any) -> str | None:
    import pandas as pd

    if (isinstance(label, str) and not label.strip()) or pd.isna(label) is True:
        return "the label is missing. Give that text a label, or pass it in unlabeled="
    if not isinstance(label, (str, Real)):
        return "each text needs exactly one label. Use a string or a whole number"
    if isinstance(label, str) != isinstance(first, str):
        return f"labels such as {first!r:.40} are of another type. Use only strings or only numbers"
    if isinstance(label, float) and not label.is_integer():
        return "that is a continuous value, not a class. Use strings or whole numbers"
    return None


def find_classes(labels: Labels) -> Labels:
    classes = np.unique(labels)
    if len(classes) < 2:
        found = f"only one class, {classes.tolist()[0]!r:.60}" if len(classes) else "no class"
        raise ValueError(
            f"The {len(labels)} training labels have {found}. Add examples, so that there are at "
            "least two classes."
        )
    return classes


def encode(labels: Labels, classes: Labels, name: str = "y") -> Ints:
    index = {label: position for position, label in enumerate(classes.tolist())}
    for position, label in enumerate(labels.tolist()):
        if label not in index:
            raise ValueError(
                f"{name}[{position}] is {label!r:.60}, a class with no training text. Add one, or "
                "remove that row."
            )
    return np.array([index[label] for label in labels.tolist()], dtype=np.int64)


def class_weights(class_weight: ClassWeight, classes: Labels, targets: Ints) -> NDArray[np.float32]:
    """A weight per class, scaled so that the mean over ``targets`` is 1."""
    counts = np.bincount(targets, minlength=len(classes))
    if class_weight is None or class_weight == "balanced":
        weights = np.ones(len(classes)) / (counts if class_weight else 1)
    elif isinstance(class_weight, Mapping) and set(class_weight) <= set(classes.tolist()):
        weights = np.array([class_weight.get(label, 1.0) for label in classes.tolist()], float)
    else:
        raise ValueError(
            f"class_weight={class_weight!r:.100} is not usable. Pass None, 'balanced', or a dict "
            f"whose keys are among {classes.tolist()!r:.200}."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError(
            f"class_weight={class_weight!r:.100} is not usable. Weights must be finite, not "
            "negative, and not all zero."
        )
    return np.asarray(weights / weights[targets].mean(), dtype=np.float32)

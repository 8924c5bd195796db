"""Numbering and weighting the classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyg_stc.data.ragged import Ints
from pyg_stc.datasets.labels import Labels

ClassWeight = str | Mapping[Any, float] | None


def find_classes(labels: Labels) -> Labels:
    classes = np.unique(labels)
    if len(classes) < 2:
        found = f"only one class, {classes.tolist()[0]!r:.60}" if len(classes) else "no class"
        raise ValueError(
            f"The {len(labels)} training labels have {found}. Add examples, so that there are at "
            "least two classes."
        )
    return classes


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

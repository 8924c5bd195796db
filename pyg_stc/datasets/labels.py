"""Checking the labels that users pass."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyg_stc.text.inputs import as_python

Labels = NDArray[Any]


def as_labels(y: Any, num_texts: int, name: str = "y") -> Labels:
    """One label per text: all strings, or all whole numbers."""
    y = as_python(y)
    if isinstance(y, (str, bytes, Mapping)) or not isinstance(y, Iterable):
        raise ValueError(f"{name} is {y!r:.60}, where a list of labels belongs. Pass one per text.")
    labels = [label.item() if isinstance(label, np.generic) else label for label in y]
    if len(labels) != num_texts:
        raise ValueError(
            f"There are {num_texts} texts but {len(labels)} labels in {name}. Pass one label per "
            "text, in the same order."
        )
    for position, label in enumerate(labels):
        if fault := _fault(label, labels[0]):
            raise ValueError(f"{name}[{position}] is {label!r:.60}: {fault}.")
    return np.array(labels)


def class_ids(labels: ArrayLike, classes: ArrayLike, name: str = "y") -> NDArray[np.int64]:
    """Each label's place in ``classes``."""
    index = {label: position for position, label in enumerate(np.asarray(classes).tolist())}
    given = np.asarray(labels).tolist()
    for position, label in enumerate(given):
        if label not in index:
            raise ValueError(
                f"{name}[{position}] is {label!r:.60}, a class with no training text. Add one, or "
                "remove that row."
            )
    return np.array([index[label] for label in given], dtype=np.int64)


def _fault(label: Any, first: Any) -> str | None:
    # NaN and pandas's missing values are not equal to themselves.
    is_null = label is None or (not isinstance(label, np.ndarray) and (label == label) is not True)
    if is_null or (isinstance(label, str) and not label.strip()):
        return "the label is missing. Give that text a label, or pass it in unlabeled="
    if not isinstance(label, (str, Real)):
        return "that is no label. Use a string or a whole number, or a list of them for every text"
    if isinstance(label, str) != isinstance(first, str):
        return f"labels such as {first!r:.40} are of another type. Use only strings or only numbers"
    if isinstance(label, float) and not label.is_integer():
        return "that is a continuous value, not a class. Use strings or whole numbers"
    return None

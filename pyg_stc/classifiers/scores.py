"""The scores that training and evaluation report."""

from collections import Counter
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from pyg_stc.classifiers.calibration import micro_f1


def score_labels(true: Any, predicted: Any) -> dict[str, float]:
    """Accuracy, macro-F1, and the share of the commonest true class, which is the score to beat.

    For lists of labels or indicator matrices, a text is right if all its labels are, and
    ``micro_f1`` is added.
    """
    if isinstance(true[0], list):
        both = MultiLabelBinarizer().fit_transform([*true, *predicted])
        true, predicted = np.split(both, 2)
    true, predicted = np.asarray(true), np.asarray(predicted)
    if true.ndim == 2:
        return _score_sets(true.astype(bool), predicted.astype(bool))
    _, ids = np.unique(np.concatenate([true, predicted]), return_inverse=True)
    true, predicted = np.split(ids, 2)
    classes = np.unique(ids)
    return {
        "accuracy": float(np.mean(true == predicted)),
        "macro_f1": float(f1_score(true, predicted, labels=classes, average="macro")),
        "majority_share": float(np.bincount(true).max() / len(true)),
        "num_texts": len(true),
    }


def _score_sets(true: NDArray[np.bool_], predicted: NDArray[np.bool_]) -> dict[str, float]:
    present = np.flatnonzero((true | predicted).any(0))
    each = [micro_f1(true[:, label], predicted[:, label]) for label in present]
    return {
        "accuracy": float((true == predicted).all(1).mean()),
        "macro_f1": float(np.mean(each or 1.0)),
        "micro_f1": micro_f1(true, predicted),
        "majority_share": float(np.unique(true, axis=0, return_counts=True)[1].max() / len(true)),
        "num_texts": len(true),
    }


def score_classes(true: Any, predicted: Any) -> dict[str, dict[str, float]]:
    """Each label's precision, recall, F1 and number of texts, the commonest first."""
    sets = [row if isinstance(row, list) else [row] for row in (*true, *predicted)]
    binarizer = MultiLabelBinarizer(sparse_output=True)
    both = binarizer.fit_transform(sets)
    true, predicted = both[: len(true)], both[len(true) :]
    right, count, given = (
        part.getnnz(axis=0) for part in (true.multiply(predicted), true, predicted)
    )
    return {
        str(binarizer.classes_[k]): {
            "precision": float(right[k] / max(given[k], 1)),
            "recall": float(right[k] / max(count[k], 1)),
            "f1": float(2 * right[k] / (count[k] + given[k])),
            "num_texts": int(count[k]),
        }
        for k in np.argsort(-count, kind="stable")
    }


def commonest_confusions(true: Any, predicted: Any, count: int = 10) -> list[dict[str, Any]]:
    """With several labels a text, a missed label is confused with each one given wrongly."""
    pairs: Counter[tuple[Any, Any]] = Counter()
    for rows in zip(true, predicted, strict=True):
        wanted, given = (set(row) if isinstance(row, list) else {row} for row in rows)
        pairs.update(product(sorted(wanted - given), sorted(given - wanted)))
    return [{"true": a, "predicted": b, "num_texts": n} for (a, b), n in pairs.most_common(count)]


def describe(scores: dict[str, float]) -> str:
    micro = f"micro-F1 {scores['micro_f1']:.1%}, " if "micro_f1" in scores else ""
    return (
        f"accuracy {scores['accuracy']:.1%}, {micro}macro-F1 {scores['macro_f1']:.1%}, "
        f"majority class {scores['majority_share']:.1%} ({scores['num_texts']:,} texts)"
    )

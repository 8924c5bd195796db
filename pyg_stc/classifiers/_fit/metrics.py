"""The scores that training and evaluation report."""

from collections import Counter
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer


def score_labels(true: Any, predicted: Any) -> dict[str, float]:
    """Accuracy, macro-F1, and the share of the commonest true class, which is the score to beat.

    For lists of labels or indicator matrices, a text is right if all its labels are, and
    ``micro_f1`` is added.
    """
    if isinstance(true[0], list):
        true, predicted = np.split(_indicators([*true, *predicted])[0].toarray(), 2)
    true, predicted = np.asarray(true), np.asarray(predicted)
    several = true.ndim == 2
    if several:  # a label that neither has is left out of the macro mean
        true, predicted = true.astype(bool), predicted.astype(bool)
        labels = np.flatnonzero((true | predicted).any(0)) if (true | predicted).any() else None
    else:
        labels, ids = np.unique(np.concatenate([true, predicted]), return_inverse=True)
        (true, predicted), labels = np.split(ids, 2), None
    f1 = partial(f1_score, true, predicted, labels=labels, zero_division=1.0)
    return {
        "accuracy": float(accuracy_score(true, predicted)),
        "macro_f1": float(f1(average="macro")),
        **({"micro_f1": float(f1(average="micro"))} if several else {}),
        "majority_share": float(np.unique(true, axis=0, return_counts=True)[1].max() / len(true)),
        "num_texts": len(true),
    }


def score_classes(true: Any, predicted: Any) -> dict[str, dict[str, float]]:
    """Each label's precision, recall, F1 and number of texts, the commonest first."""
    sets = [row if isinstance(row, list) else [row] for row in (*true, *predicted)]
    both, classes = _indicators(sets)
    precision, recall, f1, count = precision_recall_fscore_support(
        both[: len(true)], both[len(true) :], zero_division=0.0
    )
    return {
        str(classes[k]): {
            "precision": float(precision[k]),
            "recall": float(recall[k]),
            "f1": float(f1[k]),
            "num_texts": int(count[k]),
        }
        for k in np.argsort(-count[: len(classes)], kind="stable")
    }


def _indicators(sets: list[list[Any]]) -> tuple[Any, Any]:
    """Return a sparse matrix and its labels. Two empty columns keep it from passing as binary."""
    binarizer = MultiLabelBinarizer(sparse_output=True)
    matrix = binarizer.fit_transform(sets)
    matrix.resize(len(sets), matrix.shape[1] + 2)
    return matrix, binarizer.classes_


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


def score_links(with_links: Any, without_links: Any, is_known: Any) -> dict[str, dict[str, float]]:
    """The accuracy on all rows, and on those with and without a known link value, if there are any.

    The first two arguments tell whether each row is labelled rightly.
    """
    parts = {"all": np.ones_like(is_known), "known": is_known, "unknown": ~is_known}
    return {
        name: {
            "num_texts": int(rows.sum()),
            "with_links": float(with_links[rows].mean()),
            "without_links": float(without_links[rows].mean()),
        }
        for name, rows in parts.items()
        if rows.any()
    }

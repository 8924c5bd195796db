"""The scores that training and evaluation report."""

from typing import Any

import numpy as np
from sklearn.metrics import f1_score


def score_labels(true: Any, predicted: Any) -> dict[str, float]:
    """Accuracy, macro-F1, and the share of the commonest true class, which is the score to beat."""
    true, predicted = np.asarray(true), np.asarray(predicted)
    _, ids = np.unique(np.concatenate([true, predicted]), return_inverse=True)
    true, predicted = np.split(ids, 2)
    classes = np.unique(ids)
    return {
        "accuracy": float(np.mean(true == predicted)),
        "macro_f1": float(f1_score(true, predicted, labels=classes, average="macro")),
        "majority_share": float(np.bincount(true).max() / len(true)),
        "num_texts": len(true),
    }


def describe(scores: dict[str, float]) -> str:
    return (
        f"accuracy {scores['accuracy']:.1%}, macro-F1 {scores['macro_f1']:.1%}, "
        f"majority class {scores['majority_share']:.1%} ({scores['num_texts']:,} texts)"
    )

"""Setting a model's confidence where no held-out text can."""

from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

_LOG_RANGE = (-7.0, 3.0)


def mean_confidence(logits: Any) -> float:
    return float(softmax(logits, axis=1).max(1).mean())


def factor_for(logits: Any, confidence: float) -> float:
    """Return the factor on ``logits`` that gives that mean confidence, or comes nearest to it."""

    def excess(log_factor: float) -> float:
        return mean_confidence(logits * np.exp(log_factor)) - confidence

    low, high = _LOG_RANGE
    if excess(low) < 0 < excess(high):
        return float(np.exp(brentq(excess, low, high, xtol=1e-3)))
    return float(np.exp(low if excess(low) >= 0 else high))

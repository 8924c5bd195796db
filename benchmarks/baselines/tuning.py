"""What a method is given and gives back, and choosing among its candidates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Predict = Callable[[list[str]], Any]


class Examples(NamedTuple):
    texts: list[str]
    labels: NDArray[np.str_]


class Task(NamedTuple):
    """No method sees the test texts until it is fitted."""

    train: Examples
    validation: Examples
    seed: int

    @property
    def is_small(self) -> bool:
        return len(self.train.texts) < 1000

    def score(self, predicted: Any) -> float:
        return float(np.mean(np.asarray(predicted) == self.validation.labels))


@dataclass
class Fitted:
    predict: Predict
    settings: dict[str, Any]
    validation_accuracy: float
    details: dict[str, Any] = field(default_factory=dict)


def best(candidates: Iterable[Fitted]) -> Fitted:
    """The first of the most accurate on the validation texts."""
    return max(candidates, key=lambda candidate: candidate.validation_accuracy)

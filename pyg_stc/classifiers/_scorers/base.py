"""What every scorer offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from pyg_stc._utils.devices import PicklesOnCpu
from pyg_stc.classifiers._training.data import Context, TrainingData
from pyg_stc.classifiers._training.run import Run
from pyg_stc.explain.evidence import Evidence
from pyg_stc.text.rules import Located, TextRules
from pyg_stc.text.texts import Texts

Doubles = NDArray[np.float64]


class Output(NamedTuple):
    values: NDArray[Any]  # a row for each text
    is_empty: NDArray[np.bool_]  # whether the scorer knows nothing in that text

    @classmethod
    def joined(cls, parts: Any) -> "Output":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Prior(NamedTuple):
    """The factors on the scores before any validation. Few held-out texts move them little."""

    graph: float
    linear: float


class Scorer(ABC):
    """A dataclass of settings, which fits a model. The fields' names are saved."""

    kind: ClassVar[str]  # its name in ``model=`` and in saved folders
    title: ClassVar[str]  # its name in messages
    logit_scale: ClassVar[float] = 1.0  # the factor that makes its scores logits
    can_share_processes: ClassVar[bool] = False

    @abstractmethod
    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> "Fitted":
        """Train a model. A refit may start from ``folds``, this scorer's fits on parts of data."""

    @abstractmethod
    def restore(self, state: dict[str, Any], context: Context, device: torch.device) -> "Fitted":
        """Rebuild a fitted model from its ``state()``."""

    def reads(self, resource: str) -> bool:
        """Whether it makes use of the ``"vectors"``, or of the ``"pool"``."""
        return False

    def beside_linear(self) -> Self:
        """Return it with the settings that suit a mix with the linear model."""
        return self

    def prior(self, is_informed: bool) -> Prior:
        """``is_informed`` tells whether there are vectors, a pool or many unlabelled texts."""
        return Prior(0.5, 2.0)


@dataclass(eq=False)
class Fitted(PicklesOnCpu, ABC):
    """A trained scorer. It never changes, so threads can share it."""

    scorer: Scorer
    rules: TextRules  # how it finds a text's tokens
    history: list[dict[str, float]] = field(default_factory=list, kw_only=True)  # of each epoch

    @abstractmethod
    def read(self, texts: Texts, embedding: bool = False) -> Output:
        """Return a score for each class, or else the vectors from which the scores are read."""

    @abstractmethod
    def evidence(self, text: Texts, tokens: list[Located], direction: Doubles) -> Evidence:
        """Split one text's ``direction @ scores`` into parts that add up to it, one a token."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Return JSON values and arrays, under keys that never change."""

    def scores(self, texts: Texts) -> Output:
        return Output.joined(map(self.read, texts.chunks()))

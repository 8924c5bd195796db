"""Labelling a stream of texts, in one process or shared among several."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pyg_stc.classifiers import load
from pyg_stc.classifiers.base import Classifier, report_empty
from pyg_stc.io.decoding import STANDARD_INPUT
from pyg_stc.text.inputs import in_chunks
from pyg_stc.training.distributed import Team, joined

T = TypeVar("T")


@contextmanager
def team_for(data: Path) -> Iterator[Team]:
    with joined() as team:
        if team.size > 1 and data == STANDARD_INPUT:
            raise ValueError("Several processes cannot share standard input. Give a file's name.")
        yield team


@dataclass
class Labeller:
    classifier: Classifier
    team: Team
    count: int = 0

    @classmethod
    @contextmanager
    def open(
        cls, model: Path, data: Path, device: str, encoder: str | None
    ) -> Iterator["Labeller"]:
        with team_for(data) as team:
            yield cls(load(model, device=team.device(device), encoder=encoder), team)

    def label(self, items: Iterable[tuple[str, T]]) -> Iterator[tuple[T, Any, float]]:
        """For each text and its companion: that companion, the label and the confidence."""
        num_empty = 0
        for chunk in in_chunks(items, lambda item: len(item[0])):
            parts = self.team.map(self._label, [text for text, _ in chunk])
            answers = (answer for part, _ in parts for answer in part)
            yield from ((item[1], *answer) for item, answer in zip(chunk, answers, strict=True))
            self.count += len(chunk)
            num_empty += sum(empty for _, empty in parts)
        report_empty(num_empty, self.count, "texts", stacklevel=2)

    def _label(self, texts: Sequence[str]) -> tuple[list[tuple[Any, float]], int]:
        (inference,) = self.classifier._infer_in_chunks(list(texts))
        calibration = self.classifier._calibration
        probabilities = calibration.probabilities(inference.scores)
        chosen, confidence = calibration.decide(probabilities), probabilities.max(1)
        if chosen.ndim == 2:  # the chance that every label is right
            confidence = np.where(chosen, probabilities, 1 - probabilities).prod(1)
        answers = zip(self.classifier._labels.names(chosen), confidence.tolist(), strict=True)
        return list(answers), int(inference.is_empty.sum())

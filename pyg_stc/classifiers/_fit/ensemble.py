"""A fitted ensemble: scorers, and the calibration that mixes their scores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from threading import current_thread, main_thread
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import ndtr

from pyg_stc.classifiers._fit.calibration import Calibration
from pyg_stc.classifiers._fit.familiarity import ClassCentres
from pyg_stc.classifiers._fit.metrics import score_labels
from pyg_stc.classifiers._fit.threads import second_thread
from pyg_stc.classifiers._scorers.base import Doubles, Fitted, Output
from pyg_stc.classifiers._scorers.links.scorer import FittedLinks
from pyg_stc.classifiers._training.data import Context
from pyg_stc.classifiers._training.targets import LabelSpace, Targets
from pyg_stc.data.ragged import Ints
from pyg_stc.explain.evidence import Evidence
from pyg_stc.explain.explanation import Explanation
from pyg_stc.text.encoder import Encoder
from pyg_stc.text.inputs import in_chunks
from pyg_stc.text.texts import Texts
from pyg_stc.text.vectors import Floats

GRAPH, LINEAR, LINKS = "graph", "linear", "links"  # the names of an ensemble's scorers
_CHARACTERS_FOR_THREAD = 50_000
_TEXTS_FOR_USUAL_TOP = 100


def score_weights(outputs: Mapping[str, Output], text_weight: float = 1.0) -> Floats:
    """``[scorers, texts]``: how far each score counts.

    A graph that knows no word leaves a text to the linear model. Where the links know a row, the
    other scorers count by ``text_weight``.
    """
    counts = [~out.is_empty | (k != GRAPH or LINEAR not in outputs) for k, out in outputs.items()]
    weights = np.array(counts, np.float32)
    if LINKS in outputs:
        weights[:-1, ~outputs[LINKS].is_empty] *= text_weight
    return weights


def stack(outputs: Mapping[str, Output], text_weight: float = 1.0) -> Floats:
    """Return the ``[scorers, texts, classes]`` scores that a ``Calibration`` takes."""
    scores: Floats = np.stack([out.values for out in outputs.values()])
    return scores * score_weights(outputs, text_weight)[..., None]


class Prediction(NamedTuple):
    probabilities: Doubles
    is_empty: NDArray[np.bool_]
    familiarity: Doubles


@dataclass(frozen=True)
class Validation:
    """What the held-out texts showed."""

    calibration: Calibration
    metrics: dict[str, float] | None
    usual_top: tuple[float, float] | None = None  # mean and standard deviation of the top score

    @classmethod
    def of(cls, calibration: Calibration, scores: Floats, targets: Targets) -> "Validation":
        predicted = calibration.decide(calibration.probabilities(scores))
        metrics, top = score_labels(targets, predicted) if len(targets) else None, None
        if len(targets) >= _TEXTS_FOR_USUAL_TOP:
            tops = calibration.mix(scores).max(1)
            top = float(tops.mean()), float(tops.std()) + 1e-6
        return cls(calibration, metrics, top)


@dataclass(frozen=True, eq=False)
class Ensemble:
    context: Context
    scorers: dict[str, Fitted]  # the graph comes first, and the links last
    validation: Validation
    by_scorer: dict[str, Validation]  # of each without the other, if there are two
    history: list[dict[str, float]]  # the graph's, on the first fold
    reason: str
    centres: ClassCentres | None  # models of format 1 have none
    link_scores: dict[str, Any] | None = None  # of the held-out rows, with and without their links

    @property
    def labels(self) -> LabelSpace:
        return self.context.labels

    @property
    def encoder(self) -> Encoder | None:
        return self.context.encoder

    @property
    def links(self) -> FittedLinks | None:
        model = self.scorers.get(LINKS)
        return model if isinstance(model, FittedLinks) else None

    @property
    def _text_weight(self) -> float:
        return self.links.scorer.text_weight if self.links else 1.0

    def only(self, name: str) -> "Ensemble":
        """Return the ensemble of one of the scorers."""
        model, validation = self.scorers[name], self.by_scorer.get(name, self.validation)
        alone = replace(self, scorers={name: model}, by_scorer={}, link_scores=None)
        return replace(alone, validation=validation, history=model.history)

    def probabilities(self, texts: list[str]) -> Output:
        return Output(*self.predict(texts, with_familiarity=False)[:2])

    def predict(self, texts: list[str], with_familiarity: bool) -> Prediction:
        """Score each text once. Without ``with_familiarity``, every text has the familiarity 1."""
        parts = []
        for chunk in self._chunks(texts):
            outputs = self._outputs(chunk)
            scores = stack(outputs, self._text_weight)
            probabilities = self.validation.calibration.probabilities(scores)
            is_empty = np.all([out.is_empty for out in outputs.values()], axis=0)
            familiar = (
                self._familiarity(chunk, outputs) if with_familiarity else np.ones(len(chunk))
            )
            parts.append((probabilities, is_empty, familiar))
        return Prediction(*map(np.concatenate, zip(*parts, strict=True)))

    def confidence(self, probabilities: Doubles) -> Doubles:
        """The chance that each prediction is right; with several labels, that all of them are."""
        chosen = self.validation.calibration.decide(probabilities)
        if chosen.ndim == 1:
            return np.asarray(probabilities.max(1))
        return np.asarray(np.where(chosen, probabilities, 1 - probabilities).prod(1))

    def familiarity(self, texts: list[str]) -> Doubles:
        return self.predict(texts, with_familiarity=True).familiarity

    def _familiarity(self, texts: Texts, outputs: dict[str, Output]) -> Doubles:
        """Join a text's top score and its nearness to a class, as a normal distribution's share."""
        if self.centres is None:
            raise ValueError(
                "This model was saved before models could give familiarity. Fit it again."
            )
        z = self.centres.nearness(texts)
        if usual := self.validation.usual_top:
            of_text = np.array([name != LINKS for name in outputs])[:, None, None]
            top = self.validation.calibration.mix(stack(outputs) * of_text).max(1)
            z = (z + (top - usual[0]) / usual[1]) / 3**0.5  # if they correlate by a half
        return np.asarray(ndtr(z) * [bool(text.strip()) for text in texts])

    def embed(self, texts: list[str]) -> Output:
        first = next(iter(self.scorers.values()))
        return Output.joined(first.read(chunk, embedding=True) for chunk in self._chunks(texts))

    def explain(self, text: str, label: Any, row_numbers: Ints | None) -> Explanation:
        """``row_numbers`` gives the numbers by which to call the training texts."""
        calibration, classes = self.validation.calibration, self.labels.classes.tolist()
        if label is not None and label not in classes:
            raise ValueError(f"label={label!r} is no class. Use one of {classes!r:.200}.")
        (texts,) = self._chunks([text])
        with torch.inference_mode(False), torch.enable_grad():
            outputs = self._outputs(texts)
            scores = stack(outputs, self._text_weight)
            logits = calibration.logits(scores)[0]
            own = int(logits.argmax()) if label is None else classes.index(label)
            direction, rival = np.eye(1, len(classes), own)[0], None
            if not self.labels.is_multi_label:
                rival = int(np.where(direction, -np.inf, logits).argmax())
                direction[rival] = -1
            scaled = direction * calibration.factor(scores)[0]
            models = list(self.scorers.values())
            tokens = self.scorers.get(LINEAR, models[0]).rules.locate(texts[0])
            weights = calibration.weights * score_weights(outputs, self._text_weight)[:, 0]
            parts = (
                m.evidence(texts, tokens, w * scaled) for m, w in zip(models, weights, strict=True)
            )
            evidence = reduce(Evidence.add, parts)
        shift = float((calibration.shift * scaled).sum())
        evidence.others["bias"] = evidence.others.get("bias", 0.0) + shift
        places = self.context.shared_text.places_left(text).tolist()
        words, hyperedges = evidence.placed(tokens, places)
        return Explanation(
            text=str(text),
            label=classes[own],
            rival=None if rival is None else classes[rival],
            probabilities=dict(
                zip(classes, calibration.probabilities(scores)[0].tolist(), strict=True)
            ),
            margin=float(logits @ direction),
            words=words,
            others=evidence.others,
            hyperedges=hyperedges,
            neighbors=[
                replace(
                    near,
                    row=near.row if row_numbers is None else int(row_numbers[near.row]),
                    label=self.labels.classes[near.label].tolist(),
                )
                for near in evidence.neighbors
            ],
            links=[
                replace(link, label=classes[link.label])
                for link in sorted(evidence.links, key=lambda link: -abs(link.contribution))
            ],
        )

    def _chunks(self, texts: list[str]) -> Iterator[Texts]:
        """Plain strings get a store for each chunk, so that only one chunk's tokens are held."""
        chunks = texts.chunks() if isinstance(texts, Texts) else in_chunks(texts)
        return map(self.context.shared_text.removed_from, chunks)

    def _outputs(self, texts: Texts) -> dict[str, Output]:
        (name, first), *others = (part for part in self.scorers.items() if part[0] != LINKS)
        is_large = sum(map(len, texts)) > _CHARACTERS_FOR_THREAD
        if self.encoder:  # before two threads would ask for the same vectors
            self.encoder.encode(texts)
        is_main = current_thread() is main_thread()  # a server's threads use the cores already
        with second_thread(is_large and is_main and bool(others)) as start:
            rest = start(lambda: {name: model.read(texts) for name, model in others})
            outputs = {name: first.read(texts), **rest()}
        return outputs | ({LINKS: self.links.read(texts)} if self.links else {})

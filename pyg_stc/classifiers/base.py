"""What all classifiers share: the scikit-learn contract, checked input, and saving."""

import copy
import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from pyg_stc import storage
from pyg_stc.classifiers import settings
from pyg_stc.classifiers.calibration import Calibration, Doubles
from pyg_stc.classifiers.job import Job
from pyg_stc.classifiers.scores import score_labels
from pyg_stc.classifiers.targets import LabelSpace, Targets
from pyg_stc.datasets.splits import fingerprints
from pyg_stc.devices import Portable, resolve_device
from pyg_stc.explain.evidence import Evidence
from pyg_stc.explain.explanation import Explanation
from pyg_stc.text.encoder import Encoder, open_encoder
from pyg_stc.text.inputs import as_texts, in_chunks, seed_from
from pyg_stc.text.languages import warn_unless_english
from pyg_stc.text.rules import Located, TextRules
from pyg_stc.text.vectors import Floats
from pyg_stc.training.checkpoints import Checkpoints
from pyg_stc.training.distributed import ALONE, Team
from pyg_stc.training.progress import Reporter


class Inference(NamedTuple):
    embedding: Floats
    scores: Floats  # [paths, texts, classes], before calibration
    is_empty: NDArray[np.bool_]  # whether the model can read nothing in a text


class Classifier(Portable, ClassifierMixin, TransformerMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A classifier of raw strings."""

    _saved_as: ClassVar[str]
    _num_paths: ClassVar[int] = 1
    # The command line sets these.
    _columns: dict[str, Any] | None = None
    _team: Team = ALONE
    _keeps_checkpoints = False

    @abstractmethod
    def _check_settings(self) -> None: ...

    @abstractmethod
    def _learn(self, job: Job) -> None:
        """Fit, and end with ``_conclude``."""

    @abstractmethod
    def _infer(self, texts: list[str]) -> Inference: ...

    @property
    @abstractmethod
    def _rules(self) -> TextRules: ...

    @abstractmethod
    def _evidence(self, text: str, tokens: list[Located], directions: Doubles) -> Evidence:
        """The parts of a margin, which is each path's scores times its row of ``directions``."""

    @abstractmethod
    def _own_content(self) -> dict[str, Any]:
        """What a saved model holds besides that which ``_content`` lists."""

    @abstractmethod
    def _restore_own(self, content: dict[str, Any]) -> None: ...

    def fit(
        self,
        X: Iterable[str],
        y: Any,
        *,
        validation: tuple[Iterable[str], Any] | None = None,
        unlabeled: Iterable[str] | None = None,
        checkpoints: storage.Folder | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on texts and their labels. A fit that fails leaves the classifier as it was.

        Args:
            X: Raw strings.
            y: One label per text, a string or a whole number. For several labels a text, a list of
                labels per text, or a matrix of zeros and ones with a column per label.
            validation: ``(texts, labels)`` on which to make choices and to calibrate. By default,
                some of ``X`` serves.
            unlabeled: Further texts, for what is learned without labels. Never pass test texts.
            checkpoints: A folder in which a long fit keeps its state until it is done.
            resume: Go on from that state, to the model that an unbroken fit would give.
        """
        fresh = copy.copy(self)
        fresh._columns = None
        fresh._check_settings()
        job = fresh._prepare(X, y, validation, unlabeled)
        warn_unless_english(job.texts, self.language)
        if checkpoints is not None:
            key = job.fingerprint(settings.to_json(self.get_params(deep=False)))
            job = replace(job, checkpoints=Checkpoints(Path(checkpoints), key, resume, job.team))
        elif resume:
            raise ValueError("resume=True has nothing to go on from. Pass checkpoints=folder too.")
        with job.encoder.remembering() if job.encoder else nullcontext():
            fresh._run(job)
        report_empty(*fresh._empty_training_texts, "training texts", stacklevel=3)
        fresh._seen = np.unique(fingerprints(job.texts + job.validation_texts))
        self.__dict__.update(fresh.__dict__)
        if job.checkpoints and not self._keeps_checkpoints:
            job.checkpoints.remove()
        return self

    def predict(self, X: Iterable[str]) -> Any:
        """The likeliest label of each text, or its labels in the form that ``fit`` was given."""
        scores = self._collect(X, "scores")
        return self._decide(self._calibration.probabilities(scores))

    def predict_proba(self, X: Iterable[str]) -> NDArray[np.float64]:
        """``[len(X), len(classes_)]`` probabilities. With several labels, each stands alone."""
        scores = self._collect(X, "scores")
        return self._calibration.probabilities(scores)

    def transform(self, X: Iterable[str]) -> Floats:
        """One embedding per text: the vector from which the graph model reads its class."""
        return self._collect(X, "embedding")

    def explain(self, text: str, label: Any = None) -> Explanation:
        """The prediction for one text and the evidence for it, or for another ``label``."""
        check_is_fitted(self)
        if not isinstance(text, str):
            raise ValueError(f"text is {text!r:.60}. Pass one string; explain texts one by one.")
        with torch.no_grad(), self._remembering():
            scores = self._scores(as_texts([text], "text"))
            logits, classes = self._calibration.logits(scores)[0], self.classes_.tolist()
            if label is not None and label not in classes:
                raise ValueError(f"label={label!r} is no class. Use one of {classes!r:.200}.")
            own = int(logits.argmax()) if label is None else classes.index(label)
            direction, rival = np.eye(1, len(classes), own)[0], None
            if not self._labels.is_multi_label:
                rival = int(np.where(direction, -np.inf, logits).argmax())
                direction[rival] = -1
            tokens, scaled = self._rules.locate(text), direction * self._calibration.factor(scores)
            evidence = self._evidence(text, tokens, np.outer(self._calibration.weights, scaled))
        evidence.others["bias"] += float((self._calibration.shift * scaled).sum())
        probabilities = self._calibration.probabilities(scores)[0].tolist()
        return Explanation(
            text=text,
            label=classes[own],
            rival=None if rival is None else classes[rival],
            probabilities=dict(zip(classes, probabilities, strict=True)),
            margin=float(logits @ direction),
            words=evidence.words(tokens),
            others=evidence.others,
            hyperedges=evidence.hyperedges,
            neighbors=evidence.neighbors,
        )

    def score(self, X: Iterable[str], y: Any, sample_weight: Any = None) -> float:
        """Accuracy. With several labels, a text counts if all of them are right."""
        predicted = self.predict(X)
        if self._labels.form != "lists":
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        right = [set(true) == set(labels) for true, labels in zip(y, predicted, strict=True)]
        return float(np.average(right, weights=sample_weight))

    def save(self, folder: storage.Folder) -> None:
        """Write the model to a new or empty folder, or over a saved model. See ``load``."""
        check_is_fitted(self)
        encoder = self._encoder.state() if self._encoder else None
        shared = {"columns": self._columns, "text_fingerprints": self._seen, "encoder": encoder}
        storage.save(folder, "model", self._content() | shared)

    @property
    def thresholds_(self) -> NDArray[np.float64] | None:
        """The probability from which each label is given, or ``None`` for one label a text."""
        return self._calibration.thresholds

    def _content(self) -> dict[str, Any]:
        return {
            "estimator": self._saved_as,
            "settings": self._fitted_settings,
            "classes": self.classes_.tolist(),
            "label_form": self._labels.form,
            "calibration": self._calibration.state(),
            "validation_scores": self.validation_scores_,
            **self._own_content(),
        }

    @classmethod
    def _from_saved(
        cls, content: dict[str, Any], encoder: Encoder | None, **arguments: Any
    ) -> Self:
        if extra := arguments.keys() - inspect.signature(cls).parameters.keys():
            raise ValueError(f"A {cls.__name__} takes no {extra.pop()}. Load it without that.")
        self = cls(**settings.from_json(content["settings"]), **arguments)
        self._fitted_settings, self._encoder = content["settings"], encoder
        self.classes_ = np.array(content["classes"])
        self._labels = LabelSpace(self.classes_, content.get("label_form", "single"))
        self._calibration = Calibration(**content.get("calibration", {}))
        storage.require(self.classes_.ndim == 1, "its classes are no list of labels")
        self._calibration.check(self._num_paths, len(self.classes_), self._labels.is_multi_label)
        self.validation_scores_ = content["validation_scores"]
        self._restore_own(content)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _pick(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def _prepare(self, X: Any, y: Any, validation: Any, unlabeled: Any) -> Job:
        texts = as_texts(X)
        y = list(y) if isinstance(y, Iterator) else y
        labels = LabelSpace.of(y, len(texts))
        if not any(map(str.strip, texts)):
            raise ValueError(
                f"All {len(texts):,} training texts are empty. Check which column holds the texts."
            )
        if validation is not None and not (
            isinstance(validation, Sequence) and len(validation) == 2
        ):
            raise ValueError(
                f"validation is {validation!r:.60}. Pass a pair (texts, labels), or leave it out "
                "to hold out a share of X."
            )
        held_texts, held_y = ([], []) if validation is None else validation
        held_texts = as_texts(held_texts, "validation texts")
        device = resolve_device(self.device)
        return Job(
            labels=labels,
            texts=texts,
            targets=labels.encode(y, len(texts)),
            rows=np.arange(len(texts)),
            validation_texts=held_texts,
            validation_targets=labels.encode(held_y, len(held_texts), "validation labels"),
            is_split=validation is not None,
            unlabeled=[] if unlabeled is None else as_texts(unlabeled, "unlabeled"),
            seed=seed_from(self.random_state),
            device=device,
            encoder=open_encoder(self.encoder, device, self.language),
            reporter=Reporter(self.verbose),
            team=self._team,
        )

    def _run(self, job: Job) -> Self:
        self._labels, self.classes_, self._encoder = job.labels, job.labels.classes, job.encoder
        self._fitted_settings = settings.to_json(self.get_params(deep=False))
        self._learn(job)
        return self

    def _conclude(
        self, calibration: Calibration, scores: Floats, targets: Targets, empty: tuple[int, int]
    ) -> None:
        """From held-out scores and targets, and the count of empty and of all training texts."""
        self._calibration, self._empty_training_texts = calibration, empty
        predicted = calibration.decide(calibration.probabilities(scores))
        self.validation_scores_ = score_labels(targets, predicted) if len(targets) else None

    def _decide(self, probabilities: NDArray[np.float64]) -> Any:
        return self._labels.decode(self._calibration.decide(probabilities))

    def _remembering(self) -> AbstractContextManager[None]:
        return self._encoder.remembering() if self._encoder else nullcontext()

    def _infer_in_chunks(self, texts: list[str]) -> Iterator[Inference]:
        for chunk in in_chunks(texts):
            with torch.no_grad(), self._remembering():
                inference = self._infer(chunk)
            yield inference

    def _scores(self, texts: list[str]) -> Floats:
        return np.concatenate([chunk.scores for chunk in self._infer_in_chunks(texts)], axis=1)

    def _collect(self, X: Iterable[str], field: str) -> Floats:
        check_is_fitted(self)
        texts, parts, num_empty = as_texts(X), [], 0
        for chunk in self._infer_in_chunks(texts):
            parts.append(getattr(chunk, field))
            num_empty += int(chunk.is_empty.sum())
        report_empty(num_empty, len(texts), "texts", stacklevel=4)
        return np.concatenate(parts, axis=-2)

    def _renumber(self, numbers: Sequence[int]) -> None:
        """Let explanations call the training texts by these numbers."""

    def _count_seen(self, texts: Sequence[str]) -> int:
        """How many of ``texts`` were among the training and validation texts."""
        return int(np.isin(fingerprints(texts), self._seen).sum())


def report_empty(count: int, total: int, what: str, stacklevel: int) -> None:
    if count:
        warnings.warn(
            f"{count:,} of {total:,} {what} are empty or have no known word, so they all get the "
            "same probabilities.",
            stacklevel=stacklevel,
        )

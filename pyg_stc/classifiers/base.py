"""What all graph classifiers share: the scikit-learn contract, validation, and saving."""

import copy
import inspect
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from pyg_stc import storage
from pyg_stc.classifiers import settings, targets
from pyg_stc.classifiers.scores import score_labels
from pyg_stc.data.ragged import Ints
from pyg_stc.datasets.labels import as_labels, class_ids
from pyg_stc.datasets.splits import fingerprints, holdout_split
from pyg_stc.text.inputs import as_texts, check_choice, check_count, check_number, seed_from
from pyg_stc.training.loop import MONITORS, SCHEDULES, Plan, Trainer, seeded
from pyg_stc.training.progress import Reporter
from pyg_stc.training.sampler import BatchSampler

_AUTO_EPOCHS = 6
_PREDICTION_CHUNK = 20_000  # texts turned into graphs at a time
# Accuracy is noisy on few texts, and the loss turns up from overconfidence while accuracy still
# rises. The best loss over these scalings of the logits has neither fault.
_TEMPERING = (1.0, 0.85, 0.72, 0.61, 0.52, 0.44, 0.37, 0.3)


@dataclass(frozen=True)
class Job:
    """The checked input of one ``fit``."""

    texts: list[str]
    targets: Ints
    validation_texts: list[str]
    validation_targets: Ints
    unlabeled: list[str]
    seed: int
    device: torch.device
    reporter: Reporter

    def summary(self) -> str:
        return (
            f"{len(self.texts):,} training and {len(self.validation_texts):,} validation texts, "
            f"{self.targets.max() + 1} classes"
        )


class Inference(NamedTuple):
    embedding: Tensor
    logits: Tensor
    num_empty: int  # texts with no known word


class GraphClassifier(ClassifierMixin, TransformerMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A text classifier over graphs. Subclasses build the graphs and the model."""

    _saved_as: ClassVar[str]
    _presets: ClassVar[Mapping[str, Mapping[str, Any]]]
    _auto_steps: ClassVar[int]  # the fewest steps for epochs="auto"
    _columns: dict[str, Any] | None = None  # set by the command line

    @abstractmethod
    def _fit(self, job: Job) -> int:
        """Set ``model_`` by way of ``_train``. Returns the number of texts with no known word."""

    @abstractmethod
    def _infer(self, texts: list[str]) -> Inference: ...

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """What prediction needs besides settings, classes and the weights of ``model_``."""

    @abstractmethod
    def _restore(self, state: dict[str, Any]) -> None:
        """Undo ``_state``, and set ``model_`` to a model of the right shape."""

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """The settings of the ``"paper"`` as printed, or of its ``"reference"`` code."""
        check_choice(cls._presets, preset=str(name))
        return cls(**{**cls._presets[name], **overrides})

    def fit(
        self,
        X: Iterable[str],
        y: Any,
        *,
        validation: tuple[Iterable[str], Any] | None = None,
        unlabeled: Iterable[str] | None = None,
    ) -> Self:
        """Train on texts and their labels. A fit that fails leaves the classifier as it was.

        Args:
            X: Raw strings.
            y: One label per text: strings or whole numbers.
            validation: ``(texts, labels)`` on which to choose the epoch. By default,
                ``validation_fraction`` of ``X`` is set aside.
            unlabeled: Further texts, for what is learned without labels. Never pass test texts.
        """
        fresh = copy.copy(self)
        fresh._columns = None
        fresh._check_settings()
        job = fresh._prepare(X, y, validation, unlabeled)
        with seeded(job.device, job.seed), torch.inference_mode(False):
            num_empty = fresh._fit(job)
        _report_empty(num_empty, len(job.texts), "training texts", stacklevel=3)
        fresh._seen = np.unique(fingerprints(job.texts + job.validation_texts))
        fresh.validation_scores_ = None
        if job.validation_texts:
            chunks = fresh._infer_in_chunks(job.validation_texts)
            predicted = torch.cat([chunk.logits.argmax(1) for chunk in chunks]).cpu()
            fresh.validation_scores_ = score_labels(job.validation_targets, predicted.numpy())
        self.__dict__.update(fresh.__dict__)
        return self

    def predict(self, X: Iterable[str]) -> NDArray[Any]:
        """The likeliest label of each text."""
        best = self._collect(X, "logits").argmax(1).numpy()
        labels: NDArray[Any] = self.classes_[best]
        return labels

    def predict_proba(self, X: Iterable[str]) -> NDArray[np.float64]:
        """``[len(X), len(classes_)]`` probabilities."""
        return self._collect(X, "logits").double().softmax(1).numpy()

    def transform(self, X: Iterable[str]) -> NDArray[np.float32]:
        """One embedding per text: the vector from which its class is read."""
        return self._collect(X, "embedding").numpy()

    def save(self, folder: storage.Folder) -> None:
        """Write the model to a new or empty folder, or over a saved model. See ``load``."""
        check_is_fitted(self)
        weights = self.model_.state_dict()
        content = {
            "estimator": self._saved_as,
            "settings": self._fitted_settings,
            "classes": self.classes_.tolist(),
            "columns": self._columns,
            "history": self.history_,
            "best_epoch": self.best_epoch_,
            "validation_scores": self.validation_scores_,
            "text_fingerprints": self._seen,
            "state": self._state(),
            "weights": {name: tensor.numpy(force=True) for name, tensor in weights.items()},
        }
        storage.save(folder, "model", content)

    @classmethod
    def _from_saved(cls, content: dict[str, Any], **arguments: Any) -> Self:
        if extra := arguments.keys() - inspect.signature(cls).parameters.keys():
            raise ValueError(f"A {cls.__name__} takes no {extra.pop()}. Load it without that.")
        self = cls(**settings.from_json(content["settings"]), **arguments)
        self._fitted_settings = content["settings"]
        self.classes_ = np.array(content["classes"])
        self._columns, self._seen = content["columns"], content["text_fingerprints"]
        self.history_, self.best_epoch_ = content["history"], content["best_epoch"]
        self.validation_scores_ = content["validation_scores"]
        with seeded(torch.device("cpu"), 0):
            self._restore(content["state"])
        weights = {name: torch.from_numpy(array) for name, array in content["weights"].items()}
        self.model_.load_state_dict(weights)
        self.model_.to(settings.resolve_device(self.device)).eval()
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _pick(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def _check_settings(self) -> None:
        check_count(1, batch_size=self.batch_size)
        if self.epochs != "auto":
            check_count(1, epochs=self.epochs)
        if self.patience is not None:
            check_count(1, patience=self.patience)
        check_number(learning_rate=self.learning_rate)
        check_number(
            1, validation_fraction=self.validation_fraction, label_smoothing=self.label_smoothing
        )
        check_choice(SCHEDULES, schedule=self.schedule)
        check_choice(MONITORS, monitor=self.monitor)

    def _prepare(self, X: Any, y: Any, validation: Any, unlabeled: Any) -> Job:
        texts = as_texts(X)
        labels = as_labels(y, len(texts))
        self.classes_ = targets.find_classes(labels)
        self._fitted_settings = settings.to_json(self.get_params(deep=False))
        ids, seed = class_ids(labels, self.classes_), seed_from(self.random_state)
        if validation is None:
            kept, held = holdout_split(texts, ids, self.validation_fraction, seed)
            held_texts, held_ids = [texts[row] for row in held], ids[held]
            texts, ids = [texts[row] for row in kept], ids[kept]
        elif isinstance(validation, Sequence) and len(validation) == 2:
            held_texts = as_texts(validation[0], "validation texts")
            held_labels = as_labels(validation[1], len(held_texts), "validation labels")
            held_ids = class_ids(held_labels, self.classes_, "validation labels")
        else:
            raise ValueError(
                f"validation is {validation!r:.60}. Pass a pair (texts, labels), or set "
                "validation_fraction to hold out a share of X."
            )
        return Job(
            texts=texts,
            targets=ids,
            validation_texts=held_texts,
            validation_targets=held_ids,
            unlabeled=[] if unlabeled is None else as_texts(unlabeled, "unlabeled"),
            seed=seed,
            device=settings.resolve_device(self.device),
            reporter=Reporter(self.verbose),
        )

    def _train(
        self,
        job: Job,
        model: torch.nn.Module,
        optimizers: Sequence[torch.optim.Optimizer],
        sampler: BatchSampler,
        logits: Callable[[Ints], Tensor],
        validation_logits: Callable[[], Tensor],
        validation_interval: int = 1,
    ) -> None:
        """Train ``model``, given its logits for a batch of training texts and for validation."""
        weights = targets.class_weights(self.class_weight, self.classes_, job.targets)
        weight, target, held_target = (
            torch.from_numpy(array).to(job.device)
            for array in (weights, job.targets, job.validation_targets)
        )

        def cross_entropy(scores: Tensor, truth: Tensor, smoothing: float) -> Tensor:
            losses = F.cross_entropy(scores, truth, reduction="none", label_smoothing=smoothing)
            return (losses * weight[truth]).mean()

        def loss(batch: Ints) -> Tensor:
            return cross_entropy(logits(batch), target[batch], self.label_smoothing)

        def validate() -> dict[str, float]:
            scores = validation_logits()
            losses = [
                cross_entropy(scores * scale, held_target, self.label_smoothing).item()
                for scale in _TEMPERING
            ]
            return {
                "accuracy": (scores.argmax(1) == held_target).sum().item() / len(scores),
                "loss": losses[0],
                "tempered_loss": min(losses),
            }

        epochs = self.epochs
        if epochs == "auto":
            epochs = max(_AUTO_EPOCHS, math.ceil(self._auto_steps / len(sampler.in_order())))
        plan = Plan(
            epochs, self.schedule, self.patience, self.monitor, job.seed, validation_interval
        )
        trainer = Trainer(
            model, optimizers, sampler, loss, validate if job.validation_texts else None, plan
        )
        trainer.run(job.reporter)
        self.history_, self.best_epoch_ = trainer.history, trainer.best_epoch

    def _infer_in_chunks(self, texts: list[str]) -> Iterator[Inference]:
        for start in range(0, max(len(texts), 1), _PREDICTION_CHUNK):
            with torch.no_grad():
                chunk = self._infer(texts[start : start + _PREDICTION_CHUNK])
            yield chunk

    def _collect(self, X: Iterable[str], field: str) -> Tensor:
        check_is_fitted(self)
        texts, parts, num_empty = as_texts(X), [], 0
        for chunk in self._infer_in_chunks(texts):
            parts.append(getattr(chunk, field).cpu())
            num_empty += chunk.num_empty
        _report_empty(num_empty, len(texts), "texts", stacklevel=4)
        return torch.cat(parts)

    def _count_seen(self, texts: Sequence[str]) -> int:
        """How many of ``texts`` were among the training and validation texts."""
        return int(np.isin(fingerprints(texts), self._seen).sum())


def _report_empty(count: int, total: int, what: str, stacklevel: int) -> None:
    if count:
        warnings.warn(
            f"{count:,} of {total:,} {what} are empty or have no known word, so they all get the "
            "same probabilities.",
            stacklevel=stacklevel,
        )

"""What the two graph classifiers share: presets, training and their saved weights."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from pyg_stc import storage
from pyg_stc.classifiers import targets
from pyg_stc.classifiers.base import Classifier, Inference
from pyg_stc.classifiers.calibration import Calibration
from pyg_stc.classifiers.job import Job
from pyg_stc.data.ragged import Ints
from pyg_stc.devices import naming_full, resolve_device
from pyg_stc.ops.segments import move
from pyg_stc.text.inputs import check_choice, check_count, check_number
from pyg_stc.training.loop import MONITORS, SCHEDULES, Plan, Trainer, seeded
from pyg_stc.training.sampler import BatchSampler

_AUTO_EPOCHS = 6
# Accuracy is noisy on few texts, and the loss turns up from overconfidence while accuracy still
# rises. The best loss over these scalings of the logits has neither fault.
_TEMPERING = (1.0, 0.85, 0.72, 0.61, 0.52, 0.44, 0.37, 0.3)


class GraphClassifier(Classifier):
    """A text classifier over graphs. Subclasses build the graphs and the model."""

    _presets: ClassVar[Mapping[str, Mapping[str, Any]]]
    _auto_steps: ClassVar[int]  # the fewest steps for epochs="auto"

    @abstractmethod
    def _fit(self, job: Job) -> int:
        """Set ``model_`` by way of ``_train``. Returns the number of texts with no known word."""

    @abstractmethod
    def _read(self, texts: list[str]) -> tuple[Tensor, Tensor, NDArray[np.bool_]]:
        """Embeddings, logits, and which texts have no known word."""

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

    def _learn(self, job: Job) -> None:
        job = job.holding_out(self.validation_fraction)
        with seeded(job.device, job.seed), torch.inference_mode(False):
            num_empty = self._fit(job)
        scores, truth = self._scores(job.validation_texts), job.validation_targets
        count = len(truth) if self.calibrate else 0
        calibration = Calibration.fit(scores[:, :count], truth[:count], prior=[1.0])
        self._conclude(calibration, scores, truth, (num_empty, len(job.texts)))

    def _infer(self, texts: list[str]) -> Inference:
        embedding, logits, is_empty = self._read(texts)
        return Inference(embedding.numpy(force=True), logits.numpy(force=True)[None], is_empty)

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
        weight, held_target = (
            torch.from_numpy(array).to(job.device) for array in (weights, job.validation_targets)
        )

        def loss(batch: Ints) -> Tensor:
            target = move(torch.from_numpy(job.targets[batch]), job.device)
            return _loss(logits(batch), target, weight, self.label_smoothing)

        def validate() -> dict[str, float]:
            scores = validation_logits()
            losses = [
                _loss(scores * scale, held_target, weight, self.label_smoothing).item()
                for scale in _TEMPERING
            ]
            several = job.labels.is_multi_label
            right = (
                ((scores > 0) == held_target).all(1) if several else scores.argmax(1) == held_target
            )
            return {
                "accuracy": right.sum().item() / len(scores),
                "loss": losses[0],
                "tempered_loss": min(losses),
            }

        epochs = self.epochs
        if epochs == "auto":
            epochs = max(_AUTO_EPOCHS, math.ceil(self._auto_steps / len(sampler.in_order())))
        last = max(round(job.share_of_epochs * epochs), 1)
        plan = Plan(
            epochs, self.schedule, self.patience, self.monitor, job.seed, validation_interval, last
        )
        trainer = Trainer(
            model,
            optimizers,
            sampler,
            loss,
            validate if job.validation_texts else None,
            plan,
            job.team,
        )
        trainer.run(job.reporter, job.checkpoints.next() if job.checkpoints else None)
        self.history_, self.best_epoch_ = trainer.history, trainer.best_epoch
        self._share_of_epochs = trainer.best_epoch / epochs

    def _own_content(self) -> dict[str, Any]:
        weights = self.model_.state_dict()
        return {
            "history": self.history_,
            "best_epoch": self.best_epoch_,
            "state": self._state(),
            "weights": {name: tensor.numpy(force=True) for name, tensor in weights.items()},
        }

    def _restore_own(self, content: dict[str, Any]) -> None:
        self.history_, self.best_epoch_ = content["history"], content["best_epoch"]
        with torch.device("meta"):  # so that wrong sizes take no memory
            self._restore(content["state"])
        weights = {}
        for name, wanted in self.model_.state_dict().items():
            storage.check_array(content["weights"][name], name, tuple(wanted.shape))
            weights[name] = torch.from_numpy(content["weights"][name]).float()
        storage.require(weights.keys() == content["weights"].keys(), "it has surplus weights")
        self.model_.load_state_dict(weights, assign=True)
        device = resolve_device(self.device)
        with naming_full(device):
            self.model_.to(device).eval()


def _loss(logits: Tensor, truth: Tensor, weight: Tensor, smoothing: float) -> Tensor:
    """With several labels a text, they share the smoothing, and weights apply to those given."""
    if truth.dim() == 1:
        losses = F.cross_entropy(logits, truth, reduction="none", label_smoothing=smoothing)
        return (losses * weight[truth]).mean()
    soft = truth * (1 - smoothing) + smoothing / truth.size(1)
    total = F.binary_cross_entropy_with_logits(logits, soft, pos_weight=weight, reduction="sum")
    return total / len(truth)

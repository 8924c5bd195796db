"""Training, saving and explaining the scorers that are torch modules."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyg_stc import storage
from pyg_stc.data.ragged import Ints
from pyg_stc.devices import naming_full
from pyg_stc.ops.segments import move
from pyg_stc.scorers.base import Doubles, Scorer
from pyg_stc.text.inputs import check_choice, check_count, check_number
from pyg_stc.training.data import TrainingData
from pyg_stc.training.loop import MONITORS, SCHEDULES, Plan, Trainer
from pyg_stc.training.run import Run
from pyg_stc.training.sampler import BatchSampler

Module = TypeVar("Module", bound=nn.Module)
# Accuracy is noisy on few texts, and the loss turns up from overconfidence while accuracy still
# rises. The "tempered loss", the least over these factors on the logits, has neither fault.
_TEMPERING = (1.0, 0.85, 0.72, 0.61, 0.52, 0.44, 0.37, 0.3)


class Task(NamedTuple):
    """A model with all that it takes to train it."""

    model: nn.Module
    optimizers: Sequence[torch.optim.Optimizer]
    sampler: BatchSampler
    logits: Callable[[Ints], Tensor]  # of a batch of training texts
    validation_logits: Callable[[], Tensor]
    validation_interval: int = 1  # epochs


class Progress(NamedTuple):
    history: list[dict[str, float]]
    best_epoch: int
    best_share: float = 1.0  # of the planned epochs


@dataclass(frozen=True, kw_only=True)
class NeuralScorer(Scorer):
    """The settings of the training loop. ``HyperGATClassifier`` describes them."""

    learning_rate: float
    batch_size: int
    patience: int | None
    label_smoothing: float
    schedule: str = "linear"
    epochs: int | str = "auto"
    monitor: str = "tempered_loss"
    validation_fraction: float = 0.1
    calibrate: bool = True
    auto_epochs: int = 6  # what "auto" means, unless that makes fewer than auto_steps
    auto_steps: int

    def __post_init__(self) -> None:
        check_count(1, **self.pick("batch_size", "auto_epochs", "auto_steps"))
        if self.epochs != "auto":
            check_count(1, epochs=self.epochs)
        if self.patience is not None:
            check_count(1, patience=self.patience)
        check_number(learning_rate=self.learning_rate)
        check_number(1, **self.pick("validation_fraction", "label_smoothing"))
        check_choice(SCHEDULES, schedule=self.schedule)
        check_choice(MONITORS, monitor=self.monitor)

    def count_epochs(self, sampler: BatchSampler) -> int:
        if self.epochs != "auto":
            return int(self.epochs)
        return max(self.auto_epochs, math.ceil(self.auto_steps / len(sampler.in_order())))

    def train(
        self, task: Task, data: TrainingData, run: Run, folds: Sequence[Any] = ()
    ) -> Progress:
        """Train the task's model in place. A refit stops where its ``folds`` did best."""
        text_weight, held_weight = map(data.weights_of, (data.texts, data.validation_texts))
        weight, *held = (
            torch.from_numpy(array).to(run.device)
            for array in (data.class_weights(), data.validation_targets, held_weight)
        )
        held_targets = held[0]

        def loss(batch: Ints) -> Tensor:
            rows = (
                move(torch.from_numpy(a[batch]), run.device) for a in (data.targets, text_weight)
            )
            return self._loss(task.logits(batch), weight, *rows)

        def validate() -> dict[str, float]:
            logits = task.validation_logits()
            losses = [self._loss(logits * k, weight, *held).item() for k in _TEMPERING]
            if data.labels.is_multi_label:
                right = ((logits > 0) == held_targets).all(1)
            else:
                right = logits.argmax(1) == held_targets
            accuracy = right.sum().item() / len(logits)
            return {"accuracy": accuracy, "loss": losses[0], "tempered_loss": min(losses)}

        epochs = self.count_epochs(task.sampler)
        share = float(np.mean([fold.progress.best_share for fold in folds] or 1.0))
        plan = Plan(
            epochs=epochs,
            seed=data.seed,
            validation_interval=task.validation_interval,
            last_epoch=max(round(share * epochs), 1),
            **self.pick("schedule", "patience", "monitor"),
        )
        check = validate if data.validation_texts else None
        trainer = Trainer(
            task.model, task.optimizers, task.sampler, loss, check, plan, run.processes
        )
        trainer.run(run.reporter, run.checkpoints.next() if run.checkpoints else None)
        return Progress(trainer.history, trainer.best_epoch, trainer.best_epoch / epochs)

    def _loss(self, logits: Tensor, weight: Tensor, truth: Tensor, text_weight: Tensor) -> Tensor:
        """Cross-entropy. With several labels a text it is binary, and they share the smoothing."""
        smoothing = self.label_smoothing
        if truth.dim() == 1:
            losses = F.cross_entropy(logits, truth, reduction="none", label_smoothing=smoothing)
            return (losses * weight[truth] * text_weight).mean()
        soft = truth * (1 - smoothing) + smoothing / truth.size(1)
        total = F.binary_cross_entropy_with_logits(
            logits, soft, text_weight[:, None], pos_weight=weight, reduction="sum"
        )
        return total / len(truth)


def trained_state(model: nn.Module, progress: Progress) -> dict[str, Any]:
    weights = {name: tensor.numpy(force=True) for name, tensor in model.state_dict().items()}
    return {"weights": weights, "history": progress.history, "best_epoch": progress.best_epoch}


def restore_trained(
    build: Callable[[], Module], state: dict[str, Any], device: torch.device
) -> tuple[Module, Progress]:
    """Undo ``trained_state``, checking each array against the model that ``build`` makes."""
    with torch.device("meta"):  # so that wrong sizes take no memory
        model = build()
    saved, weights = state["weights"], {}
    for name, wanted in model.state_dict().items():
        storage.check_array(saved[name], name, tuple(wanted.shape))
        weights[name] = torch.from_numpy(saved[name]).float()
    storage.require(weights.keys() == saved.keys(), "it has surplus weights")
    model.load_state_dict(weights, assign=True)
    with naming_full(device):
        return model.to(device).eval(), Progress(state["history"], state["best_epoch"])


def per_token(values: Tensor, words: Tensor, token_words: Ints) -> Doubles:
    """Share the value of each of ``words`` evenly among the tokens that count as that word."""
    value = dict(zip(words.tolist(), values.tolist(), strict=True))
    _, word, count = np.unique(token_words, return_inverse=True, return_counts=True)
    return np.asarray([value.get(token, 0.0) for token in token_words.tolist()] / count[word])

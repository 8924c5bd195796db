"""The one training loop, and its settings."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from pyg_stc.classifiers._settings import Count, Share
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.sampler import BatchSampler
from pyg_stc.data.ragged import Ints

# The share of the first learning rate, from the epochs done so far and the epochs in all.
_SCHEDULES: dict[str, Callable[[float, int], float]] = {
    "constant": lambda done, total: 1.0,
    "linear": lambda done, total: 1.0 - done / total,
    "step": lambda done, total: float(0.1 ** (done // 3)),
}


@dataclass(kw_only=True, eq=False, repr=False)
class TrainingSettings:
    """``GraphModel`` describes these."""

    epochs: Count | Literal["auto"] = "auto"
    batch_size: Count = 32
    learning_rate: float = 1e-3
    schedule: Literal["constant", "linear", "step"] = "linear"
    patience: Count | None = 3
    monitor: Literal["accuracy", "loss", "tempered_loss"] = "tempered_loss"
    label_smoothing: Share = 0.1


@contextmanager
def seeded(device: torch.device, *keys: int) -> Iterator[None]:
    """Seed torch for the block, and leave the caller's random state as it was."""
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    on_cpu = device.type == "cpu"
    with torch.random.fork_rng([] if on_cpu else [device], device_type=device.type):
        (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(seed)
        yield


@dataclass(eq=False)
class Trainer:
    """Trains ``model``, and leaves it with the weights of its best epoch on validation data."""

    model: torch.nn.Module
    optimizers: Sequence[torch.optim.Optimizer]
    sampler: BatchSampler
    loss: Callable[[Ints], Tensor]  # of a batch from the sampler
    validate: Callable[[], dict[str, float]] | None  # without it, the last epoch is kept
    settings: TrainingSettings  # with a number of epochs
    run: Run
    seed: int = 0
    validation_interval: int = 1  # epochs
    last_epoch: int | None = None  # stops there, with the schedule of all epochs
    shows_score: bool = True

    def __post_init__(self) -> None:
        self.epochs, self.best_epoch = int(self.settings.epochs), 0
        self.history: list[dict[str, float]] = []
        self._best_weights: dict[str, Tensor] | None = None

    @property
    def finished(self) -> bool:
        done, patience = len(self.history), self.settings.patience
        stale = patience is not None and 0 < self.best_epoch <= done - patience
        return done >= (self.last_epoch or self.epochs) or stale

    def train(self) -> None:
        checkpoints = self.run.checkpoints
        if checkpoints and (state := checkpoints.next()):
            self.load_state_dict(state)
            checkpoints.reporter.say(f"Resuming after epoch {len(self.history)}")
        with self.run.reporter:
            while not self.finished:
                self.run_epoch()
                if checkpoints:
                    checkpoints.write_if_due(self.state_dict, self.finished)
        if self._best_weights is not None:
            self.model.load_state_dict(self._best_weights)
        self.model.zero_grad()
        self.model.eval()

    def run_epoch(self) -> None:
        epoch = len(self.history) + 1
        due = epoch % self.validation_interval == 0 or epoch == self.epochs
        try:
            record = {"epoch": epoch, "loss": self._take_steps(epoch)}
            status = f"epoch {epoch}/{self.epochs}, loss {record['loss']:.3f}"
            if self.validate is not None and due:
                self.model.eval()
                with torch.no_grad():
                    scores = self.run.processes.broadcast(self.validate())
                _check_finite(scores["loss"], "on the validation texts")
                record |= {f"validation_{name}": score for name, score in scores.items()}
                status += f", validation accuracy {scores['accuracy']:.1%}" * self.shows_score
        except FloatingPointError as error:
            raise FloatingPointError(f"Training stopped in epoch {epoch}. {error}") from error
        self.history.append(record)
        if self.validate is None:
            self.best_epoch = epoch
        elif due and (not self.best_epoch or self._rank(epoch) > self._rank(self.best_epoch)):
            self.best_epoch = epoch
            self._best_weights = copy.deepcopy(self.model.state_dict())
        if due:
            self.run.reporter.status(status)

    def _rank(self, epoch: int) -> tuple[float, ...]:
        record = self.history[epoch - 1]
        if self.settings.monitor != "accuracy":
            return (-record[f"validation_{self.settings.monitor}"],)
        return record["validation_accuracy"], -record["validation_loss"]

    def _take_steps(self, epoch: int) -> float:
        """Train on every batch once, and return the mean loss."""
        processes, schedule = self.run.processes, _SCHEDULES[self.settings.schedule]
        batches, losses = self.sampler.shuffled(self.seed, epoch), []
        self.model.train()
        keys = [self.seed, epoch, processes.rank] if processes.rank else [self.seed, epoch]
        with seeded(self.run.device, *keys), torch.enable_grad():
            for step, batch in enumerate(batches):
                done = epoch - 1 + step / len(batches)
                self.model.zero_grad()
                loss = self.loss(batch)
                losses.append(loss.detach())
                # A GPU is read once an epoch, and processes must stay in step.
                if loss.is_cpu and processes.size == 1 and not math.isfinite(loss.item()):
                    break
                loss.backward()
                for optimizer in self.optimizers:
                    for group in optimizer.param_groups:
                        first = group.setdefault("initial_lr", group["lr"])
                        group["lr"] = first * schedule(done, self.epochs)
                    optimizer.step()
                self.run.reporter.advance_to(done / self.epochs)
        total = 0.0
        for step, value in enumerate(processes.mean(torch.stack(losses)).tolist()):
            _check_finite(value, f"in batch {step + 1}")
            total += value * len(batches[step])
        return total / len(self.sampler.sizes)

    def state_dict(self) -> dict[str, Any]:
        """All that is needed to go on from the end of the last epoch."""
        return {
            "model": self.model.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "history": self.history,
            "best_epoch": self.best_epoch,
            "best_weights": self._best_weights,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        try:
            self.model.load_state_dict(state["model"])
        except RuntimeError as error:
            raise ValueError(
                "The checkpoint is from another module. Resume with the same code, or start again "
                f"without resuming. {error}"
            ) from error
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        self.history = list(state["history"])
        self.best_epoch, self._best_weights = state["best_epoch"], state["best_weights"]


def _check_finite(loss: float, where: str) -> None:
    if not math.isfinite(loss):
        raise FloatingPointError(
            f"The loss is {loss} {where}, which is not finite. Lower learning_rate, and check "
            "class_weight and the word vectors for extreme values."
        )

"""The one training loop."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_stc.data.ragged import Ints
from pyg_stc.training.checkpoints import Checkpoint
from pyg_stc.training.distributed import ALONE, Processes
from pyg_stc.training.progress import Reporter
from pyg_stc.training.sampler import BatchSampler

# The share of the first learning rate, from the epochs done so far and the epochs in all.
SCHEDULES: dict[str, Callable[[float, int], float]] = {
    "constant": lambda done, total: 1.0,
    "linear": lambda done, total: 1.0 - done / total,
    "step": lambda done, total: float(0.1 ** (done // 3)),
}
MONITORS = ("accuracy", "loss", "tempered_loss")


@contextmanager
def seeded(device: torch.device, *keys: int) -> Iterator[None]:
    """Seed torch for the block, and leave the caller's random state as it was."""
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    on_cpu = device.type == "cpu"
    with torch.random.fork_rng([] if on_cpu else [device], device_type=device.type):
        (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(seed)
        yield


@dataclass(frozen=True)
class Plan:
    epochs: int
    schedule: str
    patience: int | None  # epochs without a better validation score before stopping
    monitor: str
    seed: int
    validation_interval: int = 1  # epochs
    last_epoch: int | None = None  # stops there, with the schedule of all epochs


class Trainer:
    """Trains ``model``, and leaves it with the weights of its best epoch on validation data.

    Args:
        loss: The loss of a batch from ``sampler``.
        validate: Gives a score for each of ``MONITORS``. Without it, the last epoch is kept.
        processes: The processes that share each batch.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        optimizers: Sequence[torch.optim.Optimizer],
        sampler: BatchSampler,
        loss: Callable[[Ints], Tensor],
        validate: Callable[[], dict[str, float]] | None,
        plan: Plan,
        processes: Processes = ALONE,
    ) -> None:
        self.model, self.optimizers, self.sampler = model, optimizers, sampler
        self.loss, self.validate, self.plan = processes.share_loss(model, loss), validate, plan
        self.processes = processes
        self.history: list[dict[str, float]] = []
        self.best_epoch = 0
        self._best_weights: dict[str, Tensor] | None = None

    @property
    def finished(self) -> bool:
        done, patience = len(self.history), self.plan.patience
        stale = patience is not None and 0 < self.best_epoch <= done - patience
        return done >= (self.plan.last_epoch or self.plan.epochs) or stale

    def run(self, reporter: Reporter, checkpoint: Checkpoint | None = None) -> None:
        if checkpoint and (state := checkpoint.read()):
            self.load_state_dict(state)
            reporter.say(f"Resuming after epoch {len(self.history)}")
        with reporter:
            while not self.finished:
                self.run_epoch(reporter)
                if checkpoint:
                    checkpoint.write_if_due(self.state_dict, self.finished)
        if self._best_weights is not None:
            self.model.load_state_dict(self._best_weights)
        self.model.zero_grad()
        self.model.eval()

    def run_epoch(self, reporter: Reporter) -> None:
        epoch = len(self.history) + 1
        record = {"epoch": epoch, "loss": self._train(epoch, reporter)}
        status = f"epoch {epoch}/{self.plan.epochs}, loss {record['loss']:.3f}"
        due = epoch % self.plan.validation_interval == 0 or epoch == self.plan.epochs
        if self.validate is not None and due:
            self.model.eval()
            with torch.no_grad(), _naming_epoch(epoch):
                scores = self.processes.broadcast(self.validate())
            _check_finite(scores["loss"], f"on the validation texts after epoch {epoch}")
            record |= {f"validation_{name}": score for name, score in scores.items()}
            status += f", validation accuracy {scores['accuracy']:.1%}"
        self.history.append(record)
        if self.validate is None:
            self.best_epoch = epoch
        elif due and self._is_best(record):
            self.best_epoch = epoch
            self._best_weights = copy.deepcopy(self.model.state_dict())
        if due:
            reporter.status(status)

    def _is_best(self, record: dict[str, float]) -> bool:
        best = self.best_epoch
        return not best or self._rank(record) > self._rank(self.history[best - 1])

    def _rank(self, record: dict[str, float]) -> tuple[float, ...]:
        if self.plan.monitor != "accuracy":
            return (-record[f"validation_{self.plan.monitor}"],)
        return record["validation_accuracy"], -record["validation_loss"]

    def _train(self, epoch: int, reporter: Reporter) -> float:
        plan, losses = self.plan, []
        batches = self.sampler.shuffled(plan.seed, epoch)
        self.model.train()
        keys = [plan.seed, epoch, self.processes.rank][: 3 if self.processes.rank else 2]
        with seeded(next(self.model.parameters()).device, *keys), torch.enable_grad():
            for step, batch in enumerate(batches):
                done = epoch - 1 + step / len(batches)
                self.model.zero_grad()
                with _naming_epoch(epoch):
                    loss = self.loss(batch)
                losses.append(loss.detach())
                # A GPU is read once an epoch, and processes must stay in step.
                if loss.is_cpu and self.processes.size == 1 and not math.isfinite(loss.item()):
                    break
                loss.backward()
                for optimizer in self.optimizers:
                    for group in optimizer.param_groups:
                        first = group.setdefault("initial_lr", group["lr"])
                        group["lr"] = first * SCHEDULES[plan.schedule](done, plan.epochs)
                    optimizer.step()
                reporter.advance_to(done / plan.epochs)
        total = 0.0
        for step, value in enumerate(self.processes.mean(torch.stack(losses)).tolist()):
            _check_finite(value, f"in epoch {epoch}, batch {step + 1}")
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
        self.model.load_state_dict(state["model"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        self.history = list(state["history"])
        self.best_epoch, self._best_weights = state["best_epoch"], state["best_weights"]


@contextmanager
def _naming_epoch(epoch: int) -> Iterator[None]:
    try:
        yield
    except FloatingPointError as error:
        raise FloatingPointError(f"Training stopped in epoch {epoch}. {error}") from error


def _check_finite(loss: float, where: str) -> None:
    if not math.isfinite(loss):
        raise FloatingPointError(
            f"The loss is {loss} {where}, which is not finite, so training stopped. Lower "
            "learning_rate, and check class_weight and the word vectors for extreme values."
        )

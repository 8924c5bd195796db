"""Training and saving the scorers that are torch modules."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyg_stc._utils import storage
from pyg_stc._utils.devices import naming_full
from pyg_stc.classifiers._scorers.base import Fitted, Scorer
from pyg_stc.classifiers._settings import Count
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.loop import Trainer, TrainingSettings
from pyg_stc.classifiers._training.progress import FEWEST_SCORED
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.sampler import BatchSampler
from pyg_stc.data.ragged import Ints
from pyg_stc.ops.segments import move

Module = TypeVar("Module", bound=nn.Module)
# Accuracy is noisy on few texts, and the loss turns up from overconfidence while accuracy still
# rises. The "tempered loss", the least over these factors on the logits, has neither fault.
_TEMPERING = (1.0, 0.85, 0.72, 0.61, 0.52, 0.44, 0.37, 0.3)


@dataclass(kw_only=True, eq=False)
class NeuralScorer(TrainingSettings, Scorer):
    may_skip_weights: ClassVar[bool] = False  # whether a step can leave some without a gradient

    auto_epochs: Count = 6  # what "auto" means, unless that makes fewer than auto_steps
    auto_steps: Count = 400

    def count_epochs(self, sampler: BatchSampler) -> int:
        if self.epochs != "auto":
            return self.epochs
        return max(self.auto_epochs, math.ceil(self.auto_steps / len(sampler.in_order())))

    def train(
        self,
        model: nn.Module,
        optimizers: Sequence[torch.optim.Optimizer],
        sampler: BatchSampler,
        logits: Callable[[Ints], Tensor],  # of a batch of training texts
        validation_logits: Callable[[], Tensor],
        data: TrainingData,
        run: Run,
        folds: Sequence[Any] = (),  # a refit stops where these did best
        steps_per_validation: int = 1,
    ) -> dict[str, Any]:
        """Train ``model`` in place, and return the fields of ``FittedNeural`` that tell how."""
        text_weight, held_weight = map(data.weights_of, (data.texts, data.validation_texts))
        weight, held_targets, held = (
            torch.from_numpy(array).to(run.device)
            for array in (data.class_weights(), data.validation_targets, held_weight)
        )

        def loss(rows: Ints) -> Tensor:
            own = (move(torch.from_numpy(a[rows]), run.device) for a in (data.targets, text_weight))
            return self._loss(logits(rows), weight, *own)

        def validate() -> dict[str, float]:
            found = validation_logits()
            losses = [self._loss(found * k, weight, held_targets, held).item() for k in _TEMPERING]
            if data.labels.is_multi_label:
                right = ((found > 0) == held_targets).all(1)
            else:
                right = found.argmax(1) == held_targets
            accuracy = right.sum().item() / len(found)
            return {"accuracy": accuracy, "loss": losses[0], "tempered_loss": min(losses)}

        epochs = self.count_epochs(sampler)
        trainer = Trainer(
            model,
            optimizers,
            sampler,
            run.processes.share_loss(model, loss, self.may_skip_weights),
            validate if data.validation_texts else None,
            replace(self, epochs=epochs),
            run,
            data.seed,
            math.ceil(steps_per_validation / len(sampler.in_order())),
            max(round(np.mean([fold.best_share for fold in folds] or 1.0) * epochs), 1),
            shows_score=len(data.validation_texts) >= FEWEST_SCORED,
        )
        trainer.train()
        best = trainer.best_epoch
        return {"history": trainer.history, "best_epoch": best, "best_share": best / epochs}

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


@dataclass(eq=False)
class FittedNeural(Fitted):
    model: Any  # the trained module
    _: KW_ONLY
    best_epoch: int = 0
    best_share: float = 1.0  # of the planned epochs

    def state(self) -> dict[str, Any]:
        return {"history": self.history, "best_epoch": self.best_epoch, "weights": self.weights()}

    def weights(self) -> dict[str, Any]:
        return {name: tensor.numpy(force=True) for name, tensor in self.model.state_dict().items()}


def saved_progress(state: dict[str, Any]) -> dict[str, Any]:
    return {"history": state["history"], "best_epoch": state["best_epoch"]}


def with_weights(make: Callable[[], Module], saved: dict[str, Any], device: torch.device) -> Module:
    """Make one of our own modules, and fill it with saved arrays once their shapes are checked."""
    with torch.device("meta"):  # so that wrong sizes take no memory
        model = make()
    weights = {}
    for name, wanted in model.state_dict().items():
        storage.check_array(saved[name], name, tuple(wanted.shape))
        weights[name] = torch.from_numpy(saved[name]).to(wanted.dtype)
    storage.require(weights.keys() == saved.keys(), "it has surplus weights")
    model.load_state_dict(weights, assign=True)
    with naming_full(device):
        return model.to(device).eval()

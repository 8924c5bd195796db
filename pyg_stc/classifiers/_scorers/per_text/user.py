"""Scoring with a user's ``GraphModel``, whose code is never saved."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from pyg_stc._utils import plain
from pyg_stc._utils.devices import naming_full
from pyg_stc.classifiers._scorers.per_text.base import FittedGraph, GraphScorer
from pyg_stc.classifiers._training.data import Context, TrainingData
from pyg_stc.classifiers._training.loop import seeded
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers.graph_model import GraphModel
from pyg_stc.graphs.any_builder import unfitted_copy
from pyg_stc.text.inputs import callable_name
from pyg_stc.text.texts import Texts
from pyg_stc.text.vocabulary import Vocabulary

_CPU = torch.device("cpu")
_REMEDY = "Pass the GraphModel that it was trained with: load(folder, model=GraphModel(...))."


@dataclass(eq=False)
class FittedUserGraph(FittedGraph):
    probe: str = ""  # a text whose saved scores show whether code and weights belong together

    def weights(self) -> dict[str, Any]:
        """A lazy layer that never ran has none."""
        found = {name: one for name, one in self.model.state_dict().items() if not is_lazy(one)}
        return dict(plain.encode_state(found, self.model))

    def probe_scores(self) -> Any:
        return self.read(Texts.of([self.probe])).values

    def state(self) -> dict[str, Any]:
        """Nothing is saved that the same code could not load."""
        state = super().state() | {"probe": self.probe, "probe_scores": self.probe_scores()}
        try:
            self.scorer.restore(state, self.context, _CPU)
        except ValueError as error:
            raise ValueError(
                "The model was not saved, since it would not load as it is now. All that a fit "
                "learns must be in the module's state_dict(), and in plain attributes of the "
                "builder or in its state_dict() and load_state_dict(state). "
                f"{str(error).removesuffix(_REMEDY)}"
            ) from error
        return state


@dataclass(kw_only=True, eq=False)
class UserScorer(GraphModel, GraphScorer):
    kind, title = "user", "your model"
    fitted_class, may_skip_weights = FittedUserGraph, True

    def reads(self, resource: str) -> bool:
        names = inspect.signature(self.make_module).parameters if callable(self.make_module) else {}
        return resource == "vectors" and resource in names

    def new_builder(self, context: Context) -> Any:
        if isinstance(self.make_module, nn.Module) or not callable(self.make_module):
            raise ValueError(
                f"make_module is a {type(self.make_module).__name__}. Pass a function that takes "
                "(builder, num_classes) and returns a new module, since each fold needs its own."
            )
        return unfitted_copy(self.builder, language=context.language, tokenizer=context.tokenizer)

    def new_module(self, builder: Any, context: Context, vectors: Tensor | None) -> nn.Module:
        def make() -> nn.Module:
            given = {"vectors": copy.deepcopy(vectors)} if self.reads("vectors") else {}
            return self.make_module(builder, context.num_classes, **given)

        module = make()
        if not isinstance(module, nn.Module) or not [*module.parameters()]:
            raise ValueError(
                f"{callable_name(self.make_module)} returned {module!r:.60}. It must return a "
                "torch.nn.Module with weights to train."
            )
        # A pretrained part that every call shares must stay as it is. Not all modules copy well.
        return copy.deepcopy(module) if _addresses(module) & _addresses(make()) else module

    def new_optimizers(self, module: nn.Module, num_classes: int) -> list[torch.optim.Optimizer]:
        if self.make_optimizer is None:
            return super().new_optimizers(module, num_classes)
        if not isinstance(optimizer := self.make_optimizer(module), torch.optim.Optimizer):
            raise ValueError(
                f"make_optimizer returned {optimizer!r:.60}. It must return one torch optimiser, "
                "such as torch.optim.AdamW(module.parameters())."
            )
        return [optimizer]

    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> Any:
        words = Vocabulary.fit(data.rules.tokenize(data.texts, sentences=False), data.rules).words
        ranks = np.unique(np.geomspace(1, max(len(words), 1), 24).astype(int) - 1)
        fitted = super().fit(data, run, folds)
        fitted.probe = " ".join(words[rank] for rank in ranks if words)
        with seeded(run.device, data.seed):
            is_repeatable = _are_close(fitted.probe_scores(), fitted.probe_scores())
        if not is_repeatable:
            raise ValueError(
                f"{type(fitted.model).__name__} gives other logits for the same text on each call "
                "in eval mode. Use nn.Dropout, or pass training=self.training to F.dropout."
            )
        return fitted

    def restore(self, state: dict[str, Any], context: Context, device: torch.device) -> Any:
        try:
            with seeded(_CPU, 0, 1):  # unlike any fit's, to expose random tensors that are unsaved
                fitted = replace(super().restore(state, context, device), probe=state["probe"])
                scores = fitted.probe_scores()
        except MemoryError:
            raise
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            cause = " ".join(str(error).split())
            raise ValueError(
                f"The code does not fit the saved model ({cause:.400}). {_REMEDY}"
            ) from error
        if not _are_close(scores, state["probe_scores"]):
            raise ValueError(
                "The saved weights fit this builder and module, but a test text gets other scores "
                f"than it did in training. {_REMEDY}"
            )
        return fitted

    def restore_module(
        self, make: Callable[[], nn.Module], weights: dict[str, Any], device: torch.device
    ) -> nn.Module:
        module = make()
        lazy = {name: one for name, one in module.state_dict().items() if is_lazy(one)}
        module.load_state_dict(lazy | plain.decode(weights))
        with naming_full(device):
            return module.to(device).eval()


def _addresses(module: nn.Module) -> set[int]:
    weights = module.parameters()
    return {id(w) if is_lazy(w) or w.layout != torch.strided else w.data_ptr() for w in weights}


def _are_close(scores: Any, others: Any) -> bool:
    """Closely enough for another device's arithmetic."""
    return bool(np.abs(scores - others).max() <= 5e-3 * np.abs(others).max() + 1e-4)

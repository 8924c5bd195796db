"""What ``compare`` runs on its copies of a model: a forward and backward pass, or a user's step."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from pyg_stc.benchmark.containers import tensors_in

Results = tuple[list[Tensor], list[Tensor]]  # the outputs and the gradients


@dataclass
class ModelPass:
    """``model(*inputs, **named)``, and the gradients of its mean square."""

    model: Module
    inputs: tuple[Any, ...]
    named: dict[str, Any]

    def __post_init__(self) -> None:
        self.tensors = tensors_in((self.inputs, self.named))

    def copy(self) -> Self:
        return replace(self, model=copy.deepcopy(self.model, _detached(self.model)))

    def guarded(self) -> ExitStack:
        return ExitStack()

    def run(self) -> Results:
        result = self.model(*self.inputs, **self.named)
        outs = [x for x in tensors_in(result) if x.is_floating_point()]
        if not outs:
            raise ValueError(
                f"The model returned {result!r:.60}, which holds no float tensor to compare. Pass "
                "a model that returns a tensor, or a tuple, list or dict of them."
            )
        learned = [x for x in outs if x.requires_grad]
        wanted = [x for x in (*self.tensors, *self.model.parameters()) if x.requires_grad]
        if not (learned and wanted):
            return outs, []
        loss = torch.stack([x.float().square().mean() for x in learned]).sum()
        grads = torch.autograd.grad(loss, wanted, materialize_grads=True)
        return [x.detach() for x in outs], [x.to_dense() for x in grads]

    results = run


@dataclass
class UserStep:
    """``step(model, optimizer)``, or ``step(model)`` if there is no optimiser."""

    model: Module
    step: Callable[..., object]
    optimizer: Optimizer | None = None

    def __post_init__(self) -> None:
        self.tensors: list[Tensor] = []

    def copy(self) -> Self:
        model, optimizer = copy.deepcopy((self.model, self.optimizer), _detached(self.model))
        return replace(self, model=model, optimizer=optimizer)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Stops a step that reaches past its arguments, before it changes the user's own model."""

        def refuse(*_: object) -> NoReturn:
            raise ValueError(
                f"step={self.step!r:.60} uses your own model or optimiser, which must stay as they "
                "are. Pass optimizer=, and use the two arguments of step(model, optimizer)."
            )

        def check(optimizer: Optimizer, *_: object) -> None:
            if _ids(optimizer) & set(map(id, self.model.parameters())):
                refuse()

        with ExitStack() as hooks:
            hooks.enter_context(register_optimizer_step_pre_hook(check))
            for part in self.model.modules():
                if not isinstance(part, torch.jit.ScriptModule):  # which takes no hooks
                    hooks.enter_context(part.register_forward_pre_hook(refuse))
            yield

    def run(self) -> object:
        return self.step(self.model, *([] if self.optimizer is None else [self.optimizer]))

    def results(self) -> Results:
        """What the step returns, and its gradients, which it may have cleared by then."""
        learned, grads = [x for x in self.model.parameters() if x.requires_grad], {}

        def keep(parameter: Any) -> None:
            grads[parameter] = parameter.grad.detach().to_dense().clone()

        self.model.zero_grad()
        with ExitStack() as hooks:
            for parameter in learned:
                hooks.enter_context(parameter.register_post_accumulate_grad_hook(keep))
            result = self.run()
        found = tensors_in(torch.tensor(result) if isinstance(result, float) else result)
        outs = [x.detach() for x in found if x.is_floating_point()]
        if not (outs or grads):
            raise ValueError(
                f"step returned {result!r:.60} and gave its model no gradient, so there is nothing "
                "to compare. Let it call backward() on the loss of the model that it is given."
            )
        return outs, [grads.get(x, torch.zeros_like(x)) for x in learned]


def side_of(model: Module, inputs: tuple[Any, ...], named: dict[str, Any]) -> ModelPass | UserStep:
    """``step`` is the user's training step only where it cannot be meant for ``forward``."""
    if not callable(named.get("step")):
        return ModelPass(model, inputs, named)
    if inputs or named.keys() - {"step", "optimizer"}:
        takes = inspect.signature(model.forward).parameters
        if "step" in takes or any(x.kind == x.VAR_KEYWORD for x in takes.values()):
            return ModelPass(model, inputs, named)
        raise ValueError(
            "compare got both step= and inputs for the model, but a step calls the model itself. "
            "Pass only step= and optimizer=."
        )
    optimizer = named.get("optimizer")
    if optimizer is not None and not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer is {optimizer!r:.60}, not a torch.optim.Optimizer. Build it on the model's "
            "parameters, and then pass it."
        )
    if optimizer is not None and (others := _ids(optimizer) - set(map(id, model.parameters()))):
        raise ValueError(
            f"The optimiser has {len(others)} parameter(s) outside the model, which compare cannot "
            "copy. Pass all that it trains as the model, such as in one torch.nn.ModuleList."
        )
    return UserStep(model, named["step"], optimizer)


def _ids(optimizer: Optimizer) -> set[int]:
    return {id(x) for group in optimizer.param_groups for x in group["params"]}


def _detached(model: Module) -> dict[int, Any]:
    """A layer may hold a tensor of its last call, which torch refuses to copy."""
    held = [x for part in model.modules() for x in vars(part).values() if isinstance(x, Tensor)]
    return {id(x): x.detach() for x in held if not x.is_leaf}

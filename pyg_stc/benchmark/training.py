"""The ``training`` case: whole steps of forward, loss, backward and Adam, on a workload."""

import copy
import gc
from collections.abc import Callable, Collection
from functools import cache, partial
from itertools import count
from time import perf_counter
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from pyg_stc.benchmark import measure
from pyg_stc.benchmark.cases import COMPILED, EAGER, OURS, SPARSE
from pyg_stc.benchmark.containers import tensors_in
from pyg_stc.benchmark.measure import OK, Measurement, recording_failure
from pyg_stc.benchmark.workloads import WORKLOADS
from pyg_stc.benchmark.workloads.parts import Inputs, Setup
from pyg_stc.nn import accelerate

_ROUND_SECONDS = 0.5  # short steps repeat for this long in each round


def build(name: str, scale: float, device: torch.device) -> Setup:
    torch.manual_seed(0)
    setup = WORKLOADS[name].build(scale)

    def moved(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: moved(value) for key, value in item.items()}
        return item.to(device) if hasattr(item, "to") else item

    batches = [tuple(map(moved, inputs)) for inputs in setup.batches]
    return setup._replace(model=moved(setup.model), batches=batches, fused=moved(setup.fused))


class Entrant:
    """One contender's own copy of the model, with its optimiser and its form of the batches."""

    def __init__(self, name: str, setup: Setup) -> None:
        self.batches, self.model = setup.batches, _model_for(name, setup)
        if name == SPARSE and setup.with_matrix is not None:
            self.batches = [setup.with_matrix(*inputs) for inputs in setup.batches]
        self.parameters = list(self.model.parameters())
        self.optimizer = torch.optim.Adam(self.parameters, lr=1e-4)
        for parameter in self.parameters:  # this allocates Adam's state, and changes no weight
            parameter.grad = torch.zeros_like(parameter)
        self._update()

    def batch(self, number: int, is_new: bool = False) -> Inputs:
        """A loader makes new indices for every step, so nothing known of the old ones may serve."""
        inputs = self.batches[number % len(self.batches)]
        if len(self.batches) == 1 and not is_new:
            return inputs
        return copy.deepcopy(
            inputs, {id(x): x for x in tensors_in(inputs) if x.is_floating_point()}
        )

    def loss(self, inputs: Inputs) -> Tensor:
        return _loss(self.model(*inputs))

    def learn(self, loss: Tensor) -> None:
        loss.backward()
        self._update()

    def step(self, inputs: Inputs) -> None:
        self.learn(self.loss(inputs))

    def _update(self) -> None:
        self.optimizer.step()
        self.optimizer.zero_grad()

    def results(self, is_training: bool) -> list[Tensor]:
        """The output and the loss's gradients on the first batch, from a fixed seed."""
        torch.manual_seed(1)
        out = self.model.train(is_training)(*self.batch(0, is_new=True))
        grads = torch.autograd.grad(_loss(out), self.parameters, materialize_grads=True)
        return [out.detach(), *grads]


def _loss(out: Tensor) -> Tensor:
    return F.cross_entropy(out, torch.arange(len(out), device=out.device) % out.size(1))


def _model_for(name: str, setup: Setup) -> Module:
    if name == OURS and setup.fused is not None:
        return copy.deepcopy(setup.fused)
    model = copy.deepcopy(setup.model)
    if name == COMPILED:
        shapes = {tuple(x.shape for x in tensors_in(inputs)) for inputs in setup.batches}
        model.compile(dynamic=len(shapes) > 1)
    return accelerate(model) if name == OURS else model


def race(
    setup: Setup, against: Collection[str], device: torch.device, rounds: int
) -> dict[str, Measurement]:
    """Check each contender against PyG eager, warm it up, and then time the survivors in turn."""
    possible = [EAGER, COMPILED] if setup.with_matrix is None else [EAGER, SPARSE, COMPILED]
    outcomes = {name: Measurement() for name in (OURS, *(x for x in possible if x in against))}
    if COMPILED in outcomes:
        torch.compiler.reset()  # or PyG's shared code would reach the limit on compilations
    verify, ready = _checker(setup, device), {}
    for name, outcome in outcomes.items():
        with recording_failure(outcome):
            outcome.error = verify(name)
            gc.collect()  # with the checked copy go its sorted graphs, so the peak counts them
            entrant = Entrant(name, setup)
            outcome.peak_bytes = _warm_up(name, entrant, device)
            ready[name] = entrant
    numbers = count(1)
    for _ in range(rounds):
        times, began = {name: list[tuple[float, float]]() for name in ready}, perf_counter()
        for number in numbers:
            for name in list(ready)[:: 1 if number % 2 else -1]:
                if outcomes[name].status == OK:
                    with recording_failure(outcomes[name]):
                        times[name].append(_time_step(ready[name], number, device))
            if perf_counter() - began >= _ROUND_SECONDS:
                break
        for name, own in times.items():
            if own:
                outcomes[name].add_round(own)
    return outcomes


def _checker(setup: Setup, device: torch.device) -> Callable[[str], float]:
    """Gives a contender's error. One that draws other dropout masks is checked without dropout."""

    @cache
    def expected(is_training: bool) -> list[Tensor]:
        return Entrant(EAGER, setup).results(is_training)

    def random_state() -> Tensor:
        return torch.get_rng_state() if device.type == "cpu" else torch.cuda.get_rng_state(device)

    expected(True)
    afterwards = random_state()
    torch.manual_seed(1)
    has_no_dropout = afterwards.equal(random_state())

    def verify(name: str) -> float:
        if name == EAGER:
            return 0.0
        is_training = has_no_dropout or (name == OURS and device.type == "cpu")
        results = Entrant(name, setup).results(is_training)
        return measure.check(results, expected(is_training), setup.tolerance)

    return verify


def _warm_up(name: str, entrant: Entrant, device: torch.device) -> int:
    """The peak bytes of its first step, or 0 where that step also compiles."""
    began, first = perf_counter(), partial(entrant.step, entrant.batch(0))
    if name == COMPILED:
        first()
    peak = 0 if name == COMPILED else measure.peak_bytes(first, device)
    # Another batch may need another compilation, or be the first that is large enough to fuse.
    if name == COMPILED or perf_counter() - began < _ROUND_SECONDS:
        for number in range(1, len(entrant.batches)):
            entrant.step(entrant.batch(number))
    return peak


def _time_step(entrant: Entrant, number: int, device: torch.device) -> tuple[float, float]:
    return measure.time_once(partial(entrant.loss, entrant.batch(number)), entrant.learn, device)

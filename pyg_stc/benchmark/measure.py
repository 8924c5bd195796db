"""Checking, timing and weighing the contenders of one problem."""

import math
import os
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

from pyg_stc.ops.torch_internals import sparse_parts

Forward = Callable[[], Any]  # gives a tensor, or several if it is not checked
OK = "ok"
_SAMPLE_SECONDS = 0.03  # short calls repeat for this long in each round


class NotApplicableError(Exception):
    """A contender cannot express this problem."""


class DisagreementError(Exception):
    """A contender computes something else."""


@dataclass
class Problem:
    """One case on one shape."""

    inputs: list[Tensor]  # those that get a gradient
    contenders: dict[str, Callable[[], Forward]]  # each prepares its structure, which is not timed
    reference: str  # the contender whose result, in float32 or wider, the others must match
    build: Callable[[], object] | None = None  # our own preparation, timed apart
    update: Callable[[list[Tensor]], None] | None = None  # an optimiser step, given the gradients
    least_bytes: int | None = None  # that forward and backward must move
    set_training: Callable[[bool], None] = lambda mode: None  # results are checked without dropout
    unchecked: tuple[str, ...] = ()  # contenders that do only a part of the work
    has_near_ties: bool = False  # rounding then decides which edge a maximum's gradient goes to
    _directions: dict[torch.Size, Tensor] = field(default_factory=dict)

    def backward(self, out: Tensor | tuple[Tensor, ...]) -> list[Tensor]:
        outs = out if isinstance(out, tuple) else (out,)
        directions = [self._direction(part) for part in outs]
        grads = list(torch.autograd.grad(outs, self.inputs, directions, allow_unused=True))
        if self.update is not None:
            self.update(grads)
        return grads

    def _direction(self, out: Tensor) -> Tensor:
        if out.shape not in self._directions:
            seeded = torch.Generator(out.device).manual_seed(1)
            noise = torch.randn(out.shape, generator=seeded, device=out.device)
            self._directions[out.shape] = noise.bfloat16().to(out.dtype)  # alike in any precision
        return self._directions[out.shape]

    def results(self, forward: Forward) -> list[Tensor]:
        self.set_training(False)
        out = forward()
        pairs = zip(self.backward(out), self.inputs, strict=True)
        return [out.detach(), *(torch.zeros_like(x) if grad is None else grad for grad, x in pairs)]


@dataclass
class Measurement:
    status: str = OK
    forward: list[float] = field(default_factory=list)  # seconds
    total: list[float] = field(default_factory=list)
    peak_bytes: int = 0  # 0 if it was not weighed
    result_bytes: int = 0
    error: float | None = None  # the largest among the output and gradients, as a share of its norm

    def add_round(self, times: list[tuple[float, float]]) -> None:
        """From several results of ``time_once``."""
        forward, total = np.median(times, axis=0)
        self.forward.append(float(forward))
        self.total.append(float(total))


@contextmanager
def recording_failure(outcome: Measurement) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        outcome.status = "not installed"
    except NotApplicableError as error:
        outcome.status = f"does not apply: {error}"
    except DisagreementError as error:
        outcome.status = f"disagrees: {error}"
    except Exception as error:
        message = " ".join(str(error).split())
        no_memory = isinstance(error, (MemoryError, torch.OutOfMemoryError))
        no_memory |= "can't allocate memory" in message
        outcome.status = "out of memory" if no_memory else f"failed: {error!r:.120}"


def check(results: list[Tensor], expected: list[Tensor], tolerance: float) -> float:
    """The largest error, if all are within ``tolerance``."""
    if results[0].shape != expected[0].shape:
        raise DisagreementError(f"shape {list(results[0].shape)}, not {list(expected[0].shape)}")
    norms, errors = [float(tensor.to_dense().norm()) for tensor in expected], []
    for position, (got, want) in enumerate(zip(results, expected, strict=True)):
        name = f"gradient {position}" if position else "the output"
        # A gradient that cancels to nothing is judged by the size of the others.
        scale = max(norms[position], 1e-2 * max(norms[1:]) if position else 0, 1e-6)
        errors.append(float((got.to_dense() - want.to_dense()).norm()) / scale)
        if not errors[-1] <= tolerance:
            raise DisagreementError(f"{name} is off by {errors[-1]:.1e} of its norm")
    return max(errors)


def time_once(
    forward: Forward, backward: Callable[[Any], object], device: torch.device
) -> tuple[float, float]:
    """Seconds for the forward pass, and for it and the backward pass together."""
    if device.type == "cuda":
        start, middle, end = (torch.cuda.Event(enable_timing=True) for _ in range(3))
        torch.cuda.synchronize()
        start.record()
        out = forward()
        middle.record()
        backward(out)
        end.record()
        torch.cuda.synchronize()
        return start.elapsed_time(middle) / 1e3, start.elapsed_time(end) / 1e3
    began = time.perf_counter()
    out = forward()
    forward_seconds = time.perf_counter() - began
    backward(out)
    return forward_seconds, time.perf_counter() - began


def seconds(function: Callable[[], object], device: torch.device) -> float:
    wait = torch.get_device_module(device).synchronize
    wait()
    began = time.perf_counter()
    function()
    wait()
    return time.perf_counter() - began


@contextmanager
def profiling(device: torch.device, profile_memory: bool = False) -> Iterator[Any]:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the profiler announces each start otherwise
    activities = [ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * (device.type == "cuda")]
    quiet = warnings.catch_warnings(action="ignore", category=UserWarning)
    with quiet, profile(activities=activities, profile_memory=profile_memory) as run:
        yield run


def peak_bytes(function: Callable[[], object], device: torch.device) -> int:
    """The most that ``function`` holds at once. On CPU, torch's and NumPy's peaks are added."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - before
    with profiling(device, profile_memory=True) as run:
        tracemalloc.start()
        try:
            function()
            outside_torch = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    events = [event for event in run.profiler.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return outside_torch + int(max(accumulate((event.nbytes() for event in events), initial=0)))


@cache
def bandwidth(device: torch.device) -> float:
    """Bytes read and written a second, in a copy too large for the caches."""
    source = torch.rand(1 << 26, device=device)
    target = source.clone()
    return 2 * source.nbytes / min(seconds(lambda: target.copy_(source), device) for _ in range(7))


def race(
    problem: Problem, expected: list[Tensor], device: torch.device, rounds: int
) -> dict[str, Measurement]:
    """Check and warm up each contender, and then time the survivors in turn."""
    outcomes = {name: Measurement() for name in problem.contenders}
    is_half = problem.inputs[0].dtype.itemsize == 2
    usual, with_ties = (1e-1, 5e-1) if is_half else (1e-3, 2e-2)
    tolerance, ready = with_ties if problem.has_near_ties else usual, {}
    for name, outcome in outcomes.items():
        with recording_failure(outcome):
            forward = problem.contenders[name]()
            if name not in problem.unchecked:
                # PyG sums in half precision, which users get whatever its error on a hub.
                is_excused = is_half and name.startswith("PyG")
                _verify(problem, forward, expected, math.inf if is_excused else tolerance, outcome)
            outcome.peak_bytes = _weigh(problem, forward, device)
            ready[name] = forward
    problem.set_training(True)
    for name, forward in ready.items():
        with recording_failure(outcomes[name]):
            problem.backward(forward())
    for _ in range(rounds):
        for name, forward in ready.items():
            if outcomes[name].status == OK:
                with recording_failure(outcomes[name]):
                    _sample(problem, forward, outcomes[name], device)
    return outcomes


def _verify(
    problem: Problem,
    forward: Forward,
    expected: list[Tensor],
    tolerance: float,
    outcome: Measurement,
) -> None:
    results = problem.results(forward)
    outcome.error = check(results, expected, tolerance)
    outcome.result_bytes = sum((sparse_parts(x)[1] if x.is_sparse else x).nbytes for x in results)


def _weigh(problem: Problem, forward: Forward, device: torch.device) -> int:
    problem.set_training(True)
    problem.backward(forward())  # compiles, if training changes the code
    problem.set_training(True)
    return peak_bytes(lambda: problem.backward(forward()), device)


def _sample(problem: Problem, forward: Forward, outcome: Measurement, device: torch.device) -> None:
    times = [time_once(forward, problem.backward, device)]
    while sum(total for _, total in times) < _SAMPLE_SECONDS:
        times.append(time_once(forward, problem.backward, device))
    outcome.add_round(times)

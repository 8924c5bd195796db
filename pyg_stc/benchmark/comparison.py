"""One model or training step, as PyG runs it and accelerated."""

from dataclasses import dataclass, field
from statistics import median
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from pyg_stc.benchmark import allocator, measure
from pyg_stc.benchmark.shares import shares
from pyg_stc.benchmark.sides import ModelPass, Results, UserStep, side_of
from pyg_stc.fusion.state import is_wrapped
from pyg_stc.nn import FusionReport, accelerate, fusion_report
from pyg_stc.nn.acceleration import check_model, restore


class Timing(NamedTuple):
    """The median seconds of a pass or a training step, in one state of the allocator."""

    allocator: str
    pyg_seconds: float
    seconds: float

    @property
    def speedup(self) -> float:
        return self.pyg_seconds / self.seconds


@dataclass(frozen=True, repr=False)
class Comparison:
    """What ``compare`` measured. It prints as a table.

    Attributes:
        timings: With the heap retained for both, where glibc allows it, and then by default.
        pyg_peak_bytes: The most memory that a pass of the plain model holds beyond its inputs.
        peak_bytes: The same for the accelerated model, without its sorted copy of the graph.
        difference: The largest absolute difference between their outputs, or a step's losses.
        gradient_difference: The same between their gradients, as a share of the largest gradient.
        report: What ran fused.
        shares: For each kind of work, its share of the accelerated model's time in ``timings[0]``.
    """

    timings: list[Timing]
    pyg_peak_bytes: int
    peak_bytes: int
    difference: float
    gradient_difference: float
    report: FusionReport
    shares: dict[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = [f"{'':28}{'PyG':>10}{'Accelerated':>13}"]
        for timing in self.timings:
            lines.append(
                f"{f'Time, {timing.allocator}':28}{timing.pyg_seconds * 1e3:7.1f} ms"
                f"{timing.seconds * 1e3:10.1f} ms   {timing.speedup:.1f} times as fast"
            )
        lines += [
            f"{'Peak memory':28}{self.pyg_peak_bytes / 1e6:7.1f} MB{self.peak_bytes / 1e6:10.1f} MB"
            f"   {self.peak_bytes / max(self.pyg_peak_bytes, 1):.0%} of PyG's",
            f"Largest difference: {self.difference:.1e} in the output, and "
            f"{self.gradient_difference:.1e} of the largest gradient",
        ]
        if self.shares:
            lines += ["", "Where the accelerated time goes"]
            lines += [f"  {kind:26}{share:4.0%}" for kind, share in self.shares.items()]
        return "\n".join([*lines, "", repr(self.report)])


def compare(model: Module, *inputs: Any, rounds: int = 5, **named: Any) -> Comparison:
    """Time and weigh a model, plain and accelerated, and say where its time then goes.

    ``compare(model, *inputs, **named)`` times that call of the model, forward plus backward.
    ``compare(model, step=train, optimizer=optimizer)`` times your whole training step,
    ``train(model, optimizer)``, which should return its loss. Without an optimiser the call is
    ``train(model)``.

    Both sides run on copies, so the model, the optimiser and torch's random state stay as they are.
    Values are compared in evaluation mode and from one seed, and the rest is measured in the
    model's own mode.

    Args:
        model: Any module, accelerated or not.
        *inputs: The arguments of its ``forward``, on its device.
        rounds: How often each side is timed. They take turns.
        **named: Further arguments of its ``forward``, whatever their names. Only if there is no
            other input, ``step`` is a function that trains, and ``optimizer`` is its optimiser.
    """
    check_model(model)
    if rounds < 1:
        raise ValueError(f"rounds={rounds} leaves nothing to time. Pass 1 or more.")
    given = side_of(model, inputs, named)
    device = next((x.device for x in (*given.tensors, *model.parameters())), torch.device("cpu"))
    plain, fast = given.copy(), given.copy()
    with _keeping_random_state(device), given.guarded():
        restore(plain.model)
        if any(torch.nn.parameter.is_lazy(x) for x in plain.model.parameters()):
            plain.run()  # so that both sides get the same new weights
            fast = plain.copy()
        if not any(map(is_wrapped, fast.model.modules())):
            accelerate(fast.model)
        differences = _differences(*(_evaluated(side, device) for side in (fast, plain)))
        steps = [plain.run, fast.run]
        timings = [_time(steps, state, rounds, device) for state in allocator.states(device)]
        for side in (plain, fast):
            side.model.zero_grad()  # a step would free these while it is weighed
        pyg_peak, peak = (measure.peak_bytes(one, device) for one in steps)
        with allocator.in_state(timings[-1].allocator):
            fast.run()  # grows the heap
            spent = shares(fast.run, device, timings[-1].seconds)
    report = fusion_report(fast.model)
    return Comparison(timings[::-1], pyg_peak, peak, *differences, report, spent)


def _keeping_random_state(device: torch.device) -> Any:
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


def _evaluated(side: ModelPass | UserStep, device: torch.device) -> Results:
    modes = {part: part.training for part in side.model.modules()}
    side.model.eval()
    with _keeping_random_state(device):
        results = side.results()
    for part, mode in modes.items():
        part.training = mode
    return results


def _differences(ours: Any, theirs: Any) -> tuple[float, float]:
    def largest(tensors: list[Tensor]) -> float:
        sizes = [x.abs().max().cpu().double() for x in tensors if x.numel()]
        return float(torch.stack(sizes).max()) if sizes else 0.0

    outs, grads = ([a - b for a, b in zip(*x, strict=True)] for x in zip(ours, theirs, strict=True))
    return largest(outs), largest(grads) / (largest(theirs[1]) or 1.0)


def _time(steps: list[Any], state: str, rounds: int, device: torch.device) -> Timing:
    with allocator.in_state(state):
        times = [[measure.seconds(step, device) for step in steps] for _ in range(rounds + 2)]
    pyg_seconds, seconds = (median(own[2:]) for own in zip(*times, strict=True))
    return Timing(state, pyg_seconds, seconds)

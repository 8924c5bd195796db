"""One model on one input, as PyG runs it and accelerated."""

import copy
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from pyg_stc.benchmark import allocator, measure
from pyg_stc.fusion.state import is_wrapped
from pyg_stc.nn import FusionReport, accelerate, fusion_report
from pyg_stc.nn.acceleration import check_model, restore


class Timing(NamedTuple):
    """The median seconds of a forward and backward pass, in one state of the allocator."""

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
        difference: The largest absolute difference between their outputs.
        gradient_difference: The same between their gradients, as a share of the largest gradient.
        report: What ran fused.
    """

    timings: list[Timing]
    pyg_peak_bytes: int
    peak_bytes: int
    difference: float
    gradient_difference: float
    report: FusionReport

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
        return "\n".join([*lines, "", repr(self.report)])


def compare(model: Module, *inputs: Any, rounds: int = 5, **named: Any) -> Comparison:
    """Time and weigh ``model(*inputs, **named)``, forward plus backward, plain and accelerated.

    Both run on copies, so the model and torch's random state stay as they are. Values are compared
    in evaluation mode, without dropout, and the rest is measured in the model's own mode.

    Args:
        model: Any module, accelerated or not.
        *inputs: The arguments of its ``forward``, on its device.
        rounds: How often each side is timed. They take turns.
        **named: Further arguments of its ``forward``.
    """
    check_model(model)
    if rounds < 1:
        raise ValueError(f"rounds={rounds} leaves nothing to time. Pass 1 or more.")
    tensors = _tensors_in((inputs, named))
    device = next((x.device for x in (*tensors, *model.parameters())), torch.device("cpu"))
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        plain = restore(_copy(model))
        if any(torch.nn.parameter.is_lazy(x) for x in plain.parameters()):
            plain(*inputs, **named)  # so that both sides get the same new weights
            model = plain
        fast = _copy(model)
        if not any(map(is_wrapped, fast.modules())):
            accelerate(fast)

        def step(side: Module) -> tuple[list[Tensor], list[Tensor]]:
            return _with_gradients(side(*inputs, **named), [*tensors, *side.parameters()])

        difference, gradient_difference = _differences(
            *(_evaluated(x, step) for x in (fast, plain))
        )
        steps = [partial(step, side) for side in (plain, fast)]
        timings = [_time(steps, state, rounds, device) for state in allocator.states(device)]
        pyg_peak, peak = (measure.peak_bytes(one, device) for one in steps)
    report = fusion_report(fast)
    return Comparison(timings[::-1], pyg_peak, peak, difference, gradient_difference, report)


def _tensors_in(item: Any) -> list[Tensor]:
    parts = item.values() if isinstance(item, dict) else item
    if isinstance(item, (dict, tuple, list)):
        return [x for part in parts for x in _tensors_in(part)]
    return [item] if isinstance(item, Tensor) else []


def _copy(model: Module) -> Module:
    """A layer may hold a tensor of its last call, which torch refuses to copy."""
    held = [x for part in model.modules() for x in vars(part).values() if isinstance(x, Tensor)]
    return copy.deepcopy(model, {id(x): x.detach() for x in held if not x.is_leaf})


def _with_gradients(result: Any, inputs: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    outs = [x for x in _tensors_in(result) if x.is_floating_point()]
    if not outs:
        raise ValueError(
            f"The model returned {result!r:.60}, which holds no float tensor to compare. Pass a "
            "model that returns a tensor, or a tuple, list or dict of them."
        )
    learned, wanted = ([x for x in group if x.requires_grad] for group in (outs, inputs))
    if not (learned and wanted):
        return outs, []
    loss = torch.stack([x.float().square().mean() for x in learned]).sum()
    grads = torch.autograd.grad(loss, wanted, materialize_grads=True)
    return [x.detach() for x in outs], [x.to_dense() for x in grads]


def _evaluated(model: Module, step: Any) -> Any:
    modes = {part: part.training for part in model.modules()}
    with torch.random.fork_rng([]):
        results = step(model.eval())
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

"""Where the time of a step goes, by kind of work, from torch's profiler."""

import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from types import FrameType
from typing import Any

import torch
from torch.profiler import record_function

from pyg_stc.benchmark import measure

OPTIMISER, DROPOUT, KERNELS = "optimiser", "dropout", "our kernels"
PRODUCTS, GATHERS = "matrix products", "gathers and scatters"
OTHER, PYTHON = "other tensor operations", "Python"
_BY_EVENT = {  # the names of torch's operations, of autograd's functions, and of our marks
    OPTIMISER: r"^Optimizer\.",
    DROPOUT: "dropout|bernoulli",
    KERNELS: f"^{KERNELS}$",
    PRODUCTS: r"(?<!i)linear|matmul|mm($|_|backward)|mv$|einsum|convolution|cdist",
    GATHERS: r"index|gather|scatter|embedding|segment|take",
}
_BY_MODULE = {
    DROPOUT: r"pyg_stc\.ops\..*(dropout|twister)",
    KERNELS: r"pyg_stc\.ops\.(cpu\.|counting_sort|threads)",
}


def shares(step: Callable[[], object], device: torch.device, seconds: float) -> dict[str, float]:
    """Each kind's share of a call of ``step``, the largest first. They sum to 1.

    The profiler slows Python most. So Python gets at most what the other kinds leave of
    ``seconds``, which is how long the step takes without the profiler.
    """
    marks = _marking_our_code() if device.type == "cpu" else nullcontext()
    with measure.profiling(device) as run, marks:
        step()
        torch.get_device_module(device).synchronize()
    events = [event for event in run.events() if event.device_type.name == "CPU"]
    # The backward pass of torch's dropout is a plain product, known only by its forward pass.
    made = [x for x in events if x.sequence_nr >= 0 and not _is_backward(x)]
    made.sort(key=lambda event: event.time_range.start)
    makers = {event.sequence_nr: event for event in made}  # of those with one number, the last

    def kind_of(event: Any) -> str | None:
        """The outermost event with a kind decides, except that dropout counts anywhere."""
        if event is None:
            return None
        maker = makers.get(event.sequence_nr) if _is_backward(event) else None
        own = _match(event.name, is_module=False)
        return DROPOUT if DROPOUT in (own, kind_of(maker)) else kind_of(event.cpu_parent) or own

    # On a GPU, what a function launches without one of torch's operations is a kernel of ours.
    spent, outside_torch = dict[str, float](), PYTHON if device.type == "cpu" else KERNELS
    for event in events:
        kind = kind_of(event) or (OTHER if event.name.startswith("aten::") else outside_torch)
        own = event.self_cpu_time_total if device.type == "cpu" else event.self_device_time_total
        spent[kind] = spent.get(kind, 0.0) + own
    profiled = spent.pop(PYTHON, math.inf)  # a GPU has none, and waits for the time that is left
    spent[PYTHON] = min(profiled, max(seconds * 1e6 - sum(spent.values()), 0.0))
    total = sum(spent.values())
    return {kind: x / total for kind, x in sorted(spent.items(), key=lambda x: -x[1]) if x > 0}


def _is_backward(event: Any) -> bool:
    return re.search(r"Backward\d*$", event.name) is not None


@cache
def _match(name: str, is_module: bool) -> str | None:
    patterns = (_BY_MODULE if is_module else _BY_EVENT).items()
    return next((kind for kind, x in patterns if re.search(x, name, re.IGNORECASE)), None)


@contextmanager
def _marking_our_code() -> Iterator[None]:
    """The profiler does not see numba, so each call into a module that runs it gets a mark."""
    marks: list[tuple[FrameType, record_function]] = []

    def watch(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            kind = _match(frame.f_globals.get("__name__") or "", True)
            if kind and not (marks and marks[-1][1].name == kind):
                marks.append((frame, record_function(kind).__enter__()))
        elif event == "return" and marks and marks[-1][0] is frame:
            marks.pop()[1].__exit__(None, None, None)

    if sys.getprofile() is not None:  # another profiler is at work, and cannot always be put back
        yield
        return
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)

"""The small cases that a kernel must get right before its first use with a device and dtype."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_stc.ops import faults
from pyg_stc.ops.dtypes import sum_type
from pyg_stc.ops.kernels import Attend, Scoring, Softmax, Spmm
from pyg_stc.ops.operators.attend import attend
from pyg_stc.ops.operators.base import Operator
from pyg_stc.ops.operators.scores import scores
from pyg_stc.ops.operators.softmax import softmax
from pyg_stc.ops.operators.spmm import spmm
from pyg_stc.ops.segments import HUB, Segments, empty_segments, sort_with_torch

NODES, ENTRIES = 8, HUB + 40  # the first node is a hub on both sides, and the last has no entry
_HEADS, _CHANNELS = 2, 8
_NUDGE = 1 + 2e-5  # a factor on the inputs, of many times their rounding


class Case(NamedTuple):
    """One computation by a kernel and by plain torch, each a function of the same inputs."""

    inputs: Sequence[tuple[tuple[int, ...], torch.dtype]]
    kernel: Callable[..., Tensor]
    formula: Callable[..., Tensor]


# Given a back end, a dtype, and the entries by target and by source.
MakeCase = Callable[[str, torch.dtype, Segments, Segments], Case]


def find_fault(
    make_case: MakeCase, backend: str, device: torch.device, dtype: torch.dtype, backward: bool
) -> str:
    """Why the kernel cannot be used, or an empty string."""
    if device.type == "meta":
        return ""
    try:
        # A new thread is free of the caller's autocast, tracing and default device.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(_compare, make_case, backend, device, dtype, backward).result()
    except Exception as failure:
        return faults.describe(failure)


def _compare(
    make_case: MakeCase, backend: str, device: torch.device, dtype: torch.dtype, backward: bool
) -> str:
    generator = torch.Generator().manual_seed(0)
    ends = torch.randint(NODES - 1, (2, ENTRIES), generator=generator)
    ends[0, 20 : HUB + 21] = ends[1, -HUB - 1 :] = 0
    sides = [empty_segments(row, NODES, NODES) for row in ends]
    sort_with_torch(ends[1], ends[0], sides[0])
    sort_with_torch(ends[0], ends[1], sides[1])
    case = make_case(backend, dtype, sides[0].to(device), sides[1].to(device))

    def random(shape: Sequence[int], kind: torch.dtype) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=torch.float32).to(device, kind)

    inputs = [random(*described).requires_grad_(backward) for described in case.inputs]
    got = case.kernel(*inputs)
    has_half = any(x.itemsize == 2 for x in (got, *inputs))
    direction, tolerance = random(got.shape, got.dtype), 5e-2 if has_half else 1e-3

    def with_gradients(out: Tensor, leaves: list[Tensor]) -> list[Tensor]:
        if not out.requires_grad:
            return [out, *map(torch.zeros_like, leaves)]
        # The caller may be the device's own backward thread, which is waiting for this one.
        with torch.autograd.set_multithreading_enabled(False):
            seed = direction.to(out.dtype)
            return [out.detach(), *torch.autograd.grad(out, leaves, seed, materialize_grads=True)]

    def by_formula(factor: float) -> list[Tensor]:
        scaled = [factor * x.detach().to(sum_type(x.dtype)) for x in inputs]
        leaves = [x.requires_grad_(backward) for x in scaled]
        return with_gradients(case.formula(*leaves), leaves)

    results = zip(with_gradients(got, inputs), by_formula(1), by_formula(_NUDGE), strict=True)
    for position, (ours, wanted, nudged) in enumerate(results):
        if error := _error(ours, wanted, nudged, tolerance):
            what = "their gradients" if position else "they"
            return f"on a small {dtype} test {what} differ from plain torch by {error:.2g}"
    return ""


def _error(got: Tensor, wanted: Tensor, nudged: Tensor, tolerance: float) -> float:
    """A formula can be ill-conditioned, so only numbers that a nudge leaves alone are judged."""
    gaps, drifts = ((x - wanted).abs() / (1 + wanted.abs()) for x in (got, nudged))
    is_wrong = wanted.to(got.dtype).isfinite() & (drifts <= tolerance) & ~(gaps <= tolerance)
    return float(gaps[is_wrong].max()) if 50 * int(is_wrong.sum()) > wanted.numel() else 0.0


def _case(
    op: Operator,
    rows: Sequence[int],
    dtype: torch.dtype,
    vectors: int,
    *rest: Tensor | Segments | Attend | Scoring | Softmax | Spmm | None,
    scale: int = 1,
) -> Case:
    """Of tensors with so many rows. The first ones hold ``vectors``, and the others numbers."""
    kinds = [((_HEADS, _CHANNELS), dtype)] * vectors + [((_HEADS,), sum_type(dtype))] * len(rows)
    constants = [x for x in rest if x is None or isinstance(x, Tensor)]
    return Case(
        [((count, *row), kind) for count, (row, kind) in zip(rows, kinds, strict=False)],
        lambda *tensors: scale * op(*tensors, *rest),
        lambda *tensors: scale * op.formula([*tensors, *constants], *rest[len(constants) :]),
    )


def _attend(backend: str, dtype: torch.dtype, *sides: Segments) -> Case:
    seed, settings = torch.tensor(1 << 40), Attend(backend, False, 0.2, 0.25, True, True)
    return _case(attend, (NODES, NODES, NODES, ENTRIES), dtype, 1, seed, *sides, settings)


def _spmm(backend: str, dtype: torch.dtype, *sides: Segments) -> Case:
    return _case(spmm, (NODES, ENTRIES), dtype, 1, *sides, Spmm(backend))


def _softmax(backend: str, dtype: torch.dtype, *sides: Segments) -> Case:
    return _case(softmax, (ENTRIES,), dtype, 0, sides[0], Softmax(backend), scale=HUB)


def _dots(backend: str, dtype: torch.dtype, *sides: Segments) -> Case:
    return _case(scores, (NODES, NODES), dtype, 2, None, None, *sides, Scoring(backend, False, 0.5))


def _gatv2(backend: str, dtype: torch.dtype, *sides: Segments) -> Case:
    case = _case(scores, (NODES, NODES, ENTRIES), dtype, 3, *sides, Scoring(backend, False, 0.2))
    return case._replace(inputs=[*case.inputs, ((_HEADS, _CHANNELS), sum_type(dtype))])


CASES: dict[str, MakeCase] = {
    case.__name__.lstrip("_"): case for case in (_attend, _spmm, _softmax, _dots, _gatv2)
}

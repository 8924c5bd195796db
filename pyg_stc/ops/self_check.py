"""The small cases that a kernel must get right before its first use with a device and dtype."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_stc.ops import dropout, faults, plain
from pyg_stc.ops.dtypes import sum_type
from pyg_stc.ops.kernels import Attend, Scoring, Softmax, Spmm
from pyg_stc.ops.operators.attend import attend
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
        leaves = [
            (factor * x.detach().to(sum_type(x.dtype))).requires_grad_(backward) for x in inputs
        ]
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


def _vectors(rows: int, dtype: torch.dtype) -> tuple[tuple[int, ...], torch.dtype]:
    return (rows, _HEADS, _CHANNELS), dtype


def _numbers(rows: int, dtype: torch.dtype) -> tuple[tuple[int, ...], torch.dtype]:
    return (rows, _HEADS), sum_type(dtype)


def _attend(backend: str, dtype: torch.dtype, by_target: Segments, by_source: Segments) -> Case:
    edges, seed = by_target.edge_index(), torch.tensor(1 << 40)
    settings = Attend(backend, False, 0.2, 0.25, True, True)

    def formula(value: Tensor, source: Tensor, target: Tensor, edge: Tensor) -> Tensor:
        weight = plain.softmax(source, target, edge, edges, NODES, settings.slope)
        kept = weight * dropout.factors(seed, weight, settings.dropout)
        return plain.spmm(value, kept, edges, NODES)

    return Case(
        [_vectors(NODES, dtype), *(_numbers(rows, dtype) for rows in (NODES, NODES, ENTRIES))],
        lambda *inputs: attend(*inputs, seed, by_target, by_source, settings)[0],
        formula,
    )


def _spmm(backend: str, dtype: torch.dtype, by_target: Segments, by_source: Segments) -> Case:
    return Case(
        [_vectors(NODES, dtype), _numbers(ENTRIES, dtype)],
        lambda value, weight: spmm(value, weight, by_target, by_source, Spmm(backend)),
        lambda value, weight: plain.spmm(value, weight, by_target.edge_index(), NODES),
    )


def _softmax(backend: str, dtype: torch.dtype, by_target: Segments, _: Segments) -> Case:
    return Case(
        [_numbers(ENTRIES, dtype)],
        lambda logit: softmax(logit, by_target, Softmax(backend)) * HUB,
        lambda logit: plain.grouped_softmax(logit, by_target.edge_index()[1], NODES) * HUB,
    )


def _scores(backend: str, dtype: torch.dtype, by_target: Segments, by_source: Segments) -> Case:
    """Dot products and GATv2's scores, side by side."""
    settings, edges = Scoring(backend, False, 0.2), by_target.edge_index()

    def kernel(source: Tensor, target: Tensor, att: Tensor) -> Tensor:
        sides = (by_target, by_source)
        return torch.cat([scores(source, target, None, a, *sides, settings) for a in (None, att)])

    def formula(source: Tensor, target: Tensor, att: Tensor) -> Tensor:
        return torch.cat([plain.scores(source, target, None, a, edges, 0.2) for a in (None, att)])

    att = ((_HEADS, _CHANNELS), sum_type(dtype))
    return Case([_vectors(NODES, dtype), _vectors(NODES, dtype), att], kernel, formula)


CASES: dict[str, MakeCase] = {
    "attend": _attend,
    "spmm": _spmm,
    "softmax": _softmax,
    "scores": _scores,
}

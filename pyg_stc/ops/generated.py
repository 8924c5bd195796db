"""Generated kernels: a formula over edges as a function, whose backward pass computes it again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_stc.ops import plain
from pyg_stc.ops.backends import FUSED_BACKENDS, resolve_backend
from pyg_stc.ops.checks import check_operands
from pyg_stc.ops.dtypes import cast, sum_type
from pyg_stc.ops.faults import kernel_or_plain
from pyg_stc.ops.formulas import programs
from pyg_stc.ops.formulas.functions import FUNCTIONS
from pyg_stc.ops.formulas.programs import (
    EDGE,
    HEAD,
    MAX,
    NUMBER,
    SHARED,
    SOURCE,
    SUM,
    TARGET,
    THIRD,
)
from pyg_stc.ops.kernels import Tensors, kernels
from pyg_stc.ops.operators.base import gradients_of
from pyg_stc.ops.segments import Segments, empty_segments, sort_with_torch, with_third
from pyg_stc.ops.self_check import Case
from pyg_stc.ops.torch_internals import needs_plain_backward

SIDES = (TARGET, SOURCE, THIRD)
_WIDEST_ON_CPU, _WIDEST_ON_GPU = 1 << 14, 1 << 12  # numbers in a row, on the stack or in registers


class Launch(NamedTuple):
    """All that a generated kernel needs but its inputs, each a matrix or a number."""

    formula: programs.Formula
    sides: Sequence[Segments]  # the entries by each of SIDES; the last only if it is read
    dtype: torch.dtype  # of the result
    backend: str
    may_fall_back: bool = False

    @property
    def by_target(self) -> Segments:
        return self.sides[0]

    def rows(self, place: str) -> int:
        if place in (EDGE, HEAD):
            return self.by_target.num_entries
        return 1 if place == SHARED else self.sides[SIDES.index(place)].num_rows

    def columns(self, place: str) -> int:
        return self.formula.heads * (1 if place == HEAD else self.formula.channels)


def three_sides(by_target: Segments, by_source: Segments, by_third: Segments) -> list[Segments]:
    """Each with the index that it lacks. The neighbours in ``by_third`` are the targets."""
    source, third = by_target.edge_index()[0], by_third.edge_index()[1]
    return [
        with_third(by_target, third),
        with_third(by_source, third),
        with_third(by_third, source),
    ]


def backend_for(launch: Launch, inputs: Tensors, backend: str | None) -> str | None:
    """The back end that can generate this formula's kernels, if there is one."""
    kinds = tuple(x.dtype if isinstance(x, Tensor) else None for x in inputs)
    device = launch.by_target.ptr.device
    if launch.columns(EDGE) > (_WIDEST_ON_CPU if device.type == "cpu" else _WIDEST_ON_GPU):
        return None
    chosen = resolve_backend(backend, device, _SelfCheck(launch.formula, kinds), launch.dtype)
    return chosen if chosen in FUSED_BACKENDS else None


def run(launch: Launch, *inputs: Any) -> Tensor:
    check_operands(
        [
            (f"The message's input {at}", x, place, launch.rows(place), (launch.columns(place),))
            for at, (x, place) in enumerate(zip(inputs, launch.formula.places, strict=True))
            if place != NUMBER
        ],
        launch.by_target.ptr.device,
    )
    wanted = [at for at, x in enumerate(inputs) if isinstance(x, Tensor) and x.requires_grad]
    apply: Any = _Generated.apply
    kernel = partial(apply, launch, tuple(wanted) if torch.is_grad_enabled() else (), *inputs)
    return cast(_or_plain(launch, kernel, partial(in_torch, launch, *inputs)), launch.dtype)


def in_torch(launch: Launch, *inputs: Any) -> Tensor:
    """The same in plain torch, with a tensor of edges by channels."""
    indices = {side: x.edge_index()[1] for side, x in zip(SIDES, launch.sides, strict=False)}
    formula, target = launch.formula, indices[TARGET]
    dtype, shape = _compute_type(launch, inputs), (len(target), formula.heads, formula.channels)
    values = []
    for x, place in zip(inputs, formula.places, strict=True):
        if place != NUMBER:
            x = x.to(dtype).unflatten(1, (formula.heads, -1))
            x = x[indices[place]] if place in indices else x
        values.append(x)
    for name, arguments in formula.steps:
        values.append(FUNCTIONS[name].in_torch(*(values[at] for at in arguments)).to(dtype))
    out = values[-1].expand(shape)
    out = out.sum(2) if formula.reduction == HEAD else out.flatten(1)
    if formula.reduction in (SUM, MAX):
        out = plain.reduce(out, target, launch.by_target.num_rows, formula.reduction)
    return cast(out, launch.dtype)


def _or_plain(launch: Launch, kernel: Any, by_torch: Any) -> Any:
    return kernel_or_plain(launch.formula, launch, launch.by_target.ptr, kernel, by_torch)


def _compute_type(launch: Launch, inputs: Tensors) -> torch.dtype:
    is_double = any(isinstance(x, Tensor) and x.dtype == torch.float64 for x in inputs)
    return torch.float64 if is_double else sum_type(launch.dtype)


def _run_pass(
    launch: Launch, program: programs.Program, inputs: Tensors, dtypes: Sequence[torch.dtype]
) -> list[Tensor]:
    segments = launch.sides[SIDES.index(program.side)]
    shapes = [
        (segments.num_rows if kind in (SUM, MAX) else segments.num_entries, launch.columns(kind))
        for _, kind in program.outputs
    ]
    outputs, compute = list(zip(shapes, dtypes, strict=True)), _compute_type(launch, inputs)
    run: Callable[..., list[Tensor]] = kernels(launch.backend).run_program
    return run(program, segments, inputs, outputs, compute)


class _Generated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, launch: Launch, wanted: tuple[int, ...], *inputs: Any) -> Tensor:
        formula, exact = launch.formula, _compute_type(launch, inputs)
        is_max, ctx.exact = formula.reduction == MAX, exact  # backward needs the exact maximum
        program, ctx.with_slopes = programs.forward(formula, wanted)
        dtypes = [exact if is_max else launch.dtype, *[exact] * len(ctx.with_slopes)]
        out, *slopes = _run_pass(launch, program, inputs, dtypes)
        ctx.launch, ctx.others = launch, tuple(at for at in wanted if at not in ctx.with_slopes)
        ctx.dtypes = [x.dtype if isinstance(x, Tensor) else None for x in inputs]
        ctx.numbers = [None if isinstance(x, Tensor) else x for x in inputs]
        needed = programs.read_in_backward(formula, wanted)
        kept = [
            x if isinstance(x, Tensor) and at in needed else None for at, x in enumerate(inputs)
        ]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*kept, out if is_max else None, *slopes)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        launch, places, saved = ctx.launch, ctx.launch.formula.places, ctx.saved_tensors
        inputs = [n if x is None else x for x, n in zip(saved, ctx.numbers, strict=False)]
        peak, *slopes = saved[len(inputs) :]

        def by_autograd() -> list[Tensor | None]:
            for at, place in enumerate(places):
                if inputs[at] is None:  # no gradient depends on it
                    shape, kind = (launch.rows(place), launch.columns(place)), ctx.dtypes[at]
                    ones = torch.ones(shape, dtype=kind, device=grad.device)
                    inputs[at] = ones.requires_grad_(ctx.needs_input_grad[2 + at])
            return gradients_of(partial(in_torch, launch._replace(dtype=grad.dtype)), inputs, grad)

        def by_kernels(grad: Tensor) -> list[Tensor | None]:
            if peak is not None:
                count_ties = programs.count_ties(launch.formula)
                (ties,) = _run_pass(launch, count_ties, [*inputs, peak], [peak.dtype])
                # Like PyG, count the zero that the result starts from as one of the tied values.
                grad = torch.div(grad, ties.add_(peak == 0), out=ties)
            grads = {at: grad * slope for at, slope in zip(ctx.with_slopes, slopes, strict=True)}
            for program, served in programs.backward(launch.formula, ctx.others):
                kinds = [ctx.exact if places[x] == SHARED else ctx.dtypes[x] for x in served]
                results = _run_pass(launch, program, [*inputs, grad, peak], kinds)
                grads.update(zip(served, results, strict=True))
            grads = {at: x.sum(0, True) if places[at] == SHARED else x for at, x in grads.items()}
            return [grads.get(at) for at in range(len(inputs))]

        if needs_plain_backward(grad):
            return None, None, *by_autograd()
        return None, None, *_or_plain(launch, partial(by_kernels, grad), by_autograd)


@dataclass(frozen=True)
class _SelfCheck:
    """Makes the case that a formula's kernels must get right before their first use."""

    formula: programs.Formula
    dtypes: tuple[torch.dtype | None, ...]

    def __call__(
        self, backend: str, dtype: torch.dtype, by_target: Segments, by_source: Segments
    ) -> Case:
        sides = [by_target, by_source]
        if THIRD in self.formula.places:
            (source, target), count = by_target.edge_index(), by_target.num_rows
            by_third = empty_segments(source, count, count)
            sort_with_torch((source + 2 * target) % count, target, by_third)
            sides = three_sides(by_target, by_source, by_third)
        launch = Launch(self.formula, sides, dtype, backend)
        places, exact = self.formula.places, launch._replace(dtype=sum_type(dtype))

        def with_numbers(tensors: Sequence[Tensor]) -> list[Any]:
            rest, numbers = iter(tensors), [(1 + at / len(places)) / 4 for at in range(len(places))]
            return [n if x == NUMBER else next(rest) for n, x in zip(numbers, places, strict=True)]

        pairs = zip(places, self.dtypes, strict=True)
        return Case(
            [((launch.rows(x), launch.columns(x)), kind) for x, kind in pairs if kind is not None],
            lambda *tensors: run(launch, *with_numbers(tensors)),
            lambda *tensors: in_torch(exact, *with_numbers(tensors)),
        )

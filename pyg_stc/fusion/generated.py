"""A formula over edges as a differentiable function, whose backward pass computes it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_stc.ops.backends import FUSED_BACKENDS, resolve_backend
from pyg_stc.ops.dtypes import cast, wide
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
    Formula,
    Program,
)
from pyg_stc.ops.modes import needs_plain_backward
from pyg_stc.ops.registry import gradients_of
from pyg_stc.ops.segments import Segments
from pyg_stc.ops.self_check import Case
from pyg_stc.ops.shapes import check_operands

_EMITTERS = {"numba": "pyg_stc.ops.cpu.generated", "triton": "pyg_stc.ops.cuda.generated"}
_WIDEST = {"numba": 1 << 14, "triton": 1 << 12}  # numbers in a row; the stack or registers hold it


class Call(NamedTuple):
    """All that a call needs but its inputs, each a matrix or a number."""

    formula: Formula
    by_target: Segments
    by_source: Segments
    dtype: torch.dtype  # of the result
    backend: str

    def rows(self, place: str) -> int:
        if place in (EDGE, HEAD):
            return self.by_target.num_entries
        return (
            1
            if place == SHARED
            else (self.by_source if place == SOURCE else self.by_target).num_rows
        )

    def columns(self, place: str) -> int:
        return self.formula.heads * (1 if place == HEAD else self.formula.channels)


def backend_for(
    formula: Formula, inputs: Sequence[Any], dtype: torch.dtype, backend: str | None, device: Any
) -> str | None:
    """The back end that can generate this formula's kernels, if there is one."""
    kinds = tuple(x.dtype if isinstance(x, Tensor) else None for x in inputs)
    if formula.heads * formula.channels > _WIDEST["numba" if device.type == "cpu" else "triton"]:
        return None
    chosen = resolve_backend(backend, device, _SelfCheck(formula, kinds), dtype)
    return chosen if chosen in FUSED_BACKENDS else None


def run(call: Call, *inputs: Any) -> Tensor:
    check_operands(
        [
            (f"The message's input {at}", x, place, call.rows(place), (call.columns(place),))
            for at, (x, place) in enumerate(zip(inputs, call.formula.places, strict=True))
            if place != NUMBER
        ],
        call.by_target.ptr.device,
    )
    apply: Any = _Generated.apply
    wanted = [at for at, x in enumerate(inputs) if isinstance(x, Tensor) and x.requires_grad]
    out = apply(call, tuple(wanted) if torch.is_grad_enabled() else (), *inputs)
    return cast(out, call.dtype)


def in_torch(call: Call, *inputs: Any) -> Tensor:
    """The same in plain torch, with a tensor of edges by channels."""
    formula, (source, target) = call.formula, call.by_target.edge_index()
    dtype, shape = _compute_type(call, inputs), (len(source), formula.heads, formula.channels)
    values = []
    for x, place in zip(inputs, formula.places, strict=True):
        if place != NUMBER:
            x = x.to(dtype).unflatten(1, (formula.heads, -1))
            x = x[source] if place == SOURCE else x[target] if place == TARGET else x
        values.append(x)
    for name, arguments in formula.steps:
        values.append(FUNCTIONS[name].in_torch(*(values[at] for at in arguments)).to(dtype))
    out = values[-1].expand(shape)
    out = out.sum(2) if formula.reduction == HEAD else out.flatten(1)
    if formula.reduction in (SUM, MAX):
        out = scatter(out, target, call.by_target.num_rows, formula.reduction)
    return cast(out, call.dtype)


def scatter(values: Tensor, rows: Tensor, count: int, reduction: str) -> Tensor:
    """PyG's sum or maximum by row."""
    zeros = values.new_zeros(count, *values.shape[1:])
    if reduction == SUM:
        return zeros.index_add(0, rows, values)
    spread = rows.long().view(-1, *[1] * (values.dim() - 1)).expand_as(values)
    return zeros.scatter_reduce(0, spread, values, "amax", include_self=False)


def _compute_type(call: Call, inputs: Sequence[Any]) -> torch.dtype:
    is_double = any(isinstance(x, Tensor) and x.dtype == torch.float64 for x in inputs)
    return torch.float64 if is_double else wide(call.dtype)


def _launch(
    call: Call, program: Program, inputs: Sequence[Any], dtypes: Sequence[torch.dtype]
) -> list[Tensor]:
    segments = call.by_source if program.by_source else call.by_target
    shapes = [
        (segments.num_rows if kind in (SUM, MAX) else segments.num_entries, call.columns(kind))
        for _, kind in program.outputs
    ]
    outputs = list(zip(shapes, dtypes, strict=True))
    compute = _compute_type(call, inputs)
    results: list[Tensor] = _emitter(call.backend).run_program(
        program, segments, inputs, outputs, compute
    )
    return results


@cache
def _emitter(backend: str) -> Any:
    return import_module(_EMITTERS[backend])


class _Generated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, wanted: tuple[int, ...], *inputs: Any) -> Tensor:
        formula, exact = call.formula, _compute_type(call, inputs)
        is_max = formula.reduction == MAX  # backward compares with the unrounded maximum
        program, ctx.with_slopes = programs.forward(formula, wanted)
        dtypes = [exact if is_max else call.dtype, *[exact] * len(ctx.with_slopes)]
        out, *slopes = _launch(call, program, inputs, dtypes)
        ctx.call, ctx.others = call, tuple(at for at in wanted if at not in ctx.with_slopes)
        ctx.dtypes = [x.dtype if isinstance(x, Tensor) else None for x in inputs]
        ctx.numbers = [None if isinstance(x, Tensor) else x for x in inputs]
        is_needed = is_max or bool(formula.steps)  # a plain sum keeps no input alive
        kept = [x if isinstance(x, Tensor) and is_needed else None for x in inputs]
        ctx.save_for_backward(*kept, out if is_max else None, *slopes)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        call, places, saved = ctx.call, ctx.call.formula.places, ctx.saved_tensors
        inputs = [n if x is None else x for x, n in zip(saved, ctx.numbers, strict=False)]
        peak, *slopes = saved[len(inputs) :]
        if needs_plain_backward(grad):
            if inputs[0] is None:
                shape = (call.rows(places[0]), call.columns(places[0]))
                zeros = torch.zeros(shape, dtype=ctx.dtypes[0], device=grad.device)
                inputs = [zeros.requires_grad_()]
            plain = partial(in_torch, call._replace(dtype=grad.dtype))
            return None, None, *gradients_of(plain, inputs, grad)
        if peak is not None:
            count_ties = programs.count_ties(call.formula)
            (ties,) = _launch(call, count_ties, [*inputs, peak], [peak.dtype])
            # Like PyG, count the zero that the result starts from as one of the tied values.
            grad = torch.div(grad, ties.add_(peak == 0), out=ties)
        grads = {at: grad * slope for at, slope in zip(ctx.with_slopes, slopes, strict=True)}
        for program, served in programs.backward(call.formula, ctx.others):
            dtypes = [wide(ctx.dtypes[x]) if places[x] == SHARED else ctx.dtypes[x] for x in served]
            results = _launch(call, program, [*inputs, grad, peak], dtypes)
            grads.update(zip(served, results, strict=True))
        grads = {at: x.sum(0, True) if places[at] == SHARED else x for at, x in grads.items()}
        return None, None, *map(grads.get, range(len(inputs)))


@dataclass(frozen=True)
class _SelfCheck:
    """Makes the case that a formula's kernels must get right before their first use."""

    formula: Formula
    dtypes: tuple[torch.dtype | None, ...]

    def __call__(
        self, backend: str, dtype: torch.dtype, by_target: Segments, by_source: Segments
    ) -> Case:
        call, places = Call(self.formula, by_target, by_source, dtype, backend), self.formula.places

        def with_numbers(tensors: Sequence[Tensor]) -> list[Any]:
            rest = iter(tensors)
            return [0.25 + at / 8 if x == NUMBER else next(rest) for at, x in enumerate(places)]

        return Case(
            [
                ((call.rows(place), call.columns(place)), kind)
                for place, kind in zip(places, self.dtypes, strict=True)
                if kind is not None
            ],
            lambda *tensors: run(call, *with_numbers(tensors)),
            lambda *tensors: in_torch(call._replace(dtype=wide(dtype)), *with_numbers(tensors)),
        )

"""A formula over edges, and the passes over a graph that give its value and its gradients."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from pyg_stc.ops.formulas.functions import FUNCTIONS
from pyg_stc.ops.formulas.terms import Code, Instruction, Term, equal, where

# What an input has a row for. A row holds heads * channels numbers, or in HEAD one for each head.
SOURCE, TARGET, EDGE, HEAD, SHARED, NUMBER = "source", "target", "edge", "head", "shared", "number"
THIRD = "third"  # a row for each value of one more index, such as the edges' types
# A pass runs over one of the three sides. It calls that one ROW, and the others NEIGHBOR and THIRD.
ROW, NEIGHBOR = "row", "neighbor"
_ROLES = {
    TARGET: {TARGET: ROW, SOURCE: NEIGHBOR},
    SOURCE: {SOURCE: ROW, TARGET: NEIGHBOR},
    THIRD: {THIRD: ROW, TARGET: NEIGHBOR, SOURCE: THIRD},
}
# A result is summed or maximised by row, kept for each EDGE, or summed within each edge's HEAD.
SUM, MAX = "sum", "max"


class Formula(NamedTuple):
    """Values are numbered: the inputs, and then each step's result. The last one is reduced."""

    places: tuple[str, ...]
    steps: tuple[tuple[str, tuple[int, ...]], ...]  # a name in FUNCTIONS, and its arguments
    reduction: str
    heads: int
    channels: int


class Program(NamedTuple):
    """One pass. It reads only the inputs that its instructions name."""

    side: str
    inputs: tuple[tuple[int, str], ...]  # the position among the caller's inputs, and the place
    instructions: tuple[tuple[int, Instruction], ...]
    outputs: tuple[tuple[int, str], ...]  # an instruction's position, and its reduction
    heads: int
    channels: int

    def read(self, given: Sequence[Any]) -> list[Any]:
        """Its own among the caller's inputs, which are numbers and contiguous tensors."""
        return [given[at] if x == NUMBER else given[at].contiguous() for at, x in self.inputs]


@cache
def forward(formula: Formula, wanted: tuple[int, ...] = ()) -> tuple[Program, list[int]]:
    """The pass, and those of the ``wanted`` inputs whose slopes are its further outputs.

    All of a target's edges share the gradient of their sum. So that of a TARGET or SHARED input is
    the result's times a sum of slopes, and backward need not pass over the targets for it.
    """
    code = Code()
    values = _values(formula, code)
    slopes = _gradients(formula, values, code.write("constant", "1.0"))
    is_sum = formula.reduction == SUM
    served = [x for x in wanted if is_sum and x in slopes and formula.places[x] in (TARGET, SHARED)]
    outputs = [(values[-1], formula.reduction), *((slopes[at], SUM) for at in served)]
    return _program(formula, formula.places, TARGET, outputs), served


@cache
def count_ties(formula: Formula) -> Program:
    """How many edges reach their target's maximum, which is one further input."""
    code = Code()
    reaches = equal(_values(formula, code)[-1], code.write("input", len(formula.places)))
    return _program(formula, (*formula.places, TARGET), TARGET, [(where(reaches, 1, 0), SUM)])


@cache
def backward(formula: Formula, wanted: tuple[int, ...]) -> list[tuple[Program, list[int]]]:
    """At most a pass for each side, with the inputs whose gradients are its outputs.

    One further input is the result's gradient. Under MAX that is a tied edge's share of it, and
    the maximum follows. The gradient of a SHARED input comes summed by row only.
    """
    code, count = Code(), len(formula.places)
    values, seed = _values(formula, code), code.write("input", count)
    if formula.reduction == MAX:
        seed = where(equal(values[-1], code.write("input", count + 1)), seed, 0)
    grads = _gradients(formula, values, seed)
    grad_place = TARGET if formula.reduction in (SUM, MAX) else formula.reduction
    places = (*formula.places, grad_place, TARGET)
    sides = {places[at] for at in wanted if at in grads}
    rest = SOURCE if SOURCE in sides and TARGET not in sides else TARGET
    passes: dict[str, list[int]] = {}
    for at in filter(grads.__contains__, wanted):
        passes.setdefault(places[at] if places[at] in _ROLES else rest, []).append(at)

    def output(at: int) -> tuple[Term, str]:
        return grads[at], places[at] if places[at] in (EDGE, HEAD) else SUM

    return [
        (_program(formula, places, side, [output(at) for at in inputs]), inputs)
        for side, inputs in passes.items()
    ]


@cache
def read_in_backward(formula: Formula, wanted: tuple[int, ...]) -> set[int]:
    """The inputs on which these gradients depend."""
    if formula.reduction == MAX:
        return set(range(len(formula.places)))
    return {at for program, _ in backward(formula, wanted) for at, _ in program.inputs}


def _values(formula: Formula, code: Code) -> list[Term]:
    values = [code.write("input", position) for position in range(len(formula.places))]
    for name, arguments in formula.steps:
        values.append(FUNCTIONS[name].value(*(values[at] for at in arguments)))
    return values


def _gradients(formula: Formula, values: list[Term], seed: Term) -> dict[int, Term]:
    """Of every value that has one, given the last value's."""
    count, grads = len(formula.places), {len(values) - 1: seed}
    for position in reversed(range(count, len(values))):
        if position in grads:
            name, arguments = formula.steps[position - count]
            terms = (grads[position], values[position], *(values[at] for at in arguments))
            for at, part in zip(arguments, FUNCTIONS[name].gradients(*terms), strict=False):
                grads[at] = grads[at] + part if at in grads else part
    return grads


def _program(
    formula: Formula, places: tuple[str, ...], side: str, outputs: list[tuple[Term, str]]
) -> Program:
    instructions = outputs[0][0].code.needed_for([term for term, _ in outputs])
    read = [instruction[1] for instruction in instructions.values() if instruction[0] == "input"]
    return Program(
        side,
        tuple((at, _ROLES[side].get(places[at], places[at])) for at in read),
        tuple(instructions.items()),
        tuple((term.position, reduction) for term, reduction in outputs),
        formula.heads,
        formula.channels,
    )

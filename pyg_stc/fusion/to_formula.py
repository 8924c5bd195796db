"""Turning an elementwise expression into a ``Formula`` and the matrices that it reads."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pyg_stc.fusion.context import TraceContext
from pyg_stc.fusion.expression import ELEMENTWISE, RESHAPES, Node, Op, walk
from pyg_stc.ops.formulas.functions import COMPARISONS, FUNCTIONS
from pyg_stc.ops.formulas.programs import EDGE, HEAD, NUMBER, SHARED, Formula
from pyg_stc.ops.generated import SIDES

# An operand, the shape that it is broadcast to, and the float type that torch gives an integer.
_Input = tuple[Node, tuple[int, ...], Any]


def fits_a_kernel(root: Node, context: TraceContext) -> bool:
    """Whether it is elementwise in gathers, constants, a number a head, and what may be stored."""
    for node in walk(root, lambda x: _is_step(x, root)):
        if _is_step(node, root):
            if not all(_broadcasts(x, node, context) for x in node.operands):
                return False
        elif context.uses_blocks and context.is_wide(node) and not _is_given(node):
            return False
    return True


def inputs_of(root: Node) -> list[Node]:
    return [x for x in walk(root, lambda x: _is_step(x, root)) if not _is_step(x, root)]


def has_steps(root: Node) -> bool:
    return _is_step(root, root)


def is_per_head(shape: tuple[int, ...], full: tuple[int, ...]) -> bool:
    """Whether broadcasting to ``full`` repeats each number in place, as for a head's weight."""
    last = max((at + 1 for at, size in enumerate(shape) if size != 1), default=0)
    return shape[:last] == full[:last]


def _is_given(node: Node) -> bool:
    return node.value is not None or node.op == Op.GATHER


def _is_step(node: Node, root: Node) -> bool:
    if node.value is not None or not node.per_edge or node.width != root.width:
        return False
    if node.op in COMPARISONS:
        return _compares_as_torch(node)
    is_known = node.op in ELEMENTWISE or node.op in RESHAPES
    is_shown = root.dtype == torch.float64 != node.dtype  # its rounding shows in the result
    return is_known and node.dtype.is_floating_point and not is_shown


def _compares_as_torch(node: Node) -> bool:
    """A kernel would round large integers, and does not round what it computes as torch does."""
    tensors = [x for x in node.operands if x.dtype is not None]
    is_threshold = len(tensors) == 1 and node.op not in ("eq", "ne")
    are_given = all(map(_is_given, tensors))
    return (is_threshold or are_given) and all(x.dtype.is_floating_point for x in tensors)


def _broadcasts(operand: Node, node: Node, context: TraceContext) -> bool:
    if not operand.per_edge or operand.width == node.width or operand.op == Op.GATHER:
        return True
    return is_per_head(operand.shape, node.shape) and not context.is_wide(operand)


def build(
    root: Node, reduction: str, sides: list[int], heads: int, evaluate: Callable[[Node], Any]
) -> tuple[Formula, list[Any]]:
    """The formula may have more ``heads`` than asked for, but always a multiple of them.

    ``sides`` are the targets, the sources and the third.
    """
    roles = dict(zip(sides, SIDES, strict=False))
    inputs: dict[_Input, tuple[str, Any]] = {}
    steps = dict.fromkeys(x for x in walk(root, lambda x: _is_step(x, root)) if _is_step(x, root))

    def key(operand: Node, user: Node) -> _Input:
        is_whole = operand.per_edge and operand.width == root.width
        shape = operand.shape if is_whole or operand.dtype is None else user.shape
        is_float = operand.dtype is None or operand.dtype.is_floating_point or operand in steps
        return operand, shape, None if is_float else user.dtype

    for operand, user in [(x, node) for node in steps for x in node.operands] or [(root, root)]:
        if operand not in steps and key(operand, user) not in inputs:
            inputs[key(operand, user)] = _input(*key(operand, user), roles, evaluate)

    numbers = {entry: position for position, entry in enumerate(inputs)}
    code: list[tuple[str, tuple[int, ...]]] = []
    result = 0
    for node in steps:
        arguments = tuple(numbers[key(x, node)] for x in node.operands)
        result = arguments[0]
        if node.op in FUNCTIONS:
            result = len(inputs) + len(code)
            code.append((node.op, arguments))
        numbers[node, node.shape, None] = result
    assert result == len(inputs) + len(code) - 1

    heads = math.lcm(heads, *(x.shape[1] for place, x in inputs.values() if place == HEAD))
    values = [
        x.repeat_interleave(heads // x.shape[1], 1) if place == HEAD and x.shape[1] < heads else x
        for place, x in inputs.values()
    ]
    places = tuple(place for place, _ in inputs.values())
    return Formula(places, tuple(code), reduction, heads, root.width // heads), values


def _input(
    node: Node, shape: tuple[int, ...], dtype: Any, roles: dict[int, str], evaluate: Any
) -> tuple[str, Any]:
    """The place and the matrix of an operand that is broadcast to ``shape``."""
    if node.dtype is None:
        return NUMBER, float(node.value)
    if not node.per_edge:
        return SHARED, _matrix(evaluate(node).expand(1, *shape), dtype)
    is_smaller = node.width < math.prod(shape)
    if is_smaller and is_per_head(node.shape, shape):
        return HEAD, _matrix(evaluate(node), dtype)
    place = roles[node.detail] if node.is_lazy_gather else EDGE
    rows = evaluate(node if place == EDGE else node.operands[0])
    return place, _matrix(rows.expand(-1, *shape) if is_smaller else rows, dtype)


def _matrix(tensor: Tensor, dtype: Any) -> Tensor:
    rows = tensor if tensor.dim() == 2 else tensor.reshape(len(tensor), math.prod(tensor.shape[1:]))
    return rows if dtype is None else rows.to(dtype)

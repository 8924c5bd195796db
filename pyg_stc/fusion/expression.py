"""What a message computes, as a graph of operations that have not run yet."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from pyg_stc.ops.formulas.functions import FUNCTIONS
from pyg_stc.ops.torch_internals import was_computed_since


class Op:
    """The operations that are not row-wise functions of their operands."""

    # With a row for each edge:
    STORED = "stored"  # a tensor that exists
    INDEX = "index"  # one of the graph's sides, such as a row of edge_index; ``detail`` is which
    GATHER = "gather"  # the rows of its operand, a table, at one side's nodes, which is ``detail``
    SOFTMAX = "edge softmax"  # over the edges of each node; ``detail`` is a ``SoftmaxOf``
    # Without:
    CONSTANT = "constant"  # any other tensor that exists, or a number
    EDGE_INDEX = "edge_index"
    ZEROS = "zeros"  # what a scatter starts from
    REDUCE = "reduce"  # a row for each node, from its edges; ``detail`` is a ``Reduction``


# Every other operation is row-wise: an edge's result depends on that edge's operands alone.
RESHAPES = frozenset({"reshape", "contiguous"})
VIEWS = RESHAPES | {"getitem", "permute", "expand", "detach"}
ELEMENTWISE = frozenset({*FUNCTIONS, "copy", "expand"})
_DEEPEST = 200  # operations in a chain; evaluating a longer one would exhaust Python's stack


class UnsupportedError(Exception):
    """A call mixes edges, is not known to be safe to record, or is one that torch refuses."""


def require(condition: object) -> None:
    if not condition:
        raise UnsupportedError


def ask_torch(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run a call on stand-ins. If torch refuses it, the real call will show why."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        raise UnsupportedError from error


@dataclass(eq=False, slots=True)
class Node:
    """One value. With ``per_edge``, ``shape`` leaves out the edges, which come first."""

    op: str
    shape: tuple[int, ...]
    dtype: Any  # None for a number
    operands: tuple["Node", ...] = ()
    function: Any = None  # computes it from its operands, for any number of edges
    detail: Any = None
    value: Any = None  # once it exists
    per_edge: bool = True
    requires_grad: bool = field(default=False, kw_only=True)
    depth: int = field(default=0, kw_only=True)
    is_borrowed: bool = field(default=False, kw_only=True)  # its value is the caller's own tensor
    copy: Tensor | None = field(default=None, kw_only=True)  # of such a value
    is_shared: bool = field(default=False, kw_only=True)  # its value is needed more than once
    axis: int = field(default=0, kw_only=True)  # where the layer's code sees the edges

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def is_lazy_gather(self) -> bool:
        """Whether it is a gather whose rows have not been copied onto the edges."""
        return self.op == Op.GATHER and self.value is None

    def to_keep(self, for_backward: bool) -> Any:
        """The value, or for backward a copy of one that its owner may edit, as in ``x += out``."""
        if self.is_borrowed and for_backward and self.copy is None:
            with torch.enable_grad():
                self.copy = self.value.clone()
        return self.value if self.copy is None else self.copy

    def full_shape(self, num_edges: int) -> tuple[int, ...]:
        """As the layer's code sees it."""
        return (*self.shape[: self.axis], *[num_edges] * self.per_edge, *self.shape[self.axis :])

    def on(self, *operands: "Node") -> "Node":
        """The same operation on operands that have the same values."""
        return self if operands == self.operands else replace(self, operands=operands)


@dataclass(frozen=True)
class Reduction:
    kind: str  # "sum", "max" or "min"
    side: int
    count: int  # of that side's nodes
    offset: float = 0.0  # added to the result


@dataclass(frozen=True)
class SoftmaxOf:
    side: int
    spelled_out: Any  # the same in elementwise operations and reductions


def existing(op: str, tensor: Tensor, detail: Any = None) -> Node:
    per_edge = op != Op.CONSTANT
    shape = tuple(tensor.shape[1:] if per_edge else tensor.shape)
    return Node(
        op, shape, tensor.dtype, (), None, detail, tensor, per_edge,
        requires_grad=tensor.requires_grad,
    )  # fmt: skip


def borrowed(op: str, tensor: Tensor, own_since: float) -> Node:
    """For a tensor that is not copied yet. Torch lets nobody edit a leaf that needs a gradient."""
    node, is_learned = existing(op, tensor), tensor.requires_grad and tensor.is_leaf
    node.is_borrowed = not (is_learned or was_computed_since(own_since, tensor))
    return node


def number(value: float) -> Node:
    return Node(Op.CONSTANT, (), None, value=value, per_edge=False)


def gather(table: Node, side: int) -> Node:
    facts: dict[str, Any] = {"requires_grad": table.requires_grad, "depth": table.depth}
    return Node(Op.GATHER, table.shape[1:], table.dtype, (table,), None, side, **facts)


def row_wise(
    op: str, function: Callable[..., Tensor], *operands: Node, device: Any, detail: Any = None
) -> Node:
    """A run on no edges gives the shape and the dtype, under autocast too, and torch's errors."""
    samples = [
        torch.empty((0, *x.shape), dtype=x.dtype, device=device, requires_grad=x.requires_grad)
        if x.per_edge
        else x.value
        for x in operands
    ]
    result, depth = ask_torch(function, *samples), 1 + max(x.depth for x in operands)
    require(isinstance(result, Tensor) and not result.is_complex() and depth <= _DEEPEST)
    require(result.shape[:1] == (0,) and result.shape[1:].numel())
    return Node(
        op, tuple(result.shape[1:]), result.dtype, operands, function, detail,
        requires_grad=result.requires_grad, depth=depth,
    )  # fmt: skip


def walk(root: Node, enters: Callable[[Node], bool] = lambda _: True) -> Iterator[Node]:
    """Each node once, after its operands if it ``enters`` them."""
    seen, stack = set(), [(root, False)]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if enters(node):
                stack += [(operand, False) for operand in reversed(node.operands)]


def mark_shared(roots: list[Node]) -> set[Node]:
    """Mark the roots and what several steps read. Returns all that the roots still depend on."""
    seen, stack = set[Node](), [(root, True) for root in roots]
    while stack:
        node, is_root = stack.pop()
        if is_root or node in seen:
            base_of(node).is_shared = True
        if node not in seen:
            seen.add(node)
            stack += [(x, False) for x in node.operands if node.value is None]
    return seen


def base_of(node: Node) -> Node:
    while node.op in VIEWS:
        node = node.operands[0]
    return node


def moved(tensor: Tensor, source: int, destination: int) -> Tensor:
    return tensor if source == destination else tensor.movedim(source, destination)


def reader(root: Node, value_of: Callable[[Node], Any]) -> Callable[[Node], Any]:
    """``value_of``, detached for an input that gets no gradient from ``root``, as in a mask."""
    learned = set(walk(root, lambda node: node.requires_grad))

    def read(node: Node) -> Any:
        value, is_learned = value_of(node), node.requires_grad and node in learned
        return value.detach() if isinstance(value, Tensor) and not is_learned else value

    return read


def with_rows(tensor: Tensor, count: int) -> Tensor:
    """Cut to ``count`` rows, or filled up with zeros."""
    if len(tensor) >= count:
        return tensor if len(tensor) == count else tensor[:count]
    return torch.cat([tensor, tensor.new_zeros(count - len(tensor), *tensor.shape[1:])])


def side_of(index: Node) -> int | None:
    """Which side of the graph this is, reshaped or broadcast."""
    while index.op in ("reshape", "expand", "contiguous"):
        index = index.operands[0]
    return index.detail if index.op == Op.INDEX else None

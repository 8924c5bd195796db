"""The table of handlers, and what they share."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.fusion.expression import Node, number, row_wise


class NotRowWiseError(Exception):
    """The operation mixes edges, or is used in a way that is not known here."""


class Recorder(Protocol):
    """Turns arguments into nodes."""

    num_edges: int
    device: torch.device

    def edges(self, argument: Any) -> Node:
        """A tensor with a row for each edge."""

    def constant(self, argument: Any) -> Node:
        """A tensor that all edges share."""

    def gather(self, table: Tensor, side: int) -> Node: ...


Handler = Callable[..., Any]
HANDLERS: dict[Any, Handler] = {}


def functions_named(names: str) -> list[Any]:
    """Every torch function and method of these names."""
    # PyG wraps some of torch's functions, and a lazy tensor is then asked by the original.
    spaces = (torch, torch._C._VariableFunctions, Tensor, F, torch.special, torch.linalg)
    found = [getattr(space, name, None) for name in names.split() for space in spaces]
    return [function for function in found if callable(function)]


def handles(names: str) -> Callable[[Handler], Handler]:
    """The handler gets the function too, after the ``Recorder``."""

    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(functions_named(names), handler))
        return handler

    return register


def require(condition: object) -> None:
    if not condition:
        raise NotRowWiseError


def record(to: Recorder, op: str, function: Any, *operands: Node, detail: Any = None) -> Node:
    require(any(x.per_edge for x in operands))
    return row_wise(op, function, *operands, device=to.device, detail=detail)


def axes_of(x: Node, dims: Any, extra: int = 0) -> tuple[int, ...]:
    """Counted from the front. None of them may be the edges'."""
    count = len(x.shape) + 1 + extra
    dims = tuple(dims) if isinstance(dims, (tuple, list)) else (dims,)
    require(dims and all(type(dim) is int and -count < dim < count and dim != 0 for dim in dims))
    return tuple(sorted(dim % count for dim in dims))


def broadcast(to: Recorder, arguments: Sequence[Any]) -> list[Node]:
    dims = max(
        len(x.shape) + 1 if isinstance(x, Node) else getattr(x, "ndim", 0) for x in arguments
    )
    nodes = []
    for x in arguments:
        if isinstance(x, Node):
            require(len(x.shape) + 1 == dims)
            nodes.append(x)
        elif isinstance(x, Tensor):
            nodes.append(to.edges(x) if x.ndim == dims and len(x) != 1 else to.constant(x))
        else:
            require(isinstance(x, (int, float)))
            nodes.append(number(x))
    return nodes


def is_setting(argument: Any) -> bool:
    parts = argument if isinstance(argument, (tuple, list)) else [argument]
    return not any(isinstance(part, (Tensor, Node)) for part in parts)

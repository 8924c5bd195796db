"""The table of handlers, and what they share."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.fusion.expression import Node, UnsupportedError, number, require, row_wise
from pyg_stc.ops.torch_internals import ORIGINAL_FUNCTIONS


class Recorder(Protocol):
    """Turns arguments into nodes."""

    num_edges: int
    device: torch.device

    def edges(self, argument: Any) -> Node:
        """A tensor with a row for each edge."""

    def constant(self, argument: Any) -> Node:
        """A tensor that all edges share."""

    def gather(self, table: Any, index: Any) -> Node:
        """The rows of a table at an index that has a number for each edge."""


Handler = Callable[..., Any]
HANDLERS: dict[Any, Handler] = {}
NAMES: dict[Any, str] = {}  # of all functions that a trace knows; each needs a row in the tests
_SPACES = (torch, ORIGINAL_FUNCTIONS, Tensor, F, torch.special, torch.linalg)


def functions_named(names: str, spaces: Sequence[Any] = _SPACES) -> list[Any]:
    """Every torch function and method of these names."""
    found = {getattr(space, name, None): name for name in names.split() for space in spaces}
    NAMES.update({function: name for function, name in found.items() if callable(function)})
    return [function for function in found if callable(function)]


def handles(names: str, spaces: Sequence[Any] = _SPACES) -> Callable[[Handler], Handler]:
    """The handler gets the function too, after the ``Recorder``."""

    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(functions_named(names, spaces), handler))
        return handler

    return register


def if_it_binds(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a handler. Arguments that its signature does not take are an unsupported case."""
    try:
        return function(*args, **kwargs)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise  # it came from within
        raise UnsupportedError from None


def record(to: Recorder, op: str, function: Any, *operands: Node, detail: Any = None) -> Node:
    require(any(x.per_edge for x in operands))
    return row_wise(op, function, *operands, device=to.device, detail=detail)


def of_tensors(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Handler, dict[Any, Any]]:
    """A call as a function of its tensors alone, and those by their position or name."""
    require(not kwargs.get("inplace") and not kwargs.get("requires_grad"))
    require(kwargs.get("out") is None)
    arguments, count = dict[Any, Any](enumerate(args)) | kwargs, len(args)
    tensors = {key: x for key, x in arguments.items() if isinstance(x, (Tensor, Node))}
    keys, settings = [*tensors], {key: x for key, x in arguments.items() if key not in tensors}
    require(is_setting(list(settings.values())))

    def function(*values: Tensor) -> Any:
        given = settings | dict(zip(keys, values, strict=True))
        return func(*[given.pop(at) for at in range(count)], **given)

    return function, tensors


def axes_of(x: Node, dims: Any, extra: int = 0) -> tuple[int, ...]:
    """Counted from the front. None of them may be the edges'."""
    count = len(x.shape) + 1 + extra
    dims = tuple(dims) if isinstance(dims, (tuple, list)) else (dims,)
    require(dims and all(type(dim) is int and -count < dim < count and dim != 0 for dim in dims))
    return tuple(sorted(dim % count for dim in dims))


def broadcast(to: Recorder, arguments: Sequence[Any]) -> list[Node]:
    dims = max((count_dimensions(x) for x in arguments), default=0)
    nodes = []
    for x in arguments:
        if isinstance(x, Node):
            require(not x.per_edge or len(x.shape) + 1 == dims)
            nodes.append(x)
        elif isinstance(x, Tensor):
            is_per_edge = x.ndim == dims > 0 and len(x) != 1
            nodes.append(to.edges(x) if is_per_edge else to.constant(x))
        else:
            require(isinstance(x, (int, float)))
            nodes.append(number(x))
    return nodes


def count_dimensions(x: Any) -> int:
    return len(x.shape) + x.per_edge if isinstance(x, Node) else getattr(x, "ndim", 0)


def is_setting(argument: Any) -> bool:
    """Whether it holds no numbers that could change, as a tensor or an array does."""
    if isinstance(argument, (tuple, list)):
        return all(map(is_setting, argument))
    return argument is None or isinstance(argument, (int, float, str, torch.dtype))

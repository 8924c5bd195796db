"""Functions that are torch operators when traced, and plain calls otherwise.

``torch.compile`` and other tracers need a registered operator. Its dispatch costs more than a whole
kernel on a small batch, so eager code goes around it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, get_type_hints

import torch
from torch import Tensor

from pyg_stc.ops.torch_internals import is_traced

AnyFunction = Callable[..., Any]
_SCALARS = {int: "SymInt", float: "float", bool: "bool", str: "str"}
_SCHEMA_TYPES: dict[Any, str] = {Tensor: "Tensor", Tensor | None: "Tensor?", **_SCALARS}


def register(name: str, function: Any, fake: Any, kinds: Any, results: int, *tags: Any) -> Any:
    """Make ``torch.ops.pyg_stc.<name>``. ``fake`` gives empty results of the right shapes.

    The operator takes the fields of a ``NamedTuple`` one by one, and returns an empty tensor where
    the function returns ``None``.
    """

    def flat(nested: AnyFunction) -> AnyFunction:
        def call(*inputs: Any) -> Any:
            given = nested(*nest(inputs, kinds))
            found = [inputs[0].new_empty(0) if x is None else x for x in given]
            return found[0] if results == 1 else tuple(found)

        return call

    fields = flatten([tuple(get_type_hints(x).values()) if _is_tuple(x) else x for x in kinds])
    parameters = ", ".join(f"{_SCHEMA_TYPES[kind]} input{at}" for at, kind in enumerate(fields))
    schema = f"({parameters}) -> ({', '.join(['Tensor'] * results)})"
    define: Any = torch.library.custom_op
    operator = define(f"pyg_stc::{name}", flat(function), mutates_args=(), schema=schema, tags=tags)
    operator.register_fake(flat(fake))
    return operator


def custom_op(name: str, fake: AnyFunction, results: int, waits: bool) -> AnyFunction:
    """For a function without gradients. If it ``waits`` for a GPU, no CUDA graph captures it."""

    def decorate(function: AnyFunction) -> AnyFunction:
        *kinds, _ = get_type_hints(function).values()
        tags = [torch.Tag.cudagraph_unsafe] * waits
        operator = register(name, function, fake, kinds, results, *tags)
        return lambda *inputs: operator(*flatten(inputs)) if is_traced() else function(*inputs)

    return decorate


def flatten(inputs: Sequence[Any]) -> list[Any]:
    return [field for x in inputs for field in (x if isinstance(x, tuple) else (x,))]


def nest(inputs: Sequence[Any], kinds: Iterable[Any]) -> list[Any]:
    rest = iter(inputs)
    return [x(*[next(rest) for _ in x._fields]) if _is_tuple(x) else next(rest) for x in kinds]


def _is_tuple(kind: Any) -> bool:
    return hasattr(kind, "_fields")

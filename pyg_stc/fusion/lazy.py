"""A tensor that holds an expression in place of its numbers."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from pyg_stc.fusion.context import TraceContext
from pyg_stc.fusion.evaluation import apply
from pyg_stc.fusion.expression import Node, moved, walk
from pyg_stc.ops.operators.base import gradients_of
from pyg_stc.ops.torch_internals import as_plain, with_autograd, without_data

_PROPERTIES = "shape ndim dtype device layout is_cuda is_cpu is_meta is_mps is_sparse itemsize"
_METHODS = "size dim ndimension numel nelement __len__ is_floating_point is_complex element_size"
# What a lazy tensor knows without its numbers.
_METADATA = frozenset(
    [getattr(Tensor, name).__get__ for name in f"{_PROPERTIES} requires_grad is_nested".split()]
    + [getattr(Tensor, name) for name in _METHODS.split()]
    + [torch.numel, torch.is_floating_point, torch.is_complex]
)
_REQUIRES_GRAD = Tensor.requires_grad.__get__  # type: ignore[attr-defined]


class Owner(Protocol):
    context: TraceContext

    def call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Record or run a torch function that was given a lazy tensor."""

    def settle(self, lazy: "Lazy", cause: str) -> Tensor:
        """Give the tensor its numbers, for code that may do anything with them."""


class Lazy(Tensor):
    """Once it is settled, the same Python object is a plain tensor."""

    node: Node
    owner: Owner
    numbers: Tensor | None  # the numbers, if torch held on to the object when it was settled
    link: Any

    @staticmethod
    def of(node: Node, owner: Owner) -> "Lazy":
        context = owner.context
        shape = node.full_shape(context.graph.num_edges)
        empty = partial(without_data, Lazy, shape, node.dtype, context.graph.device)
        link, leaves = None, _leaves(node) if node.requires_grad and context.modes.grad else []
        with as_plain():
            if leaves:
                join: Any = _Link.apply
                lazy: Lazy = join(empty, node, leaves, context, *(x.value for x in leaves))
                link = lazy.grad_fn
            else:
                lazy = empty()
        lazy.node, lazy.owner, lazy.numbers, lazy.link = node, owner, None, link
        return lazy

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with as_plain():
            if func == _REQUIRES_GRAD and _is_asked_by_scatter():
                return False
            if func in _METADATA:
                return func(*args, **(kwargs or {}))
            first = args[0] if args and type(args[0]) is Lazy else lazies_in((args, kwargs))[0]
            return first.owner.call(func, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """TorchScript and C++ extensions come this way, and autograd has already seen the call."""

        def numbers(lazy: Lazy) -> Tensor:
            with with_autograd():
                return lazy.owner.settle(lazy, f"{func.__name__}, called from compiled code")

        with as_plain():
            args, kwargs = replace_lazy((args, kwargs or {}), numbers)
        return func(*args, **kwargs)


def _is_asked_by_scatter() -> bool:
    """On CUDA, PyG hands a maximum that needs a gradient to torch-scatter, or warns of its lack.

    Told that it needs none, PyG makes the torch call that we know. The gradient is not affected.
    """
    caller: Any = inspect.currentframe()
    while caller.f_back and caller.f_globals.get("__package__") == __package__:
        caller = caller.f_back
    return caller.f_code is scatter.__code__


def is_pending(tensor: object) -> bool:
    """Whether it is a lazy tensor that has no numbers yet."""
    return type(tensor) is Lazy and tensor.numbers is None


def become(lazy: Lazy, real: Tensor) -> Tensor:
    """Turn ``lazy`` into a view of ``real``, and return the tensor to use from now on."""
    try:
        torch.utils.swap_tensors(lazy, real.view_as(real))
    except RuntimeError:  # torch itself holds it, as the argument of an autograd.Function
        lazy.numbers = real
        return real
    return lazy


def numbers_of(lazy: Lazy) -> Tensor:
    """For a tensor that could not become plain."""
    assert lazy.numbers is not None
    if lazy.grad_fn is not lazy.link:  # an autograd.Function has edited it in place
        adopt: Any = _Adopt.apply
        with torch.enable_grad():
            lazy.numbers, lazy.link = adopt(lazy, lazy.numbers.detach()), lazy.grad_fn
    assert lazy.numbers is not None
    return lazy.numbers


def lazies_in(item: Any) -> list[Lazy]:
    found: list[Lazy] = []
    replace_lazy(item, found.append)
    return found


def replace_lazy(item: Any, replacement: Callable[[Lazy], Any]) -> Any:
    kind = type(item)
    if kind is Lazy:
        return replacement(item)
    if kind is dict:
        return {key: replace_lazy(part, replacement) for key, part in item.items()}
    if kind is slice:
        return slice(*replace_lazy((item.start, item.stop, item.step), replacement))
    if isinstance(item, (tuple, list)) and kind is not torch.Size:
        parts = [replace_lazy(part, replacement) for part in item]
        return parts if isinstance(item, list) else tuple(parts)
    return item


def _leaves(root: Node) -> list[Node]:
    """The existing tensors that get a gradient through ``root``."""
    nodes = walk(root, lambda node: node.requires_grad)
    return [node for node in nodes if node.requires_grad and not node.operands]


class _Link(torch.autograd.Function):
    """Ties a lazy tensor to its inputs, for code that takes it without asking it.

    An ``autograd.Function`` is such code, and would otherwise pass no gradient on.
    """

    @staticmethod
    def forward(ctx: Any, empty: Any, node: Node, leaves: Any, context: Any, *values: Any) -> Any:
        ctx.arguments = node, leaves, context, values
        return empty()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        root, leaves, context, values = ctx.arguments
        values = [x.copy if x.copy is not None else y for x, y in zip(leaves, values, strict=True)]

        def formula(*inputs: Tensor) -> Tensor:
            known = dict(zip(leaves, inputs, strict=True))
            with context.modes.restored(grad=True):
                for node in walk(root):
                    if node.operands:
                        known[node] = apply(node, [known[x] for x in node.operands], context)
                    known.setdefault(node, node.to_keep(False))
            return moved(known[root], 0, root.axis)

        return None, None, None, None, *gradients_of(formula, values, grad)


class _Adopt(torch.autograd.Function):
    """The numbers of one tensor, with the history of another."""

    @staticmethod
    def forward(ctx: Any, history: Tensor, numbers: Tensor) -> Tensor:
        return numbers.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad, None

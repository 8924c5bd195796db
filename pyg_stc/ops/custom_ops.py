"""Functions that are torch operators when traced, and plain calls otherwise.

``torch.compile`` and other tracers need a registered operator. Its dispatch costs more than a whole
kernel on a small batch, so eager code goes through an ``autograd.Function`` instead.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import compress
from typing import Any, get_args, get_type_hints

import torch
from torch import Tensor

from pyg_stc.ops.checks import Operand, check_operands
from pyg_stc.ops.faults import kernel_or_plain
from pyg_stc.ops.kernels import contiguous
from pyg_stc.ops.segments import Segments, Unsorted
from pyg_stc.ops.torch_internals import is_traced

AnyFunction = Callable[..., Any]
_SCHEMA_TYPES: dict[Any, str] = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    int: "SymInt",
    float: "float",
    bool: "bool",
    str: "str",
}


def operator(
    name: str,
    fake: AnyFunction,
    save: AnyFunction | None = None,
    backward: AnyFunction | None = None,
    operands: Callable[..., Iterable[Operand]] | None = None,
    plain: AnyFunction | None = None,
    waits: bool = False,
) -> Callable[[AnyFunction], AnyFunction]:
    """Register a function as ``torch.ops.pyg_stc.<name>``.

    The operator takes the fields of a ``NamedTuple`` argument one by one, and returns an empty
    tensor where the function returns ``None``.

    Args:
        fake: Gives empty results of the right shapes.
        save: Keeps what ``backward`` needs, given the context, the inputs and the output.
        backward: Gives the gradients of the leading inputs, from that of the first output.
        operands: Gives the shapes that the inputs must have. A differentiable operator needs it;
            its backward pass then gets only tensors that were checked, and their gradients.
        plain: The same function in plain torch, for a size at which its kernel fails. The first
            input is then a tensor, and the last is the settings.
        waits: The function may wait for the device, so a CUDA graph must not capture it.
    """

    def register(function: AnyFunction) -> AnyFunction:
        kinds = get_type_hints(function)
        returns = ", ".join(["Tensor"] * max(len(get_args(kinds.pop("return"))), 1))

        assert (backward is None) == (operands is None)
        if plain is not None:
            function = _falling_back(name.removesuffix("_backward"), function, plain)
        if operands is not None:
            function = _checking(function, operands)

        def flat(nested: AnyFunction) -> AnyFunction:
            return lambda *inputs: _without_none(nested(*_nest(inputs, kinds.values())), inputs)

        registered = torch.library.custom_op(
            f"pyg_stc::{name}",
            flat(function),
            mutates_args=(),
            schema=f"({_parameters(kinds)}) -> ({returns})",
            tags=(torch.Tag.cudagraph_unsafe,) if waits else (),
        )
        registered.register_fake(flat(fake))
        eager = function
        if save is not None and backward is not None:
            registered.register_autograd(
                _for_all_inputs(backward),
                setup_context=lambda ctx, inputs, output: save(
                    ctx, _nest(inputs, kinds.values()), output
                ),
            )
            eager = _differentiable(name, function, save, backward)

        def call(*inputs: Any) -> Any:
            if is_traced():
                return registered(*_flatten(inputs))
            return eager(*inputs) if torch.is_grad_enabled() else function(*inputs)

        return call

    return register


def gradients_of(
    formula: Callable[..., Tensor], inputs: Sequence[Any], grad: Tensor
) -> list[Tensor | None]:
    """A backward pass by autograd through a plain formula, which can be differentiated again."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views keep the derivatives partial where one input was computed from another.
        views = [x.view_as(x) if isinstance(x, Tensor) else x for x in inputs]
        is_wanted = [isinstance(x, Tensor) and x.requires_grad for x in views]
        out, wanted = formula(*views), list(compress(views, is_wanted))
        if not out.requires_grad:
            return [None] * len(inputs)
        grads = torch.autograd.grad(out, wanted, grad, create_graph=create_graph, allow_unused=True)
    rest = iter(grads)
    return [next(rest) if needed else None for needed in is_wanted]


def _falling_back(name: str, kernel: AnyFunction, plain: AnyFunction) -> AnyFunction:
    return lambda *inputs: kernel_or_plain(
        name, inputs[-1], inputs[0], partial(kernel, *inputs), partial(plain, *inputs)
    )


def _checking(function: AnyFunction, operands: Callable[..., Iterable[Operand]]) -> AnyFunction:
    def checked(*inputs: Any) -> Any:
        index = next(x for x in inputs if isinstance(x, (Segments, Unsorted)))
        check_operands(operands(*inputs), index[0].device)
        return function(*inputs)

    return checked


def all_gradients(
    formula: Callable[..., Tensor], inputs: Sequence[Tensor | None], grad: Tensor
) -> tuple[Tensor | None, ...]:
    """The gradients of all ``inputs``, contiguous, as a kernel's backward pass gives them."""
    leaves = [None if x is None else x.detach().requires_grad_() for x in inputs]
    return contiguous(*gradients_of(formula, leaves, grad))


def _differentiable(
    name: str, function: AnyFunction, save: AnyFunction, backward: AnyFunction
) -> AnyFunction:
    def forward(ctx: Any, *inputs: Any) -> Any:
        output = function(*inputs)
        save(ctx, inputs, output)
        return output

    methods = {"forward": forward, "backward": _for_all_inputs(backward)}
    static = {key: staticmethod(method) for key, method in methods.items()}
    eager: Any = type(name, (torch.autograd.Function,), static)
    apply: AnyFunction = eager.apply
    return apply


def _for_all_inputs(backward: AnyFunction) -> AnyFunction:
    def padded(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad
        grads = [] if grad is None else backward(ctx, grad)
        kept = [x if wanted else None for x, wanted in zip(grads, needed, strict=False)]
        return *kept, *[None] * (len(needed) - len(kept))

    return padded


def _parameters(kinds: dict[str, Any], prefix: str = "") -> str:
    return ", ".join(
        _parameters(get_type_hints(kind), f"{name}_")
        if hasattr(kind, "_fields")
        else f"{_SCHEMA_TYPES[kind]} {prefix}{name}"
        for name, kind in kinds.items()
    )


def _flatten(inputs: Sequence[Any]) -> list[Any]:
    return [field for x in inputs for field in (x if isinstance(x, tuple) else (x,))]


def _nest(inputs: Sequence[Any], kinds: Iterable[Any]) -> list[Any]:
    rest = iter(inputs)
    return [
        kind(*[next(rest) for _ in kind._fields]) if hasattr(kind, "_fields") else next(rest)
        for kind in kinds
    ]


def _without_none(output: Any, inputs: Sequence[Any]) -> Any:
    if isinstance(output, Tensor):
        return output
    return tuple(inputs[0].new_empty(0) if x is None else x for x in output)

"""Functions that are torch operators when traced, and plain calls otherwise.

``torch.compile`` and other tracers need a registered operator. Its dispatch costs more than a whole
kernel on a small batch, so eager code goes through an ``autograd.Function`` instead.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode


def _is_traced() -> bool:
    return bool(
        torch.compiler.is_compiling()
        or is_in_torch_dispatch_mode()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    )


def _refuse_second_derivative(ctx: Any, *grads: Tensor) -> NoReturn:
    raise RuntimeError(
        "The numba and triton back ends have no second derivative for scores or weights. For one, "
        "use backend='torch' in scatter_softmax and attention_weights, and set fuse = False on a "
        "layer."
    )


def operator(
    name: str,
    fake: Callable[..., Any],
    save: Callable[..., None] = lambda ctx, inputs, output: None,
    backward: Callable[..., Any] = _refuse_second_derivative,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a function as ``torch.ops.pyg_stc.<name>``.

    Args:
        fake: Gives empty results of the right shapes.
        save: Keeps what ``backward`` needs, given the context, the inputs and the output.
        backward: Gives a gradient for each input.
    """

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        registered = torch.library.custom_op(f"pyg_stc::{name}", function, mutates_args=())
        registered.register_fake(fake)
        registered.register_autograd(backward, setup_context=save)

        def forward(ctx: Any, *inputs: Any) -> Any:
            output = function(*inputs)
            save(ctx, inputs, output)
            return output

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        eager: Any = type(name, (torch.autograd.Function,), methods)

        def call(*inputs: Any) -> Any:
            if _is_traced():
                return registered(*inputs)
            return eager.apply(*inputs) if torch.is_grad_enabled() else function(*inputs)

        return call

    return register

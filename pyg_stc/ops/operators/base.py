"""What makes a kernel an operator: its checks, its gradients, and plain torch where it fails."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import compress, zip_longest
from typing import Any

import torch
from torch import Tensor

from pyg_stc.ops.checks import Operand, check_operands
from pyg_stc.ops.custom_ops import flatten, nest, register
from pyg_stc.ops.faults import kernel_or_plain
from pyg_stc.ops.kernels import Tensors
from pyg_stc.ops.torch_internals import is_traced, needs_plain_backward


def gradients_of(formula: Callable[..., Tensor], inputs: Tensors, grad: Tensor) -> list[Any]:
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


@cache
def _as_bits(flags: tuple[bool, ...]) -> int:
    return sum(flag << at for at, flag in enumerate(flags))


class Operator(ABC):
    """Call it with its tensors, and then the ``rest``: its sorted entries, and last its settings.

    The kernels get contiguous tensors, with whatever is per entry in the caller's order. A backward
    pass runs them too, unless it will itself be differentiated.
    """

    def __init__(
        self, name: str, inputs: int, rest: Sequence[type], results: int = 1, kept: int = 0
    ) -> None:
        """The counts are of its tensors, its results, and the tensors that ``keep`` adds."""
        self.name, self._count, self._rest = name, inputs, rest
        kinds = [*[Tensor | None] * inputs, *rest]
        self._forward_op = register(name, self._run, self._fake, kinds, results)
        self._forward_op.register_autograd(
            self._differentiate,
            setup_context=lambda ctx, inputs, output: self._save(ctx, nest(inputs, kinds), output),
        )
        saved = [Tensor, int, *[Tensor | None] * (inputs + kept), *rest]
        self._backward_op = register(
            f"{name}_backward", self._run_backward, self._fake_backward, saved, inputs
        )
        methods = {"forward": self._run_and_save, "backward": self._differentiate}
        static = {key: staticmethod(method) for key, method in methods.items()}
        self._eager: Any = type(name, (torch.autograd.Function,), static)

    def __call__(self, *inputs: Any) -> Tensor:
        if is_traced():
            out = self._forward_op(*flatten(inputs))
        else:
            out = self._eager.apply(*inputs) if torch.is_grad_enabled() else self._run(*inputs)
        return out if isinstance(out, Tensor) else out[0]

    @abstractmethod
    def operands(self, tensors: Tensors, *entries: Any) -> list[Operand]:
        """The shapes that the tensors must have."""

    @abstractmethod
    def formula(self, tensors: Tensors, *rest: Any) -> Tensor:
        """The output in plain torch."""

    @abstractmethod
    def empty_results(self, tensors: Tensors, *rest: Any) -> Tensors:
        """Like the output, and any further results that backward needs."""

    @abstractmethod
    def forward(self, tensors: Tensors, *rest: Any) -> Tensors:
        """Those results, by the kernel."""

    @abstractmethod
    def backward(self, grad: Tensor, saved: Tensors, *rest: Any) -> Tensors:
        """The gradients of the leading tensors, by the kernel."""

    def keep(self, tensors: Tensors, results: Tensors, *rest: Any) -> Tensors:
        """What backward needs. A first tensor that the output is linear in may be left out."""
        return tensors

    def plain_backward(self, grad: Tensor, saved: Tensors, *rest: Any) -> Tensors:
        first, *others = saved[: self._count]
        if first is None:  # the gradient is the same for any value
            shape = (rest[1].num_rows, *grad.shape[1:])
            first = torch.zeros(shape, dtype=grad.dtype, device=grad.device, requires_grad=True)
        return gradients_of(lambda *x: self.formula(x, *rest), [first, *others], grad)

    def _split(self, inputs: Sequence[Any]) -> tuple[list[Any], Sequence[Any]]:
        cut = len(inputs) - len(self._rest)
        return [None if x is None else x.contiguous() for x in inputs[:cut]], inputs[cut:]

    def _run(self, *inputs: Any) -> Tensors:
        tensors, rest = self._split(inputs)
        check_operands(self.operands(tensors, *rest[:-1]), rest[0][0].device)

        def plain() -> Tensors:
            out = self.formula(tensors, *rest).detach().contiguous()
            return out, *self.empty_results(tensors, *rest)[1:]

        kernel = partial(self.forward, tensors, *rest)
        return kernel_or_plain(self.name, rest[-1], tensors[0], kernel, plain)

    def _fake(self, *inputs: Any) -> Tensors:
        return self.empty_results(inputs[: self._count], *inputs[self._count :])

    def _run_and_save(self, ctx: Any, *inputs: Any) -> Any:
        self._save(ctx, inputs, results := tuple(self._run(*inputs)))
        return results

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        results = (output,) if isinstance(output, Tensor) else output
        ctx.rest = inputs[self._count :]
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*[x for x in results[1:] if x is not None])
        ctx.save_for_backward(*self.keep(inputs[: self._count], results, *ctx.rest))

    def _differentiate(self, ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
        needed, saved, rest = ctx.needs_input_grad, ctx.saved_tensors, ctx.rest
        if grad is None:
            grads: Any = []
        elif needs_plain_backward(grad):
            grads = self.plain_backward(grad, saved, *rest)
        elif is_traced():
            grads = self._backward_op(*flatten((grad, _as_bits(needed), *saved, *rest)))
            grads = [grads] if isinstance(grads, Tensor) else grads
        else:
            grads = self._run_backward(grad, _as_bits(needed), *saved, *rest)
        return tuple([x if is_needed else None for is_needed, x in zip_longest(needed, grads)])

    def _run_backward(self, grad: Tensor, needed: int, *inputs: Any) -> Tensors:
        """``needed`` has a bit for each tensor that wants its gradient."""
        (saved, rest), grad = self._split(inputs), grad.contiguous()

        def plain() -> Tensors:
            leaves = [x if x is None else x.detach() for x in saved]
            for at, x in enumerate(leaves):
                if x is not None and needed >> at & 1:
                    x.requires_grad_()
            grads = self.plain_backward(grad, leaves, *rest)
            return [x if x is None else x.contiguous() for x in grads]

        kernel = partial(self.backward, grad, saved, *rest)
        grads = kernel_or_plain(self.name, rest[-1], grad, kernel, plain)
        return [grads[at] if needed >> at & 1 else None for at in range(self._count)]

    def _fake_backward(self, grad: Tensor, needed: int, *inputs: Any) -> Tensors:
        saved, rest = self._split(inputs)
        if saved[0] is None:
            saved[0] = grad.new_empty(rest[1].num_rows, *grad.shape[1:])
        wanted = [saved[at] if needed >> at & 1 else None for at in range(self._count)]
        return [x if x is None else x.new_empty(x.shape) for x in wanted]

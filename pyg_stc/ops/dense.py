"""``F.dropout`` and ``F.linear`` with torch's results, made faster for large tensors on a CPU."""

import threading
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.ops import faults
from pyg_stc.ops.torch_internals import is_traced, needs_plain_backward, saved_tensor_hooks
from pyg_stc.ops.zero_rows import find_blocks, product, weight_gradient

MIN_DROPOUT_SIZE = 1 << 14  # numbers
MIN_LINEAR_WORK = 400_000_000  # multiply-adds for each thread
MIN_LINEAR_ROWS, MIN_LINEAR_WIDTH = 1024, 32
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_FULL_FLOATS = (torch.float32, torch.float64)
_FLOATS = (*_FULL_FLOATS, torch.bfloat16, torch.float16)
# Those that ran when a second thread last used the generator. Until one ends, torch draws alone.
_rivals: list[threading.Thread] = []


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """``F.dropout``, with its mask, result, gradient and generator's state bit for bit."""
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips the whole branch)
        if dropout_pays(input, p, training, inplace):
            return _dropout(input, p, inplace)
    return F.dropout(input, p, training, inplace)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear``, without the work on rows of zeros in the input or the output's gradient."""
    if not torch.jit.is_scripting():  # noqa: SIM102
        if linear_pays(input, weight, bias):
            rows = input.flatten(0, -2)
            out: Tensor = SkippingLinear.apply(rows, weight, bias)  # type: ignore[no-untyped-call]
            return out if input.dim() == 2 else out.unflatten(0, input.shape[:-1])
    return F.linear(input, weight, bias)


def dropout_pays(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> bool:
    """Whether ``dropout`` takes this call over from torch."""
    return (
        training is True
        and _is_plain(input)
        and input.numel() >= MIN_DROPOUT_SIZE
        and isinstance(p, float)
        and 0.0 < 1 - p < 1.0
        and input.dtype in _FLOATS
        and input.is_contiguous()
        and not (_rivals and all(thread in threading.enumerate() for thread in _rivals))
        and _draws_as_torch(input.dtype)
    )


def linear_pays(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    """Whether ``linear`` takes this call over from torch, and looks for rows of zeros."""
    return (
        _is_plain(input)
        and input.numel() >= MIN_LINEAR_ROWS * MIN_LINEAR_WIDTH
        and _is_plain(weight)
        and weight.dim() == 2
        and input.numel() * weight.size(0) >= MIN_LINEAR_WORK * torch.get_num_threads()
        and input.size(-1) == weight.size(1)
        and input.numel() >= MIN_LINEAR_ROWS * weight.size(1)
        and min(weight.shape) >= MIN_LINEAR_WIDTH
        and input.dtype == weight.dtype in _FULL_FLOATS
        and (bias is None or (_is_plain(bias) and bias.dtype == weight.dtype))
        and (bias is None or bias.shape == weight.shape[:1])
        and input.is_contiguous()
        and not torch.is_autocast_enabled("cpu")
        and saved_tensor_hooks() is None  # a checkpoint may run torch's own the second time
    )


def _is_plain(x: Tensor) -> bool:
    if type(x) not in _PLAIN_TYPES or not x.is_cpu or is_traced():
        return False
    return x.layout == torch.strided and not x.is_nested


def _dropout(x: Tensor, p: float, inplace: bool) -> Tensor:
    from pyg_stc.ops.cpu.twister import draw_mask

    mask = draw_mask(x.shape, 1 - p, torch.default_generator)
    if mask is None:
        _rivals[:] = threading.enumerate()
        return F.dropout(x, p, True, inplace)
    # A checkpoint may run torch's own dropout the second time, so it must save what that saves.
    if inplace or x.dtype not in _FULL_FLOATS or saved_tensor_hooks() is not None:
        noise = _noise(mask, p, x.dtype)
        return x.mul_(noise) if inplace else x * noise
    if not x.requires_grad:
        return _masked(x, mask, p)
    out: Tensor = MaskedDropout.apply(x, mask, p)  # type: ignore[no-untyped-call]
    return out


class MaskedDropout(torch.autograd.Function):
    """Keeps a byte for each number, where torch keeps a float."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Tensor, p: float) -> Tensor:
        ctx.save_for_backward(mask)
        ctx.p = p
        return _masked(x, mask, p)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        (mask,) = ctx.saved_tensors
        if not _is_plain(grad) or needs_plain_backward(grad) or not grad.is_contiguous():
            return grad * _noise(mask, ctx.p, grad.dtype), None, None
        return _masked(grad, mask, ctx.p), None, None


class SkippingLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        for_x, for_weight, _ = ctx.needs_input_grad
        ctx.save_for_backward(x if for_weight else None, weight if for_x else None)
        ctx.narrowest = min(weight.shape)
        ctx.blocks = find_blocks(x, ctx.narrowest)
        return product(x, ctx.blocks, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), of_grad, of_x = ctx.saved_tensors, None, None
        if _is_plain(grad) and not (needs_plain_backward(grad) or torch.is_autocast_enabled("cpu")):
            of_grad, of_x = find_blocks(grad, ctx.narrowest), ctx.blocks
        return (
            None if weight is None else product(grad, of_grad, weight.t(), None),
            None if x is None else weight_gradient(grad, of_grad, x, of_x),
            grad.sum(0) if ctx.needs_input_grad[2] else None,
        )


def _noise(mask: Tensor, p: float, dtype: torch.dtype) -> Tensor:
    return mask.to(dtype).div_(1 - p)


def _masked(x: Tensor, mask: Tensor, p: float) -> Tensor:
    from pyg_stc.ops.cpu.twister import masked

    return masked(x, mask, 1 - p)


@cache
def _draws_as_torch(dtype: torch.dtype) -> bool:
    """Compares them on generators of its own. Some builds of torch draw in another way."""
    ours, theirs = (torch.Generator().manual_seed(0) for _ in range(2))
    try:
        from pyg_stc.ops.cpu.twister import draw_mask

        for _ in range(2):  # from an odd place in the generator's words, and from an even one
            x = torch.linspace(-1, 1, MIN_DROPOUT_SIZE, dtype=dtype, device="cpu")
            for generator in (ours, theirs):
                torch.rand(1, generator=generator, dtype=torch.float32, device="cpu")
            mask = draw_mask(x.shape, 1 - 0.7, ours)
            assert mask is not None
            noise = torch.empty_like(x).bernoulli_(1 - 0.7, generator=theirs).div_(1 - 0.7)
            out = _masked(x, mask, 0.7) if dtype in _FULL_FLOATS else x * _noise(mask, 0.7, dtype)
            if not (out.equal(x * noise) and ours.get_state().equal(theirs.get_state())):
                return False
    except Exception as failure:
        faults.announce("numba", "cpu", faults.describe(failure), True)
        return False
    return True

"""Asking torch how the current call is being run. All uses of its private functions are here."""

from typing import Any

import torch
from torch import Tensor

try:
    from torch._C import _are_functorch_transforms_active, _is_tracing
    from torch._C._autograd import _top_saved_tensors_default_hooks
    from torch._C._functorch import is_legacy_batchedtensor
    from torch.autograd import forward_ad
    from torch.nn.modules.module import _has_any_global_hook
    from torch.utils._python_dispatch import is_in_torch_dispatch_mode

    int(forward_ad._current_level + torch.compiler._is_exporting_flag)
    MISSING: Exception | None = None
except (ImportError, AttributeError) as error:
    MISSING = error  # the answers below are then the cautious ones


def is_transformed() -> bool:
    """Whether ``torch.func`` or forward-mode differentiation is at work."""
    return (
        MISSING is not None or _are_functorch_transforms_active() or forward_ad._current_level >= 0
    )


def is_traced() -> bool:
    """Whether tensors may lack data, so that a kernel must be called as a registered operator."""
    return bool(
        torch.compiler.is_compiling()
        or is_transformed()
        or is_in_torch_dispatch_mode()
        or _is_tracing()
    )


def is_exporting() -> bool:
    """Whether a program is being recorded to run where this package may not be installed."""
    # Some releases of torch.compile answer True to the public is_exporting().
    return MISSING is not None or torch.compiler._is_exporting_flag or torch.jit.is_tracing()


def is_symbolic() -> bool:
    """Whether a mode such as ``make_fx`` records the call, and would miss a kernel's own work."""
    return is_in_torch_dispatch_mode() and any(
        torch._C._get_dispatch_mode(key) is not None
        for key in torch._C._TorchDispatchModeKey.__members__.values()
    )


def saved_tensor_hooks() -> Any:
    """The pair that packs and unpacks what autograd saves, as within a checkpoint, or ``None``."""
    return _top_saved_tensors_default_hooks(False)


def needs_plain_backward(grad: Tensor) -> bool:
    """Whether this backward pass will itself be differentiated, or gets a batch of gradients."""
    return torch.is_grad_enabled() or is_transformed() or is_legacy_batchedtensor(grad)


def has_hooks(module: torch.nn.Module) -> bool:
    """Whether calling ``module`` does more than its class's ``forward``, as a lazy one does."""
    return bool(
        MISSING is not None
        or "forward" in module.__dict__
        or module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or _has_any_global_hook()
    )


def is_capturing(device: torch.device) -> bool:
    """Whether a CUDA graph is being recorded, during which nothing may wait for the device."""
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()

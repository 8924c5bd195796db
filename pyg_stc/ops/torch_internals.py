"""Every use of torch's private names, most of which tell how the current call is being run.

If a release of torch lacks one, ``MISSING`` says which. The answers here are then the cautious
ones, and everything runs on plain torch.
"""

import warnings
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
_MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")

try:
    from torch._C import _are_functorch_transforms_active, _get_dispatch_mode, _TorchDispatchModeKey
    from torch._C._autograd import _get_sequence_nr, _top_saved_tensors_default_hooks
    from torch._C._functorch import is_legacy_batchedtensor
    from torch.autograd import forward_ad
    from torch.nn.modules.module import _has_any_global_hook
    from torch.utils._python_dispatch import is_in_torch_dispatch_mode

    attrgetter("_assert_async", "compiler._is_exporting_flag", "_C._VariableFunctions")(torch)
    attrgetter("DisableTorchFunctionSubclass", "_SetExcludeDispatchKeyGuard")(torch._C)
    attrgetter("_make_wrapper_subclass", "_version", "_base", "_indices", "_values")(Tensor)
    attrgetter(*_MODULE_HOOKS)(torch.nn.Module())
    _AUTOGRAD, _ = torch._C.DispatchKey.AutogradFunctionality, forward_ad._current_level
    MISSING = ""
except (ImportError, AttributeError) as error:
    MISSING = str(error)

# The functions behind torch's own, some of which PyG wraps.
ORIGINAL_FUNCTIONS: Any = None if MISSING else torch._C._VariableFunctions
# Within it, a subclass of Tensor is not asked about torch functions.
as_plain: Any = nullcontext if MISSING else torch._C.DisableTorchFunctionSubclass


def constant_when_compiled(function: T) -> T:
    """``torch.compiler.assume_constant_result``, without its slow import of the compiler."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


@constant_when_compiled
def is_supported() -> bool:
    """Whether this torch has all that the kernels need. If not, it warns once."""
    if MISSING:
        _warn_once(MISSING)
    return not MISSING


@cache
def _warn_once(missing: str) -> None:
    warnings.warn(
        f"torch {torch.__version__} lacks something that the fused kernels need ({missing}), so "
        "layers run unfused. Upgrade pyg_stc.",
        RuntimeWarning,
        stacklevel=4,
    )


def is_transformed() -> bool:
    """Whether ``torch.func`` or forward-mode differentiation is at work."""
    return bool(MISSING) or _are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_traced() -> bool:
    """Whether tensors may lack data, so that a kernel must be called as a registered operator."""
    return bool(
        torch.compiler.is_compiling()
        or is_transformed()
        or is_in_torch_dispatch_mode()
        or torch.jit.is_tracing()
    )


def is_exporting() -> bool:
    """Whether a program is being recorded to run where this package may not be installed."""
    # Some releases of torch.compile answer True to the public is_exporting().
    return bool(MISSING) or torch.compiler._is_exporting_flag or torch.jit.is_tracing()


def is_symbolic() -> bool:
    """Whether a mode such as ``make_fx`` records the call, and would miss a kernel's own work."""
    return is_in_torch_dispatch_mode() and any(
        _get_dispatch_mode(key) is not None for key in _TorchDispatchModeKey.__members__.values()
    )


def saved_tensor_hooks() -> Any:
    """The pair that packs and unpacks what autograd saves, as within a checkpoint, or ``None``."""
    return _top_saved_tensors_default_hooks(False)


def needs_plain_backward(grad: Tensor) -> bool:
    """Whether this backward pass will itself be differentiated, or gets a batch of gradients."""
    return torch.is_grad_enabled() or is_transformed() or is_legacy_batchedtensor(grad)


def with_autograd() -> AbstractContextManager[Any]:
    """Lets autograd see operations again, in code that torch calls from beneath it."""
    return torch._C._SetExcludeDispatchKeyGuard(_AUTOGRAD, False)


def has_hooks(module: torch.nn.Module) -> bool:
    """Whether calling ``module`` does more than its class's ``forward``, as a lazy one does."""
    state = module.__dict__
    if MISSING or "forward" in state or _has_any_global_hook():
        return True
    return any([state[name] for name in _MODULE_HOOKS])  # noqa: C419 (a list is faster)


def count_steps() -> int:
    """How many operations autograd has recorded in this thread."""
    return 0 if MISSING else _get_sequence_nr()


def was_computed_since(step: float, tensor: Tensor) -> bool:
    origin = (tensor if tensor._base is None else tensor._base).grad_fn
    return bool(step <= getattr(origin, "_sequence_nr", lambda: -1)() < count_steps())


def count_edits(tensor: Tensor) -> int | None:
    """How often torch has changed it in place, or ``None`` if torch does not count."""
    return None if tensor.is_inference() else tensor._version


def assert_on_device(condition: Tensor, message: str) -> None:
    """A GPU checks this by itself, and fails as it does for a bad index. The host does not wait."""
    if not MISSING:
        torch._assert_async(condition, message)
    elif not condition:
        raise RuntimeError(message)


def without_data(subclass: type[T], shape: Any, dtype: torch.dtype, device: torch.device) -> T:
    """An instance of a subclass of ``Tensor`` that has no memory."""
    make: Any = Tensor._make_wrapper_subclass
    tensor: T = make(subclass, shape, dtype=dtype, device=device)
    return tensor


def sparse_parts(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and values of a COO tensor, in which an index may repeat."""
    if MISSING:
        return (merged := tensor.coalesce()).indices(), merged.values()
    return tensor._indices(), tensor._values()


def compile_for_any_rows(*tensors: Tensor) -> None:
    """Let ``torch.compile`` leave their first sizes open, and compile for many widths."""
    compiler = getattr(torch, "_dynamo", None)
    if compiler is not None and hasattr(compiler, "maybe_mark_dynamic"):
        compiler.config.recompile_limit = 256
        for tensor in tensors:
            compiler.maybe_mark_dynamic(tensor, 0)

"""Standing in for a module's ``forward``, ``propagate`` and ``edge_updater``, on that one alone."""

import copy
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from functools import lru_cache
from inspect import currentframe
from types import FunctionType
from typing import Any

from torch.compiler import is_compiling
from torch.nn import Module, MultiheadAttention
from torch_geometric.nn import Aggregation, MessagePassing

from pyg_stc.fusion import arguments, graph_functions, resting, watching
from pyg_stc.fusion.state import ATTRIBUTE, here, is_wrapped, state_of
from pyg_stc.ops import torch_internals

_PASSES = ("propagate", "edge_updater")


def wrap(module: Module) -> None:
    if not is_wrapped(module) and torch_internals.is_supported():
        state, passes = state_of(module), _PASSES * isinstance(module, MessagePassing)
        state.graph_methods = _graph_methods(type(module))
        state.methods = tuple(dict.fromkeys(["forward", *passes, *state.graph_methods]))
        state.has_attention = any(isinstance(x, MultiheadAttention) for x in module.modules())
        vars(module)["__prepare_scriptable__"] = _stand_in(module, "__prepare_scriptable__", None)
        _wrap_methods(module)


def unwrap(module: Module) -> None:
    """Undo ``wrap``. It changes nothing that a shallow copy shares."""
    attributes = vars(module)
    for name in (*attributes.pop(ATTRIBUTE).methods, "__prepare_scriptable__"):
        own = own_method(module, name)
        attributes.pop(name, None)
        if own is not None:
            attributes[name] = own


def own_method(module: Module, name: str) -> Any:
    """What was set on the module itself in place of its class's method, or ``None``."""
    method = module.__dict__.get(name)
    return method.own if isinstance(method, TracedMethod) else method


def _wrap_methods(module: Module) -> None:
    for name in state_of(module).methods:
        vars(module)[name] = _stand_in(module, name, own_method(module, name))


def _stand_in(module: Module, name: str, own: Any) -> "TracedMethod":
    owner: type = type(module)
    kind = _Unwrapped if name == "__prepare_scriptable__" else _kind_for(owner, name)
    return kind(module, name, own)


@lru_cache(1024)
def _kind_for(owner: type, name: str) -> type["TracedMethod"]:
    """With code of its own, since torch.compile gives up on code that it has compiled too often."""
    call = TracedMethod.__call__
    code = call.__code__.replace(co_name=f"{name}_of_{owner.__name__}")
    return type("TracedMethod", (TracedMethod,), {"__call__": FunctionType(code, globals())})


def _graph_methods(kind: type) -> list[str]:
    """Those that call a function of the graph alone."""
    methods = {name: x for base in kind.__mro__[::-1] for name, x in vars(base).items()}
    plain = {name: x for name, x in methods.items() if type(x) is FunctionType}
    return [name for name, x in plain.items() if name != "__init__" and graph_functions.names_in(x)]


class TracedMethod:
    """Stands in for one of a module's methods. ``own`` is one that was set on the module itself."""

    def __init__(self, module: Any, name: str, own: Callable[..., Any] | None) -> None:
        self.module = weakref.ref(module)  # or a cycle would hold the weights of a deleted model
        self.name, self.own = name, own

    def __reduce__(self) -> tuple[Any, ...]:
        return _stand_in, (self.module(), self.name, self.own)

    def __getattr__(self, name: str) -> Any:
        """Tools such as torch.export read a method's ``__code__``."""
        if name not in ("__code__", "__name__", "__qualname__", "__defaults__", "__globals__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    @property
    def __wrapped__(self) -> Any:
        module = self.module()
        return self.own or getattr(type(module), self.name).__get__(module)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        module, name = self.module(), self.name
        if not is_compiling():
            # A shallow copy has the original's methods. A hook could tell, but costs far more.
            if name == "forward":
                frame: Any = currentframe()
                caller, frame = frame.f_back and frame.f_back.f_locals.get("self"), None
                if caller is not module and isinstance(caller, Module) and caller.forward is self:
                    _wrap_methods(module := caller)
            if module is None:
                raise ReferenceError(f"The module of this {name} is gone. Keep it in a variable.")
            if not here.is_resting:
                return self._run(module, args, kwargs)
        if self.own is not None:
            return self.own(*args, **kwargs)
        return getattr(type(module), name)(module, *args, **kwargs)

    def _run(self, module: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, state = self.name, module.__dict__[ATTRIBUTE]
        if name in state.graph_methods and self.own is None:
            method = graph_functions.bound(getattr(type(module), name), module)
        else:
            method = self.own or getattr(type(module), name).__get__(module)
        if name in _PASSES:
            with watching.for_message_passing((args, kwargs)) if here.watch else nullcontext():
                return _traced(module, method, arguments.for_layer, name, args, kwargs)
        if name != "forward":
            return method(*args, **kwargs)
        if "propagate" in state.methods and not isinstance(module.propagate, TracedMethod):
            _wrap_methods(module)  # PyG's explainers have replaced it
        if isinstance(module, Aggregation):
            state.begin_call()
            return _traced(module, method, arguments.for_aggregation, name, args, kwargs)
        return resting.run(module, state, method, args, kwargs)


def _traced(module: Module, method: Any, start: Any, name: str, args: Any, kwargs: Any) -> Any:
    call: arguments.TracedCall | None = start(module, name, args, kwargs)
    if call is None:
        return method(*args, **kwargs)
    with state_of(module) as state:
        result = method(*call.args, **call.kwargs)
        call.args.clear()  # a lazy tensor that is still alive now has been kept
        call.kwargs.clear()
        state.outcomes[call.trace.finish(result)] = None
    return result


class _Unwrapped(TracedMethod):
    """Gives TorchScript the module as it was before, on the same parameters."""

    def __call__(self) -> Any:
        twin: Any = copy.copy(self.module())
        unwrap(twin)
        return getattr(twin, "__prepare_scriptable__", lambda: twin)()

"""Putting a trace around a layer's ``propagate`` and ``edge_updater``, on that one layer alone."""

import copy
import math
import weakref
from collections.abc import Callable
from typing import Any

from torch.compiler import is_compiling
from torch.nn import Module
from torch_geometric.nn import MessagePassing

from pyg_stc.fusion import arguments
from pyg_stc.fusion.state import ATTRIBUTE, Outcome, is_wrapped, state_of
from pyg_stc.ops import torch_internals


def wrap(layer: Module) -> None:
    """For a ``MessagePassing`` layer or an aggregation."""
    if not is_wrapped(layer) and torch_internals.is_supported():
        state_of(layer).is_wrapped = True
        vars(layer)["__prepare_scriptable__"] = _Unwrapped(layer, "__prepare_scriptable__", None)
        layer.register_forward_pre_hook(begin_call)
        layer.register_forward_hook(end_call)
        _wrap_methods(layer)


def unwrap(layer: Module) -> None:
    """Undo ``wrap``. It changes nothing that a shallow copy shares."""
    attributes = vars(layer)
    del attributes[ATTRIBUTE], attributes["__prepare_scriptable__"]
    for name in _method_names(layer):
        own = own_method(layer, name)
        attributes.pop(name, None)
        if own is not None:
            attributes[name] = own
    torch_internals.drop_hooks(layer, begin_call, end_call)


def own_method(layer: Module, name: str) -> Any:
    """What was set on the layer itself in place of its class's method, or ``None``."""
    method = layer.__dict__.get(name)
    return method.own if isinstance(method, TracedMethod) else method


def begin_call(layer: Module, _: Any) -> None:
    """The layer's forward pre-hook."""
    if not is_compiling():
        attributes = layer.__dict__
        attributes[ATTRIBUTE].begin_call(torch_internals.count_steps())
        method = attributes.get("propagate") or attributes.get("forward")
        # PyG's explainers replace the method, and a shallow copy still has the original's.
        if type(method) is not TracedMethod or method.layer() is not layer:
            _wrap_methods(layer)


def end_call(layer: Module, *_: Any) -> None:
    if not is_compiling():
        state_of(layer).first_step = math.inf


def _method_names(layer: Module) -> tuple[str, ...]:
    return ("propagate", "edge_updater") if isinstance(layer, MessagePassing) else ("forward",)


def _wrap_methods(layer: Module) -> None:
    for name in _method_names(layer):
        vars(layer)[name] = TracedMethod(layer, name, own_method(layer, name))


class TracedMethod:
    """Stands in for one of a layer's methods. ``own`` is one that was set on the layer itself."""

    def __init__(self, layer: Any, name: str, own: Callable[..., Any] | None) -> None:
        self.layer = weakref.ref(layer)  # or a cycle would hold the weights of a deleted model
        self.name, self.own = name, own

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.layer(), self.name, self.own)

    @property
    def __wrapped__(self) -> Any:
        layer = self.layer()
        return self.own or getattr(type(layer), self.name).__get__(layer)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        layer: Any = self.layer()
        if not is_compiling():
            start = arguments.for_aggregation if self.name == "forward" else arguments.for_layer
            if (call := start(layer, self.name, args, kwargs)) is not None:
                return self._run(layer, call)
        if self.own is not None:
            return self.own(*args, **kwargs)
        return getattr(type(layer), self.name)(layer, *args, **kwargs)

    def _run(self, layer: Module, call: arguments.TracedCall) -> Any:
        state, context = state_of(layer), call.trace.context
        with state:
            result = self.__wrapped__(*call.args, **call.kwargs)
            call.args.clear()  # a lazy tensor that is still alive now has been kept
            call.kwargs.clear()
            call.trace.finish(result)
        state.outcomes[Outcome(context.stopped, tuple(dict.fromkeys(context.ran)))] = None
        return result


class _Unwrapped(TracedMethod):
    """Gives TorchScript the layer as it was before, on the same parameters."""

    def __call__(self) -> Any:
        twin: Any = copy.copy(self.layer())
        unwrap(twin)
        return getattr(twin, "__prepare_scriptable__", lambda: twin)()

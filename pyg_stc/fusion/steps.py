"""Putting a trace around a layer's ``propagate`` and ``edge_updater``, on that one layer alone."""

import copy
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.compiler import is_compiling
from torch.jit import is_tracing
from torch.nn import Module
from torch_geometric.nn import MessagePassing

from pyg_stc.fusion import entry
from pyg_stc.fusion.state import ATTRIBUTE, TOO_SMALL, Fusion, Outcome, fusion_of


def install(layer: Module, backend: str | None, min_edges: int | None) -> None:
    """For a ``MessagePassing`` layer or an aggregation. A second call only changes the settings."""
    is_new = fusion_of(layer) is None
    vars(layer)[ATTRIBUTE] = Fusion(backend, min_edges)
    if is_new:
        vars(layer)["__prepare_scriptable__"] = _Unwrapped(layer)
        layer.register_forward_pre_hook(begin_call)
        _wrap(layer)


def remove(layer: Module) -> None:
    """Undo ``install``. It changes nothing that a shallow copy shares."""
    state = vars(layer)
    del state[ATTRIBUTE], state["__prepare_scriptable__"]
    for name in _step_names(layer):
        own = own_step(layer, name)
        state.pop(name, None)
        if own is not None:
            state[name] = own
    hooks = [pair for pair in state["_forward_pre_hooks"].items() if pair[1] is not begin_call]
    state["_forward_pre_hooks"] = OrderedDict(hooks)


def own_step(layer: Module, name: str) -> Any:
    """What was set on the layer itself in place of its class's method, or ``None``."""
    step = layer.__dict__.get(name)
    return step.own if isinstance(step, Step) else step


def begin_call(layer: Module, _: Any) -> None:
    """The layer's forward pre-hook."""
    if not is_compiling():
        state = layer.__dict__
        state[ATTRIBUTE].begin_call()
        step = state.get("propagate") or state.get("forward")
        # PyG's explainers replace the step, and a shallow copy still has the original's.
        if type(step) is not Step or step.layer() is not layer:
            _wrap(layer)


def _step_names(layer: Module) -> tuple[str, ...]:
    return ("propagate", "edge_updater") if isinstance(layer, MessagePassing) else ("forward",)


def _wrap(layer: Module) -> None:
    for name in _step_names(layer):
        vars(layer)[name] = Step(layer, name, own_step(layer, name))


class Step:
    """Stands in for one of a layer's methods. ``own`` is one that was set on the layer itself."""

    def __init__(self, layer: Any, name: str, own: Callable[..., Any] | None) -> None:
        self.layer = weakref.ref(layer)  # or a cycle would hold the weights of a deleted model
        self.name, self.own = name, own

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, (self.layer(), self.name, self.own)

    @property
    def __wrapped__(self) -> Any:
        layer = self.layer()
        return self.own or getattr(type(layer), self.name).__get__(layer)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        layer: Any = self.layer()
        if not is_compiling():
            fusion = layer.__dict__[ATTRIBUTE]
            is_layer = self.name != "forward"
            # On the smallest graphs every microsecond shows, so those are told apart first.
            is_plain = is_layer and args and type(args[0]) is Tensor and not is_tracing()
            if is_plain and args[0].numel() < 2 * fusion.fewest_edges:
                fusion.outcomes[TOO_SMALL] = None
            else:
                decide = entry.for_layer if is_layer else entry.for_aggregation
                decided = decide(layer, fusion, self.name, args, kwargs)
                if not isinstance(decided, Outcome):
                    return self._run(fusion, *decided)
                fusion.outcomes[decided] = None
        if self.own is not None:
            return self.own(*args, **kwargs)
        return getattr(type(layer), self.name)(layer, *args, **kwargs)

    def _run(self, fusion: Fusion, trace: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = self.__wrapped__(*args, **kwargs)
        args.clear()  # a lazy tensor that is still alive now has been kept
        kwargs.clear()
        trace.finish(result)
        context = trace.context
        fusion.outcomes[Outcome(context.stopped, tuple(dict.fromkeys(context.ran)))] = None
        return result


class _Unwrapped:
    """Gives TorchScript the layer as it was before, on the same parameters."""

    def __init__(self, layer: Any) -> None:
        self.layer = weakref.ref(layer)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Unwrapped, (self.layer(),)

    def __call__(self) -> Any:
        twin: Any = copy.copy(self.layer())
        remove(twin)
        return getattr(twin, "__prepare_scriptable__", lambda: twin)()

"""Watching the torch calls of a module's ``forward`` for those that can run faster.

These are gathers written by hand, which start a trace, and dropout and linear layers on a CPU.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode
from torch_geometric.nn import MessagePassing

from pyg_stc.fusion import arguments, route
from pyg_stc.fusion.lazy import is_pending, lazies_in
from pyg_stc.fusion.state import LayerState, Outcome, here, state_of
from pyg_stc.fusion.trace import LOOK_UPS, Trace
from pyg_stc.ops import dense, torch_internals

# Gains are counted in watched calls. One costs as much as is saved on so many numbers:
_DROPPED_A_CALL, _GATHERED_A_CALL = 1000, 4000
_PRODUCTS_A_CALL = 5_000_000  # rows of zeros show only later, so 2% of the time is risked
_NO_GAIN = "fusing its gathers gained nothing"
_WATCHED = LOOK_UPS | {F.dropout, F.linear}
_OUR_CORE = tuple(f"pyg_stc.{name}." for name in ("ops", "fusion", "nn", "models"))


@contextmanager
def for_message_passing(inputs: Any) -> Iterator[None]:
    """Around ``propagate``, whose own route decides what is traced, and takes real tensors."""
    if here.watch.has_traces():
        _settle(inputs)
    before, here.is_in_propagate = here.is_in_propagate, True
    try:
        yield
    finally:
        here.is_in_propagate = before


def _settle(inputs: Any) -> None:
    for lazy in [] if here.is_in_propagate else lazies_in(inputs):
        if is_pending(lazy):
            lazy.owner.settle(lazy, "a MessagePassing layer takes the gathered rows")


@dataclass
class _Visit:
    """One call of a module."""

    module: Module
    traces: dict[Trace, list[LayerState]] = field(default_factory=dict)  # with those who gathered


class Watch(TorchFunctionMode):
    """One outermost call. Its ``gain`` is what it saved, less what watching cost."""

    def __init__(self, hooks: Any) -> None:
        super().__init__()
        self.hooks, self.gain, self._visits = hooks, 0.0, list[_Visit]()

    def has_traces(self) -> bool:
        return any(visit.traces for visit in self._visits)

    def visit(self, module: Module, forward: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if isinstance(module, MessagePassing) and self.has_traces():
            _settle((args, kwargs))
        state_of(module).by_hand = {}
        self._visits.append(visit := _Visit(module))
        try:
            result = forward(*args, **kwargs)
        finally:
            self._visits.pop()
        for trace, states in visit.traces.items():
            self._finish(trace, result, states)
        return result

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_compiling():
            return func(*args, **kwargs)
        self.gain -= 1
        if func in _WATCHED and args and torch_internals.saved_tensor_hooks() == self.hooks:
            if func is F.dropout and dense.dropout_pays(*args, **kwargs):
                self.gain += (args[0].numel() - dense.MIN_DROPOUT_SIZE) / _DROPPED_A_CALL
                return dense.dropout(*args, **kwargs)
            if func is F.linear and args[1:] and dense.linear_pays(*args, **kwargs):
                self.gain += args[0].numel() * len(args[1]) / _PRODUCTS_A_CALL
                return dense.linear(*args, **kwargs)
            if func in LOOK_UPS and (lazy := self._gather(func, args, kwargs)) is not None:
                return lazy
        return func(*args, **kwargs)

    def _gather(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor | None:
        found = arguments.gather_in(func, args, kwargs)
        if found is None or here.is_in_propagate or not self._visits or _is_our_own_call():
            return None
        index, width = found
        module = self._visits[-1].module
        state = state_of(module)
        reason = route.obstacle_by_hand(state, index, width)
        if not (reason or self.hooks or state.min_edges is not None):
            reason = "" if state.patience["gathers"].tries(len(index)) else _NO_GAIN
        if reason:
            if width >= arguments.CHANNELS_BY_HAND and not isinstance(module, MessagePassing):
                state.by_hand[Outcome(reason)] = None
            return None
        for visit in self._visits:
            for trace, states in visit.traces.items():
                fits = (trace.num_edges, trace.device) == (len(index), index.device)
                if fits and trace.can_go_on(visit is self._visits[-1]):
                    states.append(state)
                    return trace.try_gather(func, args, kwargs)
        trace = arguments.by_hand(module, index)
        if (lazy := trace.try_gather(func, args, kwargs)) is not None:
            self._visits[-1].traces[trace] = [state]
        return lazy

    def _finish(self, trace: Trace, result: Any, states: list[LayerState]) -> None:
        outcome, context = trace.finish(result), trace.context
        has_gained = bool(context.ran) or context.has_moved_work
        self.gain += has_gained * trace.num_edges * context.widest / _GATHERED_A_CALL
        for state in dict.fromkeys(states):
            state.patience["gathers"].learn(has_gained, trace.num_edges)
            if has_gained or outcome.reason:
                state.by_hand[outcome] = None


def _is_our_own_call() -> bool:
    """Whether the watched call comes from this package, whose gathers are meant as they are."""
    frame: Any = inspect.currentframe()
    while frame.f_globals is globals():
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith(_OUR_CORE)

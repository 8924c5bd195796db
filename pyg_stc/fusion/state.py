"""What every layer holds: the settings of ``accelerate``, and what its last call did."""

import math
import threading
from collections import defaultdict
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import Module

from pyg_stc.ops import faults, graph_store
from pyg_stc.ops.waits import can_read

ATTRIBUTE = "pyg_stc_state"
_HELD_GRAPHS = 16  # of one call, as of a layer that loops over edge types
_RETRY = 128


class _Thread(threading.local):
    watch: Any = None  # of the innermost module that is being watched
    is_in_model = is_in_propagate = False
    is_needed = False  # whether this call of a model has met anything that was not too small
    is_resting = False  # as its last calls have not, so that all its modules run as they are


here = _Thread()


class HasBackend:
    """A module of this package that calls the kernels itself. ``accelerate`` sets its back end."""

    backend: str | None = None


class Outcome(NamedTuple):
    """Of one pass over a graph. A layer may make several in a call."""

    reason: str  # empty if it ran fused
    kernels: tuple[str, ...] = ()


class Patience:
    """Whether to try again what lately gained nothing: on larger inputs, and now and then."""

    def __init__(self) -> None:
        self._failures = self._size = self._asked = 0

    def tries(self, size: int) -> bool:
        self._asked += 1
        return self._failures < 2 or size > 2 * self._size or not self._asked % _RETRY

    def learn(self, has_gained: bool, size: int) -> None:
        failed = self._failures + 1, max(size, self._size)
        self._failures, self._size = (0, 0) if has_gained else failed


class LayerState:
    """Within ``with state:``, a kernel that gives way to plain torch adds an outcome."""

    def __init__(self) -> None:
        self.backend: str | None = None
        self.min_edges: int | None = None
        self.methods: tuple[str, ...] = ()  # those that are wrapped
        self.graph_methods: list[str] = []  # those that call a function of the graph alone
        self.has_attention = False  # of torch's own, anywhere within
        self.outcomes: dict[Outcome, None] = {}  # those of the last call, in order
        self.by_hand: dict[Outcome, None] = {}  # the same for gathers outside ``propagate``
        self.keeps_messages = False
        self.patience = defaultdict[Any, Patience](Patience)
        self.calls = self._graphs_found = 0
        self.first_step = math.inf  # autograd's count when the running call began

    def __reduce__(self) -> tuple[Any, ...]:
        settings = ("backend", "min_edges", "methods", "graph_methods", "has_attention")
        return LayerState, (), {name: getattr(self, name) for name in settings}

    def __enter__(self) -> "LayerState":
        faults.unfused.cause = ""
        return self

    def __exit__(self, *_: object) -> None:
        if faults.unfused.cause:
            self.outcomes[Outcome(faults.unfused.cause)] = None

    def begin_call(self, step: float = math.inf) -> None:
        self.outcomes, self.calls, self._graphs_found, self.first_step = {}, self.calls + 1, 0, step

    def find_graph(self, index: Tensor) -> graph_store.StoredGraph:
        """Holds those of two calls, since a layer that adds self-loops makes its index anew."""
        graph = graph_store.find(index)
        if can_read(index):
            graph_store.hold(graph, self, (self.calls % 2, self._graphs_found % _HELD_GRAPHS))
            self._graphs_found += 1
        return graph


def state_of(layer: Module) -> LayerState:
    state: LayerState | None = layer.__dict__.get(ATTRIBUTE)
    if state is None:
        state = layer.__dict__[ATTRIBUTE] = LayerState()
    return state


def is_wrapped(layer: Module) -> bool:
    return ATTRIBUTE in layer.__dict__ and bool(state_of(layer).methods)


def backend_of(layer: Module) -> str | None:
    return layer.backend if isinstance(layer, HasBackend) else state_of(layer).backend

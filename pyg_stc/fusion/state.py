"""What every layer holds: the settings of ``accelerate``, and what its last call did."""

import math
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import Module

from pyg_stc.ops import faults, graph_store
from pyg_stc.ops.waits import can_read

ATTRIBUTE = "pyg_stc_state"
_HELD_GRAPHS = 16  # of one call, as of a layer that loops over edge types


class HasBackend:
    """A module of this package that calls the kernels itself. ``accelerate`` sets its back end."""

    backend: str | None = None


class Outcome(NamedTuple):
    """Of one pass over a graph. A layer may make several in a call."""

    reason: str  # empty if it ran fused
    kernels: tuple[str, ...] = ()


class LayerState:
    """Within ``with state:``, a kernel that gives way to plain torch adds an outcome."""

    def __init__(
        self, backend: str | None = None, min_edges: int | None = None, is_wrapped: bool = False
    ) -> None:
        self.backend, self.min_edges = backend, min_edges
        self.is_wrapped = is_wrapped  # whether its ``propagate`` can be traced
        self.outcomes: dict[Outcome, None] = {}  # those of the last call, in order
        self.calls = self._graphs_found = 0
        self.first_step = math.inf  # autograd's count when the running call began

    def __reduce__(self) -> tuple[Any, ...]:
        return LayerState, (self.backend, self.min_edges, self.is_wrapped)

    def __enter__(self) -> None:
        faults.unfused.cause = ""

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
    return ATTRIBUTE in layer.__dict__ and state_of(layer).is_wrapped


def backend_of(layer: Module) -> str | None:
    return layer.backend if isinstance(layer, HasBackend) else state_of(layer).backend

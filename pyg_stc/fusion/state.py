"""What an accelerated layer holds: its settings, its last graphs, and what its last call did."""

import inspect
import linecache
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_stc.fusion.graph import Graph, find_graph

ATTRIBUTE = "pyg_stc_fusion"
_LIBRARIES = tuple(str(Path(file).parent / "_")[:-1] for file in (torch.__file__, __file__))
_KEPT_GRAPHS = 16  # of one call, as of a layer that loops over edge types
_EDGE_COST = 128  # apart from its channels, an edge costs PyG as much as this many more


class LeastWork(NamedTuple):
    """In edges times channels, the sizes below which Python costs more than the kernels save."""

    hand_written: int
    traced: int
    in_blocks: int


ON_CPU, ON_GPU = LeastWork(1 << 17, 5 << 19, 1 << 24), LeastWork(1 << 23, 1 << 26, 1 << 28)
_FEWEST_TRACED_EDGES = 8192  # below this, even finding the width would show in the time


class Outcome(NamedTuple):
    """Of one call of ``propagate``."""

    reason: str  # empty if it ran fused
    kernels: tuple[str, ...] = ()


TOO_SMALL = Outcome("the graph is too small to gain")


class Fusion:
    def __init__(self, backend: str | None, min_edges: int | None) -> None:
        self.backend, self.min_edges = backend, min_edges
        self.fewest_edges = _FEWEST_TRACED_EDGES if min_edges is None else max(min_edges, 2)
        self.outcomes: dict[Outcome, None] = {}  # those of the last call, in order
        self.was_called = False
        self._graphs: deque[Graph] = deque(maxlen=_KEPT_GRAPHS)
        self._earlier_graphs = self._graphs

    def __reduce__(self) -> tuple[Any, ...]:
        return Fusion, (self.backend, self.min_edges)

    def begin_call(self) -> None:
        self.outcomes, self.was_called = {}, True
        if self._graphs or self._earlier_graphs:
            self._earlier_graphs, self._graphs = self._graphs, deque(maxlen=_KEPT_GRAPHS)

    def least_work(self, index: Tensor) -> LeastWork:
        if self.min_edges is not None:
            return LeastWork(0, 0, 0)
        return ON_CPU if index.is_cpu else ON_GPU

    def is_too_small(self, index: Tensor, width: int, is_hand_written: bool = False) -> bool:
        edges, least = index.shape[-1], self.least_work(index)
        if is_hand_written:
            return (
                edges < (self.min_edges or 0) or edges * (width + _EDGE_COST) < least.hand_written
            )
        return edges < self.fewest_edges or edges * (width + _EDGE_COST) < least.traced

    def graph_of(self, edge_index: Tensor) -> Graph:
        graph = find_graph(edge_index, [*self._graphs.copy(), *self._earlier_graphs.copy()])
        if graph not in self._graphs.copy():  # other threads may be calling the layer
            self._graphs.append(graph)
        return graph


def fusion_of(layer: torch.nn.Module) -> Fusion | None:
    return vars(layer).get(ATTRIBUTE)


def describe_call(func: Any) -> str:
    """A function's name, and the innermost line outside torch and this package that led to it."""
    name = getattr(func, "__name__", str(func))
    name = func.__self__.__name__ if name in ("__get__", "__set__") else name
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    if frame is None:
        return name
    file, line = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, line, frame.f_globals).strip()
    return f"{name} at {Path(file).name}:{line}" + (f": {source}" if source else "")

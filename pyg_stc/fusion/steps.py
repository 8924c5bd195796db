"""Putting a trace around a layer's ``propagate`` and ``edge_updater``, on that one layer alone."""

import copy
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing

from pyg_stc.fusion.context import Context, Modes
from pyg_stc.fusion.graph import Graph, find_graph
from pyg_stc.fusion.lazy import Lazy
from pyg_stc.fusion.outcome import Outcome
from pyg_stc.fusion.pyg_internals import is_pyg_code, is_watched
from pyg_stc.fusion.trace import Trace
from pyg_stc.ops import modes

ATTRIBUTE = "pyg_stc_fusion"
# Edges times channels below which Python's share of a fused call is more than the kernels save.
_LEAST_WORK = {"cpu": 1 << 19, "cuda": 1 << 24}
_TOO_SMALL = Outcome("the graph is too small to gain")


class Fusion:
    """A layer's settings, and what its last call did. It is also the layer's forward pre-hook."""

    def __init__(self, steps: tuple[str, ...], backend: str | None, min_edges: int | None) -> None:
        self.steps, self.backend, self.min_edges = steps, backend, min_edges
        self.outcomes: dict[Outcome, None] | None = None  # in order; None before the first call
        self.graphs: deque[Graph] = deque(maxlen=16)
        self._earlier_graphs = self.graphs

    def __call__(self, layer: torch.nn.Module, _: Any) -> None:
        if torch.compiler.is_compiling():
            return
        self.outcomes = {}
        if self.graphs or self._earlier_graphs:
            self._earlier_graphs, self.graphs = self.graphs, deque(maxlen=16)
        for name in self.steps:  # PyG's explainers replace a step, and a shallow copy shares it
            step = vars(layer).get(name)
            if type(step) is not Step or step.layer() is not layer:
                wrap(layer, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fusion, (self.steps, self.backend, self.min_edges)

    def note(self, outcome: Outcome) -> None:
        if self.outcomes is None:
            self.outcomes = {}
        self.outcomes[outcome] = None

    def is_too_small(self, edges: int, width: int, device: torch.device) -> bool:
        if self.min_edges is not None:
            return edges < max(self.min_edges, 2)
        return edges * width < _LEAST_WORK["cpu" if device.type == "cpu" else "cuda"] or edges < 2

    def graph_of(self, edge_index: Tensor) -> Graph:
        graph = find_graph(edge_index, [*self.graphs, *self._earlier_graphs])
        if graph not in self.graphs:
            self.graphs.append(graph)
        return graph


def fusion_of(layer: torch.nn.Module) -> Fusion | None:
    return vars(layer).get(ATTRIBUTE)


def install(layer: torch.nn.Module, backend: str | None, min_edges: int | None) -> None:
    if (fusion := fusion_of(layer)) is not None:
        fusion.backend, fusion.min_edges = backend, min_edges
        return
    steps: tuple[str, ...] = ("forward",)
    if isinstance(layer, MessagePassing):
        steps = ("propagate", "edge_updater")
    vars(layer)[ATTRIBUTE] = fusion = Fusion(steps, backend, min_edges)
    vars(layer)["__prepare_scriptable__"] = _Unwrapped(layer)
    layer.register_forward_pre_hook(fusion)
    for name in steps:
        wrap(layer, name)


def remove(layer: torch.nn.Module) -> None:
    """Undo ``install``. It changes nothing that a shallow copy shares."""
    state = vars(layer)
    fusion, _ = state.pop(ATTRIBUTE), state.pop("__prepare_scriptable__")
    for name in fusion.steps:
        step = state.pop(name, None)
        if (own := step.own if isinstance(step, Step) else step) is not None:
            state[name] = own
    hooks = state["_forward_pre_hooks"].items()
    state["_forward_pre_hooks"] = OrderedDict(pair for pair in hooks if pair[1] is not fusion)


def wrap(layer: torch.nn.Module, name: str) -> None:
    own = vars(layer).get(name)
    vars(layer)[name] = Step(layer, name, own.own if isinstance(own, Step) else own)


class Step:
    """Stands in for one of a layer's methods. ``own`` is one that was set on the layer itself."""

    def __init__(self, layer: Any, name: str, own: Callable[..., Any] | None) -> None:
        self.layer, self.name, self.own = (
            weakref.ref(layer),
            name,
            own,
        )  # no cycle holds the weights

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, (self.layer(), self.name, self.own)

    @property
    def __wrapped__(self) -> Any:
        layer = self.layer()
        return self.own or getattr(type(layer), self.name).__get__(layer)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        layer: Any = self.layer()
        if not torch.compiler.is_compiling():
            fusion = vars(layer)[ATTRIBUTE]
            decide = _for_aggregation if self.name == "forward" else _for_layer
            decided = decide(layer, fusion, self.name, args, kwargs)
            if type(decided) is not Outcome:
                return self._traced(fusion, *decided)
            fusion.note(decided)
        if self.own is not None:
            return self.own(*args, **kwargs)
        return getattr(type(layer), self.name)(layer, *args, **kwargs)

    def _traced(self, fusion: Fusion, trace: Trace, args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = self.__wrapped__(*args, **kwargs)
        args.clear()  # a lazy tensor that is still alive now has been kept
        kwargs.clear()
        result = trace.finish(result)
        fusion.note(Outcome(trace.stopped, tuple(dict.fromkeys(trace.context.ran))))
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


def _obstacle(layer: Any, index: Any) -> str:
    """Why a call must take PyG's route whatever its message, or an empty string."""
    if modes.is_transformed():
        return "torch.func or forward-mode differentiation is at work"
    if modes.is_exporting() or modes.is_symbolic() or index.is_meta:
        return "the model is being traced"
    if modes.is_capturing(index.device):
        return "a CUDA graph is being captured"
    if index.dtype not in (torch.int64, torch.int32):
        return f"the index has dtype {index.dtype}"
    return is_watched(layer) if isinstance(layer, MessagePassing) else ""


def _start(layer: Any, fusion: Fusion, edge_index: Tensor) -> Trace:
    context = Context(
        fusion.graph_of(edge_index), fusion.backend, Modes.current(edge_index.device.type)
    )
    return Trace(context, layer, copies_tables=not is_pyg_code(layer))


def _for_layer(layer: Any, fusion: Fusion, step: str, args: Any, kwargs: dict[str, Any]) -> Any:
    index = args[0] if args else kwargs.get("edge_index")
    if type(index) not in (Tensor, EdgeIndex) or index.layout != torch.strided:
        return Outcome("the graph is not a plain edge_index")
    if index.dim() != 2 or torch.jit.is_tracing():
        return Outcome(
            "the model is being traced" if index.dim() == 2 else "edge_index is no matrix"
        )
    edges, width, nodes, dims = index.shape[1], 1, 0, 0
    for argument in kwargs.values():
        tensor = argument[0] if type(argument) is tuple and argument else argument
        if isinstance(tensor, Tensor) and len(shape := tensor.shape) > 1 and shape[0]:
            width = max(width, tensor.numel() // shape[0])
            dims = max(dims, len(shape) if shape[0] != edges else 0)
            nodes = max(nodes, shape[0] if shape[0] != edges else 0)
    if fusion.is_too_small(edges, width, index.device):
        return _TOO_SMALL
    if reason := _obstacle(layer, index):
        return Outcome(reason)
    if fusion.min_edges is None and edges < nodes:
        return Outcome("the graph has fewer edges than nodes")
    if index.shape[0] != 2 or (dims and layer.node_dim % dims):
        return Outcome(f"the nodes are not the first dimension, as node_dim={layer.node_dim}")
    rest, named = list(args[1:]), dict(kwargs)
    named.pop("edge_index", None)
    if type(index) is EdgeIndex:
        if index.is_sorted_by_col if layer.flow == "source_to_target" else index.is_sorted_by_row:
            return Outcome("PyG has its own route for an EdgeIndex that is sorted by target")
        rest, named["size"], index = [], index.sparse_size(), index.as_tensor()
    trace = _start(layer, fusion, index)
    if step == "edge_updater":  # its few numbers for each edge are heads, however narrow the input
        trace.context.widest = 1 << 30
    named = {name: trace.follow(value) for name, value in named.items()}
    return trace, [trace.follow_index(index), *rest], named


def _for_aggregation(layer: Any, fusion: Fusion, _: str, args: Any, kwargs: dict[str, Any]) -> Any:
    x, index = args[0] if args else None, kwargs.get("index")
    if type(index) is Lazy:
        return Outcome("")  # the layer that it belongs to is tracing it
    if type(index) is not Tensor or not isinstance(x, Tensor) or torch.jit.is_tracing():
        return Outcome("it was given no plain index")
    if index.shape != x.shape[:1] or kwargs.get("dim", -2) % x.dim():
        return Outcome("the elements are not the first dimension")
    if fusion.is_too_small(len(x), x.shape[1:].numel(), x.device):
        return _TOO_SMALL
    if reason := _obstacle(layer, index):
        return Outcome(reason)
    elements = torch.arange(len(index), dtype=index.dtype, device=index.device)
    trace = _start(layer, fusion, torch.stack([elements, index]))
    trace.context.uses_blocks = False  # x is as large as any of its steps
    named = kwargs | {"index": trace.follow_index(index), "ptr": None}
    return trace, [trace.follow(x), *args[1:]], named

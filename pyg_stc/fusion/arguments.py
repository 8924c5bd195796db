"""Starting a trace for a call that takes that route, and making its arguments lazy."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing

from pyg_stc.fusion import route
from pyg_stc.fusion.context import Modes, TraceContext
from pyg_stc.fusion.graph import TracedGraph
from pyg_stc.fusion.lazy import Lazy
from pyg_stc.fusion.state import backend_of, state_of
from pyg_stc.fusion.trace import Trace
from pyg_stc.ops.graph_store import StoredGraph

LAYER_METHODS = ("edge_update", "message", "aggregate", "update")  # those that a layer defines
# In edges times channels, the sizes below which storing the messages is faster than blocks.
_LEAST_IN_BLOCKS = {"cpu": 1 << 24, "cuda": 1 << 28}


class TracedCall(NamedTuple):
    trace: Trace
    args: list[Any]
    kwargs: dict[str, Any]


def for_layer(
    layer: MessagePassing, method: str, args: Any, kwargs: dict[str, Any]
) -> TracedCall | None:
    """For the arguments of ``propagate`` or ``edge_updater``."""
    index: Any = args[0] if args else kwargs.get("edge_index")

    def width() -> int:
        return max((shape[1:].numel() for shape in _shapes(kwargs)), default=1)

    if not route.takes(route.TRACED, layer, index, width, lambda: _misfit(layer, index, kwargs)):
        return None
    rest, named = args[1:], {name: x for name, x in kwargs.items() if name != "edge_index"}
    if isinstance(index, EdgeIndex):
        rest, named["size"], index = (), index.sparse_size(), index.as_tensor()
    trace = _start(layer, state_of(layer).find_graph(index))
    if method == "edge_updater":  # its few numbers an edge are heads, however narrow the input
        trace.context.widest = 1 << 30
    named = {name: trace.follow(value) for name, value in named.items()}
    return TracedCall(trace, [trace.follow_index(index), *rest], named)


def for_aggregation(
    layer: torch.nn.Module, _: str, args: Any, kwargs: dict[str, Any]
) -> TracedCall | None:
    """For the ``forward`` of one that pools nodes. Each node is then an edge into its group."""
    x: Any = args[0] if args else None
    index: Any = kwargs.get("index")
    if type(index) is Lazy or not isinstance(x, Tensor):  # a layer that calls it is tracing it
        return None

    def misfit() -> str:
        fits = index.shape == x.shape[:1] and kwargs.get("dim", -2) % x.dim() == 0
        return "" if fits else "the elements are not the first dimension"

    def as_edges() -> StoredGraph:
        elements = torch.arange(len(index), dtype=index.dtype, device=index.device)
        return StoredGraph(torch.stack([elements, index]))

    if not route.takes(route.TRACED, layer, index, x.shape[1:].numel, misfit):
        return None
    trace = _start(layer, state_of(layer).find_graph(index).once("as edges", as_edges))
    trace.context.uses_blocks = trace.context.saves_memory = False  # x is as large as any step
    named = kwargs | {"index": trace.follow_index(index), "ptr": None}
    return TracedCall(trace, [trace.follow(x), *args[1:]], named)


def _shapes(kwargs: dict[str, Any]) -> list[torch.Size]:
    tensors = [x[0] if isinstance(x, (tuple, list)) and x else x for x in kwargs.values()]
    return [x.shape for x in tensors if isinstance(x, Tensor) and x.dim() > 1]


def _misfit(layer: MessagePassing, index: Tensor, kwargs: dict[str, Any]) -> str:
    if index.dim() != 2 or len(index) != 2:
        return "edge_index does not have two rows"
    by_node = [shape for shape in _shapes(kwargs) if shape[0] != index.shape[1]]
    if any(layer.node_dim % len(shape) for shape in by_node):
        return f"the nodes are not the first dimension, as node_dim={layer.node_dim}"
    if state_of(layer).min_edges is None and any(shape[0] > index.shape[1] for shape in by_node):
        return "the graph has fewer edges than nodes"
    is_forward = layer.flow == "source_to_target"
    if isinstance(index, EdgeIndex) and index.sort_order == ("col" if is_forward else "row"):
        return "PyG has its own route for an EdgeIndex that is sorted by target"
    return ""


def _start(layer: torch.nn.Module, stored: StoredGraph) -> Trace:
    graph, is_forced = TracedGraph(stored), state_of(layer).min_edges is not None
    least = 0 if is_forced else _LEAST_IN_BLOCKS[graph.device.type]
    context = TraceContext(graph, backend_of(layer), Modes.current(graph.device.type), least)
    # None of PyG's own methods edits the nodes' features, or hands its caller those that it made.
    methods = [getattr(layer, name, None) for name in ("forward", *LAYER_METHODS)]
    is_pygs = [str(getattr(x, "__module__", "")).startswith("torch_geometric.") for x in methods]
    context.own_since = state_of(layer).first_step if all(is_pygs) else math.inf
    return Trace(context, layer, not all(is_pygs[1:]))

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
_LEAST_DEGREE = 2  # below this, a copy of the nodes costs as much as the messages
CHANNELS_BY_HAND = 16  # fewer numbers an edge are taken for heads, where no layer tells its width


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
        by_row = (shape.numel() // max(_rows(shape, layer, index), 1) for shape in _shapes(kwargs))
        return max(by_row, default=1)

    offer = route.SCORING if method == "edge_updater" else route.TRACED
    if not route.takes(offer, layer, index, width, lambda: _misfit(layer, index, kwargs)):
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


def gather_in(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Tensor, int] | None:
    """The index and the numbers in a row, if the call copies the rows of nodes onto more edges."""
    given: list[Any] = [*args, None, None, None]
    table, dim, index = given[:3]
    if func is not Tensor.__getitem__:
        dim, index = kwargs.get("dim", dim), kwargs.get("index", index)
    else:
        key = dim if type(dim) is tuple and dim else (dim,)
        at = next((at for at, part in enumerate(key) if type(part) is Tensor), 0)
        dim, index = at - len(key) if key[0] is Ellipsis else at, key[at]
    if type(index) is not Tensor or type(table) not in (Tensor, torch.nn.Parameter):
        return None
    if index.dim() != 1 or index.dtype not in (torch.int64, torch.int32) or type(dim) is not int:
        return None
    if not (table.is_floating_point() and -table.dim() <= dim < table.dim()):
        return None
    if not 0 < _LEAST_DEGREE * table.shape[dim] <= len(index) or table.device != index.device:
        return None
    width = table.numel() // table.shape[dim]
    # Fewer gain nothing, and forces are gradients with respect to gathered positions.
    return (index, width) if width > 3 else None


def by_hand(module: torch.nn.Module, index: Tensor) -> Trace:
    """For a gather outside ``propagate``."""
    trace = _start(module, state_of(module).find_graph(index))
    trace.context.widest = CHANNELS_BY_HAND
    return trace


def _shapes(kwargs: dict[str, Any]) -> list[torch.Size]:
    tensors = [x[0] if isinstance(x, (tuple, list)) and x else x for x in kwargs.values()]
    return [x.shape for x in tensors if isinstance(x, Tensor) and x.dim() > 1]


def _rows(shape: torch.Size, layer: MessagePassing, index: Tensor) -> int:
    """The number of edges or nodes in an argument."""
    count: int = shape[0 if shape[0] == index.shape[-1] else layer.node_dim % len(shape)]
    return count


def _misfit(layer: MessagePassing, index: Tensor, kwargs: dict[str, Any]) -> str:
    if index.dim() != 2 or len(index) != 2:
        return "edge_index does not have two rows"
    pairs = (x for x in kwargs.values() if isinstance(x, (tuple, list)))  # these are by node
    by_node = [shape for shape in _shapes(kwargs) if shape[0] != index.shape[1]]
    by_node += [x.shape for pair in pairs for x in pair if isinstance(x, Tensor) and x.dim() > 1]
    nodes = max((shape[layer.node_dim % len(shape)] for shape in by_node), default=0)
    # Features of the edges are held anyway, so there is less to save.
    has_features = any(x[0] == index.shape[1] and x[1:].numel() > 1 for x in _shapes(kwargs))
    least = (_LEAST_DEGREE + has_features) * nodes
    if state_of(layer).min_edges is None and index.shape[1] < least:
        return "the graph has too few edges for each node to gain"
    is_forward = layer.flow == "source_to_target"
    if isinstance(index, EdgeIndex) and index.sort_order == ("col" if is_forward else "row"):
        return "PyG has its own route for an EdgeIndex that is sorted by target"
    return ""


def _start(layer: torch.nn.Module, stored: StoredGraph) -> Trace:
    graph, state = TracedGraph(stored), state_of(layer)
    modes, is_forced = Modes.current(graph.device.type), state.min_edges is not None
    context = TraceContext(graph, backend_of(layer), modes, is_forced, state.keeps_messages)
    # None of PyG's own methods edits the nodes' features, or hands its caller those that it made.
    methods = [getattr(layer, name, None) for name in ("forward", *LAYER_METHODS)]
    methods = [getattr(x, "__wrapped__", x) for x in methods]
    is_pygs = [str(getattr(x, "__module__", "")).startswith("torch_geometric.") for x in methods]
    context.own_since = state.first_step if all(is_pygs) else math.inf
    return Trace(context, layer, not all(is_pygs[1:]))

"""Deciding whether a call is traced, and giving it its lazy arguments if so."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing

from pyg_stc.fusion.context import Context, Modes
from pyg_stc.fusion.lazy import Lazy
from pyg_stc.fusion.pyg_internals import is_pyg_code, is_watched
from pyg_stc.fusion.state import TOO_SMALL, Fusion, Outcome
from pyg_stc.fusion.trace import Trace
from pyg_stc.ops import modes

_IS_TRACED = Outcome("the model is being traced or exported")


class Traced(NamedTuple):
    trace: Trace
    args: list[Any]
    kwargs: dict[str, Any]


def for_layer(
    layer: MessagePassing, fusion: Fusion, step: str, args: Any, kwargs: dict[str, Any]
) -> Traced | Outcome:
    """For the arguments of ``propagate`` or ``edge_updater``."""
    index: Any = args[0] if args else kwargs.get("edge_index")
    if modes.is_exporting():
        return _IS_TRACED
    if type(index) not in (Tensor, EdgeIndex) or index.layout != torch.strided:
        return Outcome("the graph is not a plain edge_index")
    if index.dim() != 2 or len(index) != 2:
        return Outcome("edge_index does not have two rows")
    tensors = [x[0] if isinstance(x, (tuple, list)) and x else x for x in kwargs.values()]
    shapes = [x.shape for x in tensors if isinstance(x, Tensor) and x.dim() > 1]
    if fusion.is_too_small(index, max((shape[1:].numel() for shape in shapes), default=1)):
        return TOO_SMALL
    if reason := _obstacle(index) or is_watched(layer):
        return Outcome(reason)
    by_node = [shape for shape in shapes if shape[0] != index.shape[1]]
    if any(layer.node_dim % len(shape) for shape in by_node):
        return Outcome(f"the nodes are not the first dimension, as node_dim={layer.node_dim}")
    if fusion.min_edges is None and any(shape[0] > index.shape[1] for shape in by_node):
        return Outcome("the graph has fewer edges than nodes")
    rest, named = args[1:], {name: x for name, x in kwargs.items() if name != "edge_index"}
    if isinstance(index, EdgeIndex):
        if index.is_sorted_by_col if layer.flow == "source_to_target" else index.is_sorted_by_row:
            return Outcome("PyG has its own route for an EdgeIndex that is sorted by target")
        rest, named["size"], index = (), index.sparse_size(), index.as_tensor()
    trace = _start(layer, fusion, index)
    if step == "edge_updater":  # its few numbers for each edge are heads, however narrow the input
        trace.context.widest = 1 << 30
    named = {name: trace.follow(value) for name, value in named.items()}
    return Traced(trace, [trace.follow_index(index), *rest], named)


def for_aggregation(
    layer: torch.nn.Module, fusion: Fusion, _: str, args: Any, kwargs: dict[str, Any]
) -> Traced | Outcome:
    """For the ``forward`` of one that pools nodes. Each node is then an edge into its group."""
    x, index = args[0] if args else None, kwargs.get("index")
    if modes.is_exporting():
        return _IS_TRACED
    if type(index) is Lazy:
        return Outcome("")  # the layer that calls it is tracing it
    if type(index) is not Tensor or not isinstance(x, Tensor):
        return Outcome("it was given no plain index")
    if index.shape != x.shape[:1] or kwargs.get("dim", -2) % x.dim():
        return Outcome("the elements are not the first dimension")
    if fusion.is_too_small(index, x.shape[1:].numel()):
        return TOO_SMALL
    if reason := _obstacle(index):
        return Outcome(reason)
    elements = torch.arange(len(index), dtype=index.dtype, device=index.device)
    trace = _start(layer, fusion, torch.stack([elements, index]))
    trace.context.uses_blocks = False  # x is as large as any of its steps
    named = kwargs | {"index": trace.follow_index(index), "ptr": None}
    return Traced(trace, [trace.follow(x), *args[1:]], named)


def _obstacle(index: Tensor) -> str:
    """Why a call must take PyG's route whatever it computes, or an empty string."""
    if modes.is_transformed():
        return "torch.func or forward-mode differentiation is at work"
    if modes.is_symbolic() or index.is_meta:
        return _IS_TRACED.reason
    if modes.is_capturing(index.device):
        return "a CUDA graph is being captured"
    if index.device.type not in ("cpu", "cuda"):
        return f"there are no kernels for {index.device.type}"
    return "" if index.dtype in (torch.int64, torch.int32) else f"the index is {index.dtype}"


def _start(layer: torch.nn.Module, fusion: Fusion, edge_index: Tensor) -> Trace:
    graph, now = fusion.graph_of(edge_index), Modes.current(edge_index.device.type)
    context = Context(graph, fusion.backend, now, fusion.least_work(edge_index).in_blocks)
    return Trace(context, layer, copies_tables=not is_pyg_code(layer))

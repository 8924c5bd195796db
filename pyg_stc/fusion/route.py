"""The one decision of how a call of a layer runs: hand-written, traced or as in PyG, and why."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing

from pyg_stc.fusion import pyg_internals
from pyg_stc.fusion.state import ATTRIBUTE, LayerState, Outcome, here, state_of
from pyg_stc.ops import Incidence, torch_internals
from pyg_stc.ops.waits import is_capturing

_NOT_ACCELERATED = LayerState()
_HAND_WRITTEN = Outcome("", ("hand-written",))
UNSUPPORTED_TORCH = "this release of torch is not supported"
_IS_EXPORTED = "the model is being traced or exported"
_IS_TRANSFORMED = "torch.func or forward-mode differentiation is at work"
_TOO_SMALL = "the graph is too small to gain"
_ALL_METHODS = ("propagate", "edge_update", "message", "aggregate")


class Route(NamedTuple):
    """A way of running fused, which a layer offers for a call."""

    is_traced: bool
    skipped_methods: tuple[str, ...]  # a hook at one of these would miss the call, or its numbers
    fewest_edges: int  # below this, even finding the width would show in the time
    edge_cost: int  # apart from its channels, an edge saves as much as this many more
    # In edges times channels, the sizes below which Python costs more than the kernels save.
    least_on_cpu: int
    least_on_gpu: int

    def is_too_small(self, index: Tensor, width: Callable[[], int]) -> bool:
        edges, least = index.shape[-1], self.least_on_cpu if index.is_cpu else self.least_on_gpu
        return edges < self.fewest_edges or edges * (width() + self.edge_cost) < least


OWN_LAYER = Route(False, ("message", "aggregate"), 0, 0, 0, 0)
DROP_IN = Route(False, _ALL_METHODS, 0, 128, 1 << 18, 1 << 23)
DROPPING = DROP_IN._replace(least_on_cpu=3 << 19)  # with attention dropout, in three kernels
TRACED = Route(True, _ALL_METHODS, 1024, 32, 5 << 19, 1 << 26)
SCORING = TRACED._replace(edge_cost=128)  # of edge_updater, whose softmax is slow however narrow


def takes(
    route: Route,
    layer: Module,
    graph: Any,
    width: Callable[[], int] = int,
    misfit: Callable[[], str] = str,
) -> bool:
    """Whether this call takes the route. The answer is kept for the report.

    Args:
        route: What the layer offers.
        layer: A ``MessagePassing`` layer or an aggregation.
        graph: As the layer was given it.
        width: Gives the number of channels.
        misfit: Gives a reason why the route cannot serve the other arguments, if there is one.
    """
    is_compiling = torch.compiler.is_compiling()
    state = layer.__dict__.get(ATTRIBUTE, _NOT_ACCELERATED) if is_compiling else state_of(layer)
    reason = _obstacle(route, layer, state, graph, width) or misfit()
    if is_compiling:
        return not reason
    here.is_needed |= reason != _TOO_SMALL
    if not state.methods:  # or else its wrapper has begun the call
        state.begin_call()
    if not reason and not route.is_traced:  # a trace tells its own outcome
        state.outcomes[_HAND_WRITTEN] = None
    elif reason and (route.is_traced or not state.methods):  # or else a trace is still to come
        state.outcomes[Outcome(reason)] = None
    return not reason


def obstacle_by_hand(state: LayerState, index: Tensor, width: int) -> str:
    """Why a gather outside ``propagate`` starts no trace, or an empty string."""
    least = state.min_edges
    if TRACED.is_too_small(index, lambda: width) if least is None else len(index) < least:
        return _TOO_SMALL
    return _IS_TRANSFORMED if torch_internals.is_transformed() else _obstacle_to_tracing(index)


def reporting(layer: Module) -> AbstractContextManager[object]:
    """Put this around the kernels of a route that was taken."""
    return nullcontext() if torch.compiler.is_compiling() else state_of(layer)


def _obstacle(
    route: Route, layer: Module, state: LayerState, graph: Any, width: Callable[[], int]
) -> str:
    if not torch_internals.is_supported():
        return UNSUPPORTED_TORCH
    if torch_internals.is_exporting():
        return _IS_EXPORTED
    is_index = isinstance(graph, Tensor) and graph.layout == torch.strided and graph.dim() > 0
    if route.is_traced:
        is_index = is_index and type(graph) in (Tensor, EdgeIndex)
    if not (is_index or (isinstance(graph, Incidence) and not route.is_traced)):
        return "the graph is not a plain edge_index"
    if _is_too_small(route, state, graph, is_index, width):
        return _TOO_SMALL
    if torch_internals.is_transformed():
        return _IS_TRANSFORMED
    if isinstance(layer, MessagePassing) and (reason := _watcher(route, layer)):
        return reason
    return _obstacle_to_tracing(graph) if route.is_traced else ""


def _is_too_small(
    route: Route, state: LayerState, graph: Any, is_index: bool, width: Callable[[], int]
) -> bool:
    if state.min_edges is not None:
        edges: int = graph.shape[-1] if is_index else graph.num_entries
        return edges < max(state.min_edges, 2 * route.is_traced)
    if not (state.methods and is_index) or torch.compiler.is_compiling():
        return False
    return route.is_too_small(graph, width)


def _watcher(route: Route, layer: MessagePassing) -> str:
    """What wants to see the layer's own messages."""
    if not pyg_internals.is_supported(layer):
        return "this release of PyG is not supported"
    if layer.explain:
        return "an explainer is at work"
    if layer.decomposed_layers != 1:
        return "decomposed_layers is set"
    method = pyg_internals.hooked_method(layer, route.skipped_methods)
    return f"a hook waits at {method}" if method else ""


def _obstacle_to_tracing(index: Tensor) -> str:
    if torch_internals.is_symbolic() or index.is_meta:
        return _IS_EXPORTED
    if is_capturing(index.device):
        return "a CUDA graph is being captured"
    if index.device.type not in ("cpu", "cuda"):
        return f"there are no kernels for {index.device.type}"
    return "" if index.dtype in (torch.int64, torch.int32) else f"the index is {index.dtype}"

"""Putting an existing PyG model on the fused kernels."""

import inspect
from typing import TypeVar

import torch
from torch_geometric.nn import Aggregation, MessagePassing
from torch_geometric.utils import softmax

from pyg_stc.fusion import pyg_internals, wrapping
from pyg_stc.fusion.state import ATTRIBUTE, HasBackend, is_wrapped, state_of
from pyg_stc.nn.gat_conv import GATConv
from pyg_stc.nn.gatv2_conv import GATv2Conv
from pyg_stc.nn.hypergraph_conv import HypergraphConv
from pyg_stc.nn.transformer_conv import TransformerConv
from pyg_stc.nn.two_hops import TwoHops
from pyg_stc.nn.weighted_sum import WeightedSum
from pyg_stc.ops.backends import check_backend

Model = TypeVar("Model", bound=torch.nn.Module)
_REPLACEMENTS = {
    layer.pyg_class: layer for layer in (GATConv, GATv2Conv, TransformerConv, HypergraphConv)
}
_NEVER_WATCHED = (MessagePassing, Aggregation, torch.jit.ScriptModule, torch.fx.GraphModule)
_PYG_LEAVES = ("dense.linear", "models.mlp", "norm")
_LEAVES = ("torch.", "pyg_stc.nn.", *(f"torch_geometric.nn.{name}" for name in _PYG_LEAVES))


def accelerate(model: Model, *, backend: str | None = None, min_edges: int | None = None) -> Model:
    """Make a model's training step faster, with the same code and the same values.

    ``MessagePassing`` layers, and gathers and scatters written by hand, run on fused kernels. What
    cannot be fused runs as in PyG, and ``fusion_report`` says why. On a CPU, dropout and linear
    layers get faster too. The model changes in place and keeps its parameters and hooks,
    so an optimiser or a ``state_dict`` made earlier still fits.

    Args:
        model: Any module, or one layer.
        backend: For every layer, this package's included; see ``pyg_stc.ops.attend``. By default
            each layer keeps its own, which unless it was named goes by the device.
        min_edges: A graph with fewer edges takes PyG's route. By default that depends on the
            device and the number of channels. Pass 0 to fuse on small graphs too, as in tests.
            With any number, a network on the edges runs in blocks, which saves memory.

    Returns:
        ``model``.
    """
    check_model(model)
    check_backend(backend)
    if min_edges is not None and (not isinstance(min_edges, int) or min_edges < 0):
        raise ValueError(f"min_edges={min_edges!r} is not a count. Pass None, or 0 or more.")
    layers = fusable_modules(model).values()
    for layer in [*layers, *_other_modules(model)]:
        if type(layer) in _REPLACEMENTS:
            pyg_internals.change_class(layer, _REPLACEMENTS[type(layer)])
        state = state_of(layer)
        state.backend, state.min_edges = backend or state.backend, min_edges
        if not isinstance(layer, (WeightedSum, TwoHops)):  # these call the kernels themselves
            wrapping.wrap(layer)
    for module in model.modules():
        if isinstance(module, HasBackend) and backend is not None:
            module.backend = backend
    return model


def restore(model: Model) -> Model:
    """Make an accelerated model PyG's again, in place."""
    for layer in model.modules():
        if is_wrapped(layer):
            wrapping.unwrap(layer)
        vars(layer).pop(ATTRIBUTE, None)
        if type(layer) in _REPLACEMENTS.values():
            pyg_internals.change_class(layer, layer.pyg_class)  # type: ignore[arg-type]
    return model


def check_model(model: object) -> None:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(
            f"model is {model!r:.60}, not a torch.nn.Module. Build the model, and then pass it."
        )


def fusable_modules(model: torch.nn.Module) -> dict[str, torch.nn.Module]:
    """By name: the layers, and the aggregations outside them that call PyG's ``softmax``."""
    within_layers = {
        part
        for layer in model.modules()
        if isinstance(layer, MessagePassing) and layer.aggr_module is not None
        for part in layer.aggr_module.modules()
    }
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, MessagePassing)
        or (
            isinstance(module, Aggregation) and module not in within_layers and _has_softmax(module)
        )
    }


def _other_modules(model: torch.nn.Module) -> list[torch.nn.Module]:
    """Those whose own ``forward`` is watched. What the rest do counts as their parent's work."""

    def is_watched(module: torch.nn.Module) -> bool:
        forward = inspect.getattr_static(type(module), "forward")
        if isinstance(module, _NEVER_WATCHED) or not inspect.isfunction(forward):
            return False
        is_container = forward is torch.nn.Module.forward  # or a compiled model, which sets its own
        return not is_container and (
            module is model or not str(forward.__module__).startswith(_LEAVES)
        )

    return [module for module in model.modules() if is_watched(module)]


def _has_softmax(aggregation: Aggregation) -> bool:
    codes = [getattr(vars(x).get("forward"), "__code__", None) for x in type(aggregation).mro()]
    return any(code is not None and softmax.__name__ in code.co_names for code in codes)

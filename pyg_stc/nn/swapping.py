"""Putting an existing PyG model on the fused kernels."""

from typing import TypeVar

import torch

from pyg_stc.nn.gat_conv import GATConv
from pyg_stc.nn.gatv2_conv import GATv2Conv
from pyg_stc.nn.hypergraph_conv import HypergraphConv
from pyg_stc.nn.transformer_conv import TransformerConv
from pyg_stc.ops.backends import check_backend

Model = TypeVar("Model", bound=torch.nn.Module)
_REPLACEMENTS = {
    layer.pyg_class: layer for layer in (GATConv, GATv2Conv, TransformerConv, HypergraphConv)
}


def accelerate(model: Model, *, backend: str | None = None) -> Model:
    """Swap PyG's ``GATConv``, ``GATv2Conv``, ``TransformerConv`` and ``HypergraphConv`` for ours.

    Each layer changes its class in place and keeps its parameters and hooks, so an optimiser or a
    ``state_dict`` made earlier still fits. Subclasses are left alone, since they may compute
    something else.

    Args:
        model: Any module, or one such layer.
        backend: See ``pyg_stc.ops.attend``.

    Returns:
        ``model``.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(
            f"model is {model!r:.60}, not a torch.nn.Module. Build the model, and then pass it."
        )
    check_backend(backend)
    for module in model.modules():
        if type(module) in _REPLACEMENTS:
            _REPLACEMENTS[type(module)].adopt(module)
        if backend is not None and type(module) in _REPLACEMENTS.values():
            vars(module)["backend"] = backend
    return model

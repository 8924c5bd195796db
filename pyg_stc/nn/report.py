"""Saying which layers of a model ran fused."""

from typing import NamedTuple

import torch

from pyg_stc.fusion.route import UNSUPPORTED_TORCH
from pyg_stc.fusion.state import ATTRIBUTE, HasBackend, Outcome, is_wrapped, state_of
from pyg_stc.nn.acceleration import check_model, fusable_modules
from pyg_stc.nn.two_hops import TwoHops


class LayerReport(NamedTuple):
    """What one layer did in its last call.

    Attributes:
        name: As in ``model.named_modules()``.
        layer: The name of its class.
        fused: Whether it ran on fused kernels, and built no tensor of edges by channels.
        reason: If not, the operation and source line that stopped it, or another cause.
        kernels: What ran fused, which may be a part of a layer that was stopped.
    """

    name: str
    layer: str
    fused: bool
    reason: str
    kernels: tuple[str, ...] = ()


class FusionReport(list[LayerReport]):
    """A list with a ``LayerReport`` for each layer, which prints as a table."""

    def __repr__(self) -> str:
        if not self:
            return "The model has no MessagePassing layer, and gathered no nodes by hand."
        rows = [("Layer", "Class", "Fused", "Kernels, and what stopped it"), *map(_cells, self)]
        widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows)
        return "\n".join(lines)


def fusion_report(model: torch.nn.Module) -> FusionReport:
    """For each layer, what ran fused in its last call, and what stopped the rest.

    Any other module has a row if it gathered by hand. Calls under ``torch.compile`` are left out.

    Args:
        model: A model that went through ``accelerate`` and has been called since.
    """
    check_model(model)
    rows, layers = FusionReport(), fusable_modules(model)
    for name, layer in model.named_modules():
        outcomes = [*state_of(layer).by_hand] if is_wrapped(layer) else []
        if name in layers and not (outcomes and not state_of(layer).outcomes):
            outcomes = _outcomes(layer) + outcomes
        if not outcomes:
            continue
        reason = "; ".join(dict.fromkeys(x.reason for x in outcomes if x.reason))
        kernels = tuple(dict.fromkeys(kernel for x in outcomes for kernel in x.kernels))
        rows.append(LayerReport(name, type(layer).__name__, not reason, reason, kernels))
    return rows


def _outcomes(layer: torch.nn.Module) -> list[Outcome]:
    if isinstance(layer, TwoHops):
        return _outcomes(layer.node_attention) + _outcomes(layer.hyperedge_attention)
    if not (is_wrapped(layer) or isinstance(layer, HasBackend)):
        is_given = ATTRIBUTE in vars(layer)
        reason = UNSUPPORTED_TORCH if is_given else "accelerate has not been given this layer"
        return [Outcome(reason)]
    state = state_of(layer)
    silence = "its forward did not call propagate" if state.calls else "it has not been called"
    return [*state.outcomes] or [Outcome(silence)]


def _cells(row: LayerReport) -> tuple[str, str, str, str]:
    fused = "yes" if row.fused else "partly" if row.kernels else "no"
    remark = "; ".join(filter(None, [", ".join(row.kernels), row.reason]))
    return row.name or "(model)", row.layer, fused, remark

"""Saying which layers of a model ran fused."""

from typing import NamedTuple

import torch

from pyg_stc.fusion.state import fusion_of
from pyg_stc.nn.acceleration import ALWAYS_FUSED, check_model, fusable_modules
from pyg_stc.nn.drop_in import HAND_WRITTEN, DropIn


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
            return "The model has no MessagePassing layer."
        rows = [("Layer", "Class", "Fused", "Kernels, or what stopped it")] + [
            (row.name or "(model)", row.layer, "yes" if row.fused else "no", _remark(row))
            for row in self
        ]
        widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows)
        return "\n".join(lines)


def fusion_report(model: torch.nn.Module) -> FusionReport:
    """For each layer, what ran fused in its last call, or what stopped it.

    Calls under ``torch.compile`` are not recorded.

    Args:
        model: A model that went through ``accelerate`` and has been called since.
    """
    check_model(model)
    return FusionReport(_describe(name, layer) for name, layer in fusable_modules(model).items())


def _describe(name: str, layer: torch.nn.Module) -> LayerReport:
    fusion, kernels = fusion_of(layer), tuple[str, ...]()
    if fusion is None and isinstance(layer, (*ALWAYS_FUSED, DropIn)):
        reason = "fuse is False" if isinstance(layer, ALWAYS_FUSED) and not layer.fuse else ""
        return LayerReport(name, type(layer).__name__, not reason, reason, HAND_WRITTEN.kernels)
    if fusion is None:
        reason = "accelerate has not been given this layer"
    elif not fusion.outcomes:
        reason = (
            "its forward did not call propagate" if fusion.was_called else "it has not been called"
        )
    else:
        reason = "; ".join(dict.fromkeys(x.reason for x in fusion.outcomes if x.reason))
        kernels = tuple(dict.fromkeys(kernel for x in fusion.outcomes for kernel in x.kernels))
    return LayerReport(name, type(layer).__name__, not reason, reason, kernels)


def _remark(row: LayerReport) -> str:
    return row.reason or ", ".join(row.kernels)

"""What is read from the private state of PyG's layers, all in one place."""

import warnings
from functools import cache
from typing import Any

from torch_geometric.nn import MessagePassing

_HOOKS = [
    f"_{step}_forward_{when}hooks"
    for step in ("propagate", "edge_update", "message", "aggregate")
    for when in ("pre_", "")
]
STEPS = ("edge_update", "message", "aggregate", "update")  # the methods that a layer defines


def is_watched(layer: MessagePassing) -> str:
    """What wants to see the layer's own messages, or an empty string."""
    if layer.explain:
        return "an explainer is at work"
    if layer.decomposed_layers != 1:
        return "decomposed_layers is set"
    state = layer.__dict__  # torch.compile on torch 2.8 cannot trace vars()
    for name in _HOOKS:
        if name not in state:
            _warn_once()
            return "this release of PyG keeps its hooks elsewhere"
        if state[name]:
            return f"a hook waits at {name.partition('_forward')[0].lstrip('_')}"
    return ""


def is_pyg_code(layer: Any) -> bool:
    """Whether all of a layer's steps are PyG's own, none of which edits the nodes' features."""
    steps = [getattr(layer, name, None) for name in STEPS]
    return all(
        str(getattr(step, "__module__", "")).startswith("torch_geometric.") for step in steps
    )


@cache
def _warn_once() -> None:
    warnings.warn(
        "This release of PyG keeps a layer's hooks where pyg_stc does not find them, so layers "
        "run as PyG's. Upgrade pyg_stc.",
        RuntimeWarning,
        stacklevel=2,
    )

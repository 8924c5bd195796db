"""Every use of PyG's private names. If a release of PyG lacks one, layers run unfused."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

from torch import Tensor
from torch_geometric.explain.algorithm import ExplainerAlgorithm
from torch_geometric.nn import MessagePassing

_TEMPLATES, _HARD_MASKS, _EDGE_MASK = "_set_jittable_templates", "_get_hard_masks", "_edge_mask"
_MISSING = [
    name
    for owner, name in ((MessagePassing, _TEMPLATES), (ExplainerAlgorithm, _HARD_MASKS))
    if not hasattr(owner, name)
]
# For each method of a layer, where its pre-hooks and its hooks are kept.
_HOOKS = {
    method: (f"_{method}_forward_pre_hooks", f"_{method}_forward_hooks")
    for method in ("propagate", "edge_update", "message", "aggregate", "message_and_aggregate")
}
_HOOK_NAMES = [name for pair in _HOOKS.values() for name in pair]


def is_supported(layer: Any) -> bool:
    """Whether this PyG keeps all that we read where we look for it. If not, it warns once."""
    state = layer.__dict__  # torch.compile on torch 2.8 cannot trace vars()
    missing = _MISSING or [name for name in _HOOK_NAMES if name not in state]
    if missing:
        _warn_once(missing[0])
    return not missing


@cache
def _warn_once(name: str) -> None:
    warnings.warn(
        f"This release of PyG has no {name}, so layers run unfused. Upgrade pyg_stc.",
        RuntimeWarning,
        stacklevel=2,
    )


def hooked_method(layer: MessagePassing, methods: Iterable[str]) -> str:
    """The first of these methods at which a hook waits, or an empty string."""
    state = layer.__dict__
    for method in methods:
        before, after = _HOOKS[method]
        if state.get(before) or state.get(after):
            return method
    return ""


def has_hook(layer: MessagePassing, method: str, hook: Callable[..., Any]) -> bool:
    return any(hook in getattr(layer, name, {}).values() for name in _HOOKS[method])


def change_class(layer: MessagePassing, new_class: type) -> None:
    """In place, with the ``propagate`` that PyG generates for each class."""
    if is_supported(layer):
        layer.__class__ = new_class
        getattr(layer, _TEMPLATES)()


def edge_mask(layer: MessagePassing) -> Tensor | None:
    """The mask that an explainer has put on the layer."""
    return getattr(layer, _EDGE_MASK, None)


def set_reach_of_explainer(reach: Callable[..., Any]) -> None:
    """Tell the explainer that is calling, if one is, what can reach the node that it explains.

    ``reach`` gets PyG's own search, and then its arguments. Only that one object changes.
    """
    frame = inspect.currentframe()
    while frame is not None and not _MISSING:
        if "self" in frame.f_code.co_varnames[:1]:
            algorithm = frame.f_locals.get("self")
            if isinstance(algorithm, ExplainerAlgorithm):
                own = getattr(type(algorithm), _HARD_MASKS)
                vars(algorithm)[_HARD_MASKS] = partial(reach, own)
                return
        frame = frame.f_back

"""Deciding which calls of a module are watched.

Watching costs time for every torch call, so a module that lately offered too little is left alone.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data, HeteroData

from pyg_stc.fusion.state import LayerState, Patience, here, state_of
from pyg_stc.fusion.watching import Watch
from pyg_stc.ops import torch_internals


def run(module: Module, state: LayerState, forward: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A module's call. A model whose inputs are too small for anything of ours rests."""
    size = _size_of((*args, *kwargs.values()))
    mode, hooks = (module.training, torch.is_grad_enabled()), torch_internals.saved_tensor_hooks()
    if here.is_in_model:
        return _watch(module, forward, args, kwargs, hooks, size, state.patience[mode])
    patience = state.patience["at all", mode]
    here.is_in_model, here.is_needed = True, not size or state.min_edges is not None
    try:
        if hooks or here.is_needed or patience.tries(size):
            result = _watch(module, forward, args, kwargs, hooks, size, state.patience[mode])
            patience.learn(here.is_needed, size)
            return result
        here.is_resting = True
        return forward(*args, **kwargs)
    finally:
        here.is_in_model = here.is_resting = False


def _watch(
    module: Module, forward: Any, args: Any, kwargs: Any, hooks: Any, size: int, patience: Patience
) -> Any:
    state, outer = state_of(module), here.watch
    # A checkpoint runs the call again, and must find the same choices.
    here.is_needed |= bool(hooks)
    state.begin_call(torch_internals.count_steps())
    try:
        if outer is not None and outer.hooks == hooks:
            return outer.visit(module, forward, args, kwargs)
        if not (hooks or patience.tries(size)) or not _may_watch(module):
            return forward(*args, **kwargs)
        with (watch := Watch(hooks)):
            here.watch = watch
            result = watch.visit(module, forward, args, kwargs)
        patience.learn(watch.gain > 0, size)
        here.is_needed |= watch.gain > 0
        return result
    finally:
        here.watch, state.first_step = outer, math.inf


def _size_of(inputs: Iterable[Any]) -> int:
    size = 0
    for x in inputs:
        if isinstance(x, Tensor):
            size += x.numel()
        elif type(x) is dict:
            size += _size_of(y for y in x.values() if isinstance(y, Tensor))
        elif type(x) in (list, tuple):
            size += _size_of(y for y in x[:2] if isinstance(y, Tensor))
        elif isinstance(x, (Data, HeteroData)):
            size += _size_of(store.get("edge_index") for store in x.edge_stores)
    return size


def _may_watch(module: Module) -> bool:
    """Under a mode, torch's transformers leave their fast path, which treats padding otherwise."""
    has_fast_path = state_of(module).has_attention and not module.training
    return not (has_fast_path or torch_internals.is_exporting() or torch_internals.is_transformed())

"""PyG's functions of the graph alone, such as ``gcn_norm``, computed once for each graph.

A method that calls one runs as a copy of itself, which finds ours under the function's name.
"""

import dis
from functools import lru_cache, partial
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_remaining_self_loops, get_laplacian, remove_self_loops

from pyg_stc.fusion.recording.registry import is_setting
from pyg_stc.fusion.state import Patience, here, state_of
from pyg_stc.ops import graph_store
from pyg_stc.ops.torch_internals import count_edits, is_traced
from pyg_stc.ops.waits import can_read, is_capturing

_FUNCTIONS = (gcn_norm, get_laplacian, add_remaining_self_loops, remove_self_loops)
_FEWEST_EDGES = 1024


@lru_cache(1024)
def names_in(method: FunctionType) -> list[str]:
    """Those by which a method calls such a function."""
    code, scope = method.__code__, method.__globals__
    names = [name for name in code.co_names if any(scope.get(name) is f for f in _FUNCTIONS)]
    edits_scope = names and any(x.opname == "STORE_GLOBAL" for x in dis.get_instructions(code))
    return [] if edits_scope else names


def bound(method: Any, module: torch.nn.Module) -> Any:
    """A method of the module's class, ready to be called."""
    if type(method) is not FunctionType or not (names := names_in(method)):
        return method.__get__(module)
    # Where every step has another graph, storing the results only costs time.
    if not (patience := state_of(module).patience["functions"]).tries(0):
        return method.__get__(module)
    scope, is_pygs = method.__globals__, str(method.__module__).startswith("torch_geometric.")
    known = [name for name in names if scope.get(name) in _FUNCTIONS]
    scope = scope | {name: partial(_call, scope[name], is_pygs, patience) for name in known}
    twin = FunctionType(method.__code__, scope, None, method.__defaults__, method.__closure__)
    twin.__kwdefaults__ = method.__kwdefaults__
    return twin.__get__(module)


def _call(
    function: Any, is_from_pyg: bool, patience: Patience, /, *args: Any, **kwargs: Any
) -> Any:
    given = dict[Any, Any](enumerate(args)) | kwargs
    tensors = {key: x for key, x in given.items() if not is_setting(x)}
    if not _can_store(*tensors.values()):
        patience.learn(False, 0)
        return function(*args, **kwargs)
    stored = {key: graph_store.find(x) for key, x in tensors.items()}
    place, *weights = stored.values()
    copies = {key: graph.index for key, graph in stored.items()}

    def compute() -> Any:
        own = given | copies
        results = function(*[own.pop(at) for at in range(len(args))], **own)
        return results, [None if x is None else count_edits(x) for x in results]

    key = (function, repr(given | dict.fromkeys(tensors, ...)), torch.get_default_dtype())
    place = place.beside(*weights) if weights else place
    patience.learn(is_known := place.knows(key), 0)
    here.is_needed |= is_known
    results, edits = place.once(key, compute)
    if edits != [None if x is None else count_edits(x) for x in results]:
        return function(*args, **kwargs)
    originals = {id(copies[key]): x for key, x in tensors.items()}  # it may return an argument

    def handed_out(x: Any) -> Any:
        """PyG's layers edit none, and a GPU knows a graph only by its address."""
        if x is None or id(x) in originals:
            return originals.get(id(x))
        return x if is_from_pyg and not can_read(x) else x.clone()

    return tuple(map(handed_out, results))


def _can_store(index: Any = None, *weights: Any) -> bool:
    if type(index) is not Tensor or index.layout != torch.strided or index.dtype != torch.int64:
        return False
    if index.numel() < 2 * _FEWEST_EDGES or len(weights) > 1 or is_traced():
        return False
    return not (index.is_meta or is_capturing(index.device)) and all(
        type(x) is Tensor and x.is_cpu and x.layout == torch.strided and x.dim() == 1
        and x.dtype in (torch.float32, torch.float64) and not x.requires_grad
        for x in weights
    )  # fmt: skip

"""Finding the tensors among a model's arguments and results."""

from collections import deque
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from torch import Tensor
from torch_geometric.data import Data, HeteroData


def tensors_in(item: Any, within: tuple[int, ...] = ()) -> list[Tensor]:
    """Those in a mapping, a sequence, PyG's data, or the attributes of any other container."""
    if isinstance(item, Tensor):
        return [item]
    if isinstance(item, (Data, HeteroData)):
        parts = item.stores
    elif isinstance(item, Mapping):
        parts = item.values()
    elif isinstance(item, (tuple, list, deque)):
        parts = item
    elif callable(item) or isinstance(item, ModuleType):
        parts = ()
    else:
        names = [*getattr(item, "__dict__", ()), *getattr(item, "__slots__", ())]
        parts = [getattr(item, name, None) for name in names]
    within = (*within, id(item))  # a container may hold itself
    return [x for part in parts if id(part) not in within for x in tensors_in(part, within)]

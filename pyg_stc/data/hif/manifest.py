"""The note in a file's metadata that says which ``attrs`` were a graph's own attributes.

It has an object for each of ``node``, ``hyperedge``, ``entry`` and ``graph``. Each maps an
attribute's name to its type, which is empty for anything but a tensor. The attributes of the
whole graph have their ``value`` there too.
"""

from collections.abc import Container
from typing import Any

import torch
from torch import Tensor

from pyg_stc.data.hif.schema import SECTIONS, Record

KEY = "pyg_stc"
# The attributes that HIF has fields for, and which the manifest therefore never lists.
STANDARD = frozenset(
    [f"{level}_{field}" for level in SECTIONS for field in ("weight", "properties")]
    + ["node_name", "hyperedge_name", "entry_direction", "network_type", "metadata"]
    + ["hyperedge_index", "num_nodes"]
)


def describe(value: Any, dim: int | None = None) -> Record:
    """The type of a value, which has an item for each record along ``dim``."""
    if not isinstance(value, Tensor):
        return {}
    dtype = str(value.dtype).removeprefix("torch.")
    if dim is None:
        return {"dtype": dtype, "shape": list(value.shape)}
    return {"dtype": dtype, "shape": [-1, *value.movedim(dim, 0).shape[1:]], "dim": dim}


def restore(values: Any, description: Record) -> Any:
    """The value that was described, or ``None`` if another program has left others that differ."""
    if "dtype" not in description:
        return values
    try:
        shape = [len(values) if size == -1 else size for size in description["shape"]]
        tensor = torch.tensor(values, dtype=getattr(torch, description["dtype"]))
        # The values give the shape. The description only adds the sizes that follow a 0.
        if list(tensor.shape) != shape[: tensor.dim()] or tensor.tolist() != values:
            return None
        return tensor.reshape(shape).movedim(0, description.get("dim", 0)).contiguous()
    except (AttributeError, LookupError, OverflowError, RuntimeError, TypeError, ValueError):
        return None


def check_manifest(manifest: Any, reserved: Container[str]) -> None:
    """``reserved`` has the names that a graph needs for itself."""

    def lists_attributes(group: Any) -> bool:
        is_object = isinstance(group, dict) and STANDARD.isdisjoint(group)
        return is_object and all(isinstance(one, dict) for one in group.values())

    has_groups = isinstance(manifest, dict) and manifest.keys() <= {*SECTIONS, "graph"}
    if not has_groups or not all(map(lists_attributes, manifest.values())):
        raise ValueError(
            f"the metadata has {KEY!r}: {manifest!r:.60}, which is not what to_hif writes under "
            "that name. Rename or remove it."
        )
    for name in (name for group in manifest.values() for name in group):
        if name.startswith("_") or name in reserved:
            raise ValueError(
                f"the metadata gives the graph an attribute {name!r:.60}, a name that Hypergraph "
                "needs for itself. Rename or remove it."
            )

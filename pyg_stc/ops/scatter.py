"""``scatter_softmax``, with torch-scatter's signature."""

import math

import torch
from torch import Tensor

from pyg_stc.ops.functional import attention_weights
from pyg_stc.ops.incidence import Incidence
from pyg_stc.ops.segments import check_integer


def scatter_softmax(
    src: Tensor,
    index: Tensor | Incidence,
    dim: int = -1,
    dim_size: int | None = None,
    *,
    backend: str | None = None,
) -> Tensor:
    """Softmax along ``dim`` within each group of entries that share an index.

    A group that holds only ``-inf`` gives zeros.

    Args:
        src: The logits, of any shape.
        index: Each entry's group: a vector as long as ``src`` is along ``dim``, or an
            :class:`Incidence`, whose targets are the groups.
        dim: The dimension along which the entries lie.
        dim_size: The number of groups. Passing it saves reading the largest index.
        backend: As in :func:`attend`.
    """
    entries = src.movedim(dim, 0)
    if not isinstance(index, Incidence):
        check_integer(index, "index")
        if dim_size is None:
            dim_size = int(index.max()) + 1 if index.numel() else 0
        index = Incidence(torch.stack([torch.zeros_like(index), index]), (1, dim_size))
    logits = entries.reshape(entries.size(0), math.prod(entries.shape[1:]))
    weight = attention_weights(None, index, edge_score=logits, backend=backend)
    return weight.view(entries.shape).movedim(0, dim)

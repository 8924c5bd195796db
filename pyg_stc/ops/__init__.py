"""Sparse attention kernels on plain tensors."""

from pyg_stc.ops.backends import default_backend
from pyg_stc.ops.functional import attend, attention_weights, spmm
from pyg_stc.ops.incidence import Incidence
from pyg_stc.ops.scatter import scatter_softmax

__all__ = ["Incidence", "attend", "attention_weights", "default_backend", "scatter_softmax", "spmm"]

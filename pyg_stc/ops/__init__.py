"""Sparse attention kernels on plain tensors."""

from pyg_stc.ops.backends import default_backend
from pyg_stc.ops.functional import attend, attention_weights, spmm
from pyg_stc.ops.incidence import Incidence
from pyg_stc.ops.scatter import scatter_log_softmax, scatter_softmax
from pyg_stc.ops.scores import dot_scores, gatv2_scores

__all__ = [
    "Incidence",
    "attend",
    "attention_weights",
    "default_backend",
    "dot_scores",
    "gatv2_scores",
    "scatter_log_softmax",
    "scatter_softmax",
    "spmm",
]

"""Tensors in, numba kernels run: the functions that the operators call on a CPU."""

import numpy as np
import torch
from torch import Tensor

from pyg_stc.ops.cpu import softmax as scalars
from pyg_stc.ops.cpu import spmm as product
from pyg_stc.ops.cpu.attend import attend as attend
from pyg_stc.ops.cpu.attend import attend_backward as attend_backward
from pyg_stc.ops.cpu.llvm_emitter import run_program as run_program
from pyg_stc.ops.cpu.memory import as_columns, as_vectors, empty
from pyg_stc.ops.dtypes import cast
from pyg_stc.ops.kernels import Softmax, Tensors
from pyg_stc.ops.segments import Segments, Unsorted
from pyg_stc.ops.threads import SCALAR_COST, Array, RowKernel

# A large table whose rows are each read many times, as in a word graph, goes through the cache in
# slabs of channels.
_SLAB, _SLAB_TABLE, _SLAB_REUSE = 64, 1 << 21, 32
_Arguments = tuple[Array, *tuple[Array | float, ...]]


def softmax(logit: Tensor, groups: Segments | Unsorted, settings: Softmax) -> Tensor:
    logits, out = as_columns(logit), empty(*logit.shape, like=logit)
    per_row = (groups.num_rows, logits.shape[1])
    room = (np.empty((2, *per_row), logits.dtype), np.empty(per_row), as_columns(out))
    arguments = (logits, settings.log, settings.eps, *room)
    _run_scalar(scalars.softmax, groups, arguments)
    return out


def softmax_backward(
    grad: Tensor, out: Tensor, groups: Segments | Unsorted, settings: Softmax
) -> Tensor:
    grads, grad_logit = as_columns(grad), empty(*out.shape, like=out)
    total = np.empty((groups.num_rows, grads.shape[1]))
    arguments = (grads, as_columns(out), settings.log, total, as_columns(grad_logit))
    _run_scalar(scalars.softmax_backward, groups, arguments)
    return grad_logit


def _run_scalar(kernel: RowKernel, groups: Segments | Unsorted, arguments: _Arguments) -> None:
    if isinstance(groups, Unsorted):
        row = groups.row.numpy()
        kernel.run_in_parts(1, groups.num_rows, row[:0], (row, None, *arguments))
    else:
        table, work = groups.table.numpy(), arguments[0].size * SCALAR_COST
        kernel.run(work, groups.ptr.numpy(), table[1], table[2], *arguments)


def spmm(value: Tensor, weight: Tensor, segments: Segments, row_value: Tensor | None) -> Tensors:
    channels = value.size(-1)
    reread = len(weight) >= _SLAB_REUSE * (len(value) + segments.num_rows)
    is_wide = channels >= 2 * _SLAB and value.shape[1:-1].numel() == 1
    if row_value is not None or not (is_wide and reread and value.numel() >= _SLAB_TABLE):
        return _spmm(value, weight, segments, row_value)
    slabs = value.tensor_split(list(range(_SLAB, channels - _SLAB // 2, _SLAB)), dim=-1)
    return torch.cat([_spmm(x.contiguous(), weight, segments, None)[0] for x in slabs], -1), None


def _spmm(value: Tensor, weight: Tensor, segments: Segments, row_value: Tensor | None) -> Tensors:
    """An absent tensor becomes an empty array, so that one compiled kernel serves every mix."""
    dots = None if row_value is None else empty(*weight.shape, like=weight)
    values, weights, ptr = as_vectors(value), as_columns(weight), segments.ptr.numpy()
    out = empty(len(ptr) - 1, *value.shape[1:], like=value)
    product.spmm.run(
        weights.size * values.shape[2],
        *(ptr, product.address_for(values, ptr, dots is not None), segments.table.numpy(), True),
        *(
            values,
            weights,
            values[:0] if row_value is None else as_vectors(row_value),
            as_vectors(out),
        ),
        weights[:0] if dots is None else as_columns(dots),
    )
    return cast(out, value.dtype), dots

"""SimpleSTC's learned text graph."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.nn.weighted_sum import upcast
from pyg_stc.ops import spmm
from pyg_stc.ops.incidence import without_waiting
from pyg_stc.ops.torch_internals import is_transformed

_BLOCK, _BLOCK_ON_GPU = 1 << 22, 1 << 25  # similarities held at a time


def cosine_graph(
    x: Tensor, y: Tensor | None = None, threshold: float = 0.6, max_neighbors: int | None = None
) -> tuple[Tensor, Tensor]:
    """Sparse, differentiable edges with the weight ``ReLU(cos(x[i], y[j]) - threshold)``.

    Equation 4 of "Simplified Graph Learning for Inductive Short Text Classification" (Zheng et al.,
    EMNLP 2022). Similarities are computed a block at a time, so memory follows the edges kept. A
    row of zeros has cosine 0 with everything. A row that is not finite raises
    ``FloatingPointError`` on CPU; where that check would cost a wait, its edges are NaN.

    Args:
        x: ``[S, C]`` sources.
        y: ``[T, C]`` targets. By default they are ``x``, and each text then has a self-loop.
        threshold: Pairs at this cosine or below get no edge.
        max_neighbors: Keep only so many of each target's most similar sources.

    Returns:
        ``edge_index``, with rows of ``x`` in row 0 and of ``y`` in row 1, and ``edge_weight``.
    """
    if x.dim() != 2 or (y is not None and (y.dim() != 2 or y.size(1) != x.size(1))):
        shapes = [list(tensor.shape) for tensor in (x, y) if tensor is not None]
        raise ValueError(f"The inputs have the shapes {shapes}. Pass matrices of equal width.")
    if max_neighbors is not None and max_neighbors < 1:
        raise ValueError(f"max_neighbors={max_neighbors} keeps no edge. Pass 1 or more, or None.")
    sources = _unit_rows(x, "x")
    targets = sources if y is None else _unit_rows(y, "y")
    edge_index, cosine = _similar_pairs(
        sources.detach(), targets.detach(), threshold, max_neighbors
    )
    if is_transformed():
        cosine = (sources[edge_index[0]] * targets[edge_index[1]]).sum(dim=1)
    else:
        with_gradient: Any = _KnownDots.apply
        cosine = with_gradient(sources, targets, edge_index, cosine)
    return edge_index, cosine - threshold


def _unit_rows(x: Tensor, name: str) -> Tensor:
    rows = F.normalize(upcast(x), dim=1).to(x.dtype)
    can_read = x.is_cpu and not is_transformed() and not torch.compiler.is_compiling()
    if can_read and (is_nan := rows.detach().sum(1).isnan()).any():
        raise FloatingPointError(
            f"Row {int(is_nan.nonzero()[0])} of {name} is not finite, so the text graph cannot be "
            "built. Check the features; in training, lower the learning rate."
        )
    return rows


def _similar_pairs(
    sources: Tensor, targets: Tensor, threshold: float, cap: int | None
) -> tuple[Tensor, Tensor]:
    """The pairs whose dot product is above the threshold or NaN, and those products."""
    held = _BLOCK if sources.is_cpu else _BLOCK_ON_GPU
    blocks = targets.split(max(held // max(len(sources), 1), 1))
    if cap is not None and cap < len(sources):
        # Allocated first, since small results kept between large blocks fragment the heap.
        dots = targets.new_empty(len(targets), cap)
        nearest, done = torch.empty_like(dots, dtype=torch.long), 0
        for block in blocks:
            rows = slice(done, done := done + len(block))
            dots[rows], nearest[rows] = (block @ sources.t()).topk(cap, dim=1, sorted=False)
        target, place = (~(dots <= threshold)).nonzero(as_tuple=True)
        return torch.stack([nearest[target, place], target]), dots[target, place]
    indices, values, done = [], [], 0
    for block in blocks:
        dots = block @ sources.t()
        target, source = (~(dots <= threshold)).nonzero(as_tuple=True)
        indices.append(torch.stack([source, target + done]))
        values.append(dots[target, source])
        done += len(block)
    return torch.cat(indices, dim=1), torch.cat(values)


class _KnownDots(torch.autograd.Function):
    """Gives dot products that were computed before their gradient, which is two sparse products."""

    @staticmethod
    def forward(
        ctx: Any, sources: Tensor, targets: Tensor, edge_index: Tensor, dots: Tensor
    ) -> Tensor:
        ctx.save_for_backward(sources, targets, edge_index)
        return dots

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        sources, targets, edge_index = ctx.saved_tensors
        pairs = without_waiting(edge_index, (len(sources), len(targets)))
        return spmm(targets, grad, pairs.t()), spmm(sources, grad, pairs), None, None

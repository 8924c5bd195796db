"""SimpleSTC's learned text graph."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.ops import Incidence, spmm

_BLOCK = 1 << 22  # similarities held at a time


def cosine_graph(
    x: Tensor, y: Tensor | None = None, threshold: float = 0.6, max_neighbors: int | None = None
) -> tuple[Tensor, Tensor]:
    """Sparse, differentiable edges with the weight ``ReLU(cos(x[i], y[j]) - threshold)``.

    Equation 4 of "Simplified Graph Learning for Inductive Short Text Classification" (Zheng et al.,
    EMNLP 2022). Similarities are computed a block at a time, so memory follows the edges kept. A
    row of zeros has cosine 0 with everything.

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
    sources = F.normalize(x, dim=1)
    targets = sources if y is None else F.normalize(y, dim=1)
    find: Any = _SimilarPairs.apply
    edge_index, cosine = find(sources, targets, threshold, max_neighbors)
    return edge_index, cosine - threshold


class _SimilarPairs(torch.autograd.Function):
    """Dot products above a threshold. Their gradient is two sparse products."""

    @staticmethod
    def forward(
        ctx: Any, sources: Tensor, targets: Tensor, threshold: float, cap: int | None
    ) -> tuple[Tensor, Tensor]:
        indices, values, done = [], [], 0
        for block in targets.split(max(_BLOCK // max(len(sources), 1), 1)):
            dots, nearest = block @ sources.t(), None
            if cap is not None and cap < len(sources):
                dots, nearest = dots.topk(cap, dim=1, sorted=False)
            target, place = (dots > threshold).nonzero(as_tuple=True)
            source = place if nearest is None else nearest[target, place]
            indices.append(torch.stack([source, target + done]))
            values.append(dots[target, place])
            done += len(block)
        edge_index = torch.cat(indices, dim=1)
        ctx.mark_non_differentiable(edge_index)
        ctx.save_for_backward(sources, targets, edge_index)
        return edge_index, torch.cat(values)

    @staticmethod
    def backward(ctx: Any, _: Tensor, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        sources, targets, edge_index = ctx.saved_tensors
        pairs = Incidence(edge_index, (len(sources), len(targets)))
        return spmm(targets, grad, pairs.t()), spmm(sources, grad, pairs), None, None

"""A few scores for each row of a feature matrix, in as few passes over it as possible."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.ops.modes import is_traced, needs_plain_backward


def with_scores(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """``x``, and ``x @ weight.T``.

    On CPU, the scores' gradient is added to that of the returned ``x`` in place. So pass that ``x``
    only to operations that give it a new gradient, such as ``attend`` and linear layers.
    """
    if not x.requires_grad or is_traced() or not x.is_cpu or torch.is_autocast_enabled("cpu"):
        return x, F.linear(x, weight)
    apply: Any = _WithScores.apply
    same, scores = apply(x, weight)
    return same, scores


def head_scores(x: Tensor, *atts: Tensor) -> tuple[Tensor, ...]:
    """``(x * att).sum(-1)`` for ``[N, H, C]`` features and each ``[1, H, C]`` ``att``.

    One product with a block-diagonal matrix is faster than a pass over ``x`` for each.
    """
    heads = x.size(1)
    blocks = torch.eye(heads, dtype=atts[0].dtype, device=x.device).unsqueeze(2)
    matrix = (torch.stack([att.expand(1, *x.shape[1:]) for att in atts]) * blocks).view(
        len(atts) * heads, -1
    )
    return tuple(F.linear(x.flatten(1), matrix).split(heads, dim=1))


class _WithScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(x, weight)
        return x.view_as(x), F.linear(x, weight)

    @staticmethod
    def backward(ctx: Any, grad_x: Tensor, grad_scores: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        if needs_plain_backward(grad_scores):
            return grad_x + grad_scores @ weight, grad_scores.t() @ x
        return grad_x.addmm_(grad_scores, weight), grad_scores.t() @ x

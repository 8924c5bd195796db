"""A few scores for each row of a feature matrix, in as few passes over it as possible."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import Linear

from pyg_stc.ops.torch_internals import has_hooks, needs_plain_backward

_KNOWN = "pyg_stc_scores"  # the attribute of a tensor that holds its scores, by their layer


class ScoreLinear(Linear):  # type: ignore[misc]
    """A linear map to one score for each head, which ``with_scores`` may have applied already."""

    def __init__(self, in_channels: int, heads: int) -> None:
        super().__init__(in_channels, heads, False, "glorot")

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only this exact test)
            if not torch.compiler.is_compiling() and self in getattr(x, _KNOWN, ()):
                known: Tensor = getattr(x, _KNOWN)[self]
                return known
        return F.linear(x, self.weight, self.bias)


def with_scores(x: Tensor, *scorers: Any) -> Tensor:
    """A view of ``x`` that carries the results of all ``scorers``, from one pass over it.

    On CPU, the scores' gradient is added to that of the view in place. So pass the view only to
    operations that give it a new gradient, such as ``attend`` and linear layers.
    """
    if any(type(scorer) is not ScoreLinear or has_hooks(scorer) for scorer in scorers):
        return x
    weights = [scorer.weight for scorer in scorers]
    if x.requires_grad and x.is_cpu and not torch.is_autocast_enabled("cpu"):
        apply: Any = _WithScores.apply
        view, scores = apply(x, torch.cat(weights))
    else:
        view, scores = x.view_as(x), F.linear(x, torch.cat(weights))
    parts = scores.split([len(weight) for weight in weights], dim=1)
    setattr(view, _KNOWN, dict(zip(scorers, parts, strict=True)))
    return view  # type: ignore[no-any-return]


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

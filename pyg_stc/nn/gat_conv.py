"""PyG's ``GATConv`` on the fused kernels."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric import nn as pyg

from pyg_stc.nn.drop_in import DropIn, Features, Output, for_pyg, has_row_per_edge, with_self_loops
from pyg_stc.nn.row_scores import head_scores
from pyg_stc.ops import Incidence
from pyg_stc.ops.scores import additive_scores
from pyg_stc.ops.torch_internals import has_hooks


class GATConv(DropIn, pyg.GATConv):  # type: ignore[misc]
    """``torch_geometric.nn.GATConv``, with its arguments, weights and values.

    From "Graph Attention Networks" (Veličković et al., ICLR 2018). For an edge from s to t:

        logit  = LeakyReLU(att_src . W x[s] + att_dst . W x[t] + att_edge . W_edge edge_attr)
        out[t] = sum over edges into t of softmax(logit) * W x[s]

    ``edge_index`` may also be an ``Incidence``.
    """

    pyg_class = pyg.GATConv
    # propagate_type: (x: OptPairTensor, alpha: Tensor)
    # edge_updater_type: (alpha: OptPairTensor, edge_attr: OptTensor)

    def forward(
        self,
        x: Features,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        size: tuple[int, int] | None = None,
        return_attention_weights: bool | None = None,
    ) -> Output:
        x_src, x_dst = (x, x) if isinstance(x, Tensor) else x
        counts = self._count_nodes(x_src, x_dst, edge_index, size)
        is_usual = x_src.dim() == 2 and (
            self.lin_edge is None or has_row_per_edge(edge_attr, edge_index)
        )
        fuses = self._fuses(edge_index, is_usual and counts is not None, counts or (0, 0))
        if not fuses or counts is None:
            size = size or (counts if isinstance(edge_index, Incidence) else None)
            arguments = (for_pyg(edge_index), edge_attr, size, return_attention_weights)
            result: Output = super().forward(x, *arguments)
            return result
        wants_weights = self._wants_weights(return_attention_weights)
        inc = self._incidence(edge_index, counts, self.add_self_loops)
        edge_attr = None if self.lin_edge is None else edge_attr
        if self.add_self_loops and (wants_weights or edge_attr is not None):
            edge_index, edge_attr = with_self_loops(edge_index, edge_attr, self.fill_value, counts)

        value, source, target = self._project(x_src, x_dst, isinstance(x, Tensor))
        slope = self.negative_slope
        if edge_attr is None and not wants_weights and not self._drops():
            out = self._attend(value, source, inc, target_score=target, negative_slope=slope)
            return self._finish(out, x_dst, edge_index, None, self.att_src)
        edge = None if edge_attr is None else self._edge_scores(edge_attr)
        logit = additive_scores(source, target, edge, inc, slope, self.backend)
        out, weight = self._sum_by_logit(value, logit, inc, wants_weights)
        return self._finish(out, x_dst, edge_index, weight, self.att_src)

    def _count_nodes(
        self, x_src: Tensor, x_dst: Tensor | None, edge_index: Any, size: Any
    ) -> tuple[int, int] | None:
        """The nodes on both sides, or ``None`` if only PyG can make sense of the arguments."""
        targets = None if size is None else size[1]
        if x_dst is not None:
            targets = x_dst.size(0)
        elif size is None and isinstance(edge_index, Incidence):
            targets = edge_index.num_targets
        elif size is None and isinstance(edge_index, EdgeIndex):
            targets = edge_index.num_cols
        counts = (x_src.size(0), x_src.size(0) if targets is None else targets)
        return counts if size is None or tuple(size) == counts else None

    def _project(
        self, x_src: Tensor, x_dst: Tensor | None, is_one_set: bool
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The values, and the scores of the sources and the targets."""
        shape = (-1, self.heads, self.out_channels)
        h_src = (self.lin_src if self.lin is None else self.lin)(x_src).view(shape)
        if x_dst is None:
            return h_src, head_scores(h_src, self.att_src)[0], None
        if is_one_set and self.lin is not None:
            scores = head_scores(h_src, self.att_src, self.att_dst)
        else:
            h_dst = (self.lin_dst if self.lin is None else self.lin)(x_dst).view(shape)
            scores = (*head_scores(h_src, self.att_src), *head_scores(h_dst, self.att_dst))
        return h_src, scores[0], scores[1]

    def _edge_scores(self, edge_attr: Tensor) -> Tensor:
        """As PyG builds it, the score is linear in the features, and needs no projection."""
        edge_attr = edge_attr.unsqueeze(1) if edge_attr.dim() == 1 else edge_attr
        lin = self.lin_edge
        if type(lin) is not pyg.Linear or lin.bias is not None or has_hooks(lin):
            projected = lin(edge_attr).view(-1, self.heads, self.out_channels)
            return head_scores(projected, self.att_edge)[0]
        basis = torch.eye(edge_attr.size(1), dtype=edge_attr.dtype, device=edge_attr.device)
        projected = lin(basis).view(-1, self.heads, self.out_channels)
        scores: Tensor = edge_attr @ (projected * self.att_edge).sum(dim=-1)
        return scores

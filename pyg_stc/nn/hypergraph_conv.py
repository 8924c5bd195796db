"""PyG's ``HypergraphConv`` on the fused kernels."""

from typing import Any

from torch import Tensor
from torch_geometric import nn as pyg

from pyg_stc.nn.drop_in import DropIn, for_pyg
from pyg_stc.nn.row_scores import head_scores
from pyg_stc.nn.weighted_sum import upcast
from pyg_stc.ops import Incidence
from pyg_stc.ops.dtypes import cast
from pyg_stc.ops.incidence import checked_edge_index, layout
from pyg_stc.ops.scores import additive_scores
from pyg_stc.ops.sparse import is_matrix
from pyg_stc.ops.torch_internals import is_exporting


class HypergraphConv(DropIn, pyg.HypergraphConv):  # type: ignore[misc]
    """``torch_geometric.nn.HypergraphConv``, with its arguments, weights and values.

    From "Hypergraph Convolution and Hypergraph Attention" (Bai et al., Pattern Recognition 2021).
    As PyG computes it, with ``H`` the incidence matrix or its attention weights:

        out = D^-1 H B^-1 H^T X W

    ``B`` counts each hyperedge's nodes, and ``D`` sums each node's ``hyperedge_weight``.
    ``hyperedge_index`` may also be an ``Incidence``.
    """

    pyg_class = pyg.HypergraphConv
    # propagate_type: (x: Tensor, norm: Tensor, alpha: Tensor)

    def forward(
        self,
        x: Tensor,
        hyperedge_index: Any,
        hyperedge_weight: Tensor | None = None,
        hyperedge_attr: Tensor | None = None,
        num_edges: int | None = None,
    ) -> Tensor:
        if isinstance(hyperedge_index, Incidence) and num_edges is None:
            num_edges = hyperedge_index.num_targets
        count, rows = 0, [len(x) for x in (hyperedge_weight, hyperedge_attr) if x is not None]
        if num_edges is not None:
            count = int(num_edges)
        elif isinstance(hyperedge_index, Tensor) and not (
            is_matrix(hyperedge_index) or is_exporting()
        ):
            count = num_edges = _count_hyperedges(hyperedge_index)
        is_usual = x.dim() == 2 and not (self.use_attention and hyperedge_attr is None)
        if self._fuses(hyperedge_index, is_usual and all(given >= count for given in rows)):
            inc = self._incidence(hyperedge_index, (x.size(0), count))
            return self._convolve(x, inc, hyperedge_weight, hyperedge_attr)
        arguments = (for_pyg(hyperedge_index), hyperedge_weight, hyperedge_attr)
        out: Tensor = super().forward(x, *arguments, num_edges=num_edges)
        return out

    def _convolve(
        self, x: Tensor, inc: Incidence, hyperedge_weight: Tensor | None, attr: Tensor | None
    ) -> Tensor:
        shape, weight = (-1, self.heads, self.out_channels), None
        h = self.lin(x).view(shape)
        if self.use_attention and attr is not None:
            weight = self._attention(h, self.lin(attr)[: inc.num_targets].view(shape), inc)
        sizes, degrees = (side.ptr.diff() for side in layout(inc))
        if hyperedge_weight is not None:
            weights = hyperedge_weight[: inc.num_targets, None]
            degrees = self._sum(upcast(weights), None, inc.t())
        hyperedges = _divide(self._sum(upcast(h), weight, inc), sizes)
        nodes = _divide(self._sum(hyperedges, weight, inc.t()), degrees)
        out = self._join_heads(cast(nodes, h.dtype), x.dtype)
        return out if self.bias is None else out + self.bias

    def _attention(self, nodes: Tensor, hyperedges: Tensor, inc: Incidence) -> Tensor:
        for_nodes, for_hyperedges = self.att.chunk(2, dim=-1)
        source, target = *head_scores(nodes, for_nodes), *head_scores(hyperedges, for_hyperedges)
        logit = additive_scores(source, target, None, inc, self.negative_slope, self.backend)
        return self._weigh(logit, inc if self.attention_mode == "node" else inc.t())[1]


def _count_hyperedges(hyperedge_index: Tensor) -> int:
    hyperedges = checked_edge_index(hyperedge_index)[1]
    return max(int(hyperedges.max()) + 1, 0) if hyperedges.numel() else 0


def _divide(sums: Tensor, counts: Tensor) -> Tensor:
    """Zeros where the count is zero."""
    counts = counts.to(sums.dtype).view(-1, 1, 1)
    inverse = (counts != 0) / counts.masked_fill(counts == 0, 1)
    return sums * inverse

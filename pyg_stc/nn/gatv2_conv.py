"""PyG's ``GATv2Conv`` on the fused kernels."""

from typing import Any

from torch import Tensor
from torch_geometric import nn as pyg

from pyg_stc.fusion.route import reporting
from pyg_stc.nn.drop_in import DropIn, Features, Output, for_pyg, has_row_per_edge, with_self_loops
from pyg_stc.ops import gatv2_scores


class GATv2Conv(DropIn, pyg.GATv2Conv):  # type: ignore[misc]
    """``torch_geometric.nn.GATv2Conv``, with its arguments, weights and values.

    From "How Attentive are Graph Attention Networks?" (Brody et al., ICLR 2022). For an edge from
    s to t:

        logit  = att . LeakyReLU(W_l x[s] + W_r x[t] + W_edge edge_attr)
        out[t] = sum over edges into t of softmax(logit) * W_l x[s]

    ``edge_index`` may also be an ``Incidence``.
    """

    pyg_class = pyg.GATv2Conv
    # propagate_type: (x: PairTensor, alpha: Tensor)
    # edge_updater_type: (x: PairTensor, edge_attr: OptTensor)

    def forward(
        self,
        x: Features,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Output:
        x_l, x_r = (x, x) if isinstance(x, Tensor) else x
        is_usual = x_l.dim() == 2 and (edge_attr is None or self.lin_edge is not None)
        is_usual = is_usual and has_row_per_edge(edge_attr, edge_index) and x_r is not None
        counts = (x_l.size(0), 0 if x_r is None else x_r.size(0))
        if not self._fuses(edge_index, is_usual, counts):
            arguments = (for_pyg(edge_index), edge_attr, return_attention_weights)
            result: Output = super().forward(x, *arguments)
            return result
        wants_weights = self._wants_weights(return_attention_weights)
        shape = (-1, self.heads, self.out_channels)
        inc = self._incidence(edge_index, counts, self.add_self_loops)
        if self.add_self_loops and (wants_weights or edge_attr is not None):
            edge_index, edge_attr = with_self_loops(edge_index, edge_attr, self.fill_value, counts)

        source = self.lin_l(x_l).view(shape)
        is_shared = self.share_weights and isinstance(x, Tensor)
        target = source if is_shared else self.lin_r(x_r).view(shape)
        edge = None
        if edge_attr is not None:
            edge = self.lin_edge(edge_attr[:, None] if edge_attr.dim() == 1 else edge_attr)
            edge = edge.view(shape)
        att, slope, backend = self.att.expand(1, *shape[1:])[0], self.negative_slope, self.backend
        with reporting(self):
            logit = gatv2_scores(
                source, target, att, inc, edge=edge, negative_slope=slope, backend=backend
            )
        out, weight = self._sum_by_logit(source, logit, inc, wants_weights)
        return self._finish(out, x_r, edge_index, weight, att)

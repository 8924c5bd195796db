"""PyG's ``TransformerConv`` on the fused kernels."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn as pyg

from pyg_stc.fusion.route import reporting
from pyg_stc.nn.drop_in import DropIn, Features, Output, for_pyg, has_row_per_edge
from pyg_stc.ops import dot_scores
from pyg_stc.ops.incidence import layout, of_entries


class TransformerConv(DropIn, pyg.TransformerConv):  # type: ignore[misc]
    """``torch_geometric.nn.TransformerConv``, with its arguments, weights and values.

    From "Masked Label Prediction: Unified Message Passing Model for Semi-Supervised
    Classification" (Shi et al., IJCAI 2021). For an edge from s to t:

        e      = W_edge edge_attr
        logit  = W_query x[t] . (W_key x[s] + e) / sqrt(out_channels)
        out[t] = W_skip x[t] + sum over edges into t of softmax(logit) * (W_value x[s] + e)

    ``edge_index`` may also be an ``Incidence``.
    """

    pyg_class = pyg.TransformerConv
    # propagate_type: (query: Tensor, key: Tensor, value: Tensor, edge_attr: OptTensor)

    def forward(
        self,
        x: Features,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Output:
        x_source, x_target = (x, x) if isinstance(x, Tensor) else x
        is_usual = x_source.dim() == 2 and (edge_attr is None) == (self.lin_edge is None)
        is_usual = is_usual and has_row_per_edge(edge_attr, edge_index)
        counts = (x_source.size(0), 0 if x_target is None else x_target.size(0))
        fuses = self._fuses(edge_index, is_usual and x_target is not None, counts)
        if not fuses or x_target is None:
            arguments = (for_pyg(edge_index), edge_attr, return_attention_weights)
            result: Output = super().forward(x, *arguments)
            return result
        inc = self._incidence(edge_index, counts)
        shape, backend = (-1, self.heads, self.out_channels), self.backend
        query = self.lin_query(x_target).view(shape)
        key = self.lin_key(x_source).view(shape)
        value = self.lin_value(x_source).view(shape)
        edge = None if edge_attr is None else self.lin_edge(edge_attr).view(shape)
        scale = self.out_channels**-0.5
        with reporting(self):
            logit = dot_scores(query, key, inc, edge=edge, scale=scale, backend=backend)

        wants_weights = return_attention_weights is not None  # as in PyG, False asks for them too
        if edge is None and not wants_weights and not self._drops():
            out = self._attend(value, None, inc, edge_score=logit)
        else:
            weight, kept = self._weigh(logit, inc)
            out = self._sum(value, kept, inc)
            if edge is not None:
                out = out + self._sum(edge, kept, of_entries(layout(inc)[0]))

        # CUDA's autocast runs PyG's softmax in float32.
        dtype = logit.dtype if out.is_cuda and torch.is_autocast_enabled("cuda") else out.dtype
        out = self._add_root(self._join_heads(out, dtype), x_target)
        return (out, (for_pyg(edge_index), weight.to(dtype))) if wants_weights else out

    def _add_root(self, out: Tensor, x_target: Tensor) -> Tensor:
        if not self.root_weight:
            return out
        root: Tensor = self.lin_skip(x_target)
        if self.lin_beta is None:
            return out + root
        gate: Tensor = self.lin_beta(torch.cat([out, root, out - root], dim=-1)).sigmoid()
        return gate * root + (1 - gate) * out

"""What all layers on a whole hypergraph share: the kinds of graph they take, and self-loops."""

import torch
from torch import Tensor
from torch_geometric.nn.inits import reset

from pyg_stc.nn.explainers import ExplainedOnHypergraph
from pyg_stc.nn.hypergraph_inputs import check_arguments, plain_entries
from pyg_stc.nn.weighted_sum import Entries, refuse_pair
from pyg_stc.ops.incidence import with_singleton_entries


class HypergraphLayer(ExplainedOnHypergraph):
    """A layer that passes messages from the nodes to their hyperedges, and then back."""

    def __init__(
        self, in_channels: int, out_channels: int, aggr: str, add_self_loops: bool
    ) -> None:
        super().__init__(aggr=aggr, node_dim=0)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.add_self_loops = add_self_loops

    def reset_parameters(self) -> None:
        for part in self.children():
            reset(part)

    def prepare(
        self, x: Tensor, hyperedge_index: Entries, num_hyperedges: int | None
    ) -> tuple[Tensor, int]:
        """The entries as a plain tensor, and the number of hyperedges. Self-loops come last."""
        if not torch.jit.is_scripting():
            self._check(x, hyperedge_index, num_hyperedges, False)
            hyperedge_index, num_hyperedges = plain_entries(hyperedge_index, len(x), num_hyperedges)
        assert isinstance(hyperedge_index, Tensor)
        if num_hyperedges is None:
            num_hyperedges = int(hyperedge_index[1].max()) + 1 if hyperedge_index.numel() > 0 else 0
        if not self.add_self_loops:
            return hyperedge_index, num_hyperedges
        looped = with_singleton_entries(hyperedge_index, x.size(0), num_hyperedges)
        return looped, num_hyperedges + x.size(0)

    @torch.jit.unused
    def _check(self, x: Tensor, entries: Entries, count: int | None, takes_weights: bool) -> None:
        refuse_pair(x, type(self).__name__, "NodeAttention and HyperedgeAttention")
        check_arguments(x, entries, count, takes_weights)
        self._meet_explainer()

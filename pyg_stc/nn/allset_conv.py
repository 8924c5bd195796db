"""The layer of AllSetTransformer."""

from typing import Optional

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import Linear
from torch_geometric.nn.inits import glorot, reset
from torch_geometric.typing import OptTensor
from torch_geometric.utils import softmax

from pyg_stc.nn.hypergraph_layer import HypergraphLayer
from pyg_stc.nn.weighted_sum import Entries
from pyg_stc.ops import dense


class SetEncoder(nn.Module):
    """The weights of one hop: all that comes before and after the attention over a set."""

    def __init__(self, in_channels: int, heads: int, channels: int) -> None:
        super().__init__()
        self.heads, self.channels, width = heads, channels, heads * channels
        self.key = Linear(in_channels, width, weight_initializer="glorot")
        self.value = Linear(in_channels, width, weight_initializer="glorot")
        self.query = nn.Parameter(torch.empty(heads, channels))
        self.mlp = nn.Sequential(Linear(width, width), nn.ReLU(), Linear(width, width), nn.ReLU())
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        glorot(self.query)
        for part in self.children():
            reset(part)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each member's score and value, for each head."""
        key = self.key(x).view(-1, self.heads, self.channels)
        value = self.value(x).view(-1, self.heads, self.channels)
        return F.leaky_relu((key * self.query).sum(dim=-1), 0.2), value

    def finish(self, attended: Tensor) -> Tensor:
        y = self.first_norm((self.query + attended).flatten(1))
        out: Tensor = self.second_norm(y + self.mlp(y))
        return out


class AllSetConv(HypergraphLayer):
    """An AllSetTransformer layer: a learned query attends over each set, in both directions.

    From "You are AllSet: A Multiset Function Framework for Hypergraph Neural Networks" (Chien et
    al., ICLR 2022), with the scores of its authors' code. Each hop has its own weights, and maps
    a set of rows ``s`` to one row:

        a      = softmax over the set of LeakyReLU(query . K s), for each head
        y      = LayerNorm(query + sum of a * V s)
        hop(S) = LayerNorm(y + MLP(y))

        h_e    = ReLU(hop({x_i : i in e}))
        out_i  = hop({h_e : e contains i})

    The output has no activation. ``accelerate`` puts the layer on the fused kernels.

    Args:
        in_channels: Width of the node features. ``-1`` infers it.
        out_channels: Width of each head's output.
        heads: Number of attention heads.
        hyperedge_dropout: Dropout on the hyperedge features between the hops.
        add_self_loops: Give each node a hyperedge of its own. Without that, all nodes in no
            hyperedge get the same output, which comes from the query alone.

    Shapes:
        ``x`` is ``[N, in_channels]``, ``hyperedge_index`` is ``[2, E]``, and the output is
        ``[N, heads * out_channels]``.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        *,
        hyperedge_dropout: float = 0.0,
        add_self_loops: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, "sum", add_self_loops)
        self.heads, self.hyperedge_dropout = heads, float(hyperedge_dropout)
        self.to_hyperedges = SetEncoder(in_channels, heads, out_channels)
        self.to_nodes = SetEncoder(heads * out_channels, heads, out_channels)

    def forward(
        self, x: Tensor, hyperedge_index: Entries, num_hyperedges: int | None = None
    ) -> Tensor:
        """Update the nodes. The arguments are the first three of ``HyperGATConv.forward``."""
        index, count = self.prepare(x, hyperedge_index, num_hyperedges)
        score, value = self.to_hyperedges(x)
        h = self.to_hyperedges.finish(self._attend(score, value, index, count)).relu()
        score, value = self.to_nodes(dense.dropout(h, self.hyperedge_dropout, self.training))
        return self.to_nodes.finish(self._attend(score, value, index.flip(0), x.size(0)))

    def _attend(self, score: Tensor, value: Tensor, index: Tensor, num_sets: int) -> Tensor:
        size = (value.size(0), num_sets)
        # edge_updater_type: (score: Tensor)
        alpha = self.edge_updater(index, score=score, size=size)
        # propagate_type: (value: Tensor, alpha: Tensor)
        out: Tensor = self.propagate(index, value=value, alpha=alpha, size=size)
        return out

    def edge_update(
        self,
        score_j: Tensor,
        index: Tensor,
        ptr: OptTensor,
        size_i: Optional[int],  # noqa: UP045 (PyG's inspector cannot read `|`)
    ) -> Tensor:
        alpha: Tensor = softmax(score_j, index, ptr, size_i)
        return alpha

    def message(self, value_j: Tensor, alpha: Tensor) -> Tensor:
        return alpha.unsqueeze(-1) * value_j

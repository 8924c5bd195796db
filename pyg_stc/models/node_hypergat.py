"""HyperGAT's two attentions for the nodes of one hypergraph."""

from torch import Tensor, nn
from torch_geometric.nn import Linear

from pyg_stc.fusion.state import HasBackend
from pyg_stc.nn import HyperGATConv
from pyg_stc.nn.hypergraph_inputs import check_arguments, check_weights
from pyg_stc.ops import Incidence, dense, spmm
from pyg_stc.ops.sparse import is_matrix
from pyg_stc.ops.stored_incidence import incidence_of


class NodeHyperGAT(HasBackend, nn.Module):
    """Gives each node an output from its own features, and then smooths it over the hypergraph.

        z[0]     = W2 ReLU(W1 x + b1) + b2
        z[k + 1] = (1 - alpha) * HyperGATConv(z[k]) + alpha * z[0]

    The rounds share one layer, which has self-loops and learns only its attention. That starts as a
    plain mean. Mixing ``z[0]`` back in follows APPNP (Gasteiger et al., ICLR 2019).

    Args:
        in_channels: Width of the node features.
        hidden_channels: Width of the hidden layer.
        out_channels: Width of the output, such as the number of classes.
        num_layers: Rounds of both attentions. Give ``HypergraphLoader`` a hop for each.
        alpha: The share of a node's first output that each round restores.
        self_loop_weight: How many hyperedges a node's self-loop counts for.
        dropout: Dropout on the hidden layer.
        input_dropout: Dropout on the features. The default suits bags of words. Lower it for a few
            dense features.
        backend: See ``pyg_stc.ops.attend``.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        *,
        num_layers: int = 4,
        alpha: float = 0.15,
        self_loop_weight: float = 2.0,
        dropout: float = 0.5,
        input_dropout: float = 0.75,
        backend: str | None = None,
    ) -> None:
        super().__init__()
        if in_channels < 1 or num_layers < 0 or not 0 <= alpha <= 1 or not self_loop_weight > 0:
            raise ValueError(
                f"{in_channels=}, {num_layers=}, {alpha=} and {self_loop_weight=} are not all "
                "usable. Give the features' width, 0 or more layers, an alpha from 0 to 1, and a "
                "weight above 0."
            )
        self.num_layers, self.alpha, self.self_loop_weight = num_layers, alpha, self_loop_weight
        self.dropout, self.input_dropout, self.backend = dropout, input_dropout, backend
        self.lin_in = Linear(in_channels, hidden_channels, True, "glorot", "zeros")
        self.lin_out = Linear(hidden_channels, out_channels)
        self.conv = HyperGATConv(
            out_channels,
            out_channels,
            scoring="gat",
            act=None,
            backend=backend,
            project_nodes=False,
            project_hyperedges=False,
            add_self_loops=True,
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.lin_in.reset_parameters()
        self.lin_out.reset_parameters()
        for parameter in self.conv.parameters():
            nn.init.zeros_(parameter)

    def forward(
        self,
        x: Tensor,
        hyperedge_index: Tensor | Incidence,
        *,
        num_hyperedges: int | None = None,
        hyperedge_weight: Tensor | None = None,
    ) -> Tensor:
        """``[num_nodes, out_channels]``, such as logits.

        Args:
            x: ``[num_nodes, in_channels]`` features, dense or as a torch sparse tensor.
            hyperedge_index: ``[2, E]``, an ``Incidence``, or a sparse matrix with a row per
                hyperedge.
            num_hyperedges: Passing it saves reading the largest index.
            hyperedge_weight: As in ``HyperGATConv``.
        """
        check_arguments(x, hyperedge_index, num_hyperedges)
        if x.size(1) != self.lin_in.in_channels:
            raise ValueError(
                f"x has {x.size(1)} features, but the model was built for "
                f"{self.lin_in.in_channels}. Build it with in_channels={x.size(1)}."
            )
        hidden = dense.dropout(self._project(x).relu(), self.dropout, self.training)
        first: Tensor = self.lin_out(hidden)
        if hyperedge_weight is None:
            hop = self.conv.node_attention
            count = num_hyperedges or hop.count_targets(hyperedge_index, None, None)
            hyperedge_weight = first.new_ones(count)
        else:
            check_weights(hyperedge_weight, num_hyperedges or len(hyperedge_weight))
        out, weight = first, hyperedge_weight / self.self_loop_weight
        for _ in range(self.num_layers):
            smoothed = self.conv(out, hyperedge_index, num_hyperedges, hyperedge_weight=weight)
            out = smoothed.lerp(first, self.alpha)
        return out

    def _project(self, x: Tensor) -> Tensor:
        """On sparse features, dropout and the product cost only what is stored."""
        if not is_matrix(x):
            out: Tensor = self.lin_in(dense.dropout(x, self.input_dropout, self.training))
            return out
        x, lin = x.to_sparse_coo().coalesce(), self.lin_in
        features_of_nodes = incidence_of(x.indices(), (x.size(0), x.size(1))).t()
        values = dense.dropout(x.values().to(lin.weight.dtype), self.input_dropout, self.training)
        bias: Tensor = lin.bias
        return spmm(lin.weight.t(), values, features_of_nodes, backend=self.backend) + bias

"""The layer of UniGCNII."""

import math

import torch
from torch import Tensor
from torch_geometric.nn import Linear
from torch_geometric.utils import degree, scatter

from pyg_stc.nn.hypergraph_layer import HypergraphLayer
from pyg_stc.nn.initial_residual import check_alpha, input_map, mix_initial
from pyg_stc.nn.weighted_sum import Entries, upcast
from pyg_stc.ops.checks import check_operands


class UniGCNIIConv(HypergraphLayer):
    """A UniGCNII layer: GCNII's initial residual and identity mapping, on a hypergraph.

    From "UniGNN: a Unified Framework for Graph and Hypergraph Neural Networks" (Huang and Yang,
    IJCAI 2021). With ``d_i`` the number of a node's hyperedges, and ``d_e`` its mean over the
    nodes of a hyperedge:

        h_e   = mean over the nodes i of e of x_i
        m_i   = sum over the hyperedges e of i of h_e / sqrt(d_i * d_e)
        z_i   = (1 - alpha) * m_i + alpha * x_0_i
        out_i = (1 - beta) * z_i + beta * W z_i,  where beta = log(theta / layer + 1)

    The output has no activation. ``accelerate`` puts the layer on the fused kernels.

    Args:
        in_channels: Width of the node features. If it is not ``out_channels``, a linear map of
            ``x`` comes first. ``-1`` infers it.
        out_channels: Width of the output.
        alpha: The share of ``x_0`` in ``z``.
        theta: The strength of ``W``, as in PyG's ``GCN2Conv``.
        layer: The layer's place in its model, from 1. Later layers stay nearer to the identity.
        add_self_loops: Give each node a hyperedge of its own. Without that, ``m_i`` is zero for a
            node in no hyperedge.

    Shapes:
        ``x`` is ``[N, in_channels]``, ``hyperedge_index`` is ``[2, E]`` and ``node_degree`` is
        ``[N]``. ``x_0`` and the output are ``[N, out_channels]``.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        alpha: float = 0.1,
        theta: float = 0.5,
        layer: int = 1,
        add_self_loops: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, "mean", add_self_loops)
        if layer < 1 or not theta >= 0:
            raise ValueError(
                f"{theta=} and {layer=} give W no usable share. Count layers from 1, and pass a "
                "theta of 0 or more."
            )
        self.alpha, self.beta = check_alpha(alpha), math.log(theta / layer + 1)
        self.lin_in = input_map(in_channels, out_channels)
        self.lin = Linear(out_channels, out_channels, bias=False)

    def forward(
        self,
        x: Tensor,
        hyperedge_index: Entries,
        num_hyperedges: int | None = None,
        x_0: Tensor | None = None,
        node_degree: Tensor | None = None,
    ) -> Tensor:
        """Update the nodes. The first three arguments are those of ``HyperGATConv.forward``.

        ``x_0`` holds the nodes' features from before the first layer, and defaults to ``x``. On a
        part from ``HypergraphLoader``, pass its ``node_degree``, which counts each node's
        hyperedges in the whole graph.
        """
        index, count = self.prepare(x, hyperedge_index, num_hyperedges)
        x = self.lin_in(x)
        d_i = self._degrees(upcast(x), index, node_degree)
        d_e = scatter(d_i[index[0]], index[1], 0, count, "mean").clamp(min=1)
        # propagate_type: (x: Tensor)
        h = self.propagate(index, x=upcast(x), size=(x.size(0), count)) * d_e.rsqrt()
        # A sum over sqrt(d_i) is a mean times sqrt(d_i), which keeps its scale on a sampled part.
        m = self.propagate(index.flip(0), x=h, size=(count, x.size(0))) * d_i.sqrt()
        z = mix_initial(m.to(x.dtype), x if x_0 is None else x_0, self.alpha)
        out: Tensor = (1 - self.beta) * z + self.beta * self.lin(z)
        return out

    def _degrees(self, x: Tensor, index: Tensor, given: Tensor | None) -> Tensor:
        """``[N, 1]``, counting the self-loops."""
        if given is None:
            counted: Tensor = degree(index[0], x.size(0), x.dtype)
            return counted.unsqueeze(1)
        given = given.to(x.dtype)
        if not torch.jit.is_scripting():
            check_operands([("node_degree", given, "node", len(x), ())], x.device)
        return (given + int(self.add_self_loops)).unsqueeze(1)

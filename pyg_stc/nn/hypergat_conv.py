"""HyperGAT's two-hop layer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import Linear
from torch_geometric.nn.inits import zeros
from torch_geometric.nn.resolver import activation_resolver

from pyg_stc.nn.hyperedge_attention import HyperedgeAttention
from pyg_stc.nn.hypergraph_inputs import pad_rows
from pyg_stc.nn.node_attention import NodeAttention
from pyg_stc.nn.two_hops import TwoHops
from pyg_stc.nn.weighted_sum import Entries
from pyg_stc.ops import dense


class HyperGATConv(TwoHops):
    """A HyperGAT layer: nodes to hyperedges, then hyperedges to nodes, each with attention.

    Equations 4 to 7 of "Be More with Less: Hypergraph Attention Networks for Inductive Text
    Classification" (Ding et al., EMNLP 2020):

        f   = act(NodeAttention(x) + W hyperedge_attr)
        out = HyperedgeAttention(f, x) + W_res x + bias

    As in PyG, the output has no activation. The hops, ``node_attention`` and
    ``hyperedge_attention``, pass the messages, so ``fuse`` and PyG's hooks apply to both.

    Args:
        in_channels: Width of the node features. ``-1`` infers it.
        out_channels: Width of each head's output.
        heads: Number of attention heads.
        concat: Concatenate the heads of the output, or else average them.
        scoring: ``"paper"`` or ``"gat"``; see ``NodeAttention``.
        act: The activation between the hops, or ``None``.
        dropout: Dropout on the normalised attention weights of both hops.
        hyperedge_dim: Width of ``hyperedge_attr``, if there is one. ``-1`` infers it.
        backend: See ``pyg_stc.ops.attend``.
        project_nodes: Whether the first hop has its ``W1``.
        project_hyperedges: Whether the second hop has its ``W2``.
        negative_slope: Slope of the LeakyReLU in the scores.
        logit_dropout: Dropout on the logits of both hops.
        hyperedge_dropout: Dropout on the hyperedge features between the hops.
        bias: Add a learned bias to the output.
        residual: Add a linear map of each node's own features to its output.
        add_self_loops: Give each node a hyperedge of its own.
        loop_isolated_nodes: Let a node in no hyperedge attend to itself, as if it alone had a
            self-loop. With ``False`` it gets zeros from the hops, as in the paper.

    Shapes:
        ``x`` is ``[N, in_channels]``, ``hyperedge_index`` is ``[2, E]``, ``hyperedge_attr`` is
        ``[M, hyperedge_dim]`` and the output is ``[N, heads * out_channels]``.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        scoring: str = "paper",
        act: str | Callable[[Tensor], Tensor] | None = "relu",
        dropout: float = 0.0,
        hyperedge_dim: int | None = None,
        backend: str | None = None,
        *,
        project_nodes: bool = True,
        project_hyperedges: bool = True,
        negative_slope: float = 0.2,
        logit_dropout: float = 0.0,
        hyperedge_dropout: float = 0.0,
        bias: bool = False,
        residual: bool = False,
        add_self_loops: bool = False,
        loop_isolated_nodes: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, "sum", add_self_loops)
        self.heads, self.hyperedge_dropout = heads, float(hyperedge_dropout)
        self.loop_isolated_nodes, width = loop_isolated_nodes, heads * out_channels
        shared: dict[str, Any] = {
            "heads": heads, "scoring": scoring, "dropout": dropout, "backend": backend,
            "negative_slope": negative_slope, "logit_dropout": logit_dropout,
        }  # fmt: skip
        self.node_attention = NodeAttention(
            in_channels, out_channels, project=project_nodes, **shared
        )
        self.hyperedge_attention = HyperedgeAttention(
            (width, in_channels), out_channels, concat=concat, project=project_hyperedges, **shared
        )
        self.act = torch.nn.Identity() if act is None else activation_resolver(act)
        self.lin_hyperedge = (
            None if hyperedge_dim is None else Linear(hyperedge_dim, width, False, "glorot")
        )
        out_width = width if concat else out_channels
        self.res = Linear(in_channels, out_width, False, "glorot") if residual else None
        self.bias = torch.nn.Parameter(torch.zeros(out_width)) if bias else None
        self.fuse = True

    def reset_parameters(self) -> None:
        super().reset_parameters()
        zeros(self.bias)

    def forward(
        self,
        x: Tensor,
        hyperedge_index: Entries,
        num_hyperedges: int | None = None,
        hyperedge_attr: Tensor | None = None,
        prior: Tensor | None = None,
        hyperedge_weight: Tensor | None = None,
    ) -> Tensor:
        """Update the nodes.

        Args:
            x: The node features.
            hyperedge_index: Nodes in row 0 and hyperedges in row 1, an ``Incidence``, or a sparse
                matrix with a row per hyperedge, whose values are ignored.
            num_hyperedges: Passing it saves reading the largest index.
            hyperedge_attr: Hyperedge features, for a layer built with ``hyperedge_dim``.
            prior: ``[E]`` numbers added to the logits of the first hop.
            hyperedge_weight: ``[M]`` factors on the attention that nodes give to each hyperedge,
                before it is normalised. A weight of 2 counts a hyperedge twice, and 0 removes it.
                Self-loops have the weight 1.
        """
        return self.forward_with_hyperedges(
            x, hyperedge_index, num_hyperedges, hyperedge_attr, prior, hyperedge_weight
        )[0]

    def forward_with_hyperedges(
        self,
        x: Tensor,
        hyperedge_index: Entries,
        num_hyperedges: int | None = None,
        hyperedge_attr: Tensor | None = None,
        prior: Tensor | None = None,
        hyperedge_weight: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The output of ``forward``, and the ``[M, heads * out_channels]`` hyperedge features.

        It takes the arguments of ``forward``.
        """
        graph = self._hypergraph(
            x, hyperedge_index, num_hyperedges, hyperedge_attr, prior, hyperedge_weight
        )
        h = self._scored_once(x)
        # Equations 4 and 5, and then 6 and 7.
        f = self.node_attention((h, None), graph.to_hyperedges, graph.size, graph.prior)
        f = self._activate(f, hyperedge_attr)
        out = self.hyperedge_attention((f, h), graph.to_nodes, None, graph.log_weight)

        if self.loop_isolated_nodes and not self.add_self_loops:
            out = self._with_isolated_nodes(out, x, graph, hyperedge_weight)
        if self.res is not None:
            out = out + self.res(x)
        if self.bias is not None:
            out = out + self.bias
        return out, f[: graph.num_hyperedges]

    def attention(
        self,
        x: Tensor,
        hyperedge_index: Entries,
        num_hyperedges: int | None = None,
        hyperedge_attr: Tensor | None = None,
        prior: Tensor | None = None,
        hyperedge_weight: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """``(alpha, beta)``, each ``[E, heads]`` in the order of ``hyperedge_index``.

        ``alpha`` sums to 1 over a hyperedge's nodes, and ``beta`` over a node's hyperedges. With
        ``add_self_loops``, a row for each node's loop follows.

        It takes the arguments of ``forward``.
        """
        graph = self._hypergraph(
            x, hyperedge_index, num_hyperedges, hyperedge_attr, prior, hyperedge_weight
        )
        f, alpha = self.node_attention.forward_with_attention(
            (x, None), graph.to_hyperedges, graph.size, graph.prior
        )
        _, beta = self.hyperedge_attention.forward_with_attention(
            (self._activate(f, hyperedge_attr), x), graph.to_nodes, None, graph.log_weight
        )
        return alpha, beta

    def _activate(self, f: Tensor, hyperedge_attr: Tensor | None) -> Tensor:
        if hyperedge_attr is not None:
            if self.lin_hyperedge is None:
                raise ValueError(
                    "hyperedge_attr was given, but the layer has no weights for it. Build the "
                    f"layer with hyperedge_dim={hyperedge_attr.size(-1)}."
                )
            else:  # noqa: RET506 (TorchScript drops this branch for a layer without the weights)
                given = self.lin_hyperedge(hyperedge_attr)  # which self-loops lack
                f = f + pad_rows(given, f.size(0) - given.size(0))
        return dense.dropout(self.act(f), self.hyperedge_dropout, self.training)

    def _alone(self, h: Tensor) -> Tensor:
        """Both hops for nodes that each have a hyperedge to themselves."""
        f = self._activate(self.node_attention.attend_to_self(h), None)
        return self.hyperedge_attention.attend_to_self(f)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.in_channels}, {self.out_channels}, heads={self.heads}, "
            f"scoring={self.node_attention.scoring!r})"
        )

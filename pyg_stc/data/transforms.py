"""Transforms of a ``Hypergraph``, in place of PyG's that know only ordinary edges."""

import torch
from torch_geometric.transforms import BaseTransform

from pyg_stc.data.hypergraph import Hypergraph
from pyg_stc.ops.incidence import with_singleton_entries

_SELF_LOOP = "self-loop"


class AddSelfLoops(BaseTransform):  # type: ignore[misc]
    """Gives each node a hyperedge of its own, numbered after the others.

    The new hyperedges are of the kind ``"self-loop"``, if the graph names its kinds. They get a
    ``hyperedge_weight`` of 1, and zeros for any other attribute.
    """

    def forward(self, data: Hypergraph) -> Hypergraph:
        _check(data, self)
        nodes, hyperedges = data.num_nodes, data.num_hyperedges
        fills = {"hyperedge_weight": 1}
        if kinds := data.get("hyperedge_kinds"):
            data.hyperedge_kinds = tuple(dict.fromkeys([*kinds, _SELF_LOOP]))
            fills["hyperedge_type"] = data.hyperedge_kinds.index(_SELF_LOOP)
        for key in data.hyperedge_attrs():
            added = data[key].new_full((nodes, *data[key].shape[1:]), fills.get(key, 0))
            data[key] = torch.cat([data[key], added])
        data.hyperedge_index = with_singleton_entries(data.hyperedge_index, nodes, hyperedges)
        return data


class RemoveIsolatedNodes(BaseTransform):  # type: ignore[misc]
    """Removes the nodes that are in no hyperedge and no ordinary edge, and empty hyperedges."""

    def forward(self, data: Hypergraph) -> Hypergraph:
        _check(data, self)
        edges = data.get("edge_index", data.hyperedge_index[:, :0])
        return data.subgraph(torch.cat([data.hyperedge_index[0], edges.flatten()]).unique())


def _check(data: object, transform: BaseTransform) -> None:
    if not isinstance(data, Hypergraph):
        raise TypeError(
            f"{transform} from pyg_stc.data takes a Hypergraph, not a {type(data).__name__}. For "
            "other graphs, use the one in torch_geometric.transforms."
        )
    if "ptr" in data:
        raise ValueError(f"{transform} was given a batch. Apply it to each graph before batching.")

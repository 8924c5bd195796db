"""Between a ``Hypergraph`` and PyG's other containers."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.hypergraph_data import HyperGraphData

from pyg_stc._utils.links import Links
from pyg_stc._utils.tables import read_columns
from pyg_stc.data.attributes import STRUCTURE, items_of, level_of


class CountedHyperGraphData(HyperGraphData):  # type: ignore[misc]
    """PyG's class counts from the indices, and so misses trailing nodes and empty hyperedges."""

    @property
    def num_nodes(self) -> Any:
        return self._store.num_nodes

    @num_nodes.setter
    def num_nodes(self, num_nodes: int | None) -> None:
        self._store.num_nodes = num_nodes

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "edge_index" and "edge_type" in self:
            return value.new_tensor([[self.num_nodes], [len(self.edge_type)]])
        return super().__inc__(key, value, *args, **kwargs)


def to_hypergraph_data(attributes: dict[str, Any]) -> HyperGraphData:
    """``HyperGraphData`` calls a hyperedge an edge."""
    if taken := [key for key in attributes if key.startswith("edge_")]:
        raise ValueError(
            f"The graph has {taken}, which HyperGraphData would take for those of the hyperedges. "
            f"Rename or remove them, as with del graph.{taken[0]}, or use to_hetero."
        )
    data = CountedHyperGraphData()
    for key, value in attributes.items():
        is_renamed = key.startswith("hyperedge_") and key != "hyperedge_kinds"
        data[key.removeprefix("hyper") if is_renamed else key] = value
    return data


def from_pyg_names(data: HyperGraphData) -> dict[str, Any]:
    if not isinstance(data, HyperGraphData):
        raise TypeError(
            f"data is a {type(data).__name__}, not a HyperGraphData, so its edge_index need not "
            "hold hyperedges. If it does, pass it to Hypergraph as hyperedge_index."
        )
    attributes = dict(data.items())
    renamed = {key: f"hyper{key}" for key in attributes if key.startswith("edge_")}
    for old, new in renamed.items():
        if new in attributes:
            raise ValueError(f"data has both {old} and {new}, which become one. Remove either.")
    return {renamed.get(key, key): value for key, value in attributes.items()}


def to_hetero(graph: Data, kinds: Sequence[str]) -> HeteroData:
    if len({"node", *kinds}) <= len(kinds):
        raise ValueError(
            f"The hyperedge kinds {kinds} become node types beside 'node', so two would be "
            "merged. Give each kind a name of its own."
        )
    out = HeteroData()
    levels = {key: level_of(graph, key) for key, _ in graph.items() if key not in STRUCTURE}
    del levels["hyperedge_type"]
    out["node"].num_nodes = graph.num_nodes
    for key, level in levels.items():
        if level is None:
            out[key] = copy.copy(graph[key])
        elif level in ("node", "edge"):
            out["node" if level == "node" else ("node", "to", "node")][key] = graph[key]

    node, hyperedge = graph.hyperedge_index
    for type_id, kind in enumerate(kinds):
        member = graph.hyperedge_type == type_id
        hyperedges, entries = member.nonzero().flatten(), member[hyperedge].nonzero().flatten()
        store, up, down = out[kind], out["node", "in", kind], out[kind, "contains", "node"]
        store.num_nodes = len(hyperedges)
        if isinstance(graph.x, torch.Tensor) and graph.x.is_floating_point():
            store.x = graph.x.new_zeros(len(hyperedges), *graph.x.shape[1:])
        for key, level in levels.items():
            if level == "hyperedge":
                store["x" if key == "hyperedge_attr" else key] = items_of(graph, key, hyperedges)
            elif level == "entry":
                up[key] = down[key] = items_of(graph, key, entries)
        up.edge_index = torch.stack([node[entries], (member.cumsum(0) - 1)[hyperedge[entries]]])
        down.edge_index = up.edge_index.flip(0)
    return out


def from_links(table: Any, links: Links) -> dict[str, Any]:
    """The arguments of the ``Hypergraph`` of a table's rows. Its hyperedges come kind by kind."""
    if not links:
        raise ValueError("links is empty. Name a column whose values link the rows.")
    rows = list(links.of_columns(read_columns(table, links.needed, "The table")))
    numbers: dict[tuple[int, str], int] = {}
    entries = [
        (node, numbers.setdefault((kind, value), len(numbers)))
        for kind in range(len(links))
        for node, row in enumerate(rows)
        for value in row[kind]
    ]
    return {
        "hyperedge_index": torch.tensor(entries, dtype=torch.long).reshape(-1, 2).t().contiguous(),
        "num_nodes": len(rows),
        "hyperedge_type": torch.tensor([kind for kind, _ in numbers], dtype=torch.long),
        "hyperedge_kinds": links.names,
        "hyperedge_value": [value for _, value in numbers],
    }

"""A hypergraph that PyG's ``DataLoader`` can batch."""

import copy
import operator
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.hypergraph_data import HyperGraphData

from pyg_stc._utils.links import Links, LinkSpec
from pyg_stc.data.attributes import STRUCTURE, Level, items_of, keys_at, level_of
from pyg_stc.data.conversions import from_links, from_pyg_names, to_hetero, to_hypergraph_data
from pyg_stc.data.hif.reading import read_hif
from pyg_stc.data.hif.writing import write_hif
from pyg_stc.data.store import HypergraphStore
from pyg_stc.ops import Incidence
from pyg_stc.ops.segments import check_integer, check_range

# The attributes that PyG's Data declares, and that a graph may still set.
_DATA_PROPERTIES = {"x", "y", "pos", "time", "batch", "face", "edge_attr", "edge_weight"}


class Hypergraph(Data):  # type: ignore[misc]
    """Nodes, and hyperedges that each join any number of them.

    Both counts are stored, so isolated nodes, empty hyperedges and empty graphs batch correctly.

    Args:
        x: ``[num_nodes, ...]`` node features or word ids.
        hyperedge_index: ``[2, E]`` memberships: nodes in row 0, hyperedges in row 1.
        y: The target.
        num_nodes: Defaults to the length of ``x``, or else the largest node index plus one.
        num_hyperedges: Defaults to the length of ``hyperedge_type`` or ``hyperedge_attr``, or
            else the largest hyperedge index plus one.
        hyperedge_type: ``[num_hyperedges]`` positions in ``hyperedge_kinds``; zeros by default.
        hyperedge_kinds: A name for each type, such as ``("sentence", "topic")``.
        **kwargs: Further attributes. A tensor, array, list or tuple belongs to the nodes,
            hyperedges or entries by its length. Start its name with ``hyperedge_`` or ``entry_``
            to settle a tie, which otherwise goes to the nodes.
    """

    def __init__(
        self,
        x: Tensor | None = None,
        hyperedge_index: Tensor | None = None,
        y: Tensor | int | float | None = None,
        *,
        num_nodes: int | None = None,
        num_hyperedges: int | None = None,
        hyperedge_type: Tensor | None = None,
        hyperedge_kinds: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(x=x, y=y, **kwargs)
        self.__dict__["_store"] = HypergraphStore(self.to_dict(), _parent=self)
        index = torch.empty(2, 0, dtype=torch.long) if hyperedge_index is None else hyperedge_index
        if not isinstance(index, Tensor):
            raise TypeError(
                f"hyperedge_index is a {type(index).__name__}, not a tensor. Convert it with "
                "torch.as_tensor, or use Hypergraph.from_node_sets or Hypergraph.from_scipy."
            )
        if index.dim() != 2 or index.size(0) != 2:
            raise ValueError(
                f"hyperedge_index has shape {list(index.shape)}, not [2, num_entries]. Put nodes "
                "in row 0 and hyperedges in row 1."
            )
        if index.numel():
            check_integer(index, "hyperedge_index")
        self.hyperedge_index = index.long()
        self.num_nodes = _count("node", num_nodes, index[0], x=x)
        num_hyperedges = _count(
            "hyperedge",
            num_hyperedges,
            index[1],
            hyperedge_type=hyperedge_type,
            hyperedge_attr=kwargs.get("hyperedge_attr"),
        )
        if hyperedge_type is None:
            hyperedge_type = self.hyperedge_index.new_zeros(num_hyperedges)
        self.hyperedge_type = hyperedge_type
        if hyperedge_kinds is not None:
            check_range(hyperedge_type, len(hyperedge_kinds), "hyperedge kind")
            self.hyperedge_kinds = tuple(hyperedge_kinds)

    @classmethod
    def from_node_sets(
        cls, sets: Iterable[Iterable[int]], x: Tensor | None = None, **kwargs: Any
    ) -> "Hypergraph":
        """A hyperedge for each set of node numbers. The other arguments are the constructor's.

        Args:
            sets: The node numbers of each hyperedge.
            x: The node features.
        """
        members = [sorted({operator.index(node) for node in nodes}) for nodes in sets]
        entries = [(node, edge) for edge, nodes in enumerate(members) for node in nodes]
        index = torch.tensor(entries, dtype=torch.long).reshape(-1, 2).t().contiguous()
        return cls(x, index, num_hyperedges=len(members), **kwargs)

    @classmethod
    def from_links(
        cls,
        table: Any,
        links: LinkSpec,
        x: Tensor | None = None,
        *,
        separator: str | None = None,
        **kwargs: Any,
    ) -> "Hypergraph":
        """A node for each row of a table, and a hyperedge for each value in its link columns.

        Each link is a kind of hyperedge, and the list ``hyperedge_value`` has their values.

        Args:
            table: A pandas, Polars or Arrow table, a dict of columns, or a list of dicts.
            links: Column names, such as ``["authors", ("id", "cites")]``. The columns of a tuple
                share their values. A cell holds one value, a list of them, or nothing.
            x: The node features.
            separator: What stands between the values of a cell that has several.
        """
        return cls(x, **from_links(table, Links.of(links, separator)), **kwargs)

    @classmethod
    def from_scipy(cls, matrix: Any, x: Tensor | None = None, **kwargs: Any) -> "Hypergraph":
        """From a sparse incidence matrix with a row per node. Any value but 0 is a membership.

        Args:
            matrix: Nodes by hyperedges.
            x: The node features.
        """
        matrix = matrix.tocsr(copy=True)
        matrix.sum_duplicates()
        index = torch.stack([torch.from_numpy(side) for side in matrix.nonzero()])
        return cls(x, index, num_nodes=matrix.shape[0], num_hyperedges=matrix.shape[1], **kwargs)

    @classmethod
    def from_hypergraph_data(cls, data: HyperGraphData) -> "Hypergraph":
        """From PyG's ``HyperGraphData``, whose ``edge_attr`` becomes ``hyperedge_attr``.

        Args:
            data: The hypergraph to convert.
        """
        return cls(**from_pyg_names(data))

    @classmethod
    def from_hif(cls, path: str | os.PathLike[str]) -> "Hypergraph":
        """Read a file in the Hypergraph Interchange Format, which XGI and HyperNetX write.

        The ids become the lists ``node_name`` and ``hyperedge_name``. Where the file has them,
        weights become ``node_weight``, ``hyperedge_weight`` and ``entry_weight``, and ``attrs``
        the lists of dicts ``node_properties``, ``hyperedge_properties`` and ``entry_properties``.
        ``metadata``, ``network_type`` and ``entry_direction`` are kept, but no layer reads them. A
        file from ``to_hif`` also gives back ``x``, ``y`` and the graph's other attributes.

        Args:
            path: A JSON file in UTF-8, UTF-16 or UTF-32.

        Raises:
            ValueError: If the file breaks HIF's schema, or gives two values for one thing.
        """
        return read_hif(Path(path), cls, {*dir(cls), "self"} - _DATA_PROPERTIES)

    def to_hif(self, path: str | os.PathLike[str]) -> None:
        """Write the graph with all its attributes, as a file that ``from_hif`` and XGI read.

        Without ``node_name`` or ``hyperedge_name``, the numbers are the ids.

        Args:
            path: The JSON file. One that exists is replaced in one step.

        Raises:
            ValueError: If the graph has ordinary edges, or a value that JSON cannot hold.
        """
        write_hif(self, Path(path))

    def to_hypergraph_data(self) -> HyperGraphData:
        """As PyG's ``HyperGraphData``, which has no place for ordinary edges."""
        return to_hypergraph_data(dict(self.items()) | {"hyperedge_kinds": self._declared_kinds()})

    @property
    def num_hyperedges(self) -> int:
        return int(self.hyperedge_type.size(0))

    @property
    def num_edges(self) -> int:
        """The number of ordinary edges or, without any, of entries."""
        return int(self["edge_index" if "edge_index" in self else "hyperedge_index"].size(1))

    @property
    def edge_index(self) -> Any:
        """The ordinary edges. Reading them raises if there are none."""
        return self._store.edge_index

    @edge_index.setter
    def edge_index(self, edge_index: Tensor | None) -> None:
        self._store.edge_index = edge_index

    @property
    def edge_stores(self) -> Any:
        return [self._store] if "edge_index" in self else self._store.edge_stores

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "hyperedge_index":
            return value.new_tensor([[self.num_nodes], [self.num_hyperedges]])
        return super().__inc__(key, value, *args, **kwargs)

    def incidence(self) -> Incidence:
        """The memberships, with nodes as sources and hyperedges as targets."""
        return Incidence(self.hyperedge_index, (self.num_nodes, self.num_hyperedges))

    def subgraph(self, subset: Tensor | Sequence[int]) -> "Hypergraph":
        """Keep the nodes in ``subset`` (indices or a mask) and the hyperedges that touch them."""
        return self._keep("node", subset)

    def edge_subgraph(self, subset: Tensor | Sequence[int]) -> "Hypergraph":
        """Keep the ordinary edges in ``subset`` or, if the graph has none, those entries.

        All nodes and hyperedges stay.
        """
        return self._keep("edge" if "edge_index" in self else "entry", subset)

    def snapshot(self, start_time: float, end_time: float, attr: str = "time") -> "Hypergraph":
        """Keep the nodes, hyperedges, entries or edges whose time is within two bounds.

        Args:
            start_time: The earliest time to keep.
            end_time: The latest.
            attr: The attribute that holds the times.
        """
        level = level_of(self, attr) if attr in self else None
        if level is None:
            return copy.copy(self)
        return self._keep(level, (self[attr] >= start_time) & (self[attr] <= end_time))

    def up_to(self, end_time: float) -> "Hypergraph":
        """The ``snapshot`` from the start until ``end_time``."""
        return self.snapshot(float("-inf"), end_time)

    def sort_by_time(self) -> "Hypergraph":
        """Renumber whatever has a ``time``, earliest first."""
        level = level_of(self, "time") if "time" in self else None
        if level is None:
            return copy.copy(self)
        return self._keep(level, self.time.argsort(stable=True), drop_empty=False)

    def take(
        self,
        nodes: Tensor,
        hyperedges: Tensor,
        hyperedge_index: Tensor,
        entries: Tensor | None = None,
    ) -> "Hypergraph":
        """These nodes and hyperedges with their attributes, joined by a new ``hyperedge_index``.

        Args:
            nodes: The numbers of the nodes to keep, in their new order.
            hyperedges: The same for the hyperedges.
            hyperedge_index: The entries, in the new numbers.
            entries: Their old places. A graph with attributes per entry needs them.
        """
        if entries is None and (keys := keys_at(self, "entry")):
            raise ValueError(f"{keys} have an item per entry. Pass entries, to say which are kept.")
        places = {"node": nodes, "hyperedge": hyperedges, "entry": entries}
        if "edge_index" in self:
            ends = _renumber(self.edge_index, nodes, self.num_nodes)
            places["edge"] = (ends >= 0).all(dim=0).nonzero().flatten()
        attributes: dict[str, Any] = {}
        for key, value in self.items():
            if key not in STRUCTURE:
                kept = places.get(level_of(self, key) or "")
                attributes[key] = value if kept is None else items_of(self, key, kept)
        if "edge_index" in self:
            attributes["edge_index"] = ends[:, places["edge"]]
        return Hypergraph(
            hyperedge_index=hyperedge_index,
            num_nodes=len(nodes),
            hyperedge_kinds=self._declared_kinds(),
            **attributes,
        )

    def hyperedge_attrs(self) -> list[str]:
        """The names of the attributes with an item for each hyperedge."""
        return keys_at(self, "hyperedge")

    def edge_attrs(self) -> list[str]:
        """The names of the attributes with an item for each ordinary edge."""
        return keys_at(self, "edge")

    def has_isolated_nodes(self) -> bool:
        """Whether a node is in no hyperedge and no ordinary edge."""
        return bool(len(joined_nodes(self)) < self.num_nodes)

    def concat(self, data: Data) -> NoReturn:
        """Refused, since PyG's would not renumber the hyperedges of ``data``."""
        raise ValueError(
            "concat would not renumber the second graph's nodes and hyperedges. Join hypergraphs "
            "with Batch.from_data_list."
        )

    def to_heterogeneous(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused, since PyG's would lose the hyperedges."""
        raise ValueError("to_heterogeneous would lose the hyperedges. Use Hypergraph.to_hetero.")

    def to_hetero(self) -> HeteroData:
        """The same graph as a ``HeteroData``, with one node type per kind of hyperedge.

        Nodes have the type ``"node"``. Every declared kind is present, even when empty, with the
        edge types ``("node", "in", kind)`` and ``(kind, "contains", "node")``. Undeclared kinds are
        named ``"hyperedge"``, ``"hyperedge_1"`` and so on. A kind's ``x`` is its share of
        ``hyperedge_attr``, or zeros like the node features. Ordinary edges have the type
        ``("node", "to", "node")``.
        """
        return to_hetero(self, self._declared_kinds() or self._numbered_kinds())

    def _keep(
        self, level: Level, subset: Tensor | Sequence[int], drop_empty: bool = True
    ) -> "Hypergraph":
        """The part with ``subset`` of one level. Hyperedges go with the last of their nodes."""
        index = self.hyperedge_index
        if level == "edge":
            part, edges = copy.copy(self), _places(subset, self.num_edges, level, index.device)
            part.update({key: items_of(self, key, edges) for key in self.edge_attrs()})
            return part
        counts = {"node": self.num_nodes, "hyperedge": self.num_hyperedges, "entry": index.size(1)}
        places = {name: torch.arange(count, device=index.device) for name, count in counts.items()}
        places[level] = _places(subset, counts[level], level, index.device)
        nodes, hyperedges, entries = places.values()
        node = _renumber(index[0, entries], nodes, self.num_nodes)
        if level == "node" and drop_empty:
            hyperedges = index[1, node >= 0].unique()
        ends = torch.stack([node, _renumber(index[1, entries], hyperedges, self.num_hyperedges)])
        is_inside = (ends >= 0).all(dim=0)
        return self.take(nodes, hyperedges, ends[:, is_inside], entries[is_inside])

    def _declared_kinds(self) -> tuple[str, ...] | None:
        kinds: Any = self.get("hyperedge_kinds") if "hyperedge_kinds" in self else None
        if kinds is None or not isinstance(self, Batch):
            return None if kinds is None else tuple(kinds)
        distinct = sorted({tuple(names) for names in kinds})
        if len(distinct) > 1:
            raise ValueError(
                f"The batched graphs declare different hyperedge kinds: {distinct}. "
                "Give them all the same hyperedge_kinds."
            )
        return distinct[0]

    def _numbered_kinds(self) -> tuple[str, ...]:
        last = int(self.hyperedge_type.max()) if self.num_hyperedges else 0
        return ("hyperedge", *(f"hyperedge_{number}" for number in range(1, last + 1)))


def joined_nodes(graph: Hypergraph) -> Tensor:
    """The nodes that are in a hyperedge or an ordinary edge."""
    edges = graph.get("edge_index", graph.hyperedge_index[:, :0])
    nodes: Tensor = torch.cat([graph.hyperedge_index[0], edges.flatten()]).unique()
    return nodes


def _places(subset: Tensor | Sequence[int], count: int, name: str, device: torch.device) -> Tensor:
    places = torch.as_tensor(subset, device=device)
    if places.dtype != torch.bool:
        check_range(places, count, name)
        return places.long()
    if places.shape != (count,):
        raise ValueError(
            f"The mask has shape {list(places.shape)}, not [{count}]. Give it a value per {name}."
        )
    return places.nonzero().flatten()


def _renumber(index: Tensor, kept: Tensor, count: int) -> Tensor:
    """The place of each index in ``kept``, or -1."""
    new_id = kept.new_full((count,), -1)
    new_id[kept] = torch.arange(len(kept), device=kept.device)
    return new_id[index]


def _count(name: str, given: int | None, index: Tensor, **attributes: Tensor | None) -> int:
    """The number of nodes or hyperedges, checked against all that depends on it."""
    for key, attribute in attributes.items():
        if attribute is None:
            continue
        if given is not None and len(attribute) != given:
            raise ValueError(
                f"{key} has {len(attribute)} rows, but the graph has {given} {name}s. "
                f"Give it one row per {name}."
            )
        given = len(attribute)
    if given is None:
        given = int(index.max()) + 1 if index.numel() else 0
    check_range(index, given, name)
    return int(given)

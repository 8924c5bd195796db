"""A hypergraph that PyG's ``DataLoader`` can batch."""

import copy
import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.hypergraph_data import HyperGraphData

from pyg_stc.data.pyg_transforms import refuse_if_unsuited
from pyg_stc.data.ragged import rows_of
from pyg_stc.ops import Incidence
from pyg_stc.ops.segments import check_integer, check_range

_STRUCTURE = frozenset({"hyperedge_index", "hyperedge_kinds", "num_nodes", "ptr"})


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
        **kwargs: Further attributes. Start the name of a per-hyperedge one with ``hyperedge_``.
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
        attributes = {
            f"hyper{key}" if key.startswith("edge_") else key: value
            for key, value in data.to_dict().items()
        }
        return cls(**attributes)

    def to_hypergraph_data(self) -> HyperGraphData:
        """As PyG's ``HyperGraphData``. Batch before converting, since that class may miscount."""
        attributes = {key: self[key] for key in self.keys() if key != "hyperedge_kinds"}
        return HyperGraphData(
            **{key.replace("hyperedge_", "edge_"): value for key, value in attributes.items()},
            hyperedge_kinds=self._declared_kinds(),
        )

    @property
    def num_hyperedges(self) -> int:
        return int(self.hyperedge_type.size(0))

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "hyperedge_index":
            return value.new_tensor([[self.num_nodes], [self.num_hyperedges]])
        return super().__inc__(key, value, *args, **kwargs)

    def __copy__(self) -> "Hypergraph":
        refuse_if_unsuited(sys._getframe(1).f_back, "edge_index" in self)  # who called copy.copy
        twin: Hypergraph = super().__copy__()
        return twin

    def incidence(self) -> Incidence:
        """The memberships, with nodes as sources and hyperedges as targets."""
        return Incidence(self.hyperedge_index, (self.num_nodes, self.num_hyperedges))

    def subgraph(self, subset: Tensor | Sequence[int]) -> "Hypergraph":
        """Keep the nodes in ``subset`` (indices or a mask) and the hyperedges that touch them."""
        node, hyperedge = self.hyperedge_index
        nodes = torch.as_tensor(subset, device=node.device)
        nodes = nodes.nonzero().flatten() if nodes.dtype == torch.bool else nodes.long()
        check_range(nodes, self.num_nodes, "node")
        new_id = node.new_full((self.num_nodes,), -1)
        new_id[nodes] = torch.arange(len(nodes), device=node.device)
        kept = new_id[node] >= 0
        hyperedges, new_hyperedge = hyperedge[kept].unique(return_inverse=True)
        part = self.take(nodes, hyperedges, torch.stack([new_id[node[kept]], new_hyperedge]))
        if "edge_index" in self:
            ends = new_id[self.edge_index]
            inside = (ends >= 0).all(dim=0)
            part.update({key: self[key][inside] for key in self._edge_keys()})
            part.edge_index = ends[:, inside]
        return part

    def take(self, nodes: Tensor, hyperedges: Tensor, hyperedge_index: Tensor) -> "Hypergraph":
        """These nodes and hyperedges with their attributes, joined by a new ``hyperedge_index``.

        Args:
            nodes: The numbers of the nodes to keep, in their new order.
            hyperedges: The same for the hyperedges.
            hyperedge_index: The entries, in the new numbers.
        """
        attributes = {key: self[key] for key in self.keys() if key not in _STRUCTURE}
        attributes |= {key: rows_of(self[key], nodes) for key in self._node_keys()}
        attributes |= {key: rows_of(self[key], hyperedges) for key in self.hyperedge_attrs()}
        return Hypergraph(
            hyperedge_index=hyperedge_index,
            num_nodes=len(nodes),
            hyperedge_kinds=self._declared_kinds(),
            **attributes,
        )

    def hyperedge_attrs(self) -> list[str]:
        """The names of the attributes with a row for each hyperedge."""
        return [key for key in self._tensor_keys() if key.startswith("hyperedge_")]

    def to_hetero(self) -> HeteroData:
        """The same graph as a ``HeteroData``, with one node type per kind of hyperedge.

        Nodes have the type ``"node"``. Every declared kind is present, even when empty, with the
        edge types ``("node", "in", kind)`` and ``(kind, "contains", "node")``. Undeclared kinds are
        named ``"hyperedge"``, ``"hyperedge_1"`` and so on. A kind's ``x`` is its share of
        ``hyperedge_attr``, or zeros like the node features.
        """
        out = HeteroData()
        node_keys, hyperedge_keys = self._node_keys(), self.hyperedge_attrs()
        for key in self.keys():
            if key in node_keys:
                out["node"][key] = self[key]
            elif key not in _STRUCTURE and key not in hyperedge_keys:
                out[key] = copy.copy(self[key])
        out["node"].num_nodes = self.num_nodes

        node, hyperedge = self.hyperedge_index
        for type_id, kind in enumerate(self._declared_kinds() or self._numbered_kinds()):
            member = self.hyperedge_type == type_id
            store = out[kind]
            store.num_nodes = int(member.sum())
            if self.x is not None and self.x.is_floating_point():
                store.x = self.x.new_zeros(store.num_nodes, *self.x.shape[1:])
            for key in hyperedge_keys:
                if key != "hyperedge_type":
                    store["x" if key == "hyperedge_attr" else key] = self[key][member]
            kept = member[hyperedge]
            edges = torch.stack([node[kept], (member.cumsum(0) - 1)[hyperedge[kept]]])
            out["node", "in", kind].edge_index = edges
            out[kind, "contains", "node"].edge_index = edges.flip(0)
        return out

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

    def _tensor_keys(self) -> list[str]:
        return [
            key
            for key in self.keys()
            if key not in _STRUCTURE and isinstance(self[key], Tensor) and self[key].dim() > 0
        ]

    def _edge_keys(self) -> list[str]:
        """Those with a row for each ordinary edge."""
        count = self.edge_index.size(1) if "edge_index" in self else None
        keys = [key for key in self._tensor_keys() if key.startswith("edge_")]
        return [key for key in keys if key != "edge_index" and len(self[key]) == count]

    def _node_keys(self) -> list[str]:
        graphs = self.num_graphs if isinstance(self, Batch) else 1
        per_edge = ["edge_index", *self._edge_keys()]
        return [
            key
            for key in self._tensor_keys()
            if not key.startswith("hyperedge_")
            and key not in per_edge
            and len(self[key]) == self.num_nodes
            and not (key == "y" and len(self.y) == graphs)  # one label per graph
        ]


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

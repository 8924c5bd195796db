"""Hypergraph layers under PyG's explainers.

Given an ``index``, an explainer keeps what is within a few hops of it, and reads both rows of the
graph as nodes. So one that is at work on a hypergraph layer is given the search below.
"""

from collections.abc import Callable
from typing import Any, Optional

import torch
from torch import Tensor
from torch.nn import Module, ModuleDict
from torch_geometric.nn import MessagePassing

from pyg_stc.fusion import pyg_internals

TO_HYPEREDGES, TO_NODES, BOTH_WAYS = "to hyperedges", "to nodes", "both ways"


class ExplainedOnHypergraph(MessagePassing):  # type: ignore[misc]
    direction = BOTH_WAYS

    def explain_message(
        self,
        inputs: Tensor,
        dim_size: Optional[int],  # noqa: UP045 (PyG's inspector cannot read `|`)
    ) -> Tensor:
        """An explainer's mask covers the caller's entries. Self-loops follow them, unmasked."""
        mask = pyg_internals.edge_mask(self)
        given = len(inputs if mask is None else mask)
        return torch.cat([super().explain_message(inputs[:given], dim_size), inputs[given:]])

    @torch.jit.unused
    def _meet_explainer(self) -> None:
        is_watched = self.explain or pyg_internals.hooked_method(self, ["message"])
        if is_watched and not torch.compiler.is_compiling():
            pyg_internals.set_reach_of_explainer(_within_reach)


def _within_reach(
    on_graphs: Callable[..., Any], model: Module, start: Any, index: Tensor, num_nodes: int
) -> Any:
    """Masks of the nodes and the entries that the outputs at ``start`` depend on."""
    if start is None or not _reads_hypergraph(model):
        return on_graphs(model, start, index, num_nodes)
    (node, hyperedge), rounds = index, _count_rounds(model)
    nodes = torch.full((num_nodes,), rounds is None, device=index.device)
    entries = torch.full(node.shape, rounds is None, device=index.device)
    nodes[start] = True
    for _ in range(rounds or 0):
        entries = torch.isin(hyperedge, hyperedge[nodes[node]])
        nodes[node[entries]] = True
    return nodes, entries


def _direction(module: Module) -> str | None:
    return module.direction if isinstance(module, ExplainedOnHypergraph) else None


def _reads_hypergraph(model: Module) -> bool:
    """Whether it has both hops, other than as the layers of two edge types."""
    found = set(map(_direction, model.modules()))
    is_by_type = any(isinstance(module, ModuleDict) for module in model.modules())
    return BOTH_WAYS in found or ({TO_HYPEREDGES, TO_NODES} <= found and not is_by_type)


def _count_rounds(model: Module) -> int | None:
    """How often it goes to the hyperedges and back, or ``None`` if other layers reach further."""
    rounds = 0
    for _, module in model.named_modules(remove_duplicate=False):
        own, children = _direction(module), [*map(_direction, module.children())]
        if isinstance(module, MessagePassing) and own is None:
            return None
        rounds += own in (TO_NODES, BOTH_WAYS) and TO_NODES not in children
        if children.count(BOTH_WAYS) == 1:
            rounds += getattr(module, "num_layers", 1) - 1  # its layers share that one
    return rounds

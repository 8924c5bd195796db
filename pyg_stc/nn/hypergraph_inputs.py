"""Checking the hypergraph layers' arguments, and preparing self-loops and hyperedge weights."""

import torch
from torch import Tensor

from pyg_stc.ops import Incidence
from pyg_stc.ops.incidence import check_size, checked_edge_index
from pyg_stc.ops.segments import check_range_without_waiting
from pyg_stc.ops.sparse import is_matrix, unpack_with_size
from pyg_stc.ops.torch_internals import is_exporting, is_traced


def check_arguments(
    x: object, entries: Tensor | Incidence, num_hyperedges: object, takes_weights: bool = True
) -> None:
    """Name the mistakes that come from calling the layer as PyG's ``HypergraphConv``."""
    if not isinstance(x, Tensor):
        raise TypeError(
            f"x is a {type(x).__name__}, not a tensor. Convert it with torch.as_tensor(x).float()."
        )
    if x.dim() != 2:
        raise ValueError(
            f"x has shape {list(x.shape)}, not [num_nodes, channels]. Join several hypergraphs "
            "with PyG's DataLoader, or flatten further dimensions with x.flatten(1)."
        )
    if not isinstance(entries, Incidence) and not is_matrix(entries):
        checked_edge_index(entries, "hyperedge_index")
    if isinstance(num_hyperedges, Tensor) and (
        num_hyperedges.numel() != 1 or num_hyperedges.is_floating_point()
    ):
        remedy = "Pass weights by name: hyperedge_weight=..."
        if not takes_weights:
            remedy = "This layer takes no weights, and any other tensor goes by name."
        raise ValueError(
            f"The third argument is num_hyperedges, but it is a tensor of shape "
            f"{list(num_hyperedges.shape)}. {remedy}"
        )


def plain_entries(
    entries: Tensor | Incidence, num_nodes: int, num_hyperedges: int | None
) -> tuple[Tensor, int | None]:
    """Any kind of hypergraph as a ``[2, E]`` tensor, with its number of hyperedges if known."""
    if isinstance(entries, Incidence):
        count = entries.num_targets if num_hyperedges is None else num_hyperedges
        check_size(entries, (num_nodes, count))
        return entries.edge_index.long(), count
    if is_matrix(entries):
        count = entries.size(0) if num_hyperedges is None else num_hyperedges
        return unpack_with_size(entries, (num_nodes, count)).edge_index, count
    index = checked_edge_index(entries).long()
    if not is_traced() and not is_exporting():
        check_range_without_waiting(index[0], num_nodes, "node")
        if num_hyperedges is not None:  # a number beyond it would join a self-loop
            check_range_without_waiting(index[1], num_hyperedges, "hyperedge")
    return index, num_hyperedges


def check_weights(weight: Tensor | None, num_hyperedges: int) -> None:
    if weight is None:
        return
    if not isinstance(weight, Tensor) or weight.shape != (num_hyperedges,):
        found = f"has shape {list(weight.shape)}" if isinstance(weight, Tensor) else "is no tensor"
        raise ValueError(
            f"hyperedge_weight {found}, but there are {num_hyperedges} hyperedges. Pass a tensor "
            "with one number for each."
        )
    if weight.is_cpu and not is_traced() and not (weight >= 0).all():
        place = int((~(weight >= 0)).nonzero()[0])
        raise ValueError(
            f"Hyperedge {place} has the weight {weight[place].item()}. Weights scale shares of "
            "attention, so pass numbers of 0 or more."
        )


def is_isolated(index: Tensor, num_nodes: int, weight: Tensor | None) -> Tensor:
    """``[num_nodes]``: whether a node is in no hyperedge, or only in those of weight 0."""
    node = index[0].long()
    if weight is not None:
        node = node.masked_fill(weight[index[1]] == 0, num_nodes)
    flags = torch.ones(num_nodes + 1, dtype=torch.bool, device=index.device)
    return flags.scatter(0, node, torch.zeros_like(node, dtype=torch.bool))[:num_nodes]


def log_weights(weight: Tensor) -> Tensor:
    """``weight.log()``, with a gradient of zero and not NaN where a weight is zero."""
    is_zero = weight == 0
    return weight.masked_fill(is_zero, 1).log().masked_fill(is_zero, float("-inf"))


def pad_rows(tensor: Tensor, count: int) -> Tensor:
    """With ``count`` further rows of zeros."""
    return torch.cat([tensor, tensor.new_zeros([count] + list(tensor.shape[1:]))])  # noqa: RUF005

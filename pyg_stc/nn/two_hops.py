"""What a hypergraph layer needs whose two hops are attention layers of their own."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from pyg_stc.fusion import pyg_internals
from pyg_stc.nn.hyperedge_attention import HyperedgeAttention
from pyg_stc.nn.hypergraph_inputs import check_weights, is_isolated, log_weights, pad_rows
from pyg_stc.nn.hypergraph_layer import HypergraphLayer
from pyg_stc.nn.node_attention import NodeAttention
from pyg_stc.nn.row_scores import with_scores
from pyg_stc.nn.weighted_sum import Entries
from pyg_stc.ops import Incidence
from pyg_stc.ops.checks import check_rows
from pyg_stc.ops.incidence import may_have_isolated_sources, with_singleton_entries
from pyg_stc.ops.stored_incidence import with_singletons
from pyg_stc.ops.torch_internals import has_hooks, is_exporting, is_traced
from pyg_stc.ops.waits import can_read


class HopInputs(NamedTuple):
    """A hypergraph as the two hops read it, with any self-loops."""

    to_hyperedges: Entries
    to_nodes: Entries
    size: tuple[int, int]
    num_hyperedges: int  # the caller's
    prior: Tensor | None  # for each entry, added to the first hop's logit
    log_weight: Tensor | None  # and to the second's


class _Handles(ExitStack):
    """Removes a hook from both hops, as torch's ``RemovableHandle`` does from one."""

    remove = ExitStack.close


def _on_hops(method: str, kind: str) -> Callable[..., _Handles]:
    def register(self: Any, hook: Callable[..., Any]) -> _Handles:
        """Register ``hook`` as in PyG. It runs once for each hop."""

        def relay(hop: MessagePassing, *arguments: Any) -> Any:
            # PyG's explainers register one hook on every module, and it must not run twice.
            return None if pyg_internals.has_hook(hop, method, hook) else hook(hop, *arguments)

        handles = _Handles()
        for hop in (self.node_attention, self.hyperedge_attention):
            handles.enter_context(getattr(hop, f"register_{method}_forward_{kind}")(relay))
        return handles

    return register


class TwoHops(HypergraphLayer):
    """Checks the inputs, adds self-loops, and passes ``fuse`` and PyG's hooks on to the hops."""

    register_propagate_forward_pre_hook = _on_hops("propagate", "pre_hook")
    register_propagate_forward_hook = _on_hops("propagate", "hook")
    register_message_forward_pre_hook = _on_hops("message", "pre_hook")
    register_message_forward_hook = _on_hops("message", "hook")
    register_aggregate_forward_pre_hook = _on_hops("aggregate", "pre_hook")
    register_aggregate_forward_hook = _on_hops("aggregate", "hook")
    register_message_and_aggregate_forward_pre_hook = _on_hops("message_and_aggregate", "pre_hook")
    register_message_and_aggregate_forward_hook = _on_hops("message_and_aggregate", "hook")

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "fuse" and hasattr(self, "hyperedge_attention"):
            self.node_attention.fuse = self.hyperedge_attention.fuse = value

    def _hypergraph(
        self,
        x: Tensor,
        entries: Entries,
        count: int | None,
        attr: Tensor | None,
        prior: Tensor | None,
        weight: Tensor | None,
    ) -> HopInputs:
        first, nodes = self.node_attention, 0
        if not torch.jit.is_scripting():
            self._check(x, entries, count, True)
        if count is None:
            count = first.count_targets(entries, attr, None)
            if attr is None and weight is not None:  # the last hyperedges may be empty
                count = max(count, len(weight))
        if not torch.jit.is_scripting():
            check_weights(weight, count)
            check_rows(attr, "hyperedge_attr", count, "hyperedge")
        entries = first.prepare(entries, x.size(0), count)
        if self.add_self_loops:
            entries, nodes = _with_self_loops(entries, x.size(0), count), x.size(0)
            prior = None if prior is None else pad_rows(prior, nodes)
        logit: Tensor | None = None
        if weight is not None:  # a factor on a share of a softmax is its logarithm in the logit
            logit = log_weights(weight.to(torch.promote_types(x.dtype, torch.float32)))
            logit = pad_rows(logit, nodes)[first.as_tensor(entries)[1]]
        size = (x.size(0), count + nodes)
        return HopInputs(entries, _reversed(entries), size, count, prior, logit)

    def _scored_once(self, x: Tensor) -> Tensor:
        """``x`` with both hops' scores of the nodes, from one pass over it."""
        if not torch.jit.is_scripting():
            first, second = self.node_attention, self.hyperedge_attention
            are_ours = (type(first), type(second)) == (NodeAttention, HyperedgeAttention)
            if are_ours and not (is_traced() or has_hooks(first) or has_hooks(second)):
                return with_scores(x, first.source_score, second.target_score)
        return x

    def _isolated_nodes(self, x: Tensor, graph: HopInputs, weight: Tensor | None) -> Tensor | None:
        """Their numbers, or a mask where counting would wait for a GPU or break compiled code."""
        entries, may_count = graph.to_hyperedges, x.is_cpu
        if not torch.jit.is_scripting():
            is_full = isinstance(entries, Incidence) and not may_have_isolated_sources(entries)
            if is_full and weight is None:
                return None
            may_count = can_read(x) and not is_traced() and not is_exporting()
        mask = is_isolated(self.node_attention.as_tensor(entries), x.size(0), weight)
        return mask.nonzero().squeeze(1) if may_count else mask

    def _with_isolated_nodes(
        self, out: Tensor, x: Tensor, graph: HopInputs, weight: Tensor | None
    ) -> Tensor:
        """``out``, but for a node in no hyperedge what ``_alone`` makes of its features."""
        rows = self._isolated_nodes(x, graph, weight)
        if rows is None:
            return out
        if rows.dtype == torch.bool:
            return torch.where(rows.unsqueeze(1), self._alone(x).to(out.dtype), out)
        if rows.numel() == 0:
            return out
        return out.index_copy(0, rows, self._alone(x.index_select(0, rows)).to(out.dtype))


def _with_self_loops(entries: Entries, num_nodes: int, num_hyperedges: int) -> Entries:
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only this exact test)
        if isinstance(entries, Incidence):
            return with_singletons(entries)
    assert isinstance(entries, Tensor)
    return with_singleton_entries(entries, num_nodes, num_hyperedges)


def _reversed(entries: Entries) -> Entries:
    if not torch.jit.is_scripting():  # noqa: SIM102
        if isinstance(entries, Incidence):
            return entries.t()
    assert isinstance(entries, Tensor)
    return entries.flip(0)

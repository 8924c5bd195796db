"""The aggregation that all layers share, and its choice between two routes."""

from typing import TYPE_CHECKING, Optional

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import Adj

from pyg_stc.fusion import pyg_internals, route
from pyg_stc.fusion.state import HasBackend
from pyg_stc.ops import Incidence, sparse, spmm
from pyg_stc.ops.backends import check_backend
from pyg_stc.ops.checks import check_rows
from pyg_stc.ops.incidence import check_size, checked_edge_index, sorted_edge_index
from pyg_stc.ops.stored_incidence import incidence_of

# TorchScript reads these at run time, and in a script the entries are always a plain tensor.
if TYPE_CHECKING:
    Entries = Tensor | Incidence
    OptEntries = Entries | None
else:
    Entries = Tensor
    OptEntries = Optional[Tensor]  # noqa: UP045 (PyG's inspector cannot read `|`)


def refuse_pair(x: object, layer: str, instead: str) -> None:
    if isinstance(x, (tuple, list)):
        raise ValueError(
            f"{layer} was given a pair of feature matrices, as HeteroConv and to_hetero do between "
            f"two node types, but it works within one. Use {instead} there."
        )


def upcast(x: Tensor) -> Tensor:
    """``x`` in float32 or wider. In half precision, a sum overflows or stops growing."""
    return x if x.dtype == torch.float64 else x.float()


class WeightedSum(HasBackend, MessagePassing):  # type: ignore[misc]
    """Sums each target's sources under per-entry weights ``alpha``.

    The fused route calls ``pyg_stc.ops.spmm``, by way of ``propagate`` if a hook waits there.
    Where ``fusion/route.py`` declines it, and in TorchScript, PyG runs ``message`` on the caller's
    entries instead.
    """

    SUPPORTS_FUSED_EDGE_INDEX = True

    def __init__(self, backend: str | None = None) -> None:
        super().__init__(aggr="sum", node_dim=0)
        check_backend(backend)
        self.backend = backend

    def prepare(self, entries: Entries, num_sources: int, num_targets: int) -> Entries:
        """An ``Incidence`` for the fused route, or else a plain tensor in the caller's order."""
        if not torch.jit.is_scripting():
            if sparse.is_matrix(entries):
                entries = sparse.unpack_with_size(entries, (num_sources, num_targets)).edge_index
            if isinstance(entries, Incidence):
                check_size(entries, (num_sources, num_targets))
            else:  # as a plain tensor, since PyG would fuse a sorted EdgeIndex by itself
                entries = checked_edge_index(entries)
            if not self._fuses(entries):
                return self.as_tensor(entries)
            return incidence_of(entries, (num_sources, num_targets))
        return entries

    def as_pair(self, x: Tensor | tuple[Tensor, Tensor | None]) -> tuple[Tensor, Tensor | None]:
        x_target: Tensor | None = None
        if isinstance(x, Tensor):
            x_source = x
            x_target = x
        else:
            x_source, x_target = x[0], x[1]
        return x_source, x_target

    def count_targets(
        self, entries: Entries, x_target: Tensor | None, size: tuple[int, int] | None
    ) -> int:
        if size is not None:
            return size[1]
        if x_target is not None:
            return x_target.size(0)
        if not torch.jit.is_scripting():
            if isinstance(entries, Incidence):
                return entries.num_targets
            if sparse.is_matrix(entries):
                return entries.size(0)
        assert isinstance(entries, Tensor)
        return int(entries[1].max()) + 1 if entries.numel() > 0 else 0

    def _count_entries(self, entries: Entries) -> int:
        if not torch.jit.is_scripting():  # noqa: SIM102
            if isinstance(entries, Incidence):
                return entries.num_entries
        return self.as_tensor(entries).size(1)

    def sum_neighbors(
        self, x: Tensor, entries: Entries, weight: Tensor | None, num_targets: int
    ) -> Tensor:
        """``prepare`` and ``weighted_sum``. Weights default to a matrix's values, or 1."""
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only this exact test)
            if sparse.is_matrix(entries):
                entries, values, _ = sparse.unpack_with_size(entries, (x.size(0), num_targets))
                if weight is None and values is not None:
                    weight = values if values.is_floating_point() else values.to(x.dtype)
        entries = self.prepare(entries, x.size(0), num_targets)
        if weight is None:
            weight = x.new_ones(self._count_entries(entries))
        return self.weighted_sum(x, weight, entries, num_targets)

    def as_tensor(self, entries: Entries) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102
            if isinstance(entries, Incidence):
                return entries.edge_index
        assert isinstance(entries, Tensor)
        return entries

    def weighted_sum(self, x: Tensor, alpha: Tensor, entries: Entries, num_targets: int) -> Tensor:
        """``entries`` comes from ``prepare``."""
        size = (x.size(0), num_targets)
        if not torch.jit.is_scripting():
            check_rows(alpha, "edge_weight", self._count_entries(entries), "entry")
        incidence: Entries | None = None
        if not torch.jit.is_scripting():  # noqa: SIM102
            if isinstance(entries, Incidence):
                if self._skips_propagate():
                    return self._spmm(x, alpha, entries)
                incidence, entries = entries, sorted_edge_index(entries)
        # propagate_type: (x: Tensor, alpha: Tensor, incidence: Optional[Tensor])
        out: Tensor = self.propagate(
            entries, x=upcast(x), alpha=alpha, incidence=incidence, size=size
        )
        return out.to(x.dtype)

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:
        return alpha.unsqueeze(-1).to(x_j.dtype) * x_j

    @torch.jit.unused
    def message_and_aggregate(
        self, edge_index: Adj, x: Tensor, alpha: Tensor, incidence: OptEntries
    ) -> Tensor:
        assert isinstance(incidence, Incidence)
        return self._spmm(x, alpha, incidence)

    def _spmm(self, x: Tensor, alpha: Tensor, inc: Incidence) -> Tensor:
        with route.reporting(self):
            return spmm(x, alpha, inc, backend=self.backend)

    def _fuses(self, entries: Entries) -> bool:
        refusal = "" if self.fuse else "fuse is False"
        return route.takes(route.OWN_LAYER, self, entries, misfit=lambda: refusal)

    def _skips_propagate(self) -> bool:
        """On the fused route only hooks need it, and those do not run in compiled code."""
        methods = ("propagate", "message_and_aggregate")
        return torch.compiler.is_compiling() or not pyg_internals.hooked_method(self, methods)

"""What the replacements for PyG's layers share: when to use the kernels, and on which graph."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F
import torch_geometric
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing, SumAggregation
from torch_geometric.utils import add_self_loops, remove_self_loops

from pyg_stc.ops import Incidence, attention_weights, spmm
from pyg_stc.ops.backends import cast
from pyg_stc.ops.cache import incidence_of
from pyg_stc.ops.modes import is_transformed

Features = Tensor | tuple[Tensor, Tensor | None]
Output = Tensor | tuple[Tensor, Any]
# Before PyG 2.8, GATConv and GATv2Conv return the weights for return_attention_weights=False too.
FALSE_RETURNS_WEIGHTS = torch_geometric.__version__.startswith("2.7.")
_STEPS = ("propagate", "edge_updater", "edge_update", "message", "aggregate", "update")


class DropIn(MessagePassing):  # type: ignore[misc]
    """A base that comes before one of PyG's layers, and adds no state to it.

    Each layer repeats PyG's ``propagate_type`` comment, since PyG looks up source by class name.

    Attributes:
        backend: See ``pyg_stc.ops.attend``. Set it on a layer to choose one.
    """

    backend: str | None = None
    pyg_class: ClassVar[type[MessagePassing]]
    _has_pyg_steps: ClassVar[bool] = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._has_pyg_steps &= not any(step in vars(cls) for step in _STEPS)
        # PyG puts generated code in place of these two, and keeps what it found there for its
        # explainers. A subclass would otherwise find its parent's code, which has no masks.
        for step in _STEPS[:2]:
            if cls._has_pyg_steps and step not in vars(cls):
                setattr(cls, step, getattr(MessagePassing, step))

    @classmethod
    def adopt(cls, layer: MessagePassing) -> None:
        """Turn one of PyG's layers into this class, in place."""
        layer.__class__ = cls
        layer._set_jittable_templates()

    def __prepare_scriptable__(self) -> MessagePassing:
        """TorchScript compiles PyG's own layer, on the same parameters."""
        if type(self).forward.__qualname__ != f"{self.pyg_class.__name__}.forward":
            return self
        twin = object.__new__(self.pyg_class)
        twin.__setstate__(dict(vars(self)))
        return twin

    def _can_fuse(self, entries: object, size: tuple[int, int] = (0, 0)) -> bool:
        """Whether the kernels compute all that PyG's ``propagate`` would."""
        is_watched = (
            self.explain
            or self._propagate_forward_pre_hooks
            or self._propagate_forward_hooks
            or self._edge_update_forward_pre_hooks
            or self._edge_update_forward_hooks
            or self._message_forward_pre_hooks
            or self._message_forward_hooks
            or self._aggregate_forward_pre_hooks
            or self._aggregate_forward_hooks
        )
        is_index = isinstance(entries, Tensor) and entries.layout == torch.strided
        return (
            (is_index or isinstance(entries, Incidence))
            and (self.flow == "source_to_target" or size[0] == size[1])
            and self._has_pyg_steps
            and self.decomposed_layers == 1
            and type(self.aggr_module) is SumAggregation
            and not (is_watched or is_transformed() or torch.jit.is_tracing())
        )

    def _incidence(
        self, entries: Tensor | Incidence, size: tuple[int, int], self_loops: bool = False
    ) -> Incidence:
        inc = incidence_of(entries, size, self_loops)
        return inc if self.flow == "source_to_target" else inc.t()

    def _attention_dropout(self) -> float:
        return float(self.dropout) if self.training else 0.0

    def _weigh(self, logit: Tensor, inc: Incidence) -> tuple[Tensor, Tensor]:
        """The attention weights, before and after dropout."""
        weight = attention_weights(None, inc, edge_score=logit, backend=self.backend)
        return weight, F.dropout(weight, self.dropout, self.training)

    def _sum(self, value: Tensor, weight: Tensor | None, inc: Incidence) -> Tensor:
        return spmm(value, weight, inc, backend=self.backend)

    def _join_heads(self, out: Tensor, dtype: torch.dtype) -> Tensor:
        """Under autocast, PyG's result takes the wider ``dtype`` of its weights."""
        out = cast(out, torch.promote_types(out.dtype, dtype))
        return out.flatten(1) if self.concat else out.mean(dim=1)


def for_pyg(entries: Any) -> Any:
    return entries.edge_index if isinstance(entries, Incidence) else entries


def stated_size(entries: object) -> tuple[int | None, int | None]:
    if isinstance(entries, Incidence):
        return entries.size
    if isinstance(entries, EdgeIndex):
        return entries.num_rows, entries.num_cols
    return None, None


def with_self_loops(
    entries: Tensor | Incidence, edge_attr: Tensor | None, fill_value: Any, num_nodes: int
) -> tuple[Tensor, Tensor | None]:
    """The edges and their features in the order of ``incidence_of(..., self_loops=True)``."""
    edge_index, edge_attr = remove_self_loops(for_pyg(entries), edge_attr)
    edge_index, edge_attr = add_self_loops(edge_index, edge_attr, fill_value, num_nodes)
    return edge_index, edge_attr

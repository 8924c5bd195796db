"""What the replacements for PyG's layers share: when to use the kernels, and on which graph."""

from typing import Any, ClassVar

import torch
import torch_geometric
from torch import Tensor
from torch_geometric.nn import MessagePassing, SumAggregation
from torch_geometric.utils import add_self_loops, remove_self_loops, scatter

from pyg_stc.fusion import route
from pyg_stc.fusion.arguments import LAYER_METHODS
from pyg_stc.fusion.state import HasBackend
from pyg_stc.fusion.wrapping import own_method
from pyg_stc.ops import Incidence, attend, attention_weights, dense, spmm
from pyg_stc.ops.checks import check_rows
from pyg_stc.ops.dtypes import cast
from pyg_stc.ops.stored_incidence import incidence_of
from pyg_stc.ops.torch_internals import has_hooks

Features = Tensor | tuple[Tensor, Tensor | None]
Output = Tensor | tuple[Tensor, Any]
_IS_PYG_2_7 = torch_geometric.__version__.startswith("2.7.")
_GENERATED_METHODS = ("propagate", "edge_updater")


class DropIn(HasBackend, MessagePassing):  # type: ignore[misc]
    """A base that comes before one of PyG's layers, and adds no state to it.

    Each layer repeats PyG's ``propagate_type`` comment, since PyG looks up source by class name.

    Attributes:
        backend: See ``pyg_stc.ops.attend``. Set it on a layer to choose one.
    """

    pyg_class: ClassVar[type[MessagePassing]]
    _pyg_methods: ClassVar[dict[str, Any]]
    _has_pyg_methods: ClassVar[bool] = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._pyg_methods = {name: getattr(cls.pyg_class, name) for name in LAYER_METHODS}
        others = [base for base in cls.__bases__ if not issubclass(base, DropIn)]
        added = {cls, *(x for base in others for x in base.__mro__)} - {*cls.pyg_class.__mro__}
        cls._has_pyg_methods &= not any(
            name in vars(x) for x in added for name in _GENERATED_METHODS
        )
        # PyG puts generated code in place of these two, and keeps what it found there for its
        # explainers. A subclass would otherwise find its parent's code, which has no masks.
        for name in _GENERATED_METHODS:
            if cls._has_pyg_methods and name not in vars(cls):
                setattr(cls, name, getattr(MessagePassing, name))

    def __prepare_scriptable__(self) -> MessagePassing:
        """TorchScript compiles PyG's own layer, on the same parameters."""
        if type(self).forward.__qualname__ != f"{self.pyg_class.__name__}.forward":
            return self
        twin = object.__new__(self.pyg_class)
        twin.__setstate__(dict(vars(self)))
        return twin

    def _fuses(self, entries: Any, is_usual: bool, size: tuple[int, int] = (0, 0)) -> bool:
        """Whether the call takes the hand-written kernels. If not, it may still be traced."""

        def misfit() -> str:
            if not is_usual or (self.flow != "source_to_target" and size[0] != size[1]):
                return "the hand-written kernels do not take these arguments"
            is_sum = type(self.aggr_module) is SumAggregation and not has_hooks(self.aggr_module)
            is_as_in_pyg = is_sum and self._runs_pyg_methods()
            return "" if is_as_in_pyg else "its methods or aggr are not PyG's"

        width: int = self.heads * self.out_channels
        offer = route.DROPPING if self._drops() else route.DROP_IN
        return route.takes(offer, self, entries, lambda: width, misfit)

    def _runs_pyg_methods(self) -> bool:
        """Whether no method was replaced: by a subclass or mixin, on a class, or on this layer."""
        state = self.__dict__
        for name, original in self._pyg_methods.items():
            if name in state or getattr(type(self), name) is not original:
                return False
        for name in _GENERATED_METHODS:
            own = own_method(self, name)
            if own is not None and getattr(own, "__func__", None) is not getattr(type(self), name):
                return False
        return self._has_pyg_methods

    def _incidence(
        self, entries: Tensor | Incidence, size: tuple[int, int], self_loops: bool = False
    ) -> Incidence:
        inc = incidence_of(entries, size, self_loops)
        return inc if self.flow == "source_to_target" else inc.t()

    def _weigh(self, logit: Tensor, inc: Incidence) -> tuple[Tensor, Tensor]:
        """The attention weights, before and after dropout."""
        weight = attention_weights(None, inc, edge_score=logit, backend=self.backend)
        if not self._drops():
            return weight, weight
        # A mask goes by the order in memory, and on a GPU by the type, so both must be PyG's.
        is_wide = weight.is_cpu or torch.is_autocast_enabled(weight.device.type)
        as_in_pyg = weight if is_wide else cast(weight, next(self.parameters()).dtype)
        return weight, dense.dropout(as_in_pyg.contiguous(), self.dropout)

    def _drops(self) -> bool:
        """Whether the weights are needed in full, for dropout to draw PyG's mask."""
        return bool(self.training and getattr(self, "dropout", 0))

    def _sum(self, value: Tensor, weight: Tensor | None, inc: Incidence) -> Tensor:
        with route.reporting(self):
            return spmm(value, weight, inc, backend=self.backend)

    def _attend(
        self, value: Tensor, source: Tensor | None, inc: Incidence, **scores: Any
    ) -> Tensor:
        with route.reporting(self):
            return attend(value, source, inc, **scores, backend=self.backend)

    def _wants_weights(self, flag: bool | None) -> bool:
        """Before PyG 2.8, GATConv and GATv2Conv return their weights for ``False`` too."""
        return bool(flag) or (_IS_PYG_2_7 and flag is not None)

    def _sum_by_logit(
        self, value: Tensor, logit: Tensor, inc: Incidence, wants_weights: bool
    ) -> tuple[Tensor, Any]:
        """The sum under the softmax, and if they are wanted its weights after dropout."""
        if not wants_weights and not self._drops():
            return self._attend(value, None, inc, edge_score=logit), None
        weight = self._weigh(logit, inc)[1]
        return self._sum(value, weight, inc), weight if wants_weights else None

    def _finish(
        self, out: Tensor, x_target: Any, edge_index: Any, weight: Any, like: Tensor
    ) -> Output:
        """Join the heads, and add the residual and the bias. ``like`` is one of the weights."""
        out = self._join_heads(out, like.dtype)
        if self.res is not None and x_target is not None:
            out = out + self.res(x_target)
        out = out if self.bias is None else out + self.bias
        return out if weight is None else (out, (for_pyg(edge_index), weight.to(like.dtype)))

    def _join_heads(self, out: Tensor, dtype: torch.dtype) -> Tensor:
        """Under autocast, PyG's result takes the wider ``dtype`` of its weights."""
        out = cast(out, torch.promote_types(out.dtype, dtype))
        return out.flatten(1) if self.concat else out.mean(dim=1)


def _is_index(entries: object) -> bool:
    return isinstance(entries, Tensor) and entries.layout == torch.strided


def for_pyg(entries: Any) -> Any:
    return entries.edge_index if isinstance(entries, Incidence) else entries


def has_row_per_edge(edge_attr: Tensor | None, entries: Any) -> bool:
    """False for a single row, which PyG may broadcast. Any other wrong number is an error."""
    if edge_attr is None or not (_is_index(entries) or isinstance(entries, Incidence)):
        return True
    count = entries.shape[-1] if _is_index(entries) else entries.num_entries
    if edge_attr.shape[0] == 1:
        return bool(count == 1)
    check_rows(edge_attr, "edge_attr", count, "edge")
    return True


def with_self_loops(
    entries: Tensor | Incidence, edge_attr: Tensor | None, fill_value: Any, size: tuple[int, int]
) -> tuple[Tensor, Tensor | None]:
    """The edges and their features in the order of ``incidence_of(..., self_loops=True)``."""
    edge_index, edge_attr = remove_self_loops(for_pyg(entries), edge_attr)
    if edge_attr is not None and isinstance(fill_value, str):  # targets may outnumber the loops
        fill_value = scatter(edge_attr, edge_index[1], 0, size[1], fill_value)[: min(size)]
    edge_index, edge_attr = add_self_loops(edge_index, edge_attr, fill_value, min(size))
    return edge_index, edge_attr

"""What one call of ``propagate`` knows while its expressions are recorded and evaluated."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_stc.fusion.expression import Node
from pyg_stc.fusion.graph import TracedGraph
from pyg_stc.ops.dtypes import cast

_MOST_HEADS = 32


class Modes(NamedTuple):
    """Torch's state, which an operation must find again when it runs late."""

    device_type: str
    grad: bool
    autocast: torch.dtype | None

    @classmethod
    def current(cls, device_type: str) -> "Modes":
        is_on = torch.is_autocast_enabled(device_type)
        autocast = torch.get_autocast_dtype(device_type) if is_on else None
        return cls(device_type, torch.is_grad_enabled(), autocast)

    def hold(self) -> bool:
        if self.autocast is None:
            is_same = not torch.is_autocast_enabled(self.device_type)
            return is_same and torch.is_grad_enabled() == self.grad
        return self == self.current(self.device_type)

    @contextmanager
    def restored(self, grad: bool | None = None) -> Iterator[None]:
        wanted = self.grad if grad is None else grad
        with torch.set_grad_enabled(wanted):
            if self.autocast is None and not torch.is_autocast_enabled(self.device_type):
                yield
                return
            is_on = self.autocast is not None
            with torch.autocast(self.device_type, self.autocast, is_on, cache_enabled=False):
                yield


@dataclass(eq=False)
class TraceContext:
    graph: TracedGraph
    backend: str | None
    modes: Modes
    is_forced: bool  # by ``min_edges``, so that no size is too small
    keeps_messages: bool  # as the layer did in its last call, so that blocks would save nothing
    widest: int = 1  # the widest input; more than half of that is taken for channels, not heads
    uses_blocks: bool = True  # pointless once there is a tensor of edges by channels anyway
    saves_memory: bool = True  # or else such a tensor is no loss, and is not reported
    own_since: float = float("inf")  # nobody edits what autograd computed from this step on
    stopped: str = ""  # what first needed a tensor of edges by channels
    rewritten: dict[Node, Node] = field(default_factory=dict)
    ran: list[str] = field(default_factory=list)  # the kernels, for the report
    has_moved_work: bool = False  # whether a matrix product went from the edges to the nodes

    def is_wide(self, node: Node) -> bool:
        """Whether it has a number for each edge and channel, and not just a few for each edge."""
        width = node.width
        return node.per_edge and (width > _MOST_HEADS or (width > 1 and 2 * width > self.widest))

    def stop(self, cause: str) -> None:
        self.stopped, self.uses_blocks = self.stopped or cause, False

    def unrounded(
        self, function: Callable[..., Tensor], dtype: torch.dtype
    ) -> Callable[..., Tensor]:
        """``function`` on arguments cast to ``dtype``, which autocast does not override."""
        modes = self.modes._replace(autocast=None)

        def in_dtype(*tensors: Tensor) -> Tensor:
            with modes.restored(torch.is_grad_enabled()):
                return function(*[cast(x, dtype) for x in tensors])

        return in_dtype

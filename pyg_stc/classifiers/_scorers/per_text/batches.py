"""Running a module on batches of text graphs."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode
from torch_geometric.data import Batch

from pyg_stc.data.ragged import Ints
from pyg_stc.ops.segments import move

_LOG_SOFTMAX = (F.log_softmax, torch.log_softmax, Tensor.log_softmax)


class Graphs(Protocol):
    """The graphs of some texts."""

    @property
    def sizes(self) -> Ints:
        """What each adds to a batch. An empty graph has 0."""

    def run(self, module: Any, rows: Ints, embedding: bool = False) -> Tensor:
        """Return the logits of those graphs, or the vectors that they are read from."""


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


@dataclass(frozen=True)
class GraphList:
    """PyG's graphs. The module never sees an empty one, whose outputs are zeros."""

    graphs: Sequence[Any]
    num_classes: int
    embedding_width: int

    @cached_property
    def sizes(self) -> Ints:
        sizes = [0 if g.num_nodes == 0 else max(g.num_nodes or 1, g.num_edges) for g in self.graphs]
        return np.array(sizes, np.int64)

    def batch(self, rows: Ints, device: torch.device) -> Any:
        return Batch.from_data_list([self.graphs[row] for row in rows.tolist()]).to(device)

    def run(self, module: Any, rows: Ints, embedding: bool = False) -> Tensor:
        device, is_filled = device_of(module), self.sizes[rows] > 0
        if not is_filled.any() and not module.training:
            width = self.embedding_width if embedding else self.num_classes
            return torch.zeros(len(rows), width, device=device)
        shown = rows[is_filled]
        # A training step needs a graph, and batch norm two. Others stand in, and add no loss.
        while module.training and len(shown) < 2 and (not len(shown) or _has_batch_norm(module)):
            filled = np.flatnonzero(self.sizes)
            shown = np.append(shown, filled[int(torch.randint(len(filled), ()))])
        out = self._outputs(module, self.batch(shown, device), embedding).float()
        if is_filled.all():
            return out[: len(rows)]
        places = np.where(is_filled, is_filled.cumsum(), 0)
        return F.pad(out, (0, 0, 1, 0))[move(torch.from_numpy(places), device)]

    def _outputs(self, module: Any, batch: Any, embedding: bool) -> Tensor:
        name, head = type(module).__name__, _Head()
        if embedding and callable(getattr(type(module), "embed", None)):
            return _checked(module.embed(batch), f"{name}.embed", batch.num_graphs, None)
        with head if embedding else nullcontext():
            logits = _checked(module(batch), name, batch.num_graphs, self.num_classes)
        if module.training and not logits.requires_grad:
            raise ValueError(
                f"The logits of {name} have no gradient, so it cannot learn. Leave some weights "
                "unfrozen, and do not detach the logits."
            )
        return head.features if head.logits is logits else logits


def _has_batch_norm(module: nn.Module) -> bool:
    return any(isinstance(part, _BatchNorm) for part in module.modules())


def _checked(out: Any, name: str, num_graphs: int, width: int | None) -> Tensor:
    found = list(out.shape) if isinstance(out, Tensor) else type(out).__name__
    if isinstance(out, Tensor) and out.dim() == 2 and found == [num_graphs, width or found[1]]:
        return out
    raise ValueError(
        f"{name} returned {found}, but must return the shape [{num_graphs}, {width or 'width'}], "
        f"which is [batch.num_graphs, {'num_classes' if width else 'width'}]. Pool the nodes of "
        "each graph, as global_mean_pool(h, batch.batch) does, and check the last layer's width."
    )


class _Head(TorchFunctionMode):
    """Notes the input and output of the last linear layer. Unlike a hook, it is for one thread."""

    features: Tensor
    logits: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        out = func(*args, **kwargs or {})
        if func is F.linear:
            self.features, self.logits = args[0], out
        elif func in _LOG_SOFTMAX and args[0] is self.logits:
            self.logits = out
        return out

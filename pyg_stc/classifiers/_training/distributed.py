"""Sharing training and prediction among the processes that ``torchrun`` starts.

They talk over gloo, on GPUs too, because NCCL cannot sum the embedding's sparse gradients.
"""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from pyg_stc.data.ragged import Ints

T = TypeVar("T")
Loss = Callable[[Ints], Tensor]


@dataclass(frozen=True)
class Processes:
    """All processes run the same code on the same data. Alone, every method does nothing."""

    rank: int = 0
    size: int = 1

    def share_loss(self, model: torch.nn.Module, loss: Loss, may_skip_weights: bool) -> Loss:
        """A batch's mean ``loss``, of which each process works out its own part."""
        if self.size == 1:
            return loss
        step = DistributedDataParallel(
            _Step(model, loss), broadcast_buffers=False, find_unused_parameters=may_skip_weights
        )

        def shared(batch: Ints) -> Tensor:
            shard = batch[self.rank :: self.size]
            # One with an empty shard still takes a step, of no weight, since the others wait.
            part: Tensor = step(shard if len(shard) else batch[:1])
            return part * (self.size * len(shard) / len(batch))

        return shared

    def mean(self, values: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values / self.size

    def broadcast(self, value: T) -> T:
        """Return the first process's ``value`` in every process."""
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values)
        return values[0]

    def map(self, function: Callable[[Sequence[Any]], T], items: Sequence[Any]) -> list[T]:
        """``function`` of each process's run of ``items``, in their order."""
        start, stop = (len(items) * rank // self.size for rank in (self.rank, self.rank + 1))
        results = [function(items[start:stop])] * self.size
        if self.size > 1:
            dist.all_gather_object(results, results[0])
        return results

    def device(self, asked: str) -> str:
        """Each process of a machine gets a GPU of its own."""
        if self.size > 1 and asked in ("auto", "cuda") and torch.cuda.is_available():
            return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
        return asked


ALONE = Processes()


class _Step(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, loss: Loss) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, batch: Ints) -> Tensor:
        return self.loss(batch)


@contextmanager
def joined(wanted: bool = True) -> Iterator[Processes]:
    """The processes that ``torchrun`` started. They stay joined, for a program's later fits."""
    if not wanted or int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        yield ALONE
        return
    if not dist.is_initialized():
        dist.init_process_group("gloo")
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    try:
        yield Processes(dist.get_rank(), dist.get_world_size())
        dist.barrier()  # one that left now could close a connection that another still reads
    except RuntimeError as error:
        if "gloo" not in str(error).lower():
            raise
        raise OSError(
            "Another process of this run has stopped or cannot be reached. Start all of them "
            "again; training goes on with resume=True."
        ) from error

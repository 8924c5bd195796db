"""The state of an unfinished fit, on disk."""

import io
import itertools
import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pyg_stc.atomic import replacing
from pyg_stc.training.distributed import Processes

_SUFFIX = ".checkpoint"
_LEAST_SECONDS = 3.0
_WORK_PER_WRITE = 20  # so that writing takes a twentieth of the time at most


class Checkpoints:
    """A file for each model that a fit trains, named by the fit's ``key``. One process writes."""

    def __init__(self, folder: Path, key: str, resume: bool, processes: Processes) -> None:
        self.folder, self.key, self.resume, self.processes = folder, key, resume, processes
        self._numbers = itertools.count(1)
        self.due = time.monotonic() + _LEAST_SECONDS
        keys = processes.broadcast(
            {path.name.partition("-")[0] for path in folder.glob(f"*{_SUFFIX}")}
        )
        if resume and keys and key not in keys:
            raise ValueError(
                f"The checkpoints in {folder} are from other data, settings or a different number "
                "of processes. Resume with the same ones, or start again without resuming."
            )

    def next(self) -> "Checkpoint":
        return Checkpoint(self, self.folder / f"{self.key}-{next(self._numbers)}{_SUFFIX}")


def remove(folder: Path, key: str = "") -> None:
    """Delete the checkpoints of one fit or of all, and the folder if nothing else is in it."""
    for pattern in (f"{key}*{_SUFFIX}", f".{key}*{_SUFFIX}.*.partial"):
        for path in folder.glob(pattern):
            path.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


@dataclass(frozen=True)
class Checkpoint:
    owner: Checkpoints
    path: Path

    def read(self) -> dict[str, Any] | None:
        owner, state = self.owner, None
        if owner.resume and owner.processes.rank == 0 and self.path.exists():
            try:
                state = torch.load(self.path, "cpu", weights_only=True)
            except (RuntimeError, EOFError, OSError, LookupError, pickle.UnpicklingError) as error:
                raise ValueError(
                    f"The checkpoint {self.path} is damaged. Delete it, and its part is done again."
                ) from error
        return owner.processes.broadcast(state)

    def write_if_due(self, state: Callable[[], dict[str, Any]], is_last: bool) -> None:
        """The last state is also written over an earlier one."""
        start = time.monotonic()
        if self.owner.processes.rank or (
            start < self.owner.due and not (is_last and self.path.exists())
        ):
            return
        data = io.BytesIO()
        torch.save(state(), data)
        with replacing(self.path) as file:
            file.write(data.getbuffer())
        end = time.monotonic()
        self.owner.due = end + max(_LEAST_SECONDS, _WORK_PER_WRITE * (end - start))

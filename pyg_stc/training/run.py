"""How a fit is carried out, apart from what it learns."""

from dataclasses import dataclass
from pathlib import Path

import torch

from pyg_stc.training.checkpoints import Checkpoints
from pyg_stc.training.distributed import ALONE, Processes
from pyg_stc.training.progress import Reporter


@dataclass(frozen=True)
class Run:
    device: torch.device
    reporter: Reporter
    processes: Processes = ALONE
    checkpoint_folder: Path | None = None
    resume: bool = False
    keep_checkpoints: bool = False  # after the fit, for a caller that has yet to save the model
    checkpoints: Checkpoints | None = None  # the folder, once it is opened for some data

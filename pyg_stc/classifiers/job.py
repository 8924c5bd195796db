"""The checked input of one ``fit``."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from pyg_stc.classifiers.targets import LabelSpace, Targets, strata
from pyg_stc.data.ragged import Ints
from pyg_stc.datasets.splits import holdout_split
from pyg_stc.text.encoder import Encoder
from pyg_stc.training.checkpoints import Checkpoints
from pyg_stc.training.distributed import Team
from pyg_stc.training.progress import Reporter


@dataclass(frozen=True)
class Job:
    labels: LabelSpace
    texts: list[str]
    targets: Targets
    rows: Ints  # where the texts stood in what ``fit`` was given
    validation_texts: list[str]
    validation_targets: Targets
    is_split: bool  # whether the validation texts are settled, even if as none
    unlabeled: list[str]
    encoder: Encoder | None
    seed: int
    device: torch.device
    reporter: Reporter
    team: Team
    checkpoints: Checkpoints | None = None
    share_of_epochs: float = 1.0  # at which training stops

    def split(self, kept: Ints, held: Ints) -> "Job":
        return replace(
            self,
            texts=[self.texts[row] for row in kept],
            targets=self.targets[kept],
            rows=self.rows[kept],
            validation_texts=[self.texts[row] for row in held],
            validation_targets=self.targets[held],
            is_split=True,
        )

    def holding_out(self, fraction: float) -> "Job":
        """With that share of the texts for validation, unless some were given."""
        if self.is_split:
            return self
        return self.split(*holdout_split(self.texts, strata(self.targets), fraction, self.seed))

    def some_unlabeled(self, most: int) -> list[str]:
        """Drawn at random, and the same for every part of a fit."""
        drawn = np.random.default_rng(self.seed).permutation(len(self.unlabeled))
        return [self.unlabeled[row] for row in np.sort(drawn[:most])]

    def fingerprint(self, settings: dict[str, Any]) -> str:
        """The same for two fits with the same input and settings."""
        digest = hashlib.sha256(json.dumps([settings, self.seed, self.team.size]).encode())
        for texts in (self.texts, self.validation_texts, self.unlabeled):
            digest.update(len(texts).to_bytes(8))
            for text in texts:
                digest.update(text.encode(errors="surrogatepass") + b"\xff")
        digest.update(self.targets.tobytes() + self.validation_targets.tobytes())
        return digest.hexdigest()[:16]

    def summary(self) -> str:
        return (
            f"{len(self.texts):,} training and {len(self.validation_texts):,} validation texts, "
            f"{len(self.labels.classes):,} classes"
        )

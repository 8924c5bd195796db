"""``find_label_issues``: from raw texts and labels to the rows worth a second look."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pyg_stc.devices import resolve_device
from pyg_stc.ensemble.label_issues import LabelIssue, find_issues
from pyg_stc.text.encoder import EncoderSource, open_encoder
from pyg_stc.text.inputs import seed_from
from pyg_stc.training.data import TrainingData
from pyg_stc.training.progress import Reporter
from pyg_stc.training.run import Run

__all__ = ["LabelIssue", "find_label_issues"]


def find_label_issues(
    texts: Iterable[str],
    labels: Any,
    *,
    encoder: "EncoderSource | None" = None,
    encoder_prompt: str | None = None,
    language: str | None = "english",
    device: str = "auto",
    random_state: int | None = 0,
) -> list[LabelIssue]:
    """Return the texts whose labels are most likely wrong, the most doubtful first.

    The linear model is cross-validated in five folds. A text that gets another label is listed.

    Args:
        texts: Raw strings.
        labels: Their labels, in any form that ``fit`` takes.
        encoder: The name or folder of a sentence-transformers model, which helps with short texts.
        encoder_prompt: What the encoder expects before each text.
        language: As for ``TextClassifier``.
        device: Where the encoder runs.
        random_state: Seeds the folds.
    """
    run = Run(resolve_device(device), Reporter(False))
    data = replace(TrainingData.of(texts, labels), seed=seed_from(random_state), language=language)
    opened = open_encoder(encoder, run.device, language, encoder_prompt)
    return find_issues(replace(data, encoder=opened), run)

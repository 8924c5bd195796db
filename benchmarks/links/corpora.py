"""The linked corpora, and the rows that a run learns from and is scored on."""

import gzip
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.reproduce.runs import Run

Rows = list[dict[str, Any]]
LINKS: dict[str, list[Any]] = {
    "cora": [("id", "cites")],
    "m10": [("id", "cites")],
    "liar": ["speaker", "party"],
}
USELESS = ["random", "constant"]  # columns that are added here


class Draw(NamedTuple):
    labelled: Rows
    unlabeled: Rows
    test: Rows


def labels_of(rows: Rows) -> Any:
    return np.array([row["label"] for row in rows])


def draw(data: Path, run: Run) -> Draw:
    """With the option ``reserved``, a quarter of the training rows stands in for the test rows."""
    with gzip.open(data / "linked" / f"{run.corpus}.jsonl.gz") as lines:
        rows = [*map(json.loads, lines)]
    rng, labels = np.random.default_rng(run.seed), labels_of(rows)
    is_train = np.array([row["split"] == "train" for row in rows])
    order, test = rng.permutation(np.flatnonzero(is_train)), np.flatnonzero(~is_train)
    for row, value in zip(rows, rng.integers(len(rows) // 10, size=len(rows)), strict=True):
        row |= {"random": int(value), "constant": "same"}
    if run.options.get("reserved"):
        test, order = np.split(order, [len(order) // 4])
    labelled = np.concatenate(
        [order[labels[order] == own][: run.shots] for own in np.unique(labels)]
    )
    parts = np.sort(labelled), np.setdiff1d(order, labelled), test
    return Draw(*([rows[place] for place in part] for part in parts))

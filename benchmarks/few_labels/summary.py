"""The method as a whole: its means and its worst cases over all corpora and encoders."""

from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.few_labels.corpora import EVEN, SKEWED
from benchmarks.few_labels.tables import COMPARED, ENCODERS, cell, usual_picks
from benchmarks.reproduce.runs import Results
from benchmarks.reproduce.tables import Cell, Table

_FIELDS = ("accuracy", "macro_f1", "calibration_error")
Point = tuple[str, str, str, int]  # method, encoder, corpus and labels a class


def means(results: Results) -> dict[Point, list[float]]:
    """The fields of each point that has rows, as means over its draws."""
    found = {}
    for (method, _, counts), encoder, corpus in product(COMPARED, ENCODERS, (*SKEWED, *EVEN)):
        for shots in counts:
            own = cell(method, corpus, shots, usual_picks(corpus), encoder=encoder)
            rows = [*filter(None, map(results.get, own.runs))] if isinstance(own, Cell) else []
            if rows:
                values = [[row.get(field, np.nan) for field in _FIELDS] for row in rows]
                found[method, encoder, corpus, shots] = np.mean(values, 0).tolist()
    return found


def summary(results: Results) -> Table:
    found, lines = means(results), {}
    for encoder in ENCODERS:
        ours = {key: x for key, x in found.items() if key[0] != "simple" and key[1] == encoder}
        simple = [found.get(("simple", *key[1:])) for key in ours]
        names = [found.get(("ours", *key[1:3], 0)) for key in ours if key[0] == "with-names"]
        if not (names and all(simple) and all(names)):
            continue
        accuracy, macro_f1, error = np.array([*ours.values()]).T
        leads = 100 * (accuracy - np.array(simple)[:, 0])
        with_names = accuracy[[key[0] == "with-names" for key in ours]]
        gains = 100 * (with_names - np.array(names)[:, 0])
        lines[Path(encoder).name] = [
            *(f"{100 * one.mean():.1f}" for one in (accuracy, macro_f1)),
            f"{error.mean():.3f}",
            *(f"{one.mean():+.1f}, at worst {one.min():+.1f}" for one in (leads, gains)),
        ]
    columns = ["Accuracy", "Macro-F1", "Calibration error", "Lead", "Gain from labels"]
    return Table("few-labels-summary", "Mean", columns, {**lines})

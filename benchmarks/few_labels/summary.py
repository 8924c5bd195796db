"""The method as a whole: its means and its worst cases over all corpora and encoders."""

from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.few_labels.corpora import EVEN, SKEWED
from benchmarks.few_labels.tables import COMPARED, ENCODERS, cell, usual_picks
from benchmarks.reproduce.runs import Results
from benchmarks.reproduce.tables import MISSING, Cell, Table

_FIELDS = ("accuracy", "macro_f1", "calibration_error")
_OURS = ("ours", "with-names")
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
        own = {key: values for key, values in found.items() if key[1] == encoder}
        if ours := [values for key, values in own.items() if key[0] in _OURS]:
            accuracy, macro_f1, error = np.mean(ours, 0)
            lines[Path(encoder).name] = [
                *(f"{100 * accuracy:.1f}", f"{100 * macro_f1:.1f}", f"{error:.3f}"),
                _leads(own, _OURS, "simple"),
                _leads(own, ("with-names",), "ours", 0),
                _leads(own, ("signed",), "ours"),
            ]
    columns = ["Accuracy", "Macro-F1", "Calibration error", "Lead", "Labels", "Signature"]
    return Table("few-labels-summary", "Mean", columns, {**lines})


def _leads(
    found: dict[Point, list[float]], methods: tuple[str, ...], other: str, shots: int | None = None
) -> str:
    """In points of accuracy over ``other``, at so many labels or else at the same number."""
    leads = [
        100 * (values[0] - found[rival][0])
        for (method, encoder, corpus, own), values in found.items()
        if method in methods
        and (rival := (other, encoder, corpus, own if shots is None else shots)) in found
    ]
    return f"{np.mean(leads):+z.1f} ({min(leads):+z.1f})" if leads else MISSING

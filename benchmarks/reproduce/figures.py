"""The figures that tables draw of their rows."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.reproduce.runs import Results
from benchmarks.reproduce.tables import Cell, Table

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=100, layout="constrained")


def sweep(table: Table, results: Results, path: Path) -> None:
    """A line for each row of test accuracies, over the table's columns."""
    figure = _figure(6.4, 3.4)
    axes = figure.subplots()
    for line, (name, cells) in enumerate(table.lines.items()):
        values = [
            cell.values(results) if isinstance(cell, Cell) and cell.field == "accuracy" else []
            for cell in cells
        ]
        if any(values):
            means = [np.mean(cell) if cell else np.nan for cell in values]
            axes.plot(
                means, color=_COLOURS[line], marker="os^Dv"[line], label=name.replace("`", "")
            )
    axes.set_xticks(range(len(table.columns)), table.columns)
    axes.set(xlabel=table.title, ylabel="Test accuracy, %")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center")
    figure.savefig(path)


def convergence(table: Table, results: Results, path: Path) -> None:
    """Validation accuracy by epoch, for the first seed."""
    figure = _figure(2.3 * len(table.columns), 3)
    panels, lines = figure.subplots(1, len(table.columns), squeeze=False)[0], {}
    for column, (axes, corpus) in enumerate(zip(panels, table.columns, strict=True)):
        cells = [cells[column] for cells in table.lines.values()]
        runs = [c.runs[0] for c in cells if isinstance(c, Cell) and c.field == "best_epoch"]
        for line, run in enumerate(runs):
            if row := results.get(run):
                curve = 100 * np.array(row["validation_curve"])
                (lines[run.options.get("preset", "defaults")],) = axes.plot(
                    range(1, len(curve) + 1), curve, color=_COLOURS[line], marker="os^"[line], ms=3
                )
        axes.set(title=corpus, xlabel="Epoch")
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("Validation accuracy, %")
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=3)
    figure.savefig(path)


def embedding(table: Table, results: Results, path: Path) -> None:
    """The largest classes have colours, and the rest are grey."""
    row = results.get(next(table.runs()))
    assert row is not None
    labels, figure = np.array(row["labels"]), _figure(9, 4.6)
    names, counts = np.unique(labels, return_counts=True)
    largest = names[np.argsort(-counts, kind="stable")[: len(_COLOURS)]]
    for axes, key, title in zip(
        figure.subplots(1, 2), ("tfidf", "hypergat"), table.columns, strict=True
    ):
        points = np.array(row[f"{key}_points"])
        axes.scatter(*points[~np.isin(labels, largest)].T, s=7, color="#CCCCCC", label="others")
        for name, colour, marker in zip(largest, _COLOURS, "os^Dv<>", strict=False):
            axes.scatter(*points[labels == name].T, s=9, color=colour, marker=marker, label=name)
        axes.set(title=title.replace("`", ""), xticks=[], yticks=[])
    handles = axes.get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=8, markerscale=2)
    figure.savefig(path)

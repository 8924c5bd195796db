"""The figures of the benchmark's rows."""

from math import isnan
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from pyg_stc.benchmark.allocator import DEFAULT, RETAINED
from pyg_stc.benchmark.cases import (
    BASELINES,
    COMPILED,
    DENSE,
    EAGER,
    NO_EDGES,
    OURS,
    SPARSE,
    TRAINING,
)
from pyg_stc.benchmark.rows import Row, grouped
from pyg_stc.benchmark.tables import by_model, common_ratios
from pyg_stc.benchmark.workloads import OWN

_COLOURS = ("#0072B2", "#56B4E9", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#555555")
_MARKERS = "osD^vPX*hd"


def plot_steps(rows: list[Row], path: Path) -> None:
    """A bar for each model's gain over PyG eager, and a mark for that over each other baseline."""
    rows = [row for row in rows if row["case"] == TRAINING and row["times_ours"]]
    state = RETAINED if any(row["allocator"] == RETAINED for row in rows) else DEFAULT
    models = [model for model in by_model(rows) if not isnan(model.figure(EAGER, state))]
    if not models:
        return
    models.sort(key=lambda model: model.figure(EAGER, state))
    figure = Figure((8, 1.9 + 0.27 * len(models)), layout="constrained")
    panel, places = figure.subplots(), range(len(models))
    gains = [model.figure(EAGER, state) for model in models]
    shown: list[Any] = [panel.barh(places, gains, 0.7, color="#8CC4E8", label=f"against {EAGER}")]
    for name, marker, colour in ((SPARSE, "D", "#D55E00"), (COMPILED, "o", "#222222")):
        ratios = [model.figure(name, state) for model in models]
        if not all(map(isnan, ratios)):
            shown += panel.plot(ratios, places, marker, color=colour, ms=5, label=f"against {name}")
    panel.axvline(1, color="black", linewidth=1)
    panel.set_yticks(places, [model.title + " *" * (model.kind == OWN) for model in models])
    panel.secondary_yaxis("right").set_yticks(places, [f"{gain:.1f}" for gain in gains])
    panel.set(xlim=(0, None), ylim=(-0.6, len(models) - 0.4), axisbelow=True)
    note = '\n* our own model, against backend="torch"' * any(x.kind == OWN for x in models)
    panel.set_xlabel(f"times as fast with pyg_stc{note}")
    panel.grid(axis="x", alpha=0.3)
    title, common = "Whole training steps", common_ratios(models, EAGER, state)
    if len(common) > 1:
        title += f": {geometric_mean(common):.1f} times as fast as {EAGER}"
        title += f" (geometric mean of {len(common)})"
    count = rows[0].get("threads")
    machine = [rows[0].get("device"), count and f"{count} thread{'s' * (count != '1')}", state]
    about = f"{', '.join(filter(None, machine))}; generated graphs like those of the datasets"
    figure.suptitle(f"{title}\n{about}", fontsize=11)
    figure.legend(handles=shown, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)


def plot(rows: list[Row], path: Path) -> None:
    """Each contender's time as a multiple of ours, by case and size."""
    rows = [row for row in rows if row["times_ours"] and row["contender"] != OURS]
    rows = [row for row in rows if row["case"] != TRAINING]
    rows = [row for row in rows if row["structure"] != "word-graph"] or rows
    rows = [row for row in rows if row["contender"] not in (DENSE, NO_EDGES)]
    rows = [row for row in rows if row["allocator"] == RETAINED] or rows
    cases = grouped(rows, "case")
    if not cases:
        return
    names = list(dict.fromkeys([*BASELINES, *(row["contender"] for row in rows)]))
    figure = Figure((max(2.6 * len(cases), 7), 4.4), layout="constrained")
    panels = figure.subplots(1, len(cases), sharey=True, squeeze=False)[0]
    lines = {}
    for panel, ((case,), case_rows) in zip(panels, cases.items(), strict=True):
        for (name,), own in grouped(case_rows, "contender").items():
            points = sorted(
                (int(size), geometric_mean(float(row["times_ours"]) for row in group))
                for (size,), group in grouped(own, "size").items()
            )
            style = names.index(name)
            (lines[name],) = panel.plot(
                *zip(*points, strict=True),
                color=_COLOURS[style % len(_COLOURS)],
                marker=_MARKERS[style % len(_MARKERS)],
                linestyle="-" if style < len(_COLOURS) else "--",
            )
        lines[OURS] = panel.axhline(1, color="black")
        panel.set(title=case, xscale="log", yscale="log", xlabel="entries")
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        panel.yaxis.set_minor_formatter(NullFormatter())
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("times as long as pyg_stc")
    figure.suptitle(
        f"Forward plus backward on {rows[0]['device']}, {rows[0]['allocator']}\n"
        "Geometric mean over shapes"
    )
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=110)

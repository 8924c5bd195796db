"""One figure of the benchmark's rows."""

from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from pyg_stc.benchmark.allocator import RETAINED
from pyg_stc.benchmark.cases import BASELINES, DENSE, NO_EDGES, OURS
from pyg_stc.benchmark.rows import Row, grouped

_COLOURS = ("#0072B2", "#56B4E9", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#555555")
_MARKERS = "osD^vPX*hd"


def plot(rows: list[Row], path: Path) -> None:
    """Each contender's time as a multiple of ours, by case and size."""
    rows = [row for row in rows if row["times_ours"] and row["contender"] != OURS]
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

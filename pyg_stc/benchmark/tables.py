"""The benchmark's rows as a report in Markdown."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from pyg_stc.benchmark.allocator import DEFAULT, RETAINED
from pyg_stc.benchmark.cases import (
    BASELINES,
    COMPILED,
    DENSE,
    EAGER,
    GENERAL,
    NO_EDGES,
    OURS,
    SPARSE,
    TRAINING,
)
from pyg_stc.benchmark.measure import OK
from pyg_stc.benchmark.rows import BUILD, REFERENCE, SHAPE, Row, grouped, model_title
from pyg_stc.benchmark.workloads import OWN, WORKLOADS

_KNOWN = (OURS, *BASELINES, DENSE, NO_EDGES, BUILD, REFERENCE)
_HARMLESS = (OK, "not installed", "does not apply")
_ABOUT_STEPS = "Each figure is the time for a whole training step, as a multiple of ours."
_ABOUT_OWN = (
    'The baseline of our text models is the same model with `backend="torch"`. The geometric mean '
    "leaves them out."
)
_ABOUT_PASSES = "Each figure is the time for forward plus backward, as a multiple of ours."


def markdown(rows: list[Row], not_run: int = 0) -> str:
    """The machine, the tables, and whatever failed."""
    machine = [rows[0].get(key) for key in ("device", "versions")] if rows else []
    failures = [
        f"- {_shape(row)}, {row['contender']}: {row['status']}"
        for row in rows
        if not row["status"].startswith(_HARMLESS)
    ]
    steps, has_others = step_table(rows), any(row["case"] != TRAINING for row in rows)
    parts = [
        "; ".join(filter(None, machine)),
        f"**This run is incomplete: {not_run} shapes were not run.**" if not_run else "",
        _ABOUT_STEPS if steps else "",
        steps,
        _ABOUT_OWN if f"| {OWN} |" in steps else "",
        _ABOUT_PASSES if has_others else "",
        layer_table(rows),
        kernel_table(rows),
        contender_table(rows),
        _accuracy(rows),
        "\n".join(dict.fromkeys(failures)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


class ModelFigures(NamedTuple):
    title: str
    kind: str
    rows: list[Row]

    def figure(self, name: str, state: str, column: str = "times_ours") -> float:
        """NaN if there is none. Where joined runs each timed a contender, the first one counts."""
        own = [x[column] for x in self.rows if (x["contender"], x["allocator"]) == (name, state)]
        return float(next(filter(None, own), "nan"))


def by_model(rows: list[Row]) -> list[ModelFigures]:
    groups = grouped((row for row in rows if row["case"] == TRAINING), "index", "structure")
    return [
        ModelFigures(model_title(own[0]), WORKLOADS[name].kind if name in WORKLOADS else "", own)
        for (name, _), own in groups.items()
    ]


def common_ratios(models: list[ModelFigures], name: str, state: str) -> list[float]:
    """Those of a baseline, on the models that are not our own."""
    ratios = [model.figure(name, state) for model in models if model.kind != OWN]
    return [ratio for ratio in ratios if not np.isnan(ratio)]


def step_table(rows: list[Row]) -> str:
    """A line for each model, and then the geometric mean."""
    models = by_model(rows)
    rows = [row for model in models for row in model.rows]
    timed = {(row["contender"], row["allocator"]) for row in rows if row["times_ours"]}
    states, lines = _states(rows), []
    columns = [(name, state) for state in states for name in (EAGER, SPARSE, COMPILED)]
    columns = [column for column in columns if column in timed]
    for model in models:
        peak, pyg_peak = (model.figure(name, states[0], "peak_mb") for name in (OURS, EAGER))
        ours = _each([model.figure(OURS, states[0], "total_ms")], "{:,g}".format)
        times = [_each([model.figure(*column)], _multiple) for column in columns]
        share = _each([peak / pyg_peak], "{:.0%}".format)
        lines.append([model.title, model.kind, ours, *times, share])
    count = sum(model.kind != OWN for model in models)
    if count > 1:
        means = [_mean(common_ratios(models, *column), count) for column in columns]
        lines.append([f"**Geometric mean of {count}**", "", "", *means, ""])
    titles = [_under(name, state, states) for name, state in columns]
    return _table(["Model", "Kind", "Our ms", *titles, "Our memory"], lines, texts=2)


def _mean(ratios: list[float], count: int) -> str:
    fewer = f" (of {len(ratios)})" if len(ratios) < count else ""
    return f"**{geometric_mean(ratios):.2f}**{fewer}" if ratios else "-"


def layer_table(rows: list[Row]) -> str:
    """A cell has a figure for each kind of graph."""
    rows = [row for row in rows if row["case"] == "layer"]
    timed = {(row["contender"], row["allocator"]) for row in rows if row["times_ours"]}
    states, graphs = _states(rows), list(dict.fromkeys(row["structure"] for row in rows))
    columns = [(name, state) for state in states for name in (EAGER, SPARSE, COMPILED, GENERAL)]
    columns = [
        column for column in [*columns, *((NO_EDGES, x) for x in states[:1])] if column in timed
    ]
    lines = []
    for group in grouped(rows, "dtype", "size", "index", "channels", "heads").values():
        figures = partial(_by_graph, group, graphs)
        times = [_each(figures(*column, "times_ours"), _multiple) for column in columns]
        shares = figures(OURS, states[0], "peak_mb") / figures(EAGER, states[0], "peak_mb")
        title, size = _title(group[0], group[0]["index"]), f"{int(group[0]['size']):,}"
        ours = _each(figures(OURS, states[0], "total_ms"), "{:,g}".format)
        lines.append([title, size, ours, *times, _each(shares, "{:.0%}".format)])
    titles = [_under(name, state, states) for name, state in columns]
    return _table(["Layer", "Edges", "Our ms", *titles, "Our memory"], lines)


def _by_graph(rows: list[Row], graphs: list[str], name: str, state: str, column: str) -> Any:
    own = {
        x["structure"]: x[column] for x in rows if (x["contender"], x["allocator"]) == (name, state)
    }
    return np.array([float(own.get(graph) or "nan") for graph in graphs])


def kernel_table(rows: list[Row]) -> str:
    """The median and range over shapes. The best baseline is chosen shape by shape."""
    rows = [row for row in rows if row["case"] not in ("layer", TRAINING) and row["times_ours"]]
    rows = [row | {"title": _case(row)} for row in rows if row["contender"] in BASELINES]
    states, lines = _states(rows), []
    for (title, size), group in grouped(rows, "title", "size").items():
        cells, first = [], list[Row]()
        for state in states:
            own = [row for row in group if row["allocator"] == state]
            best = [min(shape, key=_ratio) for shape in grouped(own, *SHAPE).values()]
            cells += [_range([row for row in own if row["contender"] == EAGER]), _range(best)]
            first = first or best
        names = [row["contender"] for row in first]
        losses = f"{sum(_ratio(row) < 1 for row in first)} of {len(first)}"
        lines.append([title, f"{int(size):,}", *cells, max(names, key=names.count), losses])
    titles = [_under(name, state, states) for state in states for name in (EAGER, "Best baseline")]
    return _table(["Case", "Entries", *titles, "Mostly best", "We lose"], lines)


def contender_table(rows: list[Row]) -> str:
    """Every shape of the user's own kernels."""
    lines = [
        [row["contender"].replace("|", "\\|"), _shape(row), row["allocator"]]
        + [row[key] for key in ("total_ms", "times_ours", "peak_mb", "error")]
        for row in rows
        if row["contender"] not in _KNOWN and row["status"] == OK
    ]
    return _table(["Contender", "Shape", "Memory", "ms", "Times ours", "Peak MB", "Error"], lines)


def _accuracy(rows: list[Row]) -> str:
    ours = [row for row in rows if row["contender"] == OURS and row["error"]]
    errors = [
        f"{max(float(row['error']) for row in group):.0e} in {dtype}"
        for (dtype,), group in grouped(ours, "dtype").items()
    ]
    start = "The largest error of our outputs and gradients, as a share of their norm, is"
    return f"{start} {' and '.join(errors)}." if errors else ""


def _table(titles: Sequence[str], lines: list[list[str]], texts: int = 1) -> str:
    rule = ["---"] * texts + ["--:"] * (len(titles) - texts)
    return (
        "\n".join(f"| {' | '.join(cells)} |" for cells in (titles, rule, *lines)) if lines else ""
    )


def _states(rows: list[Row]) -> list[str]:
    return [state for state in (RETAINED, DEFAULT) if any(x["allocator"] == state for x in rows)]


def _under(name: str, state: str, states: list[str]) -> str:
    return name if state == states[0] else f"{name}, {state}"


def _title(row: Row, *parts: str) -> str:
    return ", ".join(filter(None, [*parts, "" if row["dtype"] == "float32" else row["dtype"]]))


def _case(row: Row) -> str:
    special = row["structure"] if row["structure"] in ("ohsumed", "word-graph") else ""
    return _title(row, f"`{row['case']}`", row["index"], special)


def _shape(row: Row) -> str:
    if row["case"] == TRAINING:
        return model_title(row)
    width = f"{row['heads']} x {int(row['channels'] or row['heads']) // int(row['heads'])}"
    parts = (
        row["case"],
        row["index"],
        row["structure"],
        f"{int(row['size']):,}",
        width,
        row["dtype"],
    )
    return ", ".join(filter(None, parts))


def _ratio(row: Row) -> float:
    return float(row["times_ours"])


def _multiple(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 2 else f"{ratio:.1f}"


def _each(numbers: Iterable[float], form: Callable[[float], str]) -> str:
    texts = ["-" if np.isnan(number) else form(number) for number in numbers]
    return " / ".join(texts) if set(texts) != {"-"} else "-"


def _range(rows: list[Row]) -> str:
    ratios = [_ratio(row) for row in rows]
    if len(ratios) < 2:
        return _each(ratios or [np.nan], "{:.1f}".format)
    return f"{np.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"

"""The benchmark's rows, as a CSV file and as tables."""

import csv
import platform
import re
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
import torch

from benchmarks.kernels.cases import BASELINES, COMPILED, DENSE, EAGER, OURS, PUBLISHED
from benchmarks.kernels.measure import OK, Outcome, bandwidth

Row = dict[str, str]
BUILD = "building the Incidence"
SHAPE = ("case", "index", "structure", "size", "channels", "heads", "dtype")
_FIGURES = {
    "forward_ms": "forward ms", "forward_spread_ms": "±", "total_ms": "with backward",
    "total_spread_ms": "±", "times_ours": "x ours", "peak_mb": "peak MB", "extra_mb": "extra MB",
    "bandwidth_share": "bandwidth",
}  # fmt: skip
_NUMBERS = dict.fromkeys(_FIGURES, float) | dict.fromkeys(("size", "channels"), int)
_PACKAGES = ("torch", "torch-geometric", "numba", "triton", "torch-scatter", "torch-sparse")


def _version(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return ""


def describe(device: torch.device) -> Row:
    name, about = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    elif about.exists():
        name = [*re.findall(r"model name\s*: (.*)", about.read_text()), name][0]
    return {
        "device": name,
        "threads": str(torch.get_num_threads()),
        "bandwidth_gb_s": f"{bandwidth(device) / 1e9:.1f}",
        "versions": ", ".join(filter(None, map(_version, _PACKAGES))),
    }


def _rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):g}"


def figures(outcome: Outcome, ours: Outcome, floor_seconds: float | None) -> Row:
    """Medians and half the interquartile range. ``floor_seconds`` is at full bandwidth."""
    row = dict.fromkeys(_FIGURES, "")
    if outcome.status != OK:
        return row
    numbers = {"peak_mb": outcome.peak_bytes / 1e6}
    for name, times in (("forward", outcome.forward), ("total", outcome.total)):
        if times:
            low, median, high = np.percentile(times, [25, 50, 75]) * 1e3
            numbers |= {f"{name}_ms": median, f"{name}_spread_ms": (high - low) / 2}
    if outcome.total:
        total = float(np.median(outcome.total))
        numbers["extra_mb"] = max(outcome.peak_bytes - outcome.result_bytes, 0) / 1e6
        if ours.status == OK:
            numbers["times_ours"] = total / float(np.median(ours.total))
        if floor_seconds is not None:
            numbers["bandwidth_share"] = floor_seconds / total
    return row | {name: _rounded(number) for name, number in numbers.items()}


def print_shape(rows: list[Row]) -> None:
    first = rows[0]
    width = f"{first['channels']} channels, " if first["channels"] else ""
    print(
        f"\n{first['case']} on {first['structure']} {first['index']}".rstrip()
        + f": {int(first['entries']):,} entries, {width}{first['heads']} head(s), {first['dtype']}"
    )
    print(" " * 24 + "".join(f"{title:>{max(len(title), 7) + 2}}" for title in _FIGURES.values()))
    for row in rows:
        cells = "".join(f"{row[key]:>{max(len(title), 7) + 2}}" for key, title in _FIGURES.items())
        print(f"{row['contender']:<24}{cells if row['status'] == OK else '  ' + row['status']}")


def write(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def read(path: Path) -> list[Row]:
    from pyg_stc.io.sources import Source  # a run itself needs none of the reader's packages

    wanted = {*SHAPE, *_FIGURES, "contender", "status"}
    with Source(path).open([*wanted]) as table:
        columns = [column.lower() for column in table.columns]
        if missing := wanted - set(columns):
            raise ValueError(f"{path} has no column {min(missing)!r}. Pass it as a run wrote it.")
        rows = [dict(zip(columns, map(str.strip, row), strict=True)) for _, row in table.records]
    for row in rows:
        for column, parse in _NUMBERS.items():
            try:
                parse(row[column] or "0")
            except ValueError:
                raise ValueError(
                    f"{path} has {row[column]!r} as {column}, which a run would not write. A "
                    "spreadsheet may have reformatted the numbers: pass the original file."
                ) from None
    return rows


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[str, ...], list[Row]]:
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def _range(ratios: list[float]) -> str:
    if len(ratios) < 2:
        return "".join(f"{ratio:.1f}" for ratio in ratios)
    return f"{np.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"


def summary(rows: list[Row]) -> str:
    """A Markdown table of times as multiples of ours: the median and range over shapes."""
    lines = [
        f"| Case | Entries | Shapes | {EAGER} | Best baseline | Mostly | As published | We lose |",
        "|---|--:|--:|---|---|---|---|--:|",
    ]
    timed = [row for row in rows if row["times_ours"] and row["contender"] in BASELINES]
    timed = [dict(row) for row in timed if row["case"] != "layer"]
    if not timed:
        return ""
    for row in timed:
        special = row["structure"] if row["structure"] in ("ohsumed", "word-graph") else ""
        row["title"] = ", ".join(filter(None, [f"`{row['case']}`", row["index"], special]))
    for (title, size, dtype), group in grouped(timed, "title", "size", "dtype").items():
        best = [
            min(shape, key=lambda row: float(row["times_ours"]))
            for shape in grouped(group, *SHAPE).values()
        ]
        names = [row["contender"] for row in best]
        eager, fastest, published = (
            [float(row["times_ours"]) for row in chosen]
            for chosen in (_only(group, EAGER), best, _only(group, PUBLISHED))
        )
        cells = [
            title + ("" if dtype == "float32" else f", {dtype}"), f"{int(size):,}", len(best),
            _range(eager), _range(fastest), max(names, key=names.count), _range(published),
            sum(ratio < 1 for ratio in fastest),
        ]  # fmt: skip
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def memory_summary(rows: list[Row]) -> str:
    """A Markdown table of the memory of ``attend`` at the largest size, beside PyG eager's."""
    rows = [row for row in rows if row["case"] == "attend" and row["extra_mb"]]
    largest = max((int(row["size"]) for row in rows), default=0)
    lines = [
        f"| `attend`, {largest:,} entries | Heads | Extra MB | {EAGER}'s | Share | Share of peak |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    rows = [row for row in rows if int(row["size"]) == largest]
    for (structure, heads), group in grouped(rows, "structure", "heads").items():
        narrowest = min(grouped(group, "channels").items(), key=lambda item: int(item[0][0]))
        pair = _only(narrowest[1], OURS)[:1] + _only(narrowest[1], EAGER)[:1]
        if len(pair) == 2:
            ours, eager = pair
            shares = [f"{float(ours[k]) / float(eager[k]):.0%}" for k in ("extra_mb", "peak_mb")]
            title = f"{structure}, {ours['channels']} channels"
            cells = [title, heads, ours["extra_mb"], eager["extra_mb"], *shares]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) if len(lines) > 2 else ""


def layer_summary(rows: list[Row]) -> str:
    """A Markdown table of the ``layer`` case. A cell has a figure for each kind of graph."""
    rows = [row for row in rows if row["case"] == "layer"]
    lines = [
        f"| Layer | Edges | Width | Our ms | {EAGER} | {COMPILED} | Dense alone | Our memory |",
        "|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    keys = ("index", "size", "heads", "channels", "dtype")
    for (title, size, heads, channels, dtype), group in grouped(rows, *keys).items():
        graphs = [
            {row["contender"]: row for row in own} for own in grouped(group, "structure").values()
        ]
        cells = [
            title + ("" if dtype == "float32" else f", {dtype}"),
            f"{int(size):,}",
            f"{heads} x {int(channels) // int(heads)}",
            *(" / ".join(cell) for cell in zip(*map(_layer_figures, graphs), strict=True)),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) if rows else ""


def dense_summary(rows: list[Row]) -> str:
    """A Markdown table of the ``conv`` case: our time as a multiple of its dense layers'."""
    rows = [row for row in _only(rows, DENSE) if row["case"] == "conv" and row["times_ours"]]
    sizes = [size for (size,) in grouped(rows, "size")]
    lines = [
        f"| `HyperGATConv` | {' | '.join(f'{int(size):,} entries' for size in sizes)} |",
        "|---|" + "--:|" * len(sizes),
    ]
    keys = ("structure", "heads", "channels", "dtype")
    for (structure, heads, channels, dtype), group in grouped(rows, *keys).items():
        ratios = {row["size"]: f"{1 / float(row['times_ours']):.2f}" for row in group}
        title = f"{structure}, {heads} x {int(channels) // int(heads)}, {dtype}"
        lines.append(f"| {title} | {' | '.join(ratios.get(size, '-') for size in sizes)} |")
    return "\n".join(lines) if rows else ""


def _layer_figures(by_contender: dict[str, Row]) -> list[str]:
    def figure(name: str, column: str) -> float:
        return float(by_contender.get(name, {}).get(column) or "nan")

    texts = [
        f"{figure(OURS, 'total_ms'):.3g}",
        *(f"{figure(name, 'times_ours'):.1f}" for name in (EAGER, COMPILED)),
        f"{figure(DENSE, 'times_ours'):.2f}",
        f"{figure(OURS, 'peak_mb') / figure(EAGER, 'peak_mb'):.0%}",
    ]
    return ["-" if text.startswith("nan") else text for text in texts]


def markdown(rows: list[Row]) -> str:
    """The machine, the tables, and whatever failed."""
    machine = [rows[0].get(key) for key in ("device", "versions")]
    graphs = dict.fromkeys(row["structure"] for row in rows if row["case"] == "layer")
    failures = [
        f"- {' '.join(row[key] for key in (*SHAPE, 'contender') if row[key])}: {row['status']}"
        for row in rows
        if row["status"].startswith(("disagrees", "failed", "out of memory"))
    ]
    parts = [
        "; ".join(filter(None, machine)),
        "Forward plus backward, as multiples of our time.",
        summary(rows),
        memory_summary(rows),
        f"Layers on {' / '.join(graphs)} graphs. Memory is a share of {EAGER}'s peak."
        * bool(graphs),
        layer_summary(rows),
        "Our time as a multiple of the layer's own dense layers." * bool(dense_summary(rows)),
        dense_summary(rows),
        "\n".join(failures),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _only(rows: list[Row], contender: str) -> list[Row]:
    return [row for row in rows if row["contender"] == contender]

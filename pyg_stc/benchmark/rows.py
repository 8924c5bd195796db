"""The benchmark's rows, one for each shape and contender: in the terminal, and as a CSV file."""

import csv
import platform
import re
from collections.abc import Callable, Iterable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
import torch

from pyg_stc.benchmark.allocator import DEFAULT, RETAINED
from pyg_stc.benchmark.cases import TRAINING
from pyg_stc.benchmark.measure import OK, Measurement, bandwidth
from pyg_stc.benchmark.workloads import WORKLOADS

Row = dict[str, str]
BUILD, REFERENCE = "building the Incidence", "reference"
SHAPE = ("case", "index", "structure", "size", "channels", "heads", "dtype")
_FIGURES = {
    "forward_ms": "forward ms", "forward_spread_ms": "±", "total_ms": "with backward",
    "total_spread_ms": "±", "times_ours": "x ours", "peak_mb": "peak MB", "extra_mb": "extra MB",
    "bandwidth_share": "bandwidth", "error": "error",
}  # fmt: skip
_PARSERS: dict[str, Callable[[str], object]] = {  # each raises ValueError for another text
    **dict.fromkeys(_FIGURES, float),
    **dict.fromkeys(("size", "channels", "heads"), int),
    "allocator": (RETAINED, DEFAULT).index,
}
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


def figures(outcome: Measurement, ours: Measurement, floor_seconds: float | None) -> Row:
    """Medians and half the interquartile range. ``floor_seconds`` is at full bandwidth."""
    row = dict.fromkeys(_FIGURES, "")
    if outcome.status != OK:
        return row
    numbers = {"peak_mb": outcome.peak_bytes / 1e6} if outcome.peak_bytes else {}
    for name, times in (("forward", outcome.forward), ("total", outcome.total)):
        if times:
            low, median, high = np.percentile(times, [25, 50, 75]) * 1e3
            numbers |= {f"{name}_ms": median, f"{name}_spread_ms": (high - low) / 2}
    if outcome.error is not None:
        numbers["error"] = outcome.error
    if outcome.total:
        total = float(np.median(outcome.total))
        if outcome.result_bytes:
            numbers["extra_mb"] = max(outcome.peak_bytes - outcome.result_bytes, 0) / 1e6
        if ours.status == OK:
            numbers["times_ours"] = total / float(np.median(ours.total))
        if floor_seconds is not None:
            numbers["bandwidth_share"] = floor_seconds / total
    return row | {name: _rounded(number) for name, number in numbers.items()}


def model_title(row: Row) -> str:
    """Of a row of whole steps. Its ``structure`` has the scale, unless that is 1."""
    known = WORKLOADS.get(row["index"])
    return ", ".join(filter(None, [known.title if known else row["index"], row["structure"]]))


def _heading(row: Row) -> str:
    if row["case"] == TRAINING:
        return f"{TRAINING} {row['index']}: {model_title(row)}"
    title = f"{row['case']} on {row['structure']} {row['index']}".rstrip()
    width = f"{row['channels']} channels, " if row["channels"] else ""
    return f"{title}: {int(row['entries']):,} entries, {width}{row['heads']} head(s)"


def print_shape(rows: list[Row]) -> None:
    print(f"\n{_heading(rows[0])}, {rows[0]['dtype']}, {rows[0]['allocator']}")
    print(" " * 24 + "".join(f"{title:>{max(len(title), 8) + 2}}" for title in _FIGURES.values()))
    for row in rows:
        cells = "".join(f"{row[key]:>{max(len(title), 8) + 2}}" for key, title in _FIGURES.items())
        print(f"{row['contender']:<24}{cells if row['status'] == OK else '  ' + row['status']}")


def write(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def read(path: Path) -> list[Row]:
    from pyg_stc.io.sources import Source  # a run itself needs none of the reader's packages

    wanted = {*SHAPE, *_FIGURES, "allocator", "contender", "status"}
    with Source(path).open([*wanted]) as table:
        columns = [column.lower() for column in table.columns]
        if missing := wanted - set(columns):
            raise ValueError(f"{path} has no column {min(missing)!r}. Pass it as a run wrote it.")
        rows = [dict(zip(columns, map(str.strip, row), strict=True)) for _, row in table.records]
    if not rows:
        raise ValueError(f"{path} has no rows. Pass the CSV file of a run that timed something.")
    for row in rows:
        optional = (*_FIGURES, "channels", *(("size", "heads") if row["case"] == TRAINING else ()))
        for column, parse in _PARSERS.items():
            try:
                parse(row[column] or ("0" if column in optional else ""))
            except ValueError:
                raise ValueError(
                    f"{path} has {row[column]!r} as {column}, which a run would not write. A "
                    "spreadsheet may have changed it: pass the original file."
                ) from None
    return rows


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[str, ...], list[Row]]:
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups

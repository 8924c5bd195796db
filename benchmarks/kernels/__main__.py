"""``python -m benchmarks.kernels``: see docs/performance.md."""

import argparse
import os
import sys
import warnings
from dataclasses import replace
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path

import psutil
import torch

from benchmarks.kernels import grid, measure, report, structures
from benchmarks.kernels.cases import BASELINES, OURS, Shape
from benchmarks.kernels.measure import OK, Outcome
from benchmarks.kernels.report import Row

_structure = lru_cache(1)(structures.build)


def _limit_memory(gigabytes: float | None) -> None:
    """Linux kills a process that takes too much. Under a limit, the allocation fails instead."""
    if sys.platform == "linux":
        import resource

        allowed = int(gigabytes * 1e9) if gigabytes else psutil.virtual_memory().available // 2
        held = psutil.Process().memory_info().data
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        limit = held + allowed if hard == resource.RLIM_INFINITY else min(held + allowed, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


def _race(point: grid.Point, shape: Shape, options: argparse.Namespace) -> dict[str, Row]:
    device, make = torch.device(options.device), grid.CASES[point.case]
    wide = make(replace(shape, widened=True), {})
    expected = wide.results(wide.contenders[wide.reference]())
    del wide
    kernels = {name: f for name, (f, cases) in options.kernels.items() if point.case in cases}
    problem = make(shape, kernels)
    for name in set(BASELINES) - set(options.against):
        problem.contenders.pop(name, None)
    outcomes = measure.race(problem, expected, device, options.rounds)
    if problem.build is not None and outcomes[OURS].status == OK:
        outcomes[report.BUILD] = Outcome(
            forward=[measure.seconds(problem.build, device) for _ in range(options.rounds)],
            peak_bytes=measure.peak_bytes(problem.build, device),
        )
    floor = problem.least_bytes and problem.least_bytes / measure.bandwidth(device)
    figures = partial(report.figures, ours=outcomes[OURS], floor_seconds=floor)
    return {name: {"status": result.status, **figures(result)} for name, result in outcomes.items()}


def _rows(point: grid.Point, options: argparse.Namespace) -> list[Row]:
    device = torch.device(options.device)
    if point.nodes:
        structure = structures.synthetic(point.structure, point.size, (point.nodes,) * 2, device)
    else:
        structure = _structure(point.structure, point.size, device, options.data)
    shape = Shape(structure, point.channels, point.heads, getattr(torch, point.dtype), point.order)
    entries, failure, results = structure.edge_index.size(1), Outcome(), {}
    with measure.recording_failure(failure):
        results = _race(point, shape, options)
    if failure.status != OK:
        results = {
            "reference": {"status": failure.status, **report.figures(failure, failure, None)}
        }
    about = {
        "case": point.case, "index": point.order, "structure": point.structure,
        "size": point.size or entries, "entries": entries, "sources": structure.size[0],
        "targets": structure.size[1], "channels": point.channels or "", "heads": point.heads,
        "dtype": point.dtype,
    }  # fmt: skip
    cells = {key: str(value) for key, value in about.items()}
    return [{**cells, "contender": name, **row} for name, row in results.items()]


def run(options: argparse.Namespace) -> list[Row]:
    torch.set_num_threads(options.threads or torch.get_num_threads())
    machine, rows = report.describe(torch.device(options.device)), []
    print("; ".join(f"{key}: {value}" for key, value in machine.items()))
    if options.device == "cpu":
        _limit_memory(options.memory)
    for point in grid.points(options):
        new = [row | machine for row in _rows(point, options)]
        report.print_shape(new)
        sys.stdout.flush()
        rows += new
        report.write(options.out / "kernels.csv", rows)
        (options.out / "report.md").write_text(report.markdown(rows), encoding="utf-8")
    if not rows:
        raise ValueError(
            f"No shape has --case {options.case} and --structure {options.structure}. A step needs "
            "documents or ohsumed, a layer uniform or power-law, and word-graph is for spmm."
        )
    return rows


def summarise(rows: list[Row], out: Path) -> None:
    text = report.markdown(rows)
    (out / "report.md").write_text(text, encoding="utf-8")
    print(f"\n{text}")
    if find_spec("matplotlib") is None:
        print("Install matplotlib and pass the CSV as --report to get a plot.")
        return
    from benchmarks.kernels.plots import plot

    plot(rows, out / "kernels.png")


def main() -> None:
    parser = grid.make_parser()
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse .*(beta state|invariant checks)|.*Profiler clears")
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the profiler announces each start otherwise
    try:
        grid.complete(options)
        options.out.mkdir(parents=True, exist_ok=True)
        rows = report.read(options.report) if options.report else run(options)
        summarise(rows, options.out)
    except (ValueError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
    if any(row["contender"] == OURS and row["status"].startswith(("dis", "fail")) for row in rows):
        parser.exit(1, "error: pyg_stc's own kernel failed or disagreed; see the rows above.\n")


if __name__ == "__main__":
    main()

"""Running the grid of shapes, and writing this run's CSV file, report and plots."""

import argparse
import gc
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from importlib.util import find_spec
from itertools import product
from time import monotonic

import psutil
import torch

from pyg_stc.benchmark import allocator, grid, measure, structures, tables, training
from pyg_stc.benchmark.cases import BASELINES, OURS, TRAINING, Shape
from pyg_stc.benchmark.measure import OK, Measurement
from pyg_stc.benchmark.rows import (
    BUILD,
    REFERENCE,
    Row,
    describe,
    figures,
    print_shape,
    read,
    write,
)

_OUTPUTS = _CSV, _REPORT, _PLOT, _CHART = "kernels.csv", "report.md", "kernels.png", "steps.png"
_SIZES = ("size", "entries", "sources", "targets", "channels", "heads")
_structure = lru_cache(1)(structures.build)


@contextmanager
def _memory_limit(options: argparse.Namespace) -> Iterator[None]:
    """Linux kills a process that takes too much. Under a limit, the allocation fails instead."""
    if sys.platform != "linux" or options.device != "cpu":
        yield
        return
    import resource

    allowed = int((options.memory or 0) * 1e9) or psutil.virtual_memory().available * 3 // 4
    wanted = psutil.Process().memory_info().data + allowed
    _, hard = before = resource.getrlimit(resource.RLIMIT_DATA)
    limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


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
        outcomes[BUILD] = Measurement(
            forward=[measure.seconds(problem.build, device) for _ in range(options.rounds)],
            peak_bytes=measure.peak_bytes(problem.build, device),
        )
    return _figures(
        outcomes, problem.least_bytes and problem.least_bytes / measure.bandwidth(device)
    )


def _race_steps(point: grid.Point, options: argparse.Namespace) -> dict[str, Row]:
    device = torch.device(options.device)
    setup = training.build(point.order, options.scale, device)
    return _figures(training.race(setup, options.against, device, options.rounds), None)


def _figures(outcomes: dict[str, Measurement], floor_seconds: float | None) -> dict[str, Row]:
    row_of = partial(figures, ours=outcomes[OURS], floor_seconds=floor_seconds)
    return {name: {"status": result.status, **row_of(result)} for name, result in outcomes.items()}


def _rows(point: grid.Point, options: argparse.Namespace) -> list[Row]:
    if point.case == TRAINING:
        rows = _rows_of(partial(_race_steps, point, options), point, [""] * len(_SIZES))
        gc.collect()  # models have cycles, and the next one needs their memory
        return rows
    device = torch.device(options.device)
    if point.nodes:
        structure = structures.synthetic(point.structure, point.size, (point.nodes,) * 2, device)
    else:
        structure = _structure(point.structure, point.size, device, options.data)
    shape = Shape(structure, point.channels, point.heads, getattr(torch, point.dtype), point.order)
    entries = structure.edge_index.size(1)
    sizes = [point.size or entries, entries, *structure.size, point.channels or "", point.heads]
    return _rows_of(partial(_race, point, shape, options), point, sizes)


def _rows_of(
    race: Callable[[], dict[str, Row]], point: grid.Point, sizes: Sequence[object]
) -> list[Row]:
    failure, results = Measurement(), {}
    with measure.recording_failure(failure):
        results = race()
    if failure.status != OK:
        results = {REFERENCE: {"status": failure.status, **figures(failure, failure, None)}}
    cells = {"case": point.case, "index": point.order, "structure": point.structure}
    cells |= dict(zip(_SIZES, map(str, sizes), strict=True)) | {"dtype": point.dtype}
    return [{**cells, "contender": name, **row} for name, row in results.items()]


def _run(options: argparse.Namespace) -> tuple[list[Row], int]:
    """The rows, and the number of shapes that the time did not allow."""
    torch.set_num_threads(options.threads or torch.get_num_threads())
    deadline = monotonic() + (options.seconds or float("inf"))
    machine, rows = describe(torch.device(options.device)), list[Row]()
    print("; ".join(f"{key}: {value}" for key, value in machine.items()))
    for name in _OUTPUTS:
        (options.out / name).unlink(missing_ok=True)
    shapes = list(product(options.states, grid.points(options)))
    for done, (state, point) in enumerate(shapes):
        if monotonic() > deadline:
            return rows, len(shapes) - done
        with allocator.in_state(state), _memory_limit(options):
            new = [row | {"allocator": state} | machine for row in _rows(point, options)]
        print_shape(new)
        sys.stdout.flush()
        rows += new
        write(options.out / _CSV, rows)  # as it goes, so that an interrupted run has them
        so_far = tables.markdown(rows, len(shapes) - done - 1)
        (options.out / _REPORT).write_text(so_far, encoding="utf-8")
    return rows, 0


def main(arguments: list[str]) -> None:
    """Raises ``ValueError`` for bad options, and for a run that is wrong or incomplete."""
    options = grid.make_parser().parse_args(arguments)
    grid.complete(options)
    warnings.filterwarnings("ignore", "Sparse .*(beta state|invariant checks)|.*can be accelerated")
    warnings.filterwarnings("error", "The .* kernels do not work")  # or plain torch would be timed
    options.out.mkdir(parents=True, exist_ok=True)
    rows, not_run = (read(options.report), 0) if options.report else _run(options)
    report = tables.markdown(rows, not_run)
    (options.out / _REPORT).write_text(report, encoding="utf-8")
    if find_spec("matplotlib"):  # a machine that only runs the kernels may lack it
        from pyg_stc.benchmark.plots import plot, plot_steps

        plot(rows, options.out / _PLOT)
        plot_steps(rows, options.out / _CHART)
    print(f"\n{report}\nThe report is {options.out / _REPORT}.")
    if any(row["contender"] in (OURS, REFERENCE) and row["status"] != OK for row in rows):
        raise ValueError(
            "On some shapes our kernels failed, disagreed or could not be checked. The report "
            "lists them; after running out of memory, pass fewer --entries or a smaller --scale."
        )
    if not_run:
        raise ValueError(
            f"{not_run} shapes were not run within --seconds. Allow more, or fewer shapes."
        )

"""Times Triton tiles, and writes the best to tiles.json. To use it, name it in PYG_STC_TILES."""

import argparse
import json
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor

from pyg_stc.benchmark import measure, structures
from pyg_stc.benchmark.rows import describe, write
from pyg_stc.ops import Incidence
from pyg_stc.ops.cuda import launch, tiles
from pyg_stc.ops.cuda.tiles import Tile
from pyg_stc.ops.incidence import layout
from pyg_stc.ops.kernels import Attend, Softmax

_VECTOR_TILES = [
    Tile(width, entries, warps)
    for width, warps in ((128, 1), (256, 1), (256, 2), (512, 4))
    for entries in (1, 2, 4, 8)
]
_SCALAR_TILES = [
    *[Tile(width, entries, 1) for width, entries in ((1, 32), (2, 16), (4, 16), (4, 32), (8, 8))],
    *[Tile(width, entries, 4) for width, entries in ((16, 16), (32, 16), (64, 4), (128, 4))],
]
_WIDTHS = ((1, 64), (8, 16), (1, 300))  # heads and channels
_LEAST_GAIN = 1.03  # below this, the tile in use stays


class TileTrial(NamedTuple):
    name: str  # in the table of tiles
    heads: int
    channels: int
    tile: Tile


def _trials(names: list[str], widths: list[tuple[int, int]]) -> Iterator[TileTrial]:
    for name in names:
        is_scalar = name.startswith("softmax")
        others = _SCALAR_TILES if is_scalar else _VECTOR_TILES
        for heads, channels in {(h, 1): 0 for h, _ in widths} if is_scalar else widths:
            for tile in dict.fromkeys([tiles.table()[name], *others]):
                yield TileTrial(name, heads, channels, tile)


@cache
def _graph(is_short: bool, entries: int, device: torch.device) -> Incidence:
    """Square, so that its rows are as long both ways. The long rows include hubs."""
    name, rows = ("uniform", entries // 3) if is_short else ("power-law", entries // 16)
    structure = structures.synthetic(name, entries, (max(rows, 1),) * 2, device)
    return Incidence(structure.edge_index, structure.size)


def _workload(trial: TileTrial, entries: int, device: torch.device) -> Callable[[], Any]:
    """The launches that use this tile."""
    kernel, rows = trial.name.split(", ")
    by_target, by_source = layout(_graph(rows == "short rows", entries, device))
    random = partial(torch.randn, generator=torch.Generator(device).manual_seed(0), device=device)
    x, y = random(2, by_target.num_rows, trial.heads, trial.channels)
    score, logit = random(len(x), trial.heads), random(entries, trial.heads)
    inputs, settings = (x, score, score, None, None), Attend("triton", False, 0.2, 0.0, True, True)
    if kernel in ("attend backward", "row dots"):
        saved = launch.attend(inputs, by_target, settings)[1:]
        return partial(launch.attend_backward, y, (*inputs, *saved), by_source, settings)
    workloads: dict[str, Callable[[], Any]] = {
        "attend": lambda: launch.attend(inputs, by_target, settings),
        "spmm": lambda: launch.spmm(x, logit, by_target, y),
        "softmax": lambda: [
            launch.softmax(logit, by_target, Softmax("triton")),
            launch.softmax_backward(logit, logit, by_target, Softmax("triton")),
        ],
    }
    return workloads[kernel]


def _compile(trial: TileTrial, device: torch.device) -> None:
    """Fill Triton's cache on disk. A failure shows when the trial is timed."""
    with suppress(Exception), patch.dict(tiles.table(), {trial.name: trial.tile}):
        _workload(trial, 20_000, device)()


def _compile_all(trials: list[TileTrial], device: torch.device, seconds: float) -> None:
    fitting = torch.cuda.mem_get_info(device)[0] >> 31  # each process has a CUDA context
    workers = max(min(os.cpu_count() or 1, fitting, 16), 1)
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        wait([pool.submit(_compile, trial, device) for trial in trials], seconds)
        pool.shutdown(cancel_futures=True)


def best_tiles(times: dict[TileTrial, float]) -> dict[str, Tile]:
    """By the geometric mean over widths, among the tiles that ran on all that were tried."""
    best = dict(tiles.table())
    for name in dict.fromkeys(trial.name for trial in times):
        by_tile: dict[Tile, list[float]] = {}
        for trial, seconds in times.items():
            if trial.name == name:
                by_tile.setdefault(trial.tile, []).append(seconds)
        most = max(map(len, by_tile.values()))
        means = {tile: geometric_mean(ran) for tile, ran in by_tile.items() if len(ran) == most}
        winner = min(means, key=means.__getitem__)
        if means[winner] * _LEAST_GAIN < means.get(best[name], float("inf")):
            best[name] = winner
    return best


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="cuda", help="cpu works with TRITON_INTERPRET=1")
    add("--entries", type=int, default=4_000_000)
    add("--tiles", nargs="+", choices=list(tiles.table()), default=list(tiles.table()))
    add("--width", type=int, nargs=2, action="append", metavar=("HEADS", "CHANNELS"))
    add("--rounds", type=int, default=7)
    add("--seconds", type=float, default=150, help="start no tile after this long")
    add("--out", type=Path, default=Path("results"))
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> None:
    options = _parse(arguments)
    device, deadline = torch.device(options.device), time.monotonic() + options.seconds
    options.out.mkdir(parents=True, exist_ok=True)
    trials = list(_trials(options.tiles, options.width or list(_WIDTHS)))
    if device.type == "cuda":
        _compile_all(trials, device, 0.75 * options.seconds)
    machine, rows, times, expected = describe(device), [], {}, list[Tensor]()
    for trial in trials:
        if time.monotonic() > deadline:
            break
        outcome, is_in_use = measure.Measurement(), trial.tile == tiles.table()[trial.name]
        with measure.recording_failure(outcome):
            call = _workload(trial, options.entries, device)
            with patch.dict(tiles.table(), {trial.name: trial.tile}):
                results = [tensor for tensor in call() if tensor is not None]
                expected = results if is_in_use else expected
                measure.check(results, expected, 1e-3)
                times[trial] = median(measure.seconds(call, device) for _ in range(options.rounds))
        facts = {"tile": trial.name, "heads": trial.heads, "channels": trial.channels}
        facts |= trial.tile._asdict() | {"in_use": is_in_use, "status": outcome.status}
        facts["ms"] = f"{times[trial] * 1e3:.4g}" if trial in times else ""
        rows.append({key: str(fact) for key, fact in facts.items()} | machine)
        write(options.out / "tiles.csv", rows)
    best = best_tiles(times)
    lines = [f'  "{name}": {json.dumps(tile._asdict())}' for name, tile in best.items()]
    (options.out / "tiles.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    changed = {name: tile for name, tile in best.items() if tile != tiles.table()[name]}
    print(f"Timed {len(times)} of {len(trials)} trials, and found {len(changed)} better tiles.")
    for name, tile in changed.items():
        print(f"- {name}: {tile}")


if __name__ == "__main__":
    main()

"""Times other Triton tiles beside the shipped ones. Copy winners into pyg_stc/ops/cuda/tiles.py."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from benchmarks.kernels import measure, report, structures
from pyg_stc.ops import Incidence, attention_weights, spmm
from pyg_stc.ops.cuda import tiles
from pyg_stc.ops.cuda.tiles import Tile


def neighbours(tile: Tile) -> list[Tile]:
    """The tile, and those that halve or double one of its sizes."""
    sizes = ["rows", "entries", "warps", *(["channels"] if tile.channels > 1 else [])]
    changes = [(size, int(getattr(tile, size) * by)) for size, by in product(sizes, (0.5, 2))]
    return [tile, *(tile._replace(**{size: count}) for size, count in changes if count)]


def _softmax(score: Tensor, inc: Incidence) -> list[Tensor]:
    out = attention_weights(score, inc, backend="triton")
    return [out, *torch.autograd.grad(out, score, out)]


def _product(value: Tensor, weight: Tensor, inc: Incidence) -> list[Tensor]:
    out = spmm(value, weight, inc, backend="triton")
    return [out, *torch.autograd.grad(out, (value, weight), out)]


def _trials(
    entries: int, widths: list[int], device: torch.device
) -> Iterator[tuple[str, str, Tile, Callable[[], list[Tensor]]]]:
    """A tile serves both passes, so each structure is square: its rows are as long both ways."""
    for mean_length, name in ((16, "power-law"), (2, "uniform")):
        rows = max(entries // mean_length, 1)
        structure = structures.synthetic(name, entries, (rows, rows), device)
        inc, title = Incidence(structure.edge_index, structure.size), f"{name}, {mean_length} a row"
        score, weight = (torch.randn(n, device=device, requires_grad=True) for n in (rows, entries))
        yield title, "scalar_tile", tiles.scalar_tile(mean_length), partial(_softmax, score, inc)
        for channels in widths:
            value = torch.randn(rows, channels, device=device, requires_grad=True)
            shipped, call = tiles.vector_tile(mean_length, channels), (value, weight, inc)
            yield f"{title}, {channels} channels", "vector_tile", shipped, partial(_product, *call)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu works with TRITON_INTERPRET=1")
    parser.add_argument("--entries", type=int, default=4_000_000)
    parser.add_argument("--channels", type=int, nargs="+", default=[300, 64, 25])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=100, help="start no tile after this long")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args(arguments)
    device, deadline = torch.device(options.device), time.monotonic() + options.seconds
    options.out.mkdir(parents=True, exist_ok=True)
    machine, rows = report.describe(device), []
    for title, chooser, shipped, call in _trials(options.entries, options.channels, device):
        expected = None
        for tile in neighbours(shipped):
            if time.monotonic() > deadline:
                return
            outcome, milliseconds = measure.Outcome(), ""
            with (
                patch.object(tiles, chooser, return_value=tile),
                measure.recording_failure(outcome),
            ):
                results = [tensor.detach() for tensor in call()]
                expected = expected or results
                measure.check(results, expected, 1e-3)
                times = [measure.seconds(call, device) for _ in range(options.rounds)]
                milliseconds = f"{np.median(times) * 1e3:.4g}"
            sizes = {name: str(count) for name, count in tile._asdict().items()}
            row = {"shape": title, "table": chooser, **sizes, "shipped": str(tile == shipped)}
            rows.append(row | {"status": outcome.status, "ms": milliseconds} | machine)
            report.write(options.out / "tiles.csv", rows)
            print(title, tile, outcome.status, milliseconds, flush=True)


if __name__ == "__main__":
    main()

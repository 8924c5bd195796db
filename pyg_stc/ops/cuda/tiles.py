"""Tile sizes, chosen from shapes alone so that no launch waits for the device.

They come from ``tiles.json`` beside this file, or from the file that ``PYG_STC_TILES`` names. It
has a tile for each kernel and kind of row. ``benchmarks/tune_tiles.py`` writes such a file.
"""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

SHIPPED = Path(__file__).with_name("tiles.json")
SHORT_ROW = 6  # entries; up to this mean length, rows count as short
MAX_REGISTERS = 255  # a thread; left to itself, the assembler spills a few to fit more threads
_HEAD_LANES = 128  # a program takes as many heads as fill this many channels


class Tile(NamedTuple):
    width: int  # float32 numbers that a program holds for one entry of each of its rows
    entries: int  # per row and loop step
    warps: int


def read(path: Path) -> dict[str, Tile]:
    try:
        tiles = {name: Tile(**sizes) for name, sizes in json.loads(path.read_bytes()).items()}
        for name, tile in tiles.items():
            if any(type(size) is not int or size < 1 or size & (size - 1) for size in tile):
                raise ValueError(
                    f"{name!r} has the sizes {tuple(tile)}, not all whole powers of two"
                )
            if path != SHIPPED and name not in read(SHIPPED):
                raise ValueError(f"{name!r} is no kernel's tile")
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(
            f"PYG_STC_TILES={path} cannot be used: {error}. Name a tiles.json that "
            "benchmarks.tune_tiles wrote, or unset the variable."
        ) from error
    return tiles


@cache
def table() -> dict[str, Tile]:
    return read(SHIPPED) | read(Path(os.environ.get("PYG_STC_TILES") or SHIPPED))


def choose(kernel: str, mean_length: float) -> Tile:
    return table()[f"{kernel}, {'short' if mean_length <= SHORT_ROW else 'long'} rows"]


@cache
def for_vectors(tile: Tile, heads: int, channels: int, itemsize: int) -> dict[str, Any]:
    """A kernel's sizes. Wide rows get more warps, so that a thread holds no more than usual."""
    block, width = _power_of_two(channels), tile.width * 4 // itemsize
    together = min(_power_of_two(heads), max(_HEAD_LANES // block, 1))
    lanes = block * together
    warps = min(tile.warps * max(lanes // width, 1), 8)
    crowding = max(lanes * tile.warps // (width * warps), 1)
    return {
        "CHANNELS": channels,
        "ENTRIES": max(tile.entries // crowding, 1),
        "ROWS": min(max(width // lanes, 1), max(32 * warps // together, 1)),
        "HEADS": together,
        "BLOCK": block,
        "num_warps": warps,
    }


@cache
def for_scalars(tile: Tile, columns: int) -> dict[str, Any]:
    """Only three blocks of columns, so that a new number of columns rarely compiles again."""
    together = 1 if columns < 3 else 4 if columns < 16 else 16
    return {
        "ENTRIES": tile.entries,
        "ROWS": max(tile.width // together, 1),
        "HEADS": together,
        "num_warps": tile.warps,
    }


def _power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()

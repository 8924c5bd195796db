"""Tile sizes, chosen from shapes alone so that no launch waits for the device."""

from math import inf
from typing import NamedTuple

CHUNK = 256  # rows with more entries than this are cut up
ENTRY_BLOCK = 512  # entries per program in the kernels that do not reduce
MAX_REGISTERS = 168  # a thread; left to itself, the assembler spills a few to fit more threads


class Tile(NamedTuple):
    rows: int  # per program
    entries: int  # per row and loop step
    channels: int = 1  # per program
    warps: int = 4


# Each is keyed by the longest mean row that it serves: many short rows, or a few long ones.
SCALAR_TILES = {4: Tile(128, 4), 32: Tile(32, 16), inf: Tile(8, 64)}
VECTOR_TILES = {  # first by the most channels
    32: {4: Tile(32, 2, 32), inf: Tile(16, 4, 32)},
    64: {4: Tile(16, 2, 64), inf: Tile(8, 4, 64)},
    inf: {4: Tile(8, 2, 128), inf: Tile(4, 4, 128)},
}


def scalar_tile(mean_length: float) -> Tile:
    return next(tile for most, tile in SCALAR_TILES.items() if mean_length <= most)


def vector_tile(mean_length: float, channels: int) -> Tile:
    by_length = next(tiles for most, tiles in VECTOR_TILES.items() if channels <= most)
    return next(tile for most, tile in by_length.items() if mean_length <= most)

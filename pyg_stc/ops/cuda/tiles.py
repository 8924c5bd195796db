"""Tile sizes, chosen from shapes alone so that no launch waits for the device."""

from typing import NamedTuple

CHUNK = 256  # rows with more entries than this are cut up
ENTRY_BLOCK = 512  # entries per program in the kernels that do not reduce


class Tile(NamedTuple):
    rows: int  # per program
    entries: int  # per row and loop step
    channels: int = 1  # per program
    warps: int = 4


def scalar_tile(mean_length: float) -> Tile:
    """Many short rows or a few long ones, in 512 lanes."""
    entries = 4 if mean_length <= 4 else 16 if mean_length <= 32 else 64
    return Tile(512 // entries, entries)


def vector_tile(mean_length: float, channels: int) -> Tile:
    block = 32 if channels <= 32 else 64 if channels <= 64 else 128
    if mean_length <= 4:
        return Tile(1024 // block, 2, block)
    return Tile(512 // block, 4, block)

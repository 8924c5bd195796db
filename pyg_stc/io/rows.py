"""What every format is read into, and finding the header of a table."""

import datetime
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pyg_stc.io.columns import fold

HEADER_SEARCH_ROWS = 20
Record = tuple[int, list[Any]]  # the line at which a row starts, and its cells


class Rows(NamedTuple):
    name: str  # of the source, for messages
    columns: list[str]
    records: Iterator[Record]


class Header(NamedTuple):
    known_names: int = 0
    width: int = 0
    position: int = 0


def as_string(cell: Any) -> str:
    """A value as it would stand in a CSV cell."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, (bool, int, float, list, dict)):
        return json.dumps(cell, ensure_ascii=False, default=as_string)
    text = str(cell)
    return text.removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else text


def filled(cells: Iterable[Any]) -> int:
    return sum(bool(as_string(cell).strip()) for cell in cells)


def find_header(top: Iterable[list[Any]], known: set[str]) -> Header:
    """The likeliest header among a table's first rows."""
    first, best, widest = None, Header(), 0
    for position, cells in enumerate(top):
        matches = len(known.intersection(fold(as_string(cell)) for cell in cells))
        width = filled(cells)
        # A title is one cell over wider rows. Without a known name, take the row below it.
        if width and (first is None or (widest == 1 < width and not first.known_names)):
            first = Header(matches, width, position)
        # Only a title may stand above the header: otherwise this is data that looks like a name.
        is_top = widest < max(width, 2) or (matches > 1 and not best.known_names)
        if matches > best.known_names and is_top:
            best = Header(matches, width, position)
        widest = max(widest, width)
    return best if best.known_names else first or best


def under_header(name: str, records: Iterator[Record], remedy: str) -> Rows:
    """The first record is the header. ``remedy`` is for a row with surplus cells."""
    _, header = next(records, (0, []))
    columns = [as_string(cell).strip() for cell in header]
    while columns and not columns[-1]:
        columns.pop()

    def body() -> Iterator[Record]:
        for line, cells in records:
            # In a file of one column, a quoted empty cell is an empty text.
            if not any(as_string(c).strip() for c in cells) and (len(header), cells) != (1, [""]):
                continue
            if cells == header:  # repeated where files were joined
                continue
            if len(cells) > len(columns) and filled(cells[len(columns) :]):
                raise ValueError(
                    f"Line {line} of {name} has {len(cells)} cells, but the header has "
                    f"{len(columns)}. {remedy}."
                )
            yield line, (cells + [""] * (len(columns) - len(cells)))[: len(columns)]

    return Rows(name, columns, body())

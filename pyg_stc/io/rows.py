"""What every format is read into, and finding the header of a table."""

import datetime
import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

from pyg_stc.io.columns import LABEL_NAMES, TEXT_NAMES, fold

HEADER_SEARCH_ROWS = 20
ONE_COLUMN = "If the rows have several cells, name their delimiter=."
Record = tuple[int, list[Any]]  # the line at which a row starts, and its cells


class FormulaCell(str):
    """A workbook's formula that has no stored value."""


class PaddedNumber(str):
    """A workbook's whole number, with the leading zeros that its format shows."""


@dataclass(frozen=True)
class Layout:
    """What the user has said about a table."""

    text_columns: Sequence[str] = ()
    label_column: str | None = None
    header: bool = True
    join_surplus: bool = False

    @property
    def known(self) -> set[str]:
        """The column names by which to know a header."""
        given = (*self.text_columns, *filter(None, [self.label_column]))
        return {*map(fold, (*given, *TEXT_NAMES, *LABEL_NAMES))}


class Rows(NamedTuple):
    name: str  # of the source, for messages
    columns: list[str]
    records: Iterator[Record]
    advice: str = ""  # on how else to read it, if a column is missing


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


def string_at(rows: Rows, record: Record, place: int) -> str:
    return one_value(rows, place, record[0], record[1][place])


def one_value(rows: Rows, place: int, line: int, cell: Any) -> str:
    if not isinstance(cell, (list, dict, FormulaCell)):
        return as_string(cell)
    remedy = "Give one string or number there."
    if isinstance(cell, FormulaCell):
        remedy = (
            "That is a formula with no stored value. Open the workbook in a spreadsheet, have it "
            "calculated, and save it. If it is meant as text, write the table as CSV."
        )
    raise ValueError(
        f"Line {line} of {rows.name} has {cell!r:.40} as {rows.columns[place]!r}. {remedy}"
    )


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


def under_header(
    name: str, records: Iterator[Record], layout: Layout, delimiter: str | None = None
) -> Rows:
    """Name the columns by the table's header or, if it has none, by numbers from 1."""
    top = list(islice(records, HEADER_SEARCH_ROWS))
    header = None
    body: Iterator[Record] = chain(top, records)
    if layout.header and top:
        position = find_header((cells for _, cells in top), layout.known).position
        header, body = top[position][1], islice(body, position + 1, None)
        columns = [as_string(cell).strip() for cell in _trimmed(header)]
    else:
        widths = [len(_trimmed(cells)) for _, cells in top if filled(cells)] or [0]
        width = max(widths, key=widths.count) if layout.join_surplus else max(widths)
        columns = [str(number + 1) for number in range(width)]
    folded = [*map(fold, columns)]
    texts = [folded.index(n) for n in map(fold, layout.text_columns or TEXT_NAMES) if n in folded]
    text = texts[-1 if layout.text_columns else 0] if texts else len(columns) - 1

    def fitted(line: int, cells: list[Any]) -> list[Any]:
        surplus = len(_trimmed(cells)) - len(columns) if len(cells) > len(columns) else 0
        if surplus > 0 and not layout.join_surplus:
            raise ValueError(
                f"Line {line} of {name} has {len(columns) + surplus} cells, but only "
                f"{len(columns)} columns have a name. If a text spills into the next cells, "
                "join_surplus=True puts it together again. Otherwise name every column"
                + (", or check delimiter= and quote=." if delimiter else ".")
            )
        if surplus > 0:
            parts = map(as_string, cells[text : text + surplus + 1])
            cells = [*cells[:text], (delimiter or " ").join(parts), *cells[text + surplus + 1 :]]
        return (cells + [""] * (len(columns) - len(cells)))[: len(columns)]

    def rows() -> Iterator[Record]:
        repeats = []
        for line, cells in body:
            if cells == header:
                repeats.append(line)
            elif cells == ["```"] and len(columns) > 1:  # it ends a table pasted from Markdown
                continue
            # In a file of one column, a quoted empty cell is an empty text.
            elif filled(cells) or (len(header or columns), cells) == (1, [""]):
                yield line, fitted(line, cells)
        if repeats:
            warnings.warn(
                f"Skipped {len(repeats):,} rows of {name} that repeat its header, the first at "
                f"line {repeats[0]}. If they are data, rename a column.",
                stacklevel=2,
            )

    advice = "If the first row is data, pass header=False. " * layout.header
    return Rows(
        name, columns, rows(), advice + ONE_COLUMN * (len(columns) == 1 and bool(delimiter))
    )


def _trimmed(cells: list[Any]) -> list[Any]:
    """Without the empty cells at the end."""
    return cells[: max((n for n, cell in enumerate(cells, 1) if filled([cell])), default=0)]

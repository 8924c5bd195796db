"""Parsing CSV and JSON Lines into rows."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pyg_stc.io.columns import fold

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 20


class Rows(NamedTuple):
    columns: list[str]
    cells: list[list[Any]]
    lines: list[int]  # where each row starts in the file


def parse_csv(text: str, path: Path, names: Sequence[str]) -> Rows:
    """Read delimited text. ``names`` are column names by which to know the header."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    known = {fold(name) for name in names}
    headers = {delimiter: _find_header(text, delimiter, known) for delimiter in _DELIMITERS}
    delimiter = max(headers, key=lambda delimiter: headers[delimiter][:2])
    records = islice(_records(text, delimiter, path), headers[delimiter][2], None)
    _, header = next(records, (0, []))
    columns = [name.strip() for name in header]
    while columns and not columns[-1]:
        columns.pop()

    rows = Rows(columns, [], [])
    for line, cells in records:
        # In a file of one column, a quoted empty cell is an empty text.
        if not _filled(cells) and not (len(header) == 1 and cells == [""]):
            continue
        if cells == header:  # repeated where files were joined
            continue
        if _filled(cells[len(columns) :]):
            raise ValueError(
                f"Line {line} of {path} has {len(cells)} cells, but the header has {len(columns)}. "
                f"Put double quotes around any text that holds {delimiter!r}."
            )
        rows.cells.append((cells + [""] * len(columns))[: len(columns)])
        rows.lines.append(line)
    return rows


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _reader(text: str, delimiter: str, strict: bool) -> Any:
    lines = io.StringIO(text, newline=None)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_header(text: str, delimiter: str, known: set[str]) -> tuple[int, int, int]:
    """The likeliest header's number of known names, its width, and how many rows precede it."""
    first, best, widest = None, (0, 0, 0), 0
    top = islice(_reader(text[:100_000], delimiter, strict=False), _HEADER_SEARCH_ROWS)
    for position, cells in enumerate(top):
        matches, width = len(known.intersection(map(fold, cells))), _filled(cells)
        if width and first is None:
            first = (0, width, position)
        # Only a title may stand above the header: otherwise this is data that looks like a name.
        if matches > best[0] and (widest < max(width, 2) or (matches > 1 and not best[0])):
            best = (matches, width, position)
        widest = max(widest, width)
    return best if best[0] else first or best


def _records(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader, line = _reader(text, delimiter, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"The row at line {line} of {path} has unbalanced quotes ({error}). Put double quotes "
            'around the whole text, and write a quote inside it as "".'
        ) from error


def parse_json_lines(text: str, path: Path) -> Rows:
    """Read one JSON object a line. A key that a line lacks is ``None`` there."""
    records, lines = [], []
    for line, content in enumerate(io.StringIO(text, newline=None), 1):
        if not content.strip():
            continue
        try:
            record = json.loads(content)
        except (ValueError, RecursionError) as error:
            record = getattr(error, "msg", "it is too deep or too long")
        else:
            record = record if isinstance(record, dict) else f"it holds {content.strip()!r:.40}"
        if isinstance(record, str):
            raise ValueError(
                f"Line {line} of {path} is not a JSON object: {record}. Write one whole object a "
                'line, such as {"text": "...", "label": "..."}.'
            )
        records.append(record)
        lines.append(line)
    columns = list(dict.fromkeys(key for record in records for key in record))
    return Rows(columns, [[record.get(key) for key in columns] for record in records], lines)

"""Parsing CSV and TSV, a row at a time."""

import csv
import io
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from pyg_stc.io import limits
from pyg_stc.io.decoding import TextFile
from pyg_stc.io.rows import (
    HEADER_SEARCH_ROWS,
    Header,
    Layout,
    Record,
    Rows,
    find_header,
    under_header,
)

TOP_CHARACTERS = 100_000  # read to tell a file's format
_DELIMITERS = ",;\t|"
_LIMIT_LOCK = threading.Lock()
_NO_QUOTE = "none"
_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}  # for what is hard to type


def parse_delimited(
    file: TextFile, layout: Layout, delimiter: str | None, quote: str | None, prefer_tab: bool
) -> Rows:
    """``None`` finds the delimiter, and takes double quotes if they are plainly meant as such."""
    delimiter = delimiter and _WORDS.get(delimiter.lower(), delimiter)
    quote = _NO_QUOTE if quote is not None and quote.lower() in ("", _NO_QUOTE) else quote
    if delimiter is not None and (len(delimiter) != 1 or delimiter in ("\r", "\n", quote or '"')):
        raise ValueError(
            f"The delimiter {delimiter!r} is not usable. Give one character other than the quote, "
            "or the word tab."
        )
    if quote and quote != _NO_QUOTE and (len(quote) != 1 or quote in f" \r\n{_DELIMITERS}"):
        raise ValueError(f"The quote {quote!r} is not usable. Give one quotation mark, or none.")
    top = file.read(TOP_CHARACTERS)
    if delimiter is None:
        delimiter, header = best_header(top, layout.known, quote)
        if not layout.header:
            delimiter = max("\t,;|", key=lambda one: _evenness(top, one, quote))
        if prefer_tab and (header.width < 2 or "\t" in top.lstrip().partition("\n")[0]):
            delimiter = "\t"
    return under_header(file.name, _records(file, delimiter, quote), layout, delimiter)


def best_header(top: str, known: set[str], quote: str | None = None) -> tuple[str, Header]:
    headers = {one: find_header(_first_rows(top, one, quote), known) for one in _DELIMITERS}
    return max(headers.items(), key=lambda item: (*item[1][:2], -item[1].position))


def _evenness(top: str, delimiter: str, quote: str | None) -> int:
    """How many of the first rows it cuts into one same number of cells."""
    widths = [len(cells) for cells in _first_rows(top, delimiter, quote) if len(cells) > 1]
    return max(map(widths.count, widths), default=0)


def _first_rows(top: str, delimiter: str, quote: str | None) -> Iterator[list[str]]:
    reader = _reader(io.StringIO(top), delimiter, quote, strict=False)
    return islice(iter(partial(_next_row, reader), None), HEADER_SEARCH_ROWS)


def _reader(lines: Iterable[str], delimiter: str, quote: str | None, strict: bool) -> Any:
    quoting: dict[str, Any] = {"quotechar": quote or '"'}
    if quote == _NO_QUOTE:
        quoting = {"quoting": csv.QUOTE_NONE, "quotechar": None}
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict, **quoting)


def _next_row(reader: Any) -> list[str] | None:
    """csv has one limit on a cell for the whole process, so it is raised for a row at a time."""
    with _LIMIT_LOCK:
        usual = csv.field_size_limit(limits.CELL.most)
        try:
            return next(reader, None)
        finally:
            csv.field_size_limit(usual)


def _are_whole_rows(lines: list[str], width: int) -> bool:
    """Whether the lines of one quoted row would also be rows of TSV that has no quoting."""
    fits = [line.count("\t") + 1 == width for line in lines if line.strip()]
    return bool(fits) and fits[0] and fits[-1] and 2 * sum(fits) > len(fits)


def _records(file: TextFile, delimiter: str, quote: str | None) -> Iterator[Record]:
    own_lines: list[str] = []  # of the row that is being read

    def lines() -> Iterator[str]:
        for text in file.lines():
            own_lines.append(text)
            yield text

    reader, line, width = _reader(lines(), delimiter, quote, strict=True), 1, 1
    in_doubt = delimiter == "\t" and quote is None  # many programs write TSV without quoting
    try:
        for cells in iter(partial(_next_row, reader), None):
            if width == 1 and len(cells) > 1:  # the header; a program that quotes it means it
                width, in_doubt = len(cells), in_doubt and not own_lines[0].startswith('"')
            is_joined = len(own_lines) > 1 or len(cells) < width
            if in_doubt and is_joined and _are_whole_rows(own_lines, width):
                raise ValueError(
                    f"A cell in line {line} of {file.name} starts with a quote, which would join "
                    f"it with what follows up to line {reader.line_num}. If quotes are part of "
                    "the texts, pass quote='none'; if they enclose cells, pass quote='\"'."
                )
            yield line, cells
            line = reader.line_num + 1
            own_lines.clear()
    except csv.Error as error:
        where = f"The row at line {line} of {file.name}"
        if "field limit" in str(error):
            raise limits.CELL.error(where) from error
        raise ValueError(
            f"{where} has unbalanced quotes ({error}). If quotes are part of the texts, pass "
            "quote='none'. Otherwise put double quotes around the text, and double those in it."
        ) from error

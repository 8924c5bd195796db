"""Writing tables in which users' text stays text."""

import csv
import datetime
import gzip
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from pyg_stc._utils.atomic import replacing
from pyg_stc.io.columns import fold
from pyg_stc.io.decoding import file_format
from pyg_stc.io.limits import Limit
from pyg_stc.io.rows import PaddedNumber, as_string

JSON_LINES = (".jsonl", ".ndjson")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SHEET_ROWS = Limit(1_048_576, "rows", "Write .csv or .jsonl")  # Excel's, as are the next two
_SHEET_COLUMNS = _SHEET_ROWS._replace(most=16_384, unit="columns")
_CELL = _SHEET_ROWS._replace(most=32_767, unit="characters")
_CLASSES, _WIDEST = "classes", 90  # the hidden sheet of a drop-down, and a column's characters


def printable(text: str) -> str:
    """``text`` with the characters that would act on a terminal written as escapes."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def unused_name(name: str, columns: Sequence[str]) -> str:
    """``name``, numbered if a column has it already."""
    taken = set(map(fold, columns))
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return next(candidate for candidate in (name, *numbered) if fold(candidate) not in taken)


def _spreadsheet_cell(cell: Any) -> str:
    text = as_string(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unescaped(text: str) -> str:
    """A label as it was before ``csv_lines`` put an apostrophe in front."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def csv_lines(rows: Iterable[Sequence[Any]], delimiter: str = ",") -> Iterator[str]:
    """CSV in which a cell that starts like a formula has an apostrophe in front."""
    for cells in rows:
        # With its default line end, the writer quotes cells that hold either \r or \n.
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter).writerow(map(_spreadsheet_cell, cells))
        yield line.getvalue().removesuffix("\r\n") + "\n"


def _json_lines(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    keys: list[str] = []
    for column in columns:  # a table may have two columns of one name
        keys.append(unused_name(column, [*columns, *keys]) if column in keys else column)
    for cells in rows:
        record = {key: c if c == c else None for key, c in zip(keys, cells, strict=True)}
        yield json.dumps(record, ensure_ascii=False, default=as_string) + "\n"


def _fits_a_cell(value: Any) -> bool:
    """Whether Excel has a type that holds all of ``value``."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, (int, Decimal)):
        exact = Decimal(value)
        return math.isfinite(exact) and Decimal(f"{exact:.15g}") == exact  # Excel keeps 15 digits
    if isinstance(value, (datetime.date, datetime.time)):
        return getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900
    return isinstance(value, datetime.timedelta)


def _write_workbook(
    file: BinaryIO, rows: Iterable[Sequence[Any]], classes: Sequence[Any] | None
) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions" if classes is None else "texts")

    def as_cell(value: Any, number: int) -> Any:
        if isinstance(value, PaddedNumber) and _fits_a_cell(int(value)):
            cell = WriteOnlyCell(sheet, int(value))
            cell.number_format = "0" * len(value.lstrip("-"))
            return cell
        if _fits_a_cell(value):
            is_day = isinstance(value, datetime.datetime) and value.time() == datetime.time()
            return value.date() if is_day else value
        text = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", as_string(value))
        if not text:
            return None
        units = len(text.encode("utf-16-le")) // 2  # an emoji counts twice
        _CELL.check(units, f"A cell in row {number:,} of the workbook")
        cell = WriteOnlyCell(sheet, text)
        cell.data_type, cell.quotePrefix = "s", bool(_FORMULA.match(text))
        if classes is not None:
            cell.alignment = Alignment(wrap_text=True, vertical="top")
        return cell

    if classes is not None:
        rows = list(rows)
        _lay_out_for_labelling(sheet, rows, len(classes))
    if classes:
        choices = book.create_sheet(_CLASSES)
        choices.sheet_state = "hidden"
        for label in classes:
            choices.append([as_cell(as_string(label), 1)])
    try:
        for number, cells in enumerate(rows, 1):
            _SHEET_ROWS.check(number, "The workbook")
            _SHEET_COLUMNS.check(len(cells), "The workbook")
            sheet.append([as_cell(value, number) for value in cells])
    except BaseException:
        sheet.close()  # or its half-written XML complains when it is collected
        raise
    book.save(file)


def _lay_out_for_labelling(sheet: Any, rows: list[Sequence[Any]], num_classes: int) -> None:
    """The last column gets a drop-down, which also lets a new class be typed."""
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    sheet.freeze_panes = "A2"
    for number, cells in enumerate(zip(*rows, strict=True), 1):
        least = 24 if number == len(rows[0]) else 8
        width = min(max(least, *(len(as_string(cell)) + 2 for cell in cells)), _WIDEST)
        sheet.column_dimensions[last := get_column_letter(number)].width = width
    if num_classes:
        listed, labels = f"{_CLASSES}!$A$1:$A${num_classes}", f"{last}2:{last}{len(rows)}"
        sheet.data_validations.append(
            DataValidation("list", listed, allow_blank=True, sqref=labels)
        )


def check_output(path: Path) -> None:
    is_known = file_format(path) in (".csv", ".tsv", *JSON_LINES) or path.suffix.lower() == ".xlsx"
    if not is_known or path.is_dir():
        raise ValueError(
            f"Cannot write {path}. Name a file that ends in .csv, .tsv, .jsonl or .xlsx."
        )


def check_page(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise ValueError(f"Cannot write a page to {path}. Name a file that ends in .html.")


def write_table(
    path: Path,
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    classes: Sequence[Any] | None = None,
) -> None:
    """Replace ``path`` atomically, in the format that its suffix names. ``rows`` is streamed.

    With ``classes``, a workbook is laid out for people to fill in its last column.
    """
    check_output(path)
    kind, is_gzipped = file_format(path), path.suffix.lower() == ".gz"
    with replacing(path) as file:
        if kind == ".xlsx":
            _write_workbook(file, chain([columns], rows), classes)
            return
        lines = csv_lines(chain([columns], rows), "\t" if kind == ".tsv" else ",")
        with gzip.GzipFile("", "wb", 6, file) if is_gzipped else nullcontext(file) as out:
            for line in _json_lines(columns, rows) if kind in JSON_LINES else lines:
                out.write(line.encode("utf-8", "backslashreplace"))

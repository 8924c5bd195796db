"""Reading a workbook, a row at a time."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from pyg_stc.io import limits
from pyg_stc.io.binary import reading, sizes_in_zip
from pyg_stc.io.columns import TEXT_NAMES, fold
from pyg_stc.io.rows import FormulaCell, Layout, PaddedNumber, Record, Rows, filled, under_header

_KIND = "xlsx workbook"
_TAG = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"


class _Marks(NamedTuple):
    """What openpyxl leaves out when it streams a sheet's values. Both are keyed by line."""

    merges: dict[int, list[tuple[int, int]]]  # the place and last line of each that starts there
    formulas: dict[int, dict[int, FormulaCell]]  # those without a value, by place


@contextmanager
def open_workbook(path: Path, name: str | None, layout: Layout) -> Iterator[Rows]:
    from openpyxl.reader.excel import ExcelReader

    limits.UNPACKED.check(max(sizes_in_zip(path, _KIND), default=0), f"A part of {path}")
    with path.open("rb") as file:
        with reading(path, _KIND):
            reader = ExcelReader(file, read_only=True, data_only=True)
            reader.read()
        with closing(reader.wb):
            sheet = _choose_sheet(reader.wb, name, path, layout)
            with reading(path, _KIND):
                parts = {one.name: link.target for one, link in reader.parser.find_sheets()}
                settings = reader.archive.read(reader.parser.workbook_part_name)
                with reader.archive.open(parts[sheet.title]) as xml:
                    marks = _read_marks(xml, is_stale=b'fullCalcOnLoad="1"' in settings)
            records = _with_formulas(_sheet_records(sheet, path), marks)
            rows = under_header(str(path), records, layout)
            yield rows._replace(records=_with_merges(rows.records, marks))


def _choose_sheet(book: Any, name: str | None, path: Path, layout: Layout) -> Any:
    """The named sheet, or the only one that is filled, or the only one with a column of texts."""
    found = [sheet for sheet in book.worksheets if fold(sheet.title) == fold(name or "")]
    if name is None:
        shown = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
        found = [s for s in shown if any(filled(cells) for _, cells in _sheet_records(s, path))]
        wanted = {*map(fold, layout.text_columns or TEXT_NAMES)}
        headers = (under_header(str(path), _sheet_records(s, path), layout).columns for s in found)
        found = [
            s for s, own in zip(found, headers, strict=True) if wanted & {*map(fold, own)}
        ] or found
        if not found:
            raise ValueError(f"{path} is empty. Give a workbook with a column of texts.")
    if len(found) == 1:
        return found[0]
    fault = f"has {len(found)} filled sheets" if name is None else f"has no sheet {name!r}"
    raise ValueError(
        f"{path} {fault}. Its sheets are {book.sheetnames!r:.300}. Name one with sheet=."
    )


def _sheet_records(sheet: Any, path: Path) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs write wrong ones
    rows = enumerate(sheet.iter_rows(), 1)
    while True:
        with reading(path, _KIND):
            records = [(line, [*map(_as_typed, cells)]) for line, cells in islice(rows, 100)]
        if not records:
            return
        yield from records


def _as_typed(cell: Any) -> Any:
    from openpyxl.utils.escape import unescape

    if isinstance(cell.value, str):
        return re.sub(r"\r\n?", "\n", unescape(cell.value))
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return PaddedNumber(str(cell.value).zfill(len(cell.number_format)))
    return "" if cell.value is None else cell.value


def _read_marks(xml: IO[bytes], is_stale: bool) -> _Marks:
    """A stale workbook asks to be calculated when opened, and its writer may store 0 till then."""
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
    from openpyxl.xml.functions import iterparse

    marks = _Marks(defaultdict(list), defaultdict(dict))
    for _, element in iterparse(xml):
        if element.tag == f"{_TAG}mergeCell":
            column, first, _, last = range_boundaries(element.get("ref"))
            if column and first:
                marks.merges[first].append((column - 1, last))
        elif element.tag == f"{_TAG}row":
            for cell in element.iterfind(f"{_TAG}c[{_TAG}f][@r]"):
                value = cell.findtext(f"{_TAG}v")
                is_blank_text = value == "" and cell.get("t") == "str"
                has_value = value or is_blank_text or cell.get("t") == "inlineStr"
                if not has_value or (is_stale and value == "0"):
                    line, column = coordinate_to_tuple(cell.get("r"))
                    marks.formulas[line][column - 1] = FormulaCell(f"={cell.findtext(f'{_TAG}f')}")
            element.clear()
    return marks


def _with_formulas(records: Iterator[Record], marks: _Marks) -> Iterator[Record]:
    for line, cells in records:
        formulas = marks.formulas.get(line, {})
        yield line, [formulas.get(place, cell) for place, cell in enumerate(cells)]


def _with_merges(records: Iterator[Record], marks: _Marks) -> Iterator[Record]:
    """A cell that is merged over several rows stands in each."""
    spans: dict[int, tuple[int, Any]] = {}
    for line, cells in records:
        for place, last in marks.merges.get(line, ()):
            if place < len(cells):
                spans[place] = last, cells[place]
        shared = {place: cell for place, (last, cell) in spans.items() if line <= last}
        yield line, [shared.get(place, cell) for place, cell in enumerate(cells)]

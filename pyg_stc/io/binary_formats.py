"""Reading workbooks and Parquet, a row at a time."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pyg_stc.io import limits
from pyg_stc.io.columns import fold
from pyg_stc.io.rows import HEADER_SEARCH_ROWS, Record, Rows, filled, find_header, under_header

_PARQUET_BATCH = 256


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles
            yield
    except MemoryError:
        raise
    except Exception as error:  # each layer of these formats has its own kinds
        raise ValueError(
            f"{path} is not a whole {kind} ({error!s:.100}). Save or copy it again, without a "
            "password or further compression."
        ) from error


def _check_unpacked(path: Path, sizes: list[int]) -> None:
    if max(sizes, default=0) > limits.UNPACKED_BYTES:
        unit, remedy = "bytes when unpacked", "Save it as CSV or JSON Lines"
        raise limits.too_long(f"A part of {path}", limits.UNPACKED_BYTES, unit, remedy)


@contextmanager
def open_workbook(path: Path, sheet: str | None, known: set[str]) -> Iterator[Rows]:
    from openpyxl import load_workbook

    with _reading(path, "xlsx workbook"), zipfile.ZipFile(path) as archive:
        sizes = [part.file_size for part in archive.infolist()]
    _check_unpacked(path, sizes)
    with path.open("rb") as file:
        with _reading(path, "xlsx workbook"):
            book = load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            records = _sheet_records(_choose_sheet(book, sheet, path), path)
            top = list(islice(records, HEADER_SEARCH_ROWS))
            header = find_header((cells for _, cells in top), known)
            body = chain(top[header.position :], records)
            yield under_header(str(path), body, "Give every filled column a name")


def _choose_sheet(book: Any, name: str | None, path: Path) -> Any:
    if name is None:
        found = [s for s in book.worksheets if any(filled(c) for _, c in _sheet_records(s, path))]
        fault = f"has {len(found)} filled sheets" if found else "is empty"
    else:
        found = [sheet for sheet in book.worksheets if fold(sheet.title) == fold(name)]
        fault = f"has no sheet {name!r}"
    if len(found) != 1:
        titles = ", ".join(repr(sheet.title) for sheet in found or book.worksheets)
        raise ValueError(f"{path} {fault}. Its sheets are {titles}. Name one with --sheet.")
    return found[0]


def _sheet_records(sheet: Any, path: Path) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs write wrong ones
    rows = enumerate(sheet.iter_rows(), 1)
    while True:
        with _reading(path, "xlsx workbook"):
            records = [(line, [*map(_as_typed, cells)]) for line, cells in islice(rows, 100)]
        if not records:
            return
        yield from records


def _as_typed(cell: Any) -> Any:
    from openpyxl.utils.escape import unescape

    if isinstance(cell.value, str):
        return re.sub(r"\r\n?", "\n", unescape(cell.value))
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else cell.value


@contextmanager
def open_parquet(path: Path) -> Iterator[Rows]:
    from pyarrow.parquet import ParquetFile

    with _reading(path, "Parquet file"):
        file = ParquetFile(path)
        groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
        chunks = [group.column(place) for group in groups for place in range(group.num_columns)]

    def cells() -> Iterator[list[Any]]:
        batches = file.iter_batches(_PARQUET_BATCH)
        while True:
            with _reading(path, "Parquet file"):
                columns = [column.to_pylist() for batch in islice(batches, 1) for column in batch]
            if not columns:
                return
            yield from map(list, zip(*columns, strict=True))

    with closing(file):
        _check_unpacked(path, [chunk.total_uncompressed_size for chunk in chunks])
        yield Rows(str(path), file.schema_arrow.names, enumerate(cells(), 1))

"""Reading workbooks and Parquet, a row at a time."""

import re
import shlex
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyg_stc.io import limits
from pyg_stc.io.columns import fold
from pyg_stc.io.hints import likely_flags
from pyg_stc.io.rows import Layout, Record, Rows, filled, under_header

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
def open_workbook(path: Path, sheet: str | None, layout: Layout) -> Iterator[Rows]:
    from openpyxl import load_workbook

    with _reading(path, "xlsx workbook"), zipfile.ZipFile(path) as archive:
        sizes = [part.file_size for part in archive.infolist()]
    _check_unpacked(path, sizes)
    with path.open("rb") as file:
        with _reading(path, "xlsx workbook"):
            book = load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            records = _sheet_records(_choose_sheet(book, sheet, path, layout), path)
            yield under_header(str(path), records, layout, " ")


def _choose_sheet(book: Any, name: str | None, path: Path, layout: Layout) -> Any:
    filled_sheets = [
        s for s in book.worksheets if any(filled(c) for _, c in _sheet_records(s, path))
    ]
    if not filled_sheets:
        raise ValueError(f"{path} is empty. Give a workbook with a column of texts.")
    named = [sheet for sheet in book.worksheets if fold(sheet.title) == fold(name or "")]
    if len(found := filled_sheets if name is None else named) == 1:
        return found[0]

    def advice(sheet: Any) -> str:
        rows = under_header(str(path), _sheet_records(sheet, path), layout, " ")
        return f"\n  --sheet {shlex.quote(sheet.title)} {likely_flags(rows)}".rstrip()

    fault = f"has {len(found)} filled sheets" if name is None else f"has no sheet {name!r}"
    titles = ", ".join(repr(sheet.title) for sheet in filled_sheets)
    raise ValueError(
        f"{path} {fault}. Its sheets are {titles}. Name one with --sheet; with their likely "
        f"columns, the choices are:{''.join(map(advice, filled_sheets[:20]))}"
    )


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


def read_parquet_parts(root: Path, parts: list[Path]) -> Rows:
    """One table from several files. A folder such as ``label=spam`` gives its rows that cell."""

    def partition(part: Path) -> dict[str, str | None]:
        pairs = (name.split("=", 1) for name in part.parent.parts if "=" in name)
        return {k: None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in pairs}

    columns: dict[str, None] = {}
    for part in parts:
        with open_parquet(root / part) as rows:
            columns |= dict.fromkeys([*rows.columns, *partition(part)])

    def cells() -> Iterator[list[Any]]:
        for part in parts:
            with open_parquet(root / part) as rows:
                shared = partition(part)
                for _, row in rows.records:
                    yield [*map((shared | dict(zip(rows.columns, row, strict=True))).get, columns)]

    return Rows(str(root), list(columns), enumerate(cells(), 1))

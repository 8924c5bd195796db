"""Writing tables in which users' text stays text."""

import csv
import gzip
import io
import json
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from pyg_stc.io.columns import fold
from pyg_stc.io.decoding import file_format
from pyg_stc.io.texts import CSV_FORMATS, JSON_LINES_FORMATS, as_string

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """``text`` with the characters that would act on a terminal written as escapes."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def unused_name(name: str, columns: Sequence[str]) -> str:
    """``name``, numbered if a column has it already."""
    taken = set(map(fold, columns))
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return next(candidate for candidate in (name, *numbered) if candidate not in taken)


def _spreadsheet_cell(cell: Any) -> str:
    text = as_string(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def format_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str = ",") -> str:
    """CSV in which a cell that starts like a formula has an apostrophe in front."""
    out = io.StringIO()
    for cells in (columns, *rows):
        # With its default line end, the writer quotes cells that hold either \r or \n.
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter).writerow(map(_spreadsheet_cell, cells))
        out.write(line.getvalue().removesuffix("\r\n") + "\n")
    return out.getvalue()


def check_output(path: Path) -> None:
    if file_format(path) not in CSV_FORMATS + JSON_LINES_FORMATS or path.is_dir():
        raise ValueError(f"Cannot write {path}. Name a file that ends in .csv, .tsv or .jsonl.")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Replace ``path`` atomically, in the format that its suffix names."""
    check_output(path)
    if file_format(path) in JSON_LINES_FORMATS:
        records = (dict(zip(columns, cells, strict=True)) for cells in rows)
        text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    else:
        text = format_csv(columns, rows, "\t" if file_format(path) == ".tsv" else ",")
    data = text.encode("utf-8", "backslashreplace")
    with replacing(path) as file:
        file.write(gzip.compress(data) if path.suffix.lower() == ".gz" else data)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` once it is whole."""
    staging = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with staging.open("wb") as file:
            yield file
        staging.replace(path)
    except OSError as error:
        raise OSError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another place."
        ) from error
    finally:
        if staging.exists():
            staging.unlink()

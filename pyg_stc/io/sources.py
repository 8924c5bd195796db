"""Opening any file, folder or pipe as rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyg_stc.io import formats
from pyg_stc.io.binary_formats import open_parquet, open_workbook
from pyg_stc.io.columns import LABEL_NAMES, TEXT_NAMES, fold
from pyg_stc.io.decoding import STANDARD_INPUT, file_format, name_of, open_text, require_file
from pyg_stc.io.folders import read_folder
from pyg_stc.io.rows import Rows

FORMATS = ("csv", "tsv", "jsonl", "json", "fasttext", "lines", "xlsx", "parquet")
_BY_SUFFIX = {
    ".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json",
    ".xlsx": "xlsx", ".xlsm": "xlsx", ".parquet": "parquet", ".pq": "parquet",
}  # fmt: skip
_UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".doc", ".docx", ".rtf", ".pdf", ".zip")


@dataclass(frozen=True)
class Source:
    path: Path
    encoding: str | None = None
    sheet: str | None = None
    format: str | None = None

    @contextmanager
    def open(self, names: Sequence[str] = ()) -> Iterator[Rows]:
        """``names`` are further column names by which to know a header."""
        with self._open({*map(fold, (*names, *TEXT_NAMES, *LABEL_NAMES))}) as rows:
            if not rows.columns:
                raise ValueError(f"{rows.name} is empty. Give a file with a column of texts.")
            yield rows

    @contextmanager
    def _open(self, known: set[str]) -> Iterator[Rows]:
        path, kind = self.path, self._named_format()
        if path != STANDARD_INPUT and path.is_dir():
            yield read_folder(path, self.encoding)
        elif kind in ("xlsx", "parquet"):
            require_file(path)
            opened = (
                open_workbook(path, self.sheet, known) if kind == "xlsx" else open_parquet(path)
            )
            with opened as rows:
                yield rows
        else:
            with open_text(path, self.encoding) as file:
                kind = kind or formats.guess_format(file, known, not path.is_file())
                parsers = {
                    "jsonl": formats.parse_json_lines,
                    "json": formats.parse_json,
                    "fasttext": formats.parse_fasttext,
                    "lines": formats.parse_lines,
                }
                yield parsers[kind](file) if kind in parsers else formats.parse_csv(file, known)

    def _named_format(self) -> str | None:
        name, suffix = name_of(self.path), file_format(self.path)
        kind = self.format or _BY_SUFFIX.get(suffix)
        if kind is not None and kind not in FORMATS:
            raise ValueError(f"The format {kind!r} is unknown. Use one of {', '.join(FORMATS)}.")
        if kind is None and suffix in _UNREADABLE and self.path.is_file():
            raise ValueError(f"Cannot read {name}, a {suffix} file. Save it as .xlsx or .csv.")
        if kind in ("xlsx", "parquet") and self.path == STANDARD_INPUT:
            raise ValueError(
                f"Standard input takes only text formats. Give the {kind} file's name."
            )
        if self.sheet is not None and kind != "xlsx":
            raise ValueError(f"{name} is no workbook, so it has no sheet. Leave out --sheet.")
        return kind

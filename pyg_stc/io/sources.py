"""Opening any file, folder or pipe as rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pyg_stc.io import formats
from pyg_stc.io.binary import unpacked
from pyg_stc.io.decoding import STANDARD_INPUT, file_format, name_of, open_text, require_file
from pyg_stc.io.delimited import parse_delimited
from pyg_stc.io.folders import list_files, read_folder
from pyg_stc.io.parquet import open_parquet
from pyg_stc.io.parts import read_parts, table_parts
from pyg_stc.io.rows import Layout, Rows
from pyg_stc.io.splits import split_of
from pyg_stc.io.workbooks import open_workbook

FORMATS = ("csv", "tsv", "jsonl", "json", "fasttext", "lines", "xlsx", "parquet")
_BY_SUFFIX = {
    ".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json",
    ".xlsx": "xlsx", ".xlsm": "xlsx", ".parquet": "parquet", ".pq": "parquet",
}  # fmt: skip
_UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".doc", ".docx", ".rtf", ".pdf")


@dataclass(frozen=True)
class Source:
    path: Path
    encoding: str | None = None
    sheet: str | None = None
    format: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    header: bool = True
    join_surplus: bool = False

    @contextmanager
    def open(
        self, text_columns: Sequence[str] = (), label_column: str | None = None
    ) -> Iterator[Rows]:
        """The columns' names help to find the header."""
        layout = Layout(text_columns, label_column, self.header, self.join_surplus)
        with self._open(layout) as rows:
            if not rows.columns:
                raise ValueError(f"{rows.name} is empty. Give a file with a column of texts.")
            yield rows

    @contextmanager
    def _open(self, layout: Layout) -> Iterator[Rows]:
        path = self.path
        if path != STANDARD_INPUT and path.is_dir():
            yield self._read_folder(layout)
        elif path.suffix.lower() == ".zip" and self.format != "xlsx":
            require_file(path)
            with unpacked(path) as folder:
                yield replace(self, path=folder)._read_archive(layout)._replace(name=str(path))
        elif (kind := self._named_format()) in ("xlsx", "parquet"):
            require_file(path)
            opened = (
                open_workbook(path, self.sheet, layout) if kind == "xlsx" else open_parquet(path)
            )
            with opened as rows:
                yield rows
        else:
            with open_text(path, self.encoding) as file:
                is_table = self.delimiter or self.quote or self.join_surplus or not self.header
                if not kind and not is_table:
                    kind = formats.guess_format(file, layout.known, not path.is_file())
                if kind in ("json", "jsonl"):
                    yield formats.parse_json(file, kind == "jsonl")
                elif kind in ("fasttext", "lines"):
                    yield (formats.parse_lines if kind == "lines" else formats.parse_fasttext)(file)
                else:
                    delimiter = self.delimiter or ("\t" if self.format == "tsv" else None)
                    yield parse_delimited(file, layout, delimiter, self.quote, kind == "tsv")

    def _read_archive(self, layout: Layout) -> Rows:
        """doccano writes a file for each annotator, whose name is then no split."""
        files = list_files(self.path)
        if any(file.parent.parts or split_of(file) == "train" for file in files):
            return self._read_folder(layout)
        return read_parts(
            self.path, files, lambda part: replace(self, path=part)._open(layout), True
        )

    def _read_folder(self, layout: Layout) -> Rows:
        files = list_files(self.path)
        if parts := table_parts(self.path, files):
            return read_parts(self.path, parts, lambda part: replace(self, path=part)._open(layout))
        self._named_format()  # refuses the flags of other formats
        return read_folder(self.path, files, self.encoding)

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
            raise ValueError(f"{name} is no workbook, so it has no sheet. Leave out sheet=.")
        if kind not in (None, "csv", "tsv") and (self.delimiter or self.quote):
            raise ValueError(
                f"{name} is read as {kind}, which has no delimiter or quote. Leave those out, or "
                "pass format='csv'."
            )
        return kind

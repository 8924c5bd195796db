"""Reading a pool of unlabelled texts."""

from collections.abc import Iterator
from pathlib import Path

from pyg_stc.io.decoding import file_format, open_text
from pyg_stc.io.resources import WIKITEXT_NAME, is_name, wikitext_leads
from pyg_stc.io.texts import CSV_FORMATS, JSON_LINES_FORMATS, read_rows, to_table


def read_pool(
    path: Path, text_columns: list[str] | None = None, encoding: str | None = None
) -> Iterator[str]:
    """The texts of a table, or else a file's lines as they are read. Blank ones are skipped."""
    if is_name(path, WIKITEXT_NAME):
        path, encoding = wikitext_leads(), "utf-8"
    if file_format(path) in CSV_FORMATS + JSON_LINES_FORMATS:
        rows = read_rows(path, text_columns or [], encoding)
        table = to_table(rows, path, text_columns or [], None, labelled=False)
        yield from filter(str.strip, table.texts)
        return
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise ValueError(
                    f"Line {number} of {path} has a NUL byte, so it is not plain text. Give a text "
                    "file, and end its name in .gz if it is gzipped."
                )
            if line.strip():
                yield line

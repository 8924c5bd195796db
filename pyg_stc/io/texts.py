"""Reading texts and labels from a table."""

import json
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from pyg_stc.io.columns import LABEL_NAMES, TEXT_NAMES, find_column, fold, require_column
from pyg_stc.io.decoding import file_format, open_text
from pyg_stc.io.formats import Rows, parse_csv, parse_json_lines

CSV_FORMATS = (".csv", ".tsv")
JSON_LINES_FORMATS = (".jsonl", ".ndjson")


@dataclass(frozen=True, kw_only=True)
class TextTable:
    """What :func:`read_texts` found. Each list has one item per row.

    Attributes:
        texts: The texts; an empty cell is ``""``.
        labels: The labels as strings, with ``None`` for an empty cell; or ``None`` for no column.
        splits: The ``split`` column in lower case, or ``None`` for no such column.
        text_columns: The names of the columns that gave ``texts``.
        label_column: The name of the column that gave ``labels``.
        columns: All column names.
        rows: All cells, as they were read.
        lines: The line of the file at which each row starts.
    """

    texts: list[str]
    labels: list[str | None] | None
    splits: list[str] | None
    text_columns: list[str]
    label_column: str | None
    columns: list[str]
    rows: list[list[Any]]
    lines: list[int]


def read_texts(
    path: str | PathLike[str],
    *,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
) -> TextTable:
    """Read a CSV, TSV or JSON Lines file, gzipped or not.

    Args:
        path: The file; its suffix gives the format.
        text_column: One name, or several whose cells are joined. By default an obvious name such
            as ``text``. Letter case and stray spaces in names do not matter.
        label_column: By default an obvious name such as ``label``, if there is one.
        encoding: By default UTF-8, UTF-16 or Windows-1252, whichever the file is.
    """
    path = Path(path)
    wanted = [text_column] if isinstance(text_column, str) else list(text_column or [])
    rows = read_rows(path, [*wanted, *filter(None, [label_column])], encoding)
    return to_table(rows, path, wanted, label_column)


def read_rows(path: Path, names: Sequence[str], encoding: str | None) -> Rows:
    """All cells of a file. ``names`` are further column names by which to know its header."""
    if path.is_file() and file_format(path) not in CSV_FORMATS + JSON_LINES_FORMATS:
        raise ValueError(
            f"Cannot tell the format of {path} from its name. Save it as .csv, .tsv or .jsonl, "
            "gzipped or not."
        )
    with open_text(path, encoding) as file:
        text = file.read().removeprefix("\ufeff")
    if file_format(path) in JSON_LINES_FORMATS:
        rows = parse_json_lines(text, path)
    else:
        rows = parse_csv(text, path, [*names, *TEXT_NAMES, *LABEL_NAMES])
    if not rows.columns:
        raise ValueError(f"{path} is empty. Give a file with a column of texts.")
    return rows


def to_table(
    rows: Rows, path: Path, text_columns: list[str], label_column: str | None, labelled: bool = True
) -> TextTable:
    columns = rows.columns
    choices = [(name,) for name in text_columns] if text_columns else [TEXT_NAMES]
    text_places = [require_column(columns, names, path, "text") for names in choices]
    label_place = None
    if labelled and label_column:
        label_place = require_column(columns, [label_column], path, "label")
    elif labelled:
        taken = {fold(columns[place]) for place in text_places}
        label_place = find_column(columns, [n for n in LABEL_NAMES if n not in taken], path)
    if label_place in text_places:
        raise ValueError(f"The column {label_column!r} is both text and label. Choose one role.")
    split_place = find_column(columns, ["split"], path)
    has_splits = split_place is not None and split_place not in (label_place, *text_places)

    def strings(place: int) -> list[str]:
        for cells, line in zip(rows.cells, rows.lines, strict=True):
            if isinstance(cells[place], (list, dict)):
                raise ValueError(
                    f"Line {line} of {path} has {cells[place]!r:.40} as {columns[place]!r}. "
                    "Give one string or number there."
                )
        return [as_string(cells[place]) for cells in rows.cells]

    parts = zip(*map(strings, text_places), strict=True)
    return TextTable(
        texts=["\n\n".join(filter(None, part)) for part in parts],
        labels=None if label_place is None else _unify(strings(label_place), path),
        splits=[*map(fold, strings(split_place))]
        if has_splits and split_place is not None
        else None,
        text_columns=[columns[place] for place in text_places],
        label_column=None if label_place is None else columns[label_place],
        columns=columns,
        rows=rows.cells,
        lines=rows.lines,
    )


def as_string(cell: Any) -> str:
    """A JSON value as it would stand in a CSV cell."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return json.dumps(cell, ensure_ascii=False)


def _unify(labels: list[str], path: Path) -> list[str | None]:
    """Labels that differ only in spaces or letter case take their commonest spelling."""
    counts = Counter(label.strip() for label in labels)
    spelling: dict[str, str] = {}
    for label, _ in counts.most_common():
        spelling.setdefault(fold(label), label)
    unified = {label: spelling[fold(label)] for label in counts}
    merged = [f"{label!r} as {kept!r}" for label, kept in unified.items() if label != kept]
    if merged:
        warnings.warn(
            f"{path} has labels that differ only in spelling: read {', '.join(merged[:10])}.",
            stacklevel=4,
        )
    return [unified[label.strip()] or None for label in labels]

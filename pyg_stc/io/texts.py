"""Reading texts and labels from a table."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

from pyg_stc._utils.links import NO_LINKS, LinkedText, Links, carried_links
from pyg_stc.io import limits
from pyg_stc.io.agreement import agreed_labels
from pyg_stc.io.columns import TEXT_NAMES, find_column, fold
from pyg_stc.io.exports import RESPONSES, Export
from pyg_stc.io.labels import read_labels
from pyg_stc.io.rows import Record, Rows, string_at
from pyg_stc.io.sources import Source
from pyg_stc.io.writing import unescaped


@dataclass(frozen=True, kw_only=True)
class TextTable:
    """What ``read_texts`` found. Each list of texts, labels and so on has one item per row.

    Attributes:
        texts: The texts, with accents composed; an empty cell is ``""``.
        labels: The labels as strings, with ``None`` for a missing one; or ``None`` for no column.
            With ``label_separator``, or where any row has a list of labels, each is a list.
        splits: The ``split`` column in lower case, or the splits that name a folder's files; or
            ``None`` for neither.
        text_columns: The names of the columns that gave ``texts``.
        label_column: The name of the column that gave ``labels``.
        columns: All column names.
        rows: All cells, as they were read.
        lines: The line at which each row starts, or its number in a format without lines.
        repeated: In a labelling tool's export, the places of the rows that are a further answer
            about an earlier row's text. All rows of a text have the label that they agree on.
    """

    texts: list[str]
    labels: list[Any] | None
    splits: list[str] | None
    text_columns: list[str]
    label_column: str | None
    columns: list[str]
    rows: list[list[Any]]
    lines: list[int]
    repeated: list[int] = field(default_factory=list)


def read_texts(
    path: str | PathLike[str],
    *,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    format: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    header: bool = True,
    join_surplus: bool = False,
) -> TextTable:
    """Read a table, a folder of its parts, a file of lines, or a folder of texts for each class.

    Args:
        path: CSV, TSV, xlsx, Parquet, JSON, JSON Lines, fastText's ``__label__`` lines or one text
            a line. Text formats may be gzipped, and ``"-"`` is standard input.
        text_column: One name, or several whose cells are joined. By default an obvious name such
            as ``text``. Letter case and stray spaces in names do not matter.
        label_column: By default an obvious name such as ``label``, if there is one.
        label_separator: What stands between the labels of a text that has several.
        encoding: Detected by default, with a warning if it is not Unicode.
        sheet: Which sheet of a workbook, if several are filled.
        format: ``"csv"``, ``"tsv"``, ``"jsonl"``, ``"json"``, ``"fasttext"``, ``"lines"``,
            ``"xlsx"`` or ``"parquet"``. By default the suffix tells, or else the first line.
        delimiter: The character between cells; a comma, semicolon, tab or bar is found by itself.
        quote: The character that encloses cells, or ``"none"``; a double quote by default.
        header: Whether a row names the columns. Without one they are ``"1"``, ``"2"`` and so on.
        join_surplus: Join the cells by which a row is too long to its text, and do not refuse it.
    """
    wanted = [text_column] if isinstance(text_column, str) else list(text_column or [])
    source = Source(Path(path), encoding, sheet, format, delimiter, quote, header, join_surplus)
    with source.open(wanted, label_column) as rows:
        return to_table(rows, wanted, label_column, label_separator)


def require_column(rows: Rows, names: Sequence[str], role: str, advice: str = "") -> int:
    """The place of the first of ``names``."""
    if (place := find_column(rows.columns, names, rows.name)) is not None:
        return place
    wanted = f"column {names[0]!r}" if len(names) == 1 else f"obvious {role} column"
    listed = ", ".join(f"{column!r:.40}" for column in rows.columns[:30])
    remedy = f"Name one with {role}_column=." if rows.columns[1:] or role == "text" else "Add one."
    if role == "link":
        remedy = "Add it, with empty cells if need be."
    sentences = f"{rows.name} has no {wanted}. Its columns are {listed}.", remedy
    raise ValueError(" ".join(filter(None, [*sentences, rows.advice.strip(), advice])))


class TextColumns:
    """The columns that hold a row's text, and those whose link values the text carries."""

    def __init__(self, rows: Rows, names: Sequence[str], links: Links = NO_LINKS) -> None:
        choices = [(name,) for name in names] if names else [TEXT_NAMES]
        self._rows, self._links = rows, links
        self.places = [require_column(rows, one, "text") for one in choices]
        self.link_places = {name: require_column(rows, [name], "link") for name in links.needed}

    def text(self, record: Record) -> str:
        parts = [string_at(self._rows, record, place) for place in self.places]
        text = parts[0] if len(parts) == 1 else "\n\n".join(filter(None, parts))
        limits.TEXT.check(len(text), f"Line {record[0]} of {self._rows.name}")
        text = unicodedata.normalize("NFC", text)
        if not self._links:
            return text
        cells = {name: self._link_cell(record, place) for name, place in self.link_places.items()}
        return LinkedText.of(text, self._links.of_row(cells))

    def _link_cell(self, record: Record, place: int) -> Any:
        cell = record[1][place]
        return unescaped(string_at(self._rows, record, place)) if isinstance(cell, str) else cell


def to_table(
    rows: Rows,
    text_columns: Sequence[str],
    label_column: str | None,
    separator: str | None = None,
    links: Links = NO_LINKS,
) -> TextTable:
    columns, reader = rows.columns, TextColumns(rows, text_columns, links)
    if separator == "":
        raise ValueError("The label separator is empty. Give one such as ';', or leave it out.")
    label, taken = None, {*reader.places, *reader.link_places.values()}
    if label_column:
        answered = find_column(columns, [label_column + RESPONSES], rows.name)
        label = require_column(rows, [label_column], "label") if answered is None else answered
    if label in taken:
        role = "text" if label in reader.places else "link"
        raise ValueError(f"The column {label_column!r} is both {role} and label. Choose one role.")
    split = find_column(columns, ["split"], rows.name)
    split = None if split in (label, *reader.places) else split

    records, texts = [], []
    for record in rows.records:
        texts.append(reader.text(record))
        records.append(record)
    splits = None if split is None else [fold(string_at(rows, row, split)) for row in records]
    export, labels, repeated = Export(rows, records), None, []
    label = export.label_place({*taken, split}) if label is None else label
    if label is not None and export.has_answers(label):
        first: dict[Any, int] = {}
        keys = zip_longest(map(fold, texts), map(carried_links, texts), splits or [])
        tasks = [first.setdefault(key, row) for row, key in enumerate(keys)]
        labels = agreed_labels(export, label, separator, tasks)
        repeated = [row for row, task in enumerate(tasks) if row != task]
    elif label is not None:
        labels = read_labels(rows, label, [(line, own[label]) for line, own in records], separator)
    return TextTable(
        texts=texts,
        labels=labels,
        splits=splits,
        text_columns=[columns[place] for place in reader.places],
        label_column=None if label is None else columns[label],
        columns=columns,
        rows=[cells for _, cells in records],
        lines=[line for line, _ in records],
        repeated=repeated,
    )

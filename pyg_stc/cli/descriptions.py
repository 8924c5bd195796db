"""The classes that ``--classes`` names."""

from pathlib import Path
from typing import Any

from pyg_stc.io.columns import LABEL_NAMES, TEXT_NAMES, find_column, fold
from pyg_stc.io.decoding import file_format
from pyg_stc.io.rows import as_string
from pyg_stc.io.sources import Source

_SUFFIXES = (".txt", ".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet")


def read_classes(given: str, encoding: str | None, labels: list[Any]) -> dict[str, list[str]]:
    """Return each class's descriptions. A class that ``labels`` has keeps its spelling there."""
    path = Path(given)
    if file_format(path) in _SUFFIXES or ("," not in given and path.exists()):
        pairs = _read_file(Source(path, encoding))
    else:
        pairs = [(name, "") for name in given.split(",")]
    spelling = {fold(label): label for label in labels if isinstance(label, str)}
    classes: dict[str, list[str]] = {}
    for name, description in pairs:
        if name.strip():
            classes.setdefault(spelling.setdefault(fold(name), name.strip()), []).append(
                description
            )
    if len(spelling) < 2:
        raise ValueError(
            f"--classes {given!r:.80} gives fewer than two classes. Pass names between commas, a "
            "file with a name a line, or a table with the columns label and description."
        )
    return classes


def _read_file(source: Source) -> list[tuple[str, str]]:
    """A table of labels and descriptions, or lines of ``name`` or ``name: description``."""
    with source.open(["description"], "name") as rows:
        name = find_column(rows.columns, [*LABEL_NAMES, "name"], rows.name)
        text = find_column(rows.columns, ["description", *TEXT_NAMES], rows.name)
        records = [[*map(as_string, cells)] for _, cells in rows.records]
    if name is not None:
        return [(cells[name], "" if text is None else cells[text]) for cells in records]
    if rows.columns == ["text"]:
        return [line.partition(": ")[::2] for (line,) in records]
    raise ValueError(
        f"{rows.name} has no column of class names. Its first row is {rows.columns!r:.100}. Put a "
        "row above it that names the columns label and, if there is one, description."
    )

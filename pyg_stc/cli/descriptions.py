"""The classes that ``--classes`` names."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyg_stc.io import limits
from pyg_stc.io.columns import LABEL_NAMES, TEXT_NAMES, find_column, fold
from pyg_stc.io.decoding import file_format, open_text
from pyg_stc.io.labels import label_key
from pyg_stc.io.rows import as_string
from pyg_stc.io.sources import Source

_SUFFIXES = (".txt", ".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet")
_HEADERS = ("classes", "categories", "names", "topics", "intents")
_CATCH_ALL = re.compile(
    r"\b(others?|misc|miscellaneous|none|neither|unknown|else|oos|out of scope|off topic)\b"
)


def read_classes(given: str, encoding: str | None, labels: list[Any]) -> dict[str, list[str]]:
    """Return each class's descriptions. A class that ``labels`` has keeps its spelling there."""
    path = Path(given)
    if file_format(path) == ".json" and (mapping := _read_mapping(path, encoding)):
        pairs = mapping
    elif file_format(path) in _SUFFIXES or ("," not in given and path.exists()):
        pairs = _read_file(Source(path, encoding))
    else:
        pairs = [(name, "") for name in given.split(",")]
    spelling = {label_key(label): label for label in labels if isinstance(label, str)}
    classes: dict[str, list[str]] = {}
    for name, description in pairs:
        if name.strip():
            classes.setdefault(spelling.setdefault(label_key(name), name.strip()), []).append(
                description
            )
    if len(spelling) < 2:
        raise ValueError(
            f"--classes {given!r:.80} gives fewer than two classes. Pass names between commas, a "
            "file with a name a line, or a table with the columns label and description."
        )
    return classes


def has_catch_all(labels: Iterable[Any]) -> bool:
    """Whether some class is named like one for the texts that fit no other."""
    return any(_CATCH_ALL.search(re.sub("[-_]", " ", fold(str(label)))) for label in set(labels))


def _read_mapping(path: Path, encoding: str | None) -> list[tuple[str, str]]:
    """A JSON object from names to descriptions. Anything else is left to the reader of tables."""
    with open_text(path, encoding) as file, suppress(ValueError, AttributeError):
        found = json.loads(file.read(limits.JSON.most)).items()
        lists = [(name, own if isinstance(own, list) and own else [own]) for name, own in found]
        if not any(isinstance(own[0], dict) for _, own in lists):
            return [(name, as_string(text or "")) for name, own in lists for text in own]
    return []


def _read_file(source: Source) -> list[tuple[str, str]]:
    """A table of labels and descriptions, or lines of ``name`` or ``name: description``."""
    with source.open(["description"], "name") as rows:
        name = find_column(rows.columns, [*LABEL_NAMES, "name"], rows.name)
        text = find_column(rows.columns, ["description", *TEXT_NAMES], rows.name)
        records = [[*map(as_string, cells)] for _, cells in rows.records]
    if name is not None:
        return [(cells[name], "" if text is None else cells[text]) for cells in records]
    if len(rows.columns) == 1:  # a first row that is no known header is a class
        lines = [rows.columns] * (text is None and fold(rows.columns[0]) not in _HEADERS) + records
        return [" ".join(line.split()).partition(": ")[::2] for (line,) in lines]
    raise ValueError(
        f"{rows.name} has no column of class names. Its first row is {rows.columns!r:.100}. Put a "
        "row above it that names the columns label and, if there is one, description."
    )

"""Choosing the columns and rows that a command works on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyg_stc.io import TextTable
from pyg_stc.io.columns import LABEL_NAMES, find_column, require_column
from pyg_stc.io.formats import Rows
from pyg_stc.io.texts import read_rows, to_table

_SPLITS = {
    "train": "train", "training": "train", "test": "test", "testing": "test",
    "validation": "validation", "valid": "validation", "val": "validation", "dev": "validation",
}  # fmt: skip


def read_table(
    path: Path,
    text_columns: list[str] | None,
    label_column: str | None,
    encoding: str | None,
    remembered: Mapping[str, Any] | None = None,
    labelled: bool = True,
) -> TextTable:
    """Read ``path``. Flags come first, then the columns a model remembers, then obvious names."""
    old_texts = remembered["text"] if remembered else []
    old_label = remembered["label"] if remembered else None
    names = [*(text_columns or old_texts), *filter(None, [label_column or old_label])]
    rows = _dataset_rows(path) or read_rows(path, names, encoding)

    def present(name: str) -> bool:
        return find_column(rows.columns, [name], path) is not None

    if not text_columns and any(map(present, old_texts)):
        text_columns = old_texts
    if labelled and not label_column and old_label and present(old_label):
        label_column = old_label
    table = to_table(rows, path, text_columns or [], label_column, labelled)
    if labelled and table.labels is None:
        unused = [column for column in table.columns if column not in table.text_columns]
        require_column(unused or table.columns, LABEL_NAMES, path, "label")
    if labelled and not table.texts:
        raise ValueError(f"{path} has a header but no rows. Give a file with labelled texts.")
    return table


def _dataset_rows(path: Path) -> Rows | None:
    """The dataset that ``path`` names, unless it names a file."""
    if path.is_file() or path.suffix or len(path.parts) != 1:
        return None
    from pyg_stc.datasets import _BY_NAME

    if path.name.lower() not in _BY_NAME:
        if path.exists():
            return None
        raise FileNotFoundError(
            f"{path} is neither a file nor a dataset's name. Give a file, or one of "
            f"{', '.join(_BY_NAME)}."
        )
    cells = [list(row) for row in zip(*_BY_NAME[path.name.lower()].read(), strict=True)]
    return Rows(["text", "label", "split"], cells, list(range(1, len(cells) + 1)))


def rows_of(table: TextTable, split: str, path: Path) -> list[int]:
    """The rows that the ``split`` column gives to "train", "validation" or "test"."""
    for name, line in zip(table.splits or [], table.lines, strict=False):
        if name not in _SPLITS:
            raise ValueError(
                f"Line {line} of {path} has the split {name!r:.40}. Use train, validation or test, "
                "or rename the column if it means something else."
            )
    return [row for row, name in enumerate(table.splits or []) if _SPLITS[name] == split]


def rows_to_use(table: TextTable, split: str, path: Path) -> list[int]:
    """The rows of ``split``, or all rows of a file that has no ``split`` column."""
    rows = list(range(len(table.texts))) if table.splits is None else rows_of(table, split, path)
    if not rows:
        raise ValueError(
            f"No row of {path} has the split {split!r}. Mark some, or remove the split column to "
            "use all rows."
        )
    return rows


def examples(table: TextTable, rows: list[int], path: Path) -> tuple[list[str], list[str]]:
    """The texts and labels of ``rows``."""
    assert table.labels is not None
    missing = [table.lines[row] for row in rows if table.labels[row] is None]
    if missing:
        raise ValueError(
            f"Line {missing[0]} of {path} has no label in the column {table.label_column!r} "
            f"(rows without one: {len(missing)}). Give those rows labels, or remove them."
        )
    return [table.texts[row] for row in rows], [str(table.labels[row]) for row in rows]

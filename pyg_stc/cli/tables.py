"""Choosing the columns and rows that a command works on."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pyg_stc._utils.links import NO_LINKS, Links
from pyg_stc.cli.unused_columns import note_unused_columns
from pyg_stc.io import TextTable
from pyg_stc.io.columns import LABEL_NAMES, find_column, fold
from pyg_stc.io.decoding import STANDARD_INPUT, name_of
from pyg_stc.io.rows import Rows
from pyg_stc.io.sources import Source
from pyg_stc.io.splits import SPLITS
from pyg_stc.io.texts import require_column, to_table

if TYPE_CHECKING:
    from pyg_stc.classifiers.base import Classifier


@dataclass(frozen=True)
class Columns:
    """As flags name them. A model remembers those that it was trained on."""

    text: list[str] | None = None
    label: str | None = None
    separator: str | None = None
    links: Links = NO_LINKS

    @classmethod
    def of_flags(
        cls,
        text: list[str] | None,
        label: str | None,
        separator: str | None,
        links: list[str] | None,
        link_separator: str | None,
    ) -> "Columns":
        parts = [[name.strip() for name in flag.split("+")] for flag in links or []]
        return cls(text, label, separator, Links.of(parts, link_separator))

    @classmethod
    def of_model(cls, classifier: "Classifier") -> "Columns":
        saved, reader = classifier.fitted_.columns or {}, classifier.fitted_.reader
        return replace(cls(reader.text_columns, links=reader.links), **saved)

    def read(self, rows: Rows) -> TextTable:
        return to_table(rows, self.text or [], self.label, self.separator, self.links)

    def state(self) -> dict[str, Any]:
        """For a model to remember. Its links are among its own arguments."""
        return {"text": self.text, "label": self.label, "separator": self.separator}


class Examples(NamedTuple):
    texts: list[str]
    labels: list[Any]
    lines: list[int]
    unlabeled: list[str]  # the texts of rows without a label


@contextmanager
def open_rows(
    source: Source,
    flags: Columns,
    remembered: Columns | None = None,
) -> Iterator[tuple[Rows, Columns]]:
    """Flags come first, then the columns that a model remembers, then obvious names."""
    old = remembered or Columns()
    names = flags.text or old.text or [], flags.label or old.label
    dataset = _dataset_rows(source.path)
    with nullcontext(dataset) if dataset else source.open(*names) as rows:

        def present(name: str | None) -> bool:
            return name is not None and find_column(rows.columns, [name], rows.name) is not None

        if not flags.text and any(map(present, old.text or [])):
            flags = replace(flags, text=old.text)
        if not flags.label and present(old.label):
            flags = replace(flags, label=old.label)
        separator = old.separator if flags.separator is None else flags.separator
        yield rows, replace(flags, separator=separator, links=_links(rows, flags.links, remembered))


def _links(rows: Rows, flags: Links, remembered: Columns | None) -> Links:
    """The links as this file spells their columns. Flags stand for a model's links, one by one."""
    old = remembered.links if remembered else NO_LINKS
    if remembered and flags and len(flags) != len(old):
        raise ValueError(
            f"--link-column names {list(flags.names)}, but the model was trained with the links "
            f"{list(old.names)}. Give as many, in that order, or leave the flag out."
        )
    if flags.separator and not (flags or old):
        raise ValueError("--link-separator has no link to split. Name one with --link-column.")

    def spelled(link: tuple[str, ...]) -> tuple[str, ...]:
        whole = find_column(rows.columns, ["+".join(link)], rows.name)  # a name may hold a plus
        places = (
            [
                require_column(rows, [name], "link", "Or name another with --link-column.")
                for name in link
            ]
            if whole is None
            else [whole]
        )
        return tuple(rows.columns[place] for place in places)

    given = flags or old
    is_known = flags and old and sorted(flags.names) == sorted(old.names)
    return Links.of(
        [*map(spelled, (old if is_known else given).columns)], flags.separator or old.separator
    )


def read_labelled(
    source: Source,
    flags: Columns,
    remembered: Columns | None = None,
    needs_labels: bool = True,
    advice: str = "",
) -> tuple[TextTable, Columns]:
    """Also returns the columns that were read. ``advice`` is for a table that has no labels."""
    with open_rows(source, flags, remembered) as (rows, columns):
        table = columns.read(rows)
    if not table.texts:
        raise ValueError(f"{rows.name} has no rows. Give a file with labelled texts.")
    if table.labels is None and not needs_labels:
        table = replace(table, labels=[None] * len(table.texts))
    if table.labels is None:
        unused = [name for name in LABEL_NAMES if name not in map(fold, table.text_columns)]
        require_column(rows, unused, "label", advice)
    if remembered is None:
        note_unused_columns(table, columns.links)
    table = replace(table if columns.separator else _with_single_labels(table), rows=[])
    return table, replace(columns, text=table.text_columns, label=table.label_column)


def _with_single_labels(table: TextTable) -> TextTable:
    """Labelling tools write a list even where each text has one class."""
    if all(
        isinstance(row, list) and len(row) == 1 for row in table.labels or [] if row is not None
    ):
        return replace(table, labels=[row and row[0] for row in table.labels or []])
    return table


def _dataset_rows(path: Path) -> Rows | None:
    """The dataset that ``path`` names, unless it names a file or a folder of texts."""
    if path.is_file() or path.suffix or len(path.parts) != 1 or path == STANDARD_INPUT:
        return None
    from pyg_stc.datasets import _BY_NAME

    is_model = (path / "manifest.json").exists()
    if path.exists() and not (is_model and path.name.lower() in _BY_NAME):
        return None
    if path.name.lower() not in _BY_NAME:
        raise FileNotFoundError(
            f"{path} is neither a file nor a dataset's name. Give a file, or one of "
            f"{', '.join(_BY_NAME)}."
        )
    cells = map(list, zip(*_BY_NAME[path.name.lower()].read(), strict=True))
    return Rows(str(path), ["text", "label", "split"], enumerate(cells, 1))


def rows_of(table: TextTable, split: str, path: Path) -> list[int]:
    """The rows that the ``split`` column gives to ``split``, a value of ``SPLITS``."""
    for name, line in zip(table.splits or [], table.lines, strict=False):
        if name not in SPLITS:
            raise ValueError(
                f"Line {line} of {name_of(path)} has the split {name!r:.40}. Use train, test, "
                "validation or unsupervised, or rename it if it means something else."
            )
    return [row for row, name in enumerate(table.splits or []) if SPLITS[name] == split]


def examples(table: TextTable, rows: list[int]) -> Examples:
    labels = table.labels or [None] * len(table.texts)
    rows = sorted(set(rows).difference(table.repeated))
    labelled = [row for row in rows if labels[row] is not None]
    return Examples(
        [table.texts[row] for row in labelled],
        [labels[row] for row in labelled],
        [table.lines[row] for row in labelled],
        [table.texts[row] for row in rows if labels[row] is None],
    )


def rows_to_use(table: TextTable, split: str, path: Path) -> list[int]:
    """Those of ``split``, or all of a file that has no ``split`` column."""
    rows = list(range(len(table.texts))) if table.splits is None else rows_of(table, split, path)
    if not rows:
        remedy = "Mark some, or remove the split column to use all rows"
        if path.is_dir():
            remedy = f"Put {split} into the name of a file or folder, or give the one to use"
        raise ValueError(f"No row of {name_of(path)} has the split {split!r}. {remedy}.")
    return rows


def examples_to_use(
    table: TextTable, split: str, path: Path, needs_labels: bool = True, advice: str = ""
) -> Examples:
    rows = rows_to_use(table, split, path)
    found = examples(table, rows)
    if needs_labels and not found.texts:
        raise ValueError(
            f"None of the {len(rows):,} rows of {name_of(path)} to {split} on has a label in the "
            f"column {table.label_column!r}. Fill it in, or name another with --label-column."
            + f" {advice}".rstrip()
        )
    return found

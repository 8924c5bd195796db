"""From a table to its texts, each with the values that link its row to others."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyg_stc._utils.links import LinkedText, Links, RowLinks, likely_separator
from pyg_stc._utils.tables import column_names, read_columns
from pyg_stc.io.columns import TEXT_NAMES, find_column
from pyg_stc.text.inputs import as_texts


@dataclass(frozen=True)
class TableReader:
    """How a classifier reads what it is given."""

    text_columns: list[str]
    links: Links
    takes_tables: bool

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "TableReader":
        text, links = params.get("text_column"), params.get("links")
        columns = [] if text is None else list(text) if isinstance(text, (list, tuple)) else [text]
        return cls(
            columns,
            Links.of(links, params.get("link_separator")),
            bool(columns) or links is not None,
        )

    def read(self, table: Any, name: str = "X", strict: bool = True) -> list[str]:
        """Unless ``strict``, plain texts may stand for a table whose link cells are empty."""
        is_read = isinstance(table, list) and all(isinstance(text, LinkedText) for text in table)
        names = column_names(table) if self.takes_tables else None
        if is_read or (names is None and not (self.links and strict)):
            return as_texts(table, name)
        wanted = self.text_columns or ([] if names is None else [self._obvious(names, name)])
        columns = read_columns(table, [*wanted, *self.links.needed], name)
        parts = [as_texts(columns[column], f"{name}[{column!r}]") for column in wanted]
        joined = ("\n\n".join(filter(None, cells)) for cells in zip(*parts, strict=True))
        texts = as_texts(joined, name)
        return [*map(LinkedText.of, texts, self.links.of_columns(columns))] if self.links else texts

    def _obvious(self, names: list[Any], name: str) -> Any:
        free = [column for column in names if column not in self.links.needed]
        if (place := find_column([*map(str, free)], TEXT_NAMES, name)) is None:
            raise ValueError(
                f"{name} has no obvious text column. Its columns are {names!r:.300}. Name one with "
                "text_column=."
            )
        return free[place]


def as_table(row: Any) -> Any:
    """A table as it is, and a dict or pandas Series of one row's cells as a table."""
    if not isinstance(row, Mapping) and column_names(row) is None and hasattr(row, "to_dict"):
        row = row.to_dict()
    if column_names(row) is None:
        raise ValueError(f"text is {row!r:.60}. Pass one string or row; explain them one by one.")
    is_row = isinstance(row, Mapping) and any(isinstance(cell, str) for cell in row.values())
    return [row] if is_row else row


def warn_of_separator(rows: list[RowLinks], links: Links) -> None:
    for number, name in enumerate(() if links.separator else links.names):
        if mark := likely_separator([[value for row in rows[:5000] for value in row[number]]]):
            warnings.warn(
                f"Many values of the link {name!r} hold {mark!r}, and each counts as one value. If "
                f"they are lists, pass link_separator={mark!r}.",
                stacklevel=4,
            )

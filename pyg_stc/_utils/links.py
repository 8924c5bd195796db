"""Columns whose shared values link the rows of a table, and the values that their cells hold."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Any

from pyg_stc._utils.list_cells import is_bracketed, quoted_list
from pyg_stc._utils.tables import as_list

LinkSpec = str | Sequence[str | Sequence[str]]
RowLinks = tuple[tuple[str, ...], ...]  # a row's distinct values, for each link

# How programs write an empty cell.
_BLANKS = {"", "nan", "NaN", "NaT", "None", "null", "NULL", "<NA>", "N/A", "n/a", "#N/A"}
_TRUTHS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_WHOLE = re.compile(r"(-?\d+)\.0*|(\d{4}-\d\d-\d\d) 00:00:00")  # a whole number, or a whole day
_NUMBERS = re.compile(r"[-\d.\s]*")


class LinkedText(str):
    """A row's text, which carries the row's link values wherever lists of texts go."""

    __slots__ = ("links",)
    links: RowLinks

    @classmethod
    def of(cls, text: str, links: RowLinks) -> "LinkedText":
        linked = cls(text)
        linked.links = links
        return linked


def carried_links(text: str) -> RowLinks:
    """A plain string carries none."""
    return text.links if isinstance(text, LinkedText) else ()


@dataclass(frozen=True)
class Links:
    """Each link is one column, or several that share their values."""

    columns: tuple[tuple[str, ...], ...] = ()
    separator: str | None = None

    @classmethod
    def of(cls, links: LinkSpec | None, separator: str | None = None) -> "Links":
        """Check the arguments of a classifier or of ``Hypergraph.from_links``."""
        given = [] if links is None else links if isinstance(links, (list, tuple)) else [links]
        columns = tuple(tuple(one) if isinstance(one, (list, tuple)) else (one,) for one in given)
        if not all(link and all(isinstance(name, str) for name in link) for link in columns):
            raise ValueError(
                f"links={links!r:.100} is not usable. Pass a list of column names, with a tuple "
                "for columns that share their values, such as ['authors', ('id', 'cites')]."
            )
        if len({*map(frozenset, columns)}) < len(columns):
            raise ValueError(f"The links {links!r:.100} name one link twice. Give it once.")
        if not isinstance(separator, str | None) or separator == "":
            raise ValueError(
                f"The link separator {separator!r:.40} is not usable. Give one such as ';', or "
                "leave it out."
            )
        return cls(columns, separator)

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple("+".join(link) for link in self.columns)

    @property
    def needed(self) -> list[str]:
        """The columns of all links, each once."""
        return [*dict.fromkeys(chain(*self.columns))]

    def of_row(self, cells: Mapping[str, Any]) -> RowLinks:
        found = (
            (link_values(cells[name], self.separator) for name in link) for link in self.columns
        )
        return tuple(tuple(dict.fromkeys(chain(*values))) for values in found)

    def of_columns(self, columns: Mapping[str, Iterable[Any]]) -> Iterator[RowLinks]:
        for cells in zip(*columns.values(), strict=True):
            yield self.of_row(dict(zip(columns, cells, strict=True)))


NO_LINKS = Links()


def link_values(cell: Any, separator: str | None = None) -> list[str]:
    """A cell's values, each in one spelling. Saved models hold hashes of that spelling."""
    if isinstance(cell, str):
        cell = cell.strip()
        if cell and is_bracketed(cell) and (items := _listed(cell)) is not None:
            return link_values(items, separator)
        parts = cell.split(separator) if separator else [cell]
        return [value for value in map(_spelled, parts) if value not in _BLANKS]
    if isinstance(cell, (list, tuple, set, frozenset)):
        return [value for item in cell for value in link_values(item, separator)]
    if isinstance(cell, Mapping):
        return [json.dumps(cell, ensure_ascii=False, sort_keys=True, default=str)] if cell else []
    if isinstance(cell, bytes):
        return link_values(cell.decode(errors="backslashreplace"), separator)
    plain = as_list(cell)  # an array's list, or a NumPy scalar's Python value
    if plain is not None and type(plain) is not type(cell):
        return link_values(plain, separator)
    return link_values(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell))


def _listed(text: str) -> list[Any] | dict[str, Any] | None:
    """The list that a program wrote into a cell, if it is one."""
    if (found := quoted_list(text)) is not None or text[0] != "[" or "]" in text[:-1]:
        return found
    inside = text[1:-1]
    return inside.split() if _NUMBERS.fullmatch(inside) else inside.split(",")


def _spelled(value: str) -> str:
    value = " ".join(unicodedata.normalize("NFKC", value).split())
    whole = _WHOLE.fullmatch(value)
    return whole[1] or whole[2] if whole else _TRUTHS.get(value, value)


def likely_separator(columns: Iterable[Sequence[Any]]) -> str | None:
    """A semicolon or bar that stands in a twentieth of some column's cells."""
    for cells, mark in product(columns, ";|"):
        if sum(isinstance(cell, str) and mark in cell for cell in cells) > len(cells) / 20:
            return mark
    return None

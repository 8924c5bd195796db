"""Reading the columns of any library's table, of a dict of columns, or of a list of dicts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def as_list(column: Any) -> list[Any] | None:
    """A pandas, Polars, Arrow or NumPy column as Python's own values, or else ``None``."""
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(column, method):
            values: list[Any] = getattr(column, method)()
            return values
    return None


def column_names(table: Any) -> list[Any] | None:
    """``None`` for what is no table."""
    if isinstance(table, list):
        is_table = table and all(isinstance(row, Mapping) for row in table)
        return [*{name: None for row in table for name in row}] if is_table else None
    if isinstance(table, Mapping):
        return list(table)
    names = getattr(
        table, "column_names" if hasattr(type(table), "column_names") else "columns", None
    )
    return None if names is None else list(names)


def read_columns(table: Any, wanted: Sequence[Any], name: str) -> dict[Any, list[Any]]:
    """The cells of the ``wanted`` columns. ``name`` is what errors call the table."""
    if (names := column_names(table)) is None:
        raise ValueError(
            f"{name} is a {type(table).__name__}, which has no column {wanted[-1]!r}. Pass a "
            f"pandas, Polars or Arrow table, or a dict of columns, with {list(wanted)}."
        )
    columns = {}
    for column in wanted:
        if names.count(column) != 1:
            fault = "several columns named" if column in names else "no column"
            raise ValueError(
                f"{name} has {fault} {column!r}. Its columns are {names!r:.300}. Give it one of "
                "that name, whose cells may be empty."
            )
        cells = [row.get(column) for row in table] if isinstance(table, list) else table[column]
        if isinstance(cells, (str, bytes, Mapping)) or not isinstance(cells, Iterable):
            raise ValueError(
                f"The column {column!r} of {name} is {cells!r:.60}. Give a list with a cell for "
                "each row."
            )
        columns[column] = as_list(cells) or list(cells)
    if len({*map(len, columns.values())}) > 1:
        lengths = {column: len(cells) for column, cells in columns.items()}
        raise ValueError(
            f"The columns of {name} differ in length: {lengths}. Give each a cell for every row."
        )
    return columns

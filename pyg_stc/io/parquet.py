"""Reading a Parquet file, a row at a time."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from pyg_stc.io import limits
from pyg_stc.io.binary import reading
from pyg_stc.io.rows import Rows

_KIND = "Parquet file"
_BATCH_ROWS = 256


@contextmanager
def open_parquet(path: Path) -> Iterator[Rows]:
    from pyarrow.parquet import ParquetFile

    with reading(path, _KIND):
        file = ParquetFile(path)
        groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
        chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
        columns, classes = file.schema_arrow.names, _class_names(file.schema_arrow.metadata or {})

    def named(cell: Any, column: str) -> Any:
        if isinstance(cell, list):
            return [named(item, column) for item in cell]
        if type(cell) not in (int, float) or cell != cell:
            return cell
        if cell not in range(-1, len(classes[column])):
            raise ValueError(
                f"{path} has {cell} as {column!r}, but its ClassLabel has only "
                f"{len(classes[column])} names. Correct the value, or save it with all the names."
            )
        return None if cell == -1 else classes[column][int(cell)]

    def cells() -> Iterator[list[Any]]:
        batches = file.iter_batches(_BATCH_ROWS)
        while True:
            with reading(path, _KIND):
                values = [column.to_pylist() for batch in islice(batches, 1) for column in batch]
            if not values:
                return
            pairs = zip(values, columns, strict=True)
            values = [named(own, column) if column in classes else own for own, column in pairs]
            yield from map(list, zip(*values, strict=True))

    with closing(file):
        for chunk in chunks:
            limits.UNPACKED.check(chunk.total_uncompressed_size, f"A part of {path}")
        yield Rows(str(path), columns, enumerate(cells(), 1))


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """For each column that Hugging Face marks as a ``ClassLabel``, or as a list of them."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features") or {}
    items = {
        column: feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        for column, feature in features.items()
    }
    return {
        column: item["names"]
        for column, item in items.items()
        if isinstance(item, dict) and item.get("_type") == "ClassLabel" and item.get("names")
    }

"""Reading the files of a folder as the parts of one table."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyg_stc.io.columns import fold
from pyg_stc.io.decoding import file_format
from pyg_stc.io.rows import Rows, filled
from pyg_stc.io.splits import SPLITS, split_of

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")
_ABOUT = ("readme", "license", "licence", "dataset_info", "dataset_infos", "dataset_dict", "state")
_SPLIT = ("split", 1)


def table_parts(root: Path, files: list[Path]) -> list[Path]:
    """Those of ``files`` that hold a table's rows. There are none if each file is a text."""
    data = [
        file
        for file in files
        if not any(name.startswith("_") for name in file.parts) and fold(file.stem) not in _ABOUT
    ]
    if parquet := [file for file in data if file.suffix.lower() in (".parquet", ".pq")]:
        return parquet
    if arrow := [file for file in data if file.suffix == ".arrow"]:
        raise ValueError(
            f"Cannot read {root / arrow[0]}, an Arrow file. Save each split with to_parquet."
        )
    tables = [*filter(_is_table, data)]
    others = set(data) - set(tables)
    are_beside_notes = any(map(split_of, tables)) and all(len(f.parts) == 1 for f in others)
    return tables if not others or are_beside_notes else []


def _is_table(file: Path) -> bool:
    kind = file_format(file)
    if kind == ".json":  # in a class folder, it is a text
        return file.name.startswith("part-") or bool(split_of(Path(*file.parts[-2:])))
    words = fold(file.name).split(".")  # as train.txt, or fastText's cooking.train
    return kind in _TABLES or (len(file.parts) == 1 and not SPLITS.keys().isdisjoint(words))


def read_parts(
    root: Path,
    files: list[Path],
    open_part: Callable[[Path], AbstractContextManager[Rows]],
    of_annotators: bool = False,
) -> Rows:
    """A folder such as ``label=spam`` gives its rows that cell, and a split's name gives theirs."""
    partitions = {
        file: {"annotator": file.stem} if of_annotators else _partition(file) for file in files
    }
    is_partitioned = any("split" in map(fold, cells) for cells in partitions.values())
    splits = dict.fromkeys(files) if is_partitioned or of_annotators else _splits(root, files)
    columns: dict[tuple[str, int], str] = {}
    for file, split in splits.items():
        with open_part(root / file) as rows:
            for names in (rows.columns, [*partitions[file]], ["split"] * bool(split)):
                for key, name in zip(_keys(names), names, strict=True):
                    columns.setdefault(key, name)

    def cells() -> Iterator[list[Any]]:
        for file, split in splits.items():
            shared = dict(zip(_keys([*partitions[file]]), partitions[file].values(), strict=True))
            with open_part(root / file) as part:
                keys = _keys(part.columns)
                for _, own in part.records:
                    row = shared | dict(zip(keys, own, strict=True))
                    # Hugging Face calls a whole table "train", so its own column may divide it.
                    if split and not (split == "train" and filled([row.get(_SPLIT)])):
                        row[_SPLIT] = split
                    yield [*map(row.get, columns)]

    return Rows(str(root), [*columns.values()], enumerate(cells(), 1))


def _keys(columns: list[str]) -> list[tuple[str, int]]:
    """What matches columns between parts: a name, and which of that name it is."""
    counts: Counter[str] = Counter()
    keys = []
    for name in map(fold, columns):
        counts[name] += 1
        keys.append((name, counts[name]))
    return keys


def _partition(file: Path) -> dict[str, Any]:
    """Hive's folder names, in which values are percent-encoded."""
    pairs = (unquote(name).split("=", 1) for name in file.parent.parts if "=" in name)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _splits(root: Path, files: list[Path]) -> dict[Path, str | None]:
    """The files to read, each with the split in its name."""
    named: dict[Path, str | None] = {file: split for file in files if (split := split_of(file))}
    others = [file for file in files if file not in named]
    if named and others and "train" not in named.values():
        file, split = next(iter(named.items()))
        raise ValueError(
            f"The name of {root / file} marks its rows as {split}, but that of {others[0]} has no "
            "split. Put train into its name, take the split out of the other, or give one file."
        )
    if named and others:
        warnings.warn(
            f"Skipped {len(others):,} files that have no split in their name, such as "
            f"{root / others[0]}. To read one, put train, validation or test into its name.",
            stacklevel=2,
        )
    return named or dict.fromkeys(files)

"""Reading a folder with a file for each text, or with the parts of a table."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from pyg_stc.io import limits
from pyg_stc.io.binary_formats import read_parquet_parts
from pyg_stc.io.columns import SPLITS, fold
from pyg_stc.io.decoding import open_text
from pyg_stc.io.rows import Record, Rows

_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx"}


def read_folder(root: Path, encoding: str | None) -> Rows:
    """A file's label is its top folder, or the one below if those are named for splits."""
    found = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
    files = sorted(file for file in found if not any(map(_is_hidden, file.parts)))
    if not files:
        raise ValueError(f"{root} holds no files. Give a folder with a folder of texts per class.")
    data = [file for file in files if not any(part.startswith("_") for part in file.parts)]
    if parts := [file for file in data if file.suffix.lower() in (".parquet", ".pq")]:
        return read_parquet_parts(root, parts)
    if data and all(re.match(r"part-\d{5}.*\.(csv|json)", file.name) for file in data):
        raise ValueError(
            f"{root} holds the parts of a table, such as {data[0]}. Join them into one file, or "
            "write the table as Parquet."
        )
    tops = {fold(file.parts[0]) for file in files if len(file.parts) > 1}
    levels = ["label"] if tops else []
    if tops and tops <= SPLITS.keys() and any(len(file.parts) > 2 for file in files):
        levels = ["split", "label"]
    if loose := [file for file in files if len(file.parts) <= len(levels)]:
        warnings.warn(
            f"Skipped {len(loose):,} files that are in no class folder, such as {root / loose[0]}.",
            stacklevel=2,
        )

    def records() -> Iterator[Record]:
        notices = []
        for number, file in enumerate((f for f in files if len(f.parts) > len(levels)), 1):
            with warnings.catch_warnings(record=True, action="always") as caught:
                text = _read(root / file, encoding)
            notices += caught
            yield number, [file.as_posix(), text, *file.parts[: len(levels)]]
        if notices:
            warnings.warn(f"{notices[0].message} Such files: {len(notices):,}.", stacklevel=2)

    return Rows(str(root), ["file", "text", *levels], records())


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def _read(path: Path, encoding: str | None) -> str:
    with open_text(path, encoding) as file:
        text = file.read(limits.TEXT_CHARACTERS + 1)
    if len(text) > limits.TEXT_CHARACTERS:
        unit = "characters for one text"
        raise limits.too_long(str(path), limits.TEXT_CHARACTERS, unit, "Cut it into parts")
    if "\0" in text:
        raise ValueError(f"{path} has a NUL byte, so it is not plain text. Move it elsewhere.")
    return text.strip()

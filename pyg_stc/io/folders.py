"""Reading a folder with a file for each text."""

import warnings
from collections.abc import Iterator
from pathlib import Path

from pyg_stc.io import limits
from pyg_stc.io.columns import fold
from pyg_stc.io.decoding import open_text
from pyg_stc.io.rows import Record, Rows
from pyg_stc.io.splits import SPLITS, split_in

_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx"}


def list_files(root: Path) -> list[Path]:
    found = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
    files = sorted(file for file in found if not any(map(_is_hidden, file.parts)))
    if not files:
        raise ValueError(f"{root} holds no files. Give a folder with a folder of texts per class.")
    return files


def read_folder(root: Path, files: list[Path], encoding: str | None) -> Rows:
    """A file's folders give its label, and they or its name give its split."""
    levels = _levels(files)
    depth = max(levels.values(), default=-1) + 1

    def cells(file: Path) -> dict[str, str] | None:
        """``None`` for a file that lies too high to have them."""
        own = {name: file.parts[at] for name, at in levels.items() if at < len(file.parts) - 1}
        if "split" in own:
            own["split"] = split_in(own["split"]) or own["split"]
            if "unsupervised" in (own["split"], SPLITS.get(fold(own.get("label", "")))):
                return own | {"label": ""}
        return own if len(file.parts) > depth else None

    named = {file: own for file in files if (own := cells(file)) is not None}
    if loose := [file for file in files if file not in named]:
        warnings.warn(
            f"Skipped {len(loose):,} files that are in no class folder, such as {root / loose[0]}.",
            stacklevel=2,
        )

    def records() -> Iterator[Record]:
        notices = []
        for number, (file, own) in enumerate(named.items(), 1):
            with warnings.catch_warnings(record=True, action="always") as caught:
                text = _read(root / file, encoding)
            notices += caught
            yield number, [file.as_posix(), text, *map(own.get, levels)]
        if notices:
            warnings.warn(f"{notices[0].message} Such files: {len(notices):,}.", stacklevel=2)

    return Rows(str(root), ["file", "text", *levels], records())


def _levels(files: list[Path]) -> dict[str, int]:
    """The depths of the folders that name splits and classes. -1 is the file itself."""
    depth = max(len(file.parts) for file in files) - 1
    for level in range(depth):
        splits = {split_in(file.parts[level]) for file in files if len(file.parts) > level + 1}
        has_classes = level + 1 < depth
        # A class may have a split's name too, so one such name is not enough.
        if None not in splits and ("train" in splits or (has_classes and not level)):
            break
        if has_classes and "train" in splits and splits & {"test", "validation"}:
            break
    else:
        splits = {split_in(file.name) for file in files if len(file.parts) > 1 or not depth}
        are_named = None not in splits and "train" in splits and len(splits) > 1
        return dict([("split", -1)] * are_named + [("label", 0)] * bool(depth))
    if has_classes or level:
        return {"split": level, "label": level + 1 if has_classes else level - 1}
    return {"split": level}


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def _read(path: Path, encoding: str | None) -> str:
    with open_text(path, encoding) as file:
        text = file.read(limits.TEXT.most + 1)
    limits.TEXT.check(len(text), str(path))
    if "\0" in text:
        raise ValueError(f"{path} has a NUL byte, so it is not plain text. Move it elsewhere.")
    return text.strip()

"""Opening zips, workbooks and Parquet files, with their faults named."""

import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyg_stc.io import limits


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles
            yield
    except MemoryError:
        raise
    except Exception as error:  # each layer of these formats has its own kinds
        raise ValueError(
            f"{path} is not a whole {kind} ({error!s:.100}). Save or copy it again, without a "
            "password or further compression."
        ) from error


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A zip of tables or texts, such as doccano's export, as a folder."""
    limits.UNPACKED.check(sum(sizes_in_zip(path, "zip file")), str(path))
    with tempfile.TemporaryDirectory() as parent:
        with reading(path, "zip file"), zipfile.ZipFile(path) as archive:
            archive.extractall(folder := Path(parent, path.name))
        yield folder


def sizes_in_zip(path: Path, kind: str) -> list[int]:
    with reading(path, kind), zipfile.ZipFile(path) as archive:
        return [part.file_size for part in archive.infolist()]

"""Unpacking a zip of tables or texts, such as doccano's export."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyg_stc.io.binary import check_unpacked, reading


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as parent:
        with reading(path, "zip file"):
            archive = zipfile.ZipFile(path)
        with archive:
            check_unpacked(path, [sum(part.file_size for part in archive.infolist())])
            with reading(path, "zip file"):
                archive.extractall(Path(parent, path.name))
        yield Path(parent, path.name)

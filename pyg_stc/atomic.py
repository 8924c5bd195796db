"""Replacing a file in one step, so that a reader never sees part of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file, and move it to ``path`` if the block ends without an error."""
    staging = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with staging.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        staging.replace(path)
    except OSError as error:
        if error.errno is None:  # raised by the caller's code, not by the file system
            raise
        raise OSError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another place."
        ) from error
    finally:
        if staging.exists():
            staging.unlink()

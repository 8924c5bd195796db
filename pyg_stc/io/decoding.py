"""From a file's bytes to its lines."""

import gzip
import io
import shutil
import sys
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import chardet

from pyg_stc.io import limits

STANDARD_INPUT = Path("-")
_SAMPLE_BYTES = 64 << 20  # read to tell the encoding
_GZIP_MAGIC = b"\x1f\x8b"


def file_format(path: Path) -> str:
    """The lower-case suffix, not counting ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


class TextFile:
    """A text that can be read from its start any number of times."""

    def __init__(self, file: IO[str], name: str) -> None:
        self._file, self.name = file, name

    def read(self, size: int) -> str:
        self._file.seek(0)
        return self._file.read(size).removeprefix("\ufeff")

    def lines(self) -> Iterator[str]:
        self._file.seek(0)
        read_line = partial(self._file.readline, limits.LINE.most + 2)
        for number, line in enumerate(iter(read_line, ""), 1):
            limits.LINE.check(len(line) - line.endswith("\n"), f"Line {number} of {self.name}")
            yield line.removeprefix("\ufeff")  # also where files were joined


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextFile]:
    """Open a file or pipe, gzipped or not, for strict decoding. Faults in reading are named."""
    name = name_of(path)
    try:
        with _open_seekable(path) as file:
            encoding = encoding or _detect(file, name)
            try:
                text = io.TextIOWrapper(file, encoding)
            except LookupError as error:
                raise ValueError(
                    f"The encoding {encoding!r} is unknown. Give a name such as utf-8."
                ) from error
            yield TextFile(text, name)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is not a whole gzip file ({error}). Copy it again.") from error
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{name} is not text in {encoding}: it has the bytes "
            f"{error.object[error.start : error.end]!r}. Save it as UTF-8, or name its encoding "
            "with encoding=."
        ) from error


def require_file(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}. Check its name.")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")


@contextmanager
def _open_seekable(path: Path) -> Iterator[Any]:
    """A pipe is first copied to a temporary file, since a text is read more than once."""
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if path == STANDARD_INPUT else None
        if file is None:
            require_file(path)
            file = stack.enter_context(path.open("rb"))
        if path == STANDARD_INPUT or not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        is_gzipped = file.read(2) == _GZIP_MAGIC
        file.seek(0)
        yield stack.enter_context(gzip.open(file)) if is_gzipped else file


def _detect(file: Any, name: str) -> str:
    sample = file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES)
    file.seek(0)
    encoding = chardet.detect(sample, max_bytes=len(sample) + 1)["encoding"]
    if encoding is None:
        raise ValueError(
            f"{name} does not look like text. Save it as UTF-8, or name its format with format= "
            "or its encoding with encoding=."
        )
    if encoding == "ascii":  # what follows the sample may be any UTF-8
        return "utf-8"
    if not encoding.lower().startswith("utf"):
        warnings.warn(
            f"{name} is not Unicode and was read as {encoding}. If that is wrong, name its "
            "encoding with encoding=.",
            stacklevel=2,
        )
    return encoding

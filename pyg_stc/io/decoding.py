"""From a file's bytes to its text."""

import gzip
import io
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import chardet

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SAMPLE_BYTES = 64 << 20  # read to tell the encoding


def file_format(path: Path) -> str:
    """The lower-case suffix, not counting ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_binary(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """Open a file, gzipped or not, for strict decoding. Faults while reading it are named."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}. Check its name.")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    try:
        with open_binary(path) as file:
            encoding = encoding or _detect(file, path)
            try:
                text = io.TextIOWrapper(file, encoding)
            except LookupError as error:
                raise ValueError(
                    f"The encoding {encoding!r} is unknown. Give --encoding a name such as utf-8."
                ) from error
            yield text
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(
            f"{path} is not a whole gzip file ({error}). Copy it again, or take .gz off its name "
            "if it is not compressed."
        ) from error
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not text in {encoding}: it has the bytes "
            f"{error.object[error.start : error.end]!r}. Save it as UTF-8, or name its encoding "
            "with --encoding."
        ) from error


def _detect(file: Any, path: Path) -> str:
    sample = file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES)
    file.seek(0)
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample) + 1)
    encoding = None if sample.isascii() and b"\0" not in sample else found["encoding"]
    if encoding == "Windows-1252":
        warnings.warn(
            f"{path} is not UTF-8 and was read as Windows-1252. If that is wrong, name its "
            "encoding with --encoding.",
            stacklevel=2,
        )
    return encoding or "utf-8"

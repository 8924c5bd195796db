"""From a file's bytes to its text."""

import gzip
import warnings
import zlib
from pathlib import Path

import chardet

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def file_format(path: Path) -> str:
    """The lower-case suffix, not counting ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, encoding: str | None = None) -> str:
    """The whole text of a file, gzipped or not, decoded strictly."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}. Check its name.")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    data = path.read_bytes()
    if path.suffix.lower() == ".gz":
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(
                f"{path} is not a whole gzip file ({error}). Copy it again, or take .gz off its "
                "name if it is not compressed."
            ) from error
    guess = None
    if encoding is None:
        found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
        guess = found["encoding"]
    try:
        text = data.decode(encoding or guess or "utf-8")
    except LookupError as error:
        raise ValueError(
            f"The encoding {encoding!r} is unknown. Give --encoding a name such as utf-8."
        ) from error
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not text in {encoding or guess or 'UTF-8'} ({error}). Save it as UTF-8, or "
            "name its encoding with --encoding."
        ) from error
    if guess == "Windows-1252" and not text.isascii():
        warnings.warn(
            f"{path} is not UTF-8 and was read as Windows-1252. If that is wrong, name its "
            "encoding with --encoding.",
            stacklevel=2,
        )
    return text.removeprefix("\ufeff")

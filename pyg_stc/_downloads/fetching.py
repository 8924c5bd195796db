"""Downloading files into a cache folder."""

import gzip
import os
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

Root = str | os.PathLike[str] | None
_TIMEOUT_SECONDS = 30


class Download(NamedTuple):
    """A file, and the addresses to try in turn. ``checksum`` is ``"ALGORITHM:DIGITS"``."""

    name: str
    urls: tuple[str, ...]
    checksum: str | None


def cache_folder(root: Root = None) -> Path:
    """``root``, or else ``$PYG_STC_CACHE``, or else the system's place for caches."""
    import pooch

    chosen = root if root is not None else os.environ.get("PYG_STC_CACHE")
    return Path(chosen or pooch.os_cache("pyg_stc")).expanduser()


def fetch(source: Download, folder: Path) -> Path:
    """The file in ``folder``. A download appears there only when it is whole and checked."""
    import pooch
    import requests

    path = folder / source.name
    if path.is_file():
        algorithm, _, digits = (source.checksum or "").partition(":")
        if digits and pooch.file_hash(str(path), algorithm) != digits:
            warnings.warn(
                f"{path} does not have the published checksum, so results may differ from "
                "published ones. Delete it to have it downloaded again.",
                stacklevel=2,
            )
        return path
    faults, logger = [], pooch.get_logger()
    level = logger.level
    logger.setLevel("WARNING")  # its notes are addressed to developers
    try:
        for url in source.urls:
            downloader = pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT_SECONDS)
            try:
                pooch.retrieve(url, source.checksum, source.name, folder, downloader=downloader)
            except requests.HTTPError as error:
                faults.append(f"{url} answered with status {error.response.status_code}")
            except requests.exceptions.ChunkedEncodingError:
                faults.append(f"{url} stopped before the end of the file")
            except requests.RequestException:
                faults.append(f"{url} could not be reached")
            except ValueError:
                faults.append(f"{url} gave a file without the checksum {source.checksum}")
            else:
                return path
    finally:
        logger.setLevel(level)
    raise OSError(
        f"Cannot download {source.name}: {'; '.join(faults)}. Try again later, or get the file "
        f"another way and put it at {path}"
    )


@contextmanager
def reading(*paths: Path) -> Iterator[None]:
    """Turns the errors of parsing downloaded files into one that names them."""
    try:
        yield
    except (
        tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, LookupError,
        ValueError,
    ) as error:  # fmt: skip
        cause = str(error).partition("\n")[0].rstrip(":.")
        raise ValueError(
            f"Cannot read {' and '.join(map(str, paths))}: {type(error).__name__}: {cause:.200}. "
            "The download is damaged or is another file. Delete it to have it downloaded again."
        ) from error


def tar_members(path: Path) -> Iterator[tuple[list[str], bytes]]:
    """The parts of each regular file's name, and its bytes. Nothing is written to disk."""
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield member.name.split("/"), file.read()

"""The papers' pool and word vectors, downloaded when they are first named."""

import io
import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from pyg_stc._downloads.fetching import Download, Root, cache_folder, fetch, reading
from pyg_stc._utils.atomic import replacing

WIKITEXT = Download(
    "wikitext-103-raw-v1.zip",
    ("https://wikitext.smerity.com/wikitext-103-raw-v1.zip",),
    "sha256:91c00ae287f0d699e18605c84afc9e45c192bc6b7797ff8837e5474655a33794",
)
_AT_SALESFORCE = (
    "https://huggingface.co/datasets/Salesforce/wikitext/resolve/"
    "b08601e04326c79dfdd32d625aee71d232d685c3/wikitext-103-raw-v1"
)
WIKITEXT_PARTS = tuple(
    Download(name, (f"{_AT_SALESFORCE}/{name}",), f"sha256:{digits}")
    for name, digits in {
        "train-00000-of-00002.parquet": (
            "74da360f23826045b3e6ac6375411fdb15f003030aa74f2596ed08b857cb9212"
        ),
        "train-00001-of-00002.parquet": (
            "ba090ac30dbf5461e8dcbdd1a1b8e6f3cf9c2c756d64f0c1220450acd514f720"
        ),
    }.items()
)
GLOVE = Download(
    "glove.6B.zip",
    (
        "https://downloads.cs.stanford.edu/nlp/data/glove.6B.zip",
        "https://nlp.stanford.edu/data/glove.6B.zip",
    ),
    "md5:056ea991adb4740ac6bf1b6d9b50408b",
)
WIKITEXT_NAME, GLOVE_NAME = "wikitext-103", "glove-6b"


def wikitext_leads(root: Root = None) -> Path:
    """A file of the lead paragraphs in WikiText-103's training articles, one a line.

    This is SimpleSTC's pool, and what ``pool="wikitext-103"`` reads. It is by Wikipedia's
    contributors, collected by Merity et al. (2016), under CC BY-SA. The download is 192 MB, or
    314 MB from the second source.

    Args:
        root: The download folder; the cache folder by default.
    """
    path = cache_folder(root) / WIKITEXT_NAME / "leads.txt"
    if not path.is_file():
        with replacing(path) as out:
            out.writelines(f"{lead}\n".encode() for lead in leads(_wikitext_lines(path.parent)))
    return path


def _wikitext_lines(folder: Path) -> Iterator[str]:
    """From its author's archive, or else from its publisher's Parquet files."""
    from pyarrow.parquet import ParquetFile

    try:
        download = fetch(WIKITEXT, folder)
    except OSError as first:
        try:
            parts = [fetch(part, folder) for part in WIKITEXT_PARTS]
        except OSError as second:
            raise OSError(f"{first}\nThe second source failed too. {second}") from second
        for part in parts:
            with reading(part), ParquetFile(part) as file:
                for batch in file.iter_batches():
                    yield from batch["text"].to_pylist()
        return
    with reading(download), zipfile.ZipFile(download) as archive:
        yield from io.TextIOWrapper(archive.open("wikitext-103-raw/wiki.train.raw"), "utf-8")


def leads(lines: Iterable[str]) -> Iterator[str]:
    """The paragraphs between each article's title and its first section."""
    in_lead, after_blank = False, True
    for line in map(str.strip, lines):
        # A line of a formula or a table's legend can look like a title, but follows no blank line.
        if after_blank and line.startswith("= ") and line.endswith(" ="):
            in_lead = not line.startswith("= =")
        elif line and in_lead:
            yield re.sub(r" @([-,.])@ ", r"\1", line)
        after_blank = not line


def glove_6b(root: Root = None) -> Path:
    """The file of GloVe 6B's 300-dimensional vectors, which ``vectors="glove-6b"`` reads.

    Both papers used them. They are by Pennington, Socher and Manning (2014), under the Open Data
    Commons Public Domain Dedication and License. The download is 862 MB.

    Args:
        root: The download folder; the cache folder by default.
    """
    path = cache_folder(root) / GLOVE_NAME / "glove.6B.300d.txt"
    if not path.is_file():
        download = fetch(GLOVE, path.parent)
        with reading(download), zipfile.ZipFile(download) as archive, replacing(path) as out:
            shutil.copyfileobj(archive.open(path.name), out)
    return path


def is_name(path: Path, name: str) -> bool:
    """Whether ``path`` stands for the download ``name``. A file of that name comes first."""
    return str(path).lower() == name and not path.is_file()

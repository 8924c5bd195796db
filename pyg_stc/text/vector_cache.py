"""Keeping an encoder's vectors on disk, so that later commands need not compute them again."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

import numpy as np

from pyg_stc._downloads.fetching import cache_folder
from pyg_stc.text.vectors import Floats

SIZE_VARIABLE = "PYG_STC_ENCODER_CACHE_MB"
_DEFAULT_MEGABYTES = "1000"
_SETUP = """
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, checksum INTEGER, numbers BLOB);
"""
_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
_DROP_OLDEST = """
DELETE FROM vectors WHERE rowid IN
    (SELECT rowid FROM vectors ORDER BY rowid LIMIT (SELECT count(*) / 10 + 1 FROM vectors))
"""


def size_limit() -> int:
    """The most bytes that the cache may take. With 0, it is off."""
    given = os.environ.get(SIZE_VARIABLE, "").strip() or _DEFAULT_MEGABYTES
    if not given.isdecimal():
        raise ValueError(
            f"{SIZE_VARIABLE}={given!r:.60} is not a size. Give a whole number of megabytes, or 0 "
            "to turn the cache off."
        )
    return int(given) * 1_000_000


class VectorCache:
    """One encoder's entries, each under a hash of its text.

    Whatever cannot be read is missing, and whatever cannot be written is skipped.
    """

    def __init__(self, encoder_id: bytes) -> None:
        self._encoder_id, self._path = encoder_id, cache_folder() / "encodings" / "vectors.sqlite"

    def read(self, texts: Iterable[str]) -> dict[str, Floats]:
        found, query = {}, "SELECT checksum, CAST(numbers AS BLOB) FROM vectors WHERE key = ?"
        with suppress(OSError, sqlite3.Error), self._opened() as database:
            database.execute("BEGIN")
            for text in texts:
                row = database.execute(query, [key := self._key(text)]).fetchone()
                if row and row[1] and row[0] == zlib.crc32(key + row[1]):
                    found[text] = np.frombuffer(row[1], np.float32).copy()
        return found

    def write(self, vectors: Mapping[str, Floats]) -> None:
        entries = [(self._key(text), numbers.tobytes()) for text, numbers in vectors.items()]
        rows = [(key, zlib.crc32(key + numbers), numbers) for key, numbers in entries]
        with suppress(OSError, sqlite3.Error), self._opened() as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
            database.commit()
            while database.execute(_SIZE).fetchone()[0] > size_limit():
                if not database.execute(_DROP_OLDEST).rowcount:
                    break
                database.commit()

    def _key(self, text: str) -> bytes:
        return hashlib.sha256(self._encoder_id + text.encode(errors="surrogatepass")).digest()

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)  # vectors tell of their texts
        try:
            with closing(sqlite3.connect(self._path)) as database:
                database.executescript(_SETUP)
                yield database
        except sqlite3.DatabaseError as error:
            if type(error) is sqlite3.DatabaseError:  # it is damaged, and not just busy or full
                self._path.unlink(missing_ok=True)
            raise

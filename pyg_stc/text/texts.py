"""Lists of texts that share their tokens, so that a fit tokenizes each text once."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from pyg_stc._utils.links import RowLinks, carried_links
from pyg_stc.data.ragged import Ints
from pyg_stc.text.inputs import in_chunks

T = TypeVar("T")


class TextStore:
    """All the strings of one fit or prediction, and what has been computed from them."""

    def __init__(self, strings: list[str], links: list[RowLinks]) -> None:
        self.strings, self.links = strings, links
        self._results: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return ``compute()``, which runs only the first time that ``key`` is asked for."""
        with self._lock:
            if key not in self._results:
                self._results[key] = compute()
            result: T = self._results[key]
        return result

    def has(self, key: Hashable) -> bool:
        with self._lock:
            return key in self._results


class Texts(list[str]):
    """Some ``rows`` of a ``TextStore``. Do not change it in place."""

    def __init__(self, store: TextStore, rows: Ints) -> None:
        super().__init__(map(store.strings.__getitem__, rows.tolist()))
        self.store, self.rows = store, rows

    @classmethod
    def of(cls, strings: Iterable[str], links: list[RowLinks] | None = None) -> "Texts":
        """By default, the links are those that the strings carry."""
        given = strings if isinstance(strings, list) else list(strings)
        store = TextStore([*map(str, given)], links_of(given) if links is None else links)
        return cls(store, np.arange(len(given)))

    @property
    def links(self) -> list[RowLinks]:
        return [*map(self.store.links.__getitem__, self.rows.tolist())]

    def take(self, places: Ints | slice) -> "Texts":
        return Texts(self.store, self.rows[places])

    def followed_by(self, other: "Texts") -> "Texts":
        assert other.store is self.store
        return Texts(self.store, np.concatenate([self.rows, other.rows]))

    def chunks(self) -> Iterator["Texts"]:
        """Yield runs of bounded size; at least one, even if there are no texts."""
        start = 0
        for chunk in in_chunks(self):
            yield self.take(slice(start, start := start + len(chunk)))


def links_of(texts: list[str]) -> list[RowLinks]:
    if isinstance(texts, Texts):
        return texts.links
    return [*map(carried_links, texts)]

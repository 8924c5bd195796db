"""Checking the texts and settings that users pass."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from numbers import Integral, Real
from os import PathLike
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_random_state

from pyg_stc._utils.tables import as_list
from pyg_stc.io import limits

T = TypeVar("T")
_CHUNK_TEXTS, _CHUNK_CHARACTERS = 20_000, 4_000_000


def as_python(values: Any) -> Any:
    """A column, table or iterator of any library as a list of Python's own values.

    A table gives a list for each row, unless it has one column. Anything else is returned as it is.
    """
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if len(shape) == 2:
        table = values.toarray() if issparse(values) else np.asarray(values, dtype=object)
        return (table[:, 0] if shape[1] == 1 else table).tolist()
    if (listed := as_list(values)) is not None:
        return listed
    return list(values) if isinstance(values, Iterator) else values


def as_texts(texts: Iterable[str], name: str = "X") -> list[str]:
    """``texts`` as a list of strings. A table of one column counts as that column."""
    if isinstance(texts, (str, bytes, PathLike)):
        raise ValueError(
            f"{name} is one {type(texts).__name__}, {texts!r:.60}, where a list of texts belongs. "
            "For a single text, pass [text]."
        )
    shape = getattr(texts, "shape", ())
    if len(shape) > 1 and (tuple(shape[1:]) != (1,) or issparse(texts)):
        raise ValueError(
            f"{name} is a table of shape {tuple(shape)}. Pass its one column of raw texts, or "
            "name its columns with TextClassifier(text_column=..., links=...)."
        )
    texts = as_python(texts)
    if isinstance(texts, Mapping) or not isinstance(texts, Iterable):
        raise ValueError(f"{name} is a {type(texts).__name__}. Pass a list of strings.")
    checked = [check_text(text, name, position) for position, text in enumerate(texts)]
    return texts if isinstance(texts, list) else checked  # a Texts keeps its tokens


def check_text(text: object, name: str, position: int) -> str:
    if not isinstance(text, str):
        raise ValueError(
            f"{name}[{position}] is {text!r:.60} ({type(text).__name__}), not a string. "
            "Remove that row, or use '' for a missing text."
        )
    limits.TEXT.check(len(text), f"{name}[{position}]")
    return text


def in_chunks(texts: Iterable[T], length: Callable[[Any], int] = len) -> Iterator[list[T]]:
    """Runs of ``texts`` that are bounded in number and in characters; one at least, if empty."""
    chunk: list[T] = []
    size = 0
    for text in texts:
        if chunk and (len(chunk) == _CHUNK_TEXTS or size + length(text) > _CHUNK_CHARACTERS):
            yield chunk
            chunk, size = [], 0
        chunk.append(text)
        size += length(text)
    yield chunk


def first_few(items: list[str], count: int = 8) -> str:
    """A list for a message."""
    return ", ".join(items[:count]) + f" and {len(items) - count:,} more" * (len(items) > count)


def callable_name(function: Callable[..., Any]) -> str:
    """What a saved model records in place of a user's function."""
    return str(getattr(function, "__qualname__", type(function).__qualname__))


def check_count(least: int, **settings: object) -> None:
    """Refuse a setting that is not a whole number of ``least`` or more."""
    for name, value in settings.items():
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
            raise ValueError(
                f"{name}={value!r} is not usable. Pass a whole number from {least} up."
            )


def check_choice(choices: Collection[object], **settings: object) -> None:
    for name, value in settings.items():
        if value not in tuple(choices):
            raise ValueError(f"{name}={value!r} is unknown. Use one of {tuple(choices)}.")


def check_number(below: float = math.inf, **settings: object) -> None:
    """Refuse a setting outside ``[0, below)``."""
    for name, value in settings.items():
        if not isinstance(value, Real) or not 0 <= float(value) < below:
            limit = "" if below == math.inf else f" to below {below}"
            raise ValueError(f"{name}={value!r} is not usable. Pass a number from 0 up{limit}.")


def seed_from(random_state: object) -> int:
    """A whole-number seed from any of scikit-learn's forms of ``random_state``."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**32:
        raise ValueError(
            f"random_state={random_state!r} is not a seed. Pass a whole number from 0 to "
            "2**32 - 1, or None."
        )
    return int(random_state)

"""Guessing from a table's first rows which flags it needs. A guess is only ever suggested."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from pyg_stc.io.columns import LABEL_NAMES, TEXT_NAMES, fold
from pyg_stc.io.rows import Rows, as_string

SAMPLE_ROWS = 500
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_]+")  # a Chinese or Japanese character counts as one


def _values(sample: Sequence[list[Any]], place: int) -> list[str]:
    return [text for cells in sample if (text := as_string(cells[place]).strip())]


def text_like(sample: Sequence[list[Any]]) -> list[int]:
    """The places of the columns whose cells have several words, and mostly differ."""

    def is_text(values: list[str]) -> bool:
        words = sum(len(_WORD.findall(v)) for v in values if " " in v or not v.isascii())
        return words > 2.5 * len(values) and len(set(values)) > len(values) / 2

    return [
        place for place in range(len(sample[0]) if sample else 0) if is_text(_values(sample, place))
    ]


def likely_flags(rows: Rows) -> str:
    """The flags that would name the columns. It uses up some of ``rows``."""
    sample: list[list[Any]] = []
    with suppress(ValueError):  # a faulty row is named once the columns are settled
        sample.extend(cells for _, cells in islice(rows.records, SAMPLE_ROWS))
    folded, texts = [*map(fold, rows.columns)], text_like(sample)
    distinct = {
        place: count
        for place, name in enumerate(folded)
        if place not in texts
        and name != "split"
        and 1 < (count := len(set(_values(sample, place)))) < len(sample)
    }
    labels = [folded.index(name) for name in LABEL_NAMES if name in folded]
    labels += sorted(distinct, key=lambda place: distinct[place])
    texts = texts or [folded.index(name) for name in TEXT_NAMES if name in folded][:1]
    # A header's cell is seldom found among the labels, and is seldom a sentence.
    is_data = any(rows.columns[place] in _values(sample, place) for place in labels[:1]) or any(
        len(folded[place].split()) > 5 for place in texts
    )
    names = [str(place + 1) for place in range(len(folded))] if is_data else rows.columns
    flags = ["--no-header"] * is_data
    flags += [f"--text-column {shlex.quote(names[place])}" for place in texts]
    return " ".join(flags + [f"--label-column {shlex.quote(names[p])}" for p in labels[:1]])

"""Pointing out the columns of a training file that hold more text, or could link its rows."""

import re
import shlex
from collections import Counter
from itertools import chain, permutations
from typing import Any

from pyg_stc._utils.links import Links, likely_separator, link_values
from pyg_stc.cli.output import note
from pyg_stc.io import TextTable
from pyg_stc.io.columns import fold
from pyg_stc.io.rows import as_string

_SAMPLE_ROWS = 2000
_LEAST_SHARE = 0.1  # of the rows, that must share a value with another
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_]+")  # a Chinese or Japanese character counts as one
_NESTED = ('["', "['", "[{", "[[", '{"', "{'")
# Dates, times and amounts repeat too, and so do the marks in columns of further labels.
_NO_LINK = re.compile(r"\d+[-/.:]\d+[-/.:]\d.*|\d+:\d\d.*|-?\d*[.,]\d+|true|false")
# What labelling adds is no help with a new row.
_OF_LABELLING = re.compile(
    r"^_|annotat|(split|labels?|answer|prediction|confidence)$|\.(responses|suggestion)"
)


def note_unused_columns(table: TextTable, links: Links) -> None:
    """Say which further columns hold text, and which look like links."""
    used = {*table.text_columns, table.label_column, *links.needed}
    further = set(table.repeated)  # answers about one text share its ID, which is no link
    sample = [row for at, row in enumerate(table.rows[:_SAMPLE_ROWS]) if at not in further]
    cells = {name: [row[at] for row in sample] for at, name in enumerate(table.columns)}
    prose = [name for name in cells if _is_prose(cells[name])]
    separator = links.separator or likely_separator(
        cells[name] for name in cells if name not in used
    )
    free = [name for name in cells if name not in used and not _OF_LABELLING.search(fold(name))]
    found = _like_links(
        {name: [{*link_values(c, separator)} for c in cells[name]] for name in free}
    )
    if found := [link for link in found if link not in prose or likely_separator([cells[link]])]:
        flags = [f"--link-column {shlex.quote(name)}" for name in (*links.names, *found)]
        if separator and likely_separator(
            cells.get(name, []) for link in found for name in link.split("+")
        ):
            flags.append(f"--link-separator {shlex.quote(separator)}")
        names = ", ".join(map(repr, found))
        note(f"Left out {names}, whose values link rows. To learn from them: {' '.join(flags)}")
    if unused := [name for name in prose if name not in (*used, *found)]:
        wanted = [name for name in table.columns if name in (*unused, *table.text_columns)]
        flags = [f"--text-column {shlex.quote(name)}" for name in wanted]
        names = ", ".join(map(repr, unused))
        note(f"Left out {names}, which also holds text. To use it: {' '.join(flags)}")


def _is_prose(cells: list[Any]) -> bool:
    """Whether they have several words, and mostly differ."""
    values = [text for cell in cells if (text := as_string(cell).strip())]
    prose = (v for v in values if (" " in v or not v.isascii()) and v[:2] not in _NESTED)
    words = sum(len(_WORD.findall(value[:200])) for value in prose)
    return words > 2.5 * len(values) and len(set(values)) > len(values) / 2


def _like_links(columns: dict[str, list[set[str]]]) -> list[str]:
    """Columns whose values repeat, joined with any column of IDs that they refer to."""
    counts = {name: Counter(chain(*rows)) for name, rows in columns.items()}

    def is_common(name: str, values: set[str]) -> bool:
        rows = columns[name]
        return sum(not row.isdisjoint(values) for row in rows) >= max(_LEAST_SHARE * len(rows), 2)

    repeated = {name: {v for v, n in own.items() if n > 1} for name, own in counts.items()}
    names = [
        name
        for name, own in counts.items()
        if len(own) > 1
        and {*own} != {"0", "1"}
        and 2 * sum(bool(_NO_LINK.fullmatch(value)) for value in own) < len(own)
    ]
    found = {name: name for name in names if is_common(name, repeated[name])}
    for ids, name in permutations(names, 2):
        # Any small numbers are among a column of row numbers, so one such value shows nothing.
        is_plain = all(map(str.isdigit, counts[name])) and max(map(len, columns[name])) == 1
        if not repeated[ids] and not is_plain and is_common(name, {*counts[ids]}):
            found[name] = f"{ids}+{name}"
    return list(found.values())

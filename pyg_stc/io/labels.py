"""From the cells of a label column to labels."""

import re
import unicodedata
import warnings
from collections import Counter
from typing import Any

from pyg_stc.io.columns import fold
from pyg_stc.io.label_cells import listed_labels, parse_lists
from pyg_stc.io.rows import Rows, as_string, one_value
from pyg_stc.io.writing import unescaped

_MISSING = {
    "NaN", "nan", "<NA>", "NaT", "\\N", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!",
    "#NULL!", "#SPILL!", "#CALC!", "#ERROR!",
}  # fmt: skip
_MAYBE_MISSING = {"NA", "N/A", "n/a", "None", "null", "NULL"}  # also North America, or no risk
_NOT_A_NAME = re.compile(r"-?(0|[1-9]\d*)(\.\d*)?(e[-+]\d\d?)?|true|false", re.IGNORECASE)
_LIST = re.compile(r"""\[|[({]['")}]|set\(\)""")
_FLOAT = re.compile(r"-?(0|[1-9]\d{0,14})\.0*|-?\d(\.\d+)?[eE][-+]0\d")
Found = list[list[str] | None]  # each row's labels


def label_key(label: str) -> str:
    """What all spellings of one label share."""
    return _whole(re.sub(r"(?<=\w)\.$", "", fold(label)))


def _whole(label: str) -> str:
    is_whole = _FLOAT.fullmatch(label) and float(label).is_integer()
    return str(int(float(label))) if is_whole else label


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=6)


def read_labels(
    rows: Rows, place: int, given: list[tuple[int, Any]], separator: str | None
) -> list[Any]:
    """For each line and cell, a string or, with ``separator`` or any list, a list; or ``None``."""
    cells = parse_lists(_without_missing(rows, place, given))

    def labels(line: int, cell: Any) -> list[str] | None:
        if not isinstance(cell, (list, dict)):
            text = unescaped(as_string(cell))
            parts = text.split(separator) if separator else [text]
            return [part for part in parts if part.strip()] or None
        if (listed := listed_labels(cell)) is None:
            raise ValueError(
                f"Line {line} of {rows.name} has {cell!r:.60} as {rows.columns[place]!r}, which is "
                "no list of labels. Export the classes of whole texts, without spans or scores."
            )
        return listed

    found = [labels(line, cell) for (line, _), cell in zip(given, cells, strict=True)]
    _refuse_indicators(found, rows.name)
    spelling = _unify(Counter(label for row in found for label in row or ()), rows.name)
    found = [row and list(dict.fromkeys(spelling[label] for label in row)) for row in found]
    are_lists = bool(separator) or any(isinstance(cell, (list, dict)) for cell in cells)
    _warn_of_doubtful(set(spelling.values()), rows.name, are_lists)
    return _settle_empty_lists(found, rows.name) if are_lists else [r and r[0] for r in found]


def _without_missing(rows: Rows, place: int, given: list[tuple[int, Any]]) -> list[Any]:
    texts = [
        "[]" if isinstance(cell, (list, dict)) else one_value(rows, place, line, cell).strip()
        for line, cell in given
    ]
    others = set(texts) - _MISSING - _MAYBE_MISSING - {""}
    # Among numbers, truth values or lists, a word is no class.
    are_values = len(others) > 1 and all(_NOT_A_NAME.fullmatch(t) or _LIST.match(t) for t in others)
    marks = _MISSING | _MAYBE_MISSING if are_values else _MISSING
    if gaps := [row for row, text in enumerate(texts) if text in marks]:
        _warn(
            f"{len(gaps):,} rows of {rows.name} have a missing value or a spreadsheet's error as "
            f"their label, such as {texts[gaps[0]]} in line {given[gaps[0]][0]}. They are read "
            "as having no label. If that is a class, rename it."
        )
    return [None if text in marks else cell for text, (_, cell) in zip(texts, given, strict=True)]


def _refuse_indicators(found: Found, name: str) -> None:
    lists = [row for row in found if row is not None]
    if len(lists) < 2 or len({*map(len, lists)}) > 1 or len(lists[0]) < 2:
        return
    if all(label_key(label) in ("0", "1", "true", "false") for row in lists for label in row):
        raise ValueError(
            f"The labels of {name} are lists with a 0 or 1 for each class, such as "
            f"{lists[0]!r:.60}. Write the names of each text's classes in their place."
        )


def _settle_empty_lists(found: Found, name: str) -> Found:
    """Where texts have one class each, an empty list is a text that is yet to be labelled."""
    classes = {label for row in found for label in row or ()}
    if len(classes) != 1 and all(len(row or ()) < 2 for row in found):
        return [row or None for row in found]
    if count := found.count([]):
        _warn(
            f"{count:,} rows of {name} have an empty list of labels, which is read as: none of the "
            "labels applies. If they are yet to be labelled, empty those cells."
        )
    return found


def _warn_of_doubtful(classes: set[str], name: str, are_lists: bool) -> None:
    """Of classes that may as well be missing values, or several labels."""
    doubtful = classes & _MAYBE_MISSING
    if classes == {"-1"} or (classes >= {"-1", "0", "1"} and "-2" not in classes):
        doubtful.add("-1")  # Hugging Face numbers its classes from 0, and writes -1 for none
    if doubtful:
        _warn(
            f"{name} has the label {min(doubtful)!r}, which is read as a class. If it stands for a "
            "missing label, empty those cells."
        )
    for mark in "" if are_lists else "#|;,":
        enough = any if mark == "#" else all  # the others are common within a name
        parts = {c: [*map(str.strip, c.split(mark))] for c in classes if mark in c[1:-1]}
        joined = (c for c, own in parts.items() if enough(part in classes for part in own))
        if label := min(joined, default=None):
            _warn(
                f"{name} has the label {label!r:.60}, which is read as one class. If it is a list "
                f"of labels, pass label_separator='{mark}'."
            )


def _unify(counts: Counter[str], name: str) -> dict[str, str]:
    """Labels that differ only in spaces, case or a full stop take their commonest spelling."""
    tidy = {label: unicodedata.normalize("NFC", label.strip()) for label in counts}
    if are_numbers := all(map(_NOT_A_NAME.fullmatch, tidy.values())):
        tidy = {label: _whole(text) for label, text in tidy.items()}  # pandas writes 1.0 for 1
    totals: Counter[str] = Counter()
    for label, count in counts.items():
        totals[tidy[label]] += count
    commonest = {label_key(label): label for label, _ in reversed(totals.most_common())}
    unified = {label: commonest[label_key(label)] for label in counts}
    spellings = Counter(unified.values())
    merged = [
        f"{label!r} as {kept!r}"
        for label, kept in unified.items()
        if spellings[kept] > 1 and unicodedata.normalize("NFC", label) != kept
    ]
    if merged and not are_numbers:
        _warn(f"{name} has labels that differ only in spelling: read {', '.join(merged[:10])}.")
    return unified

"""What Label Studio, Prodigy, Argilla and doccano write: their columns, and their answers."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from pyg_stc.io.columns import LABEL_NAMES, find_column, fold
from pyg_stc.io.label_cells import parse_lists
from pyg_stc.io.rows import Record, Rows, as_string

RESPONSES = ".responses"  # ends the name of a column that lists each person's answer
_ANSWERERS = re.compile(r"_?(annotator|rater|labell?er|worker)[ _]?(id)?|_session_id")
_LABEL_STUDIO = {"annotator", "annotation_id", "id", "created_at", "updated_at", "lead_time"}
_LABEL_STUDIO |= {"agreement", "history"}
_DOCCANO = {"id", "Comments"}
_JOINT = re.compile(r"(?<=.)#(?=[^#\s])")  # between doccano's labels, of which one may be "C#"
_ROWS_TO_TELL = 20  # a column with so many values, hardly any of them twice, holds no classes


def flattened(record: dict[str, Any]) -> dict[str, Any]:
    """A nested record of Label Studio or Argilla, with the columns of Argilla's flat export."""
    if isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list):
        flat, answers = {"id": record.get("id")} | record["data"], _choices(record["annotations"])
    elif isinstance(record.get("fields"), dict) and isinstance(record.get("responses"), dict):
        flat = {"id": record.get("id")} | (record.get("metadata") or {}) | record["fields"]
        given = record["responses"].items()
        answers = ((name, one["value"], one.get("status")) for name, own in given for one in own)
    else:
        return record
    for name, value, status in answers:
        flat.setdefault(name + RESPONSES, []).append(value)
        flat.setdefault(f"{name}{RESPONSES}.status", []).append(status)
    return flat


def _choices(annotations: list[Any]) -> Iterator[tuple[str, Any, str | None]]:
    for annotation in annotations:
        status = "discarded" if annotation.get("was_cancelled") else "submitted"
        for result in annotation.get("result") or []:
            if chosen := result.get("value", {}).get("choices"):
                yield result["from_name"], chosen if chosen[1:] else chosen[0], status


def label_place(rows: Rows, records: list[Record], taken: set[int]) -> int | None:
    """The column in which the annotators answered, or else one with an obvious name."""
    free = {name: place for place, name in enumerate(rows.columns) if place not in taken}
    if "accept" in free and verdicts(rows.columns, (own for _, own in records)):
        return free["accept"]
    names = [name for name in free if name.endswith(RESPONSES)]
    if not names and {"annotator", "annotation_id"} <= free.keys():
        names = [name for name in free if name not in _LABEL_STUDIO]
    if len(names) > 1:
        cells = {name: [as_string(own[free[name]]) for _, own in records] for name in names}
        names = [name for name in names if _may_hold_classes([*filter(None, cells[name])])] or names
    if len(names) > 1:
        raise ValueError(
            f"{rows.name} has several columns that could hold the annotators' labels: "
            f"{names!r:.300}. Name one with label_column=."
        )
    obvious = [name for name in LABEL_NAMES if name in map(fold, free)]
    return free[names[0]] if names else find_column(rows.columns, obvious, rows.name)


def _may_hold_classes(values: list[str]) -> bool:
    return bool(values) and len(set(values)) <= max(0.9 * len(values), _ROWS_TO_TELL)


def verdicts(columns: list[str], cells: Iterable[list[Any]]) -> list[str]:
    """Prodigy's ``answer`` of each row, or none for another table. Its default is to accept."""
    place = columns.index("answer") if "answer" in columns else None
    found = [] if place is None else [as_string(own[place]) for own in cells]
    is_prodigy = any(found) and set(found) <= {"accept", "reject", "ignore", ""}
    return [one or "accept" for one in found] if is_prodigy else []


def is_export(rows: Rows, records: list[Record], place: int) -> bool:
    """Whether each row is what somebody answered, so that one text may have several."""
    has_answerers = any(_ANSWERERS.fullmatch(fold(name)) for name in rows.columns)
    is_known = rows.columns[place].endswith(RESPONSES) or {*rows.columns} >= _DOCCANO
    return has_answerers or is_known or bool(verdicts(rows.columns, (own for _, own in records)))


def answers(rows: Rows, records: list[Record], place: int) -> Iterator[tuple[int, Any, bool]]:
    """Each answer's row and cell, and whether it was given: not skipped, discarded or a draft."""
    column, cells = rows.columns[place], [own[place] for _, own in records]
    if column.endswith(RESPONSES):
        at = find_column(rows.columns, [f"{column}.status"], rows.name)
        statuses = parse_lists([None if at is None else own[at] for _, own in records])
        for row, both in enumerate(zip(parse_lists(cells), statuses, strict=True)):
            for cell, status in zip_longest(*(x if isinstance(x, list) else [x] for x in both)):
                yield row, cell, status not in ("draft", "discarded")
        return
    if {*rows.columns} >= _DOCCANO:
        parts = (_JOINT.split(cell) if isinstance(cell, str) else [] for cell in cells)
        cells = [own if own[1:] else cell for cell, own in zip(cells, parts, strict=True)]
    skips = ("ignore", "reject") if column == "accept" else ("ignore",)
    for row, (cell, verdict) in enumerate(
        zip_longest(cells, verdicts(rows.columns, (own for _, own in records)))
    ):
        yield row, cell, verdict not in skips


def lacks_statuses(rows: Rows, records: list[Record], place: int) -> bool:
    """Argilla's nested records have none."""
    column = f"{rows.columns[place]}.status"
    if not column.endswith(f"{RESPONSES}.status") or column not in rows.columns:
        return False
    return any(
        None in own
        for _, cells in records
        if isinstance(own := cells[rows.columns.index(column)], list)
    )

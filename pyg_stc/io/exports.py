"""What Label Studio, Prodigy, Argilla and doccano write: their columns, and their answers."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from pyg_stc.io.columns import LABEL_NAMES, find_column, fold
from pyg_stc.io.label_cells import parse_lists
from pyg_stc.io.rows import Record, Rows, as_string

RESPONSES = ".responses"  # ends the name of a column that lists each person's answer
_ANSWERERS = re.compile(r"_?(annotator|rater|labell?er|worker)[ _]?(id)?|_session_id")
_LABEL_STUDIO = {"annotator", "annotation_id", "id", "created_at", "updated_at", "lead_time"}
_LABEL_STUDIO |= {"agreement", "history"}
_NOT_GIVEN = ("draft", "discarded")
_DOCCANO = {"id", "Comments"}
_JOINT = re.compile(r"(?<=.)#(?=[^#\s])")  # between doccano's labels, of which one may be "C#"
_ROWS_TO_TELL = 20  # a column with so many values, hardly any of them twice, holds no classes


def flattened(record: dict[str, Any]) -> dict[str, Any]:
    """A nested record of Label Studio or Argilla, with the columns of Argilla's flat export."""
    flat: dict[str, Any] = {"id": record.get("id")}
    if isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list):
        flat, answers = flat | record["data"], _choices(record["annotations"])
    elif isinstance(record.get("fields"), dict) and isinstance(record.get("responses"), dict):
        flat |= (record.get("metadata") or {}) | record["fields"]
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


def verdicts(columns: list[str], cells: Iterable[list[Any]]) -> list[str]:
    """Prodigy's ``answer`` of each row, or none for another table. Its default is to accept."""
    place = columns.index("answer") if "answer" in columns else None
    found = [] if place is None else [fold(as_string(own[place])) for own in cells]
    is_prodigy = any(found) and set(found) <= {"accept", "reject", "ignore", ""}
    return [one or "accept" for one in found] if is_prodigy else []


class Answer(NamedTuple):
    row: int
    cell: Any
    is_given: bool | None  # not skipped, discarded or a draft; None where the export does not say


class Export:
    """A table, read as a labelling tool may have written it."""

    def __init__(self, rows: Rows, records: list[Record]) -> None:
        self.rows, self.records = rows, records
        self.verdicts = verdicts(rows.columns, (own for _, own in records))

    def label_place(self, taken: set[int | None]) -> int | None:
        """The column in which the annotators answered, or else one with an obvious name."""
        free = {name: place for place, name in enumerate(self.rows.columns) if place not in taken}
        if "accept" in free and self.verdicts:
            return free["accept"]
        names = [name for name in free if name.endswith(RESPONSES)]
        if not names and {"annotator", "annotation_id"} <= free.keys():
            names = [name for name in free if name not in _LABEL_STUDIO]
        names = [*filter(self._may_hold_classes, names)] or names
        if len(names) > 1:
            raise ValueError(
                f"{self.rows.name} has several columns that could hold the annotators' labels: "
                f"{names!r:.300}. Name one with label_column=."
            )
        obvious = [name for name in LABEL_NAMES if name in map(fold, free)]
        return free[names[0]] if names else find_column(self.rows.columns, obvious, self.rows.name)

    def has_answers(self, place: int) -> bool:
        """Whether each row is what somebody answered, so that one text may have several."""
        columns = self.rows.columns
        is_known = columns[place].endswith(RESPONSES) or {*columns} >= _DOCCANO or self.verdicts
        return bool(is_known) or any(_ANSWERERS.fullmatch(fold(name)) for name in columns)

    def answers(self, place: int) -> Iterator[Answer]:
        column, cells = self.rows.columns[place], [own[place] for _, own in self.records]
        if column.endswith(RESPONSES):
            statuses = parse_lists(self._cells(f"{column}.status"))
            for row, both in enumerate(zip_longest(parse_lists(cells), statuses)):
                for cell, status in zip_longest(*(x if isinstance(x, list) else [x] for x in both)):
                    is_untold = status is None and isinstance(both[1], list)
                    yield Answer(row, cell, None if is_untold else status not in _NOT_GIVEN)
            return
        if {*self.rows.columns} >= _DOCCANO:
            parts = (_JOINT.split(cell) if isinstance(cell, str) else [] for cell in cells)
            cells = [own if own[1:] else cell for cell, own in zip(cells, parts, strict=True)]
        skips = ("ignore", "reject") if column == "accept" else ("ignore",)
        for row, (cell, verdict) in enumerate(zip_longest(cells, self.verdicts)):
            yield Answer(row, cell, verdict not in skips)

    def _cells(self, column: str) -> list[Any]:
        place = find_column(self.rows.columns, [column], self.rows.name)
        return [] if place is None else [own[place] for _, own in self.records]

    def _may_hold_classes(self, column: str) -> bool:
        values = [*filter(None, map(as_string, self._cells(column)))]
        return bool(values) and len(set(values)) <= max(0.9 * len(values), _ROWS_TO_TELL)

"""One rule for every export: a text has the label on which the answers that were given agree."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pyg_stc.io import exports
from pyg_stc.io.labels import read_labels
from pyg_stc.io.rows import Record, Rows


def agreed_labels(
    rows: Rows, records: list[Record], place: int, separator: str | None, tasks: list[int]
) -> list[Any]:
    """For each row, the label of its text. ``tasks`` has the first row about that text."""

    def warn(found: Iterable[int], fault: str) -> None:
        if lines := [records[row][0] for row in found]:
            warnings.warn(
                f"{len(lines):,} {fault}. The first is in line {min(lines)}.", stacklevel=5
            )

    answers = list(exports.answers(rows, records, place))
    unused = (row for row, _, is_given in answers if not is_given)
    warn(
        unused, f"answers in {rows.name} are not used, since they are skipped, discarded or drafts"
    )
    if exports.lacks_statuses(rows, records, place):
        warnings.warn(
            f"{rows.name} does not say which responses are drafts or discarded, so all count. To "
            "leave those out, export Argilla's records with flatten=True.",
            stacklevel=4,
        )
    given = [row for row, _, is_given in answers if is_given]
    cells = [(records[row][0], cell) for row, cell, is_given in answers if is_given]
    labels = read_labels(rows, place, cells, separator)
    verdicts, keys = (
        exports.verdicts(rows.columns, (own for _, own in records)),
        [tasks[row] for row in given],
    )
    if verdicts and rows.columns[place] != "answer" and "accept" not in rows.columns:
        agreed, disputed = _of_yes_or_no(keys, labels, [verdicts[row] for row in given])
    else:
        agreed, disputed = _agreed(keys, labels)
    warn(disputed, f"texts in {rows.name} have no label, since their answers disagree")
    return [*map(agreed.get, tasks)]


def _agreed(keys: Iterable[Any], labels: Iterable[Any]) -> tuple[dict[Any, Any], set[Any]]:
    """An empty list yields to other answers, since doccano writes one where there is none."""
    agreed, disputed = {}, set()
    for key, label in zip(keys, labels, strict=True):
        old = agreed.get(key)
        if old and label and (set(old) != set(label) if isinstance(old, list) else old != label):
            disputed.add(key)
        elif label is not None and not old:
            agreed[key] = label
    return {key: label for key, label in agreed.items() if key not in disputed}, disputed


def _of_yes_or_no(
    keys: list[Any], asked: list[Any], verdicts: list[str]
) -> tuple[dict[Any, Any], set[Any]]:
    """Each row asks whether its text has its label. If all ask of one, to reject is a class too."""
    rows = zip(keys, asked, verdicts, strict=True)
    votes = [
        ((key, one), verdict)
        for key, own, verdict in rows
        if own
        for one in (own if isinstance(own, list) else [own])
    ]
    agreed, disputed = _agreed(
        (question for question, _ in votes), (verdict for _, verdict in votes)
    )
    classes, in_doubt = {label for (_, label), _ in votes}, {key for key, _ in disputed}
    found: dict[Any, list[str]] = defaultdict(list)
    for (key, label), verdict in agreed.items():
        if key not in in_doubt and (verdict == "accept" or len(classes) == 1):
            found[key].append(label if verdict == "accept" else f"not {label}")
    if all(len(own) == 1 for own in found.values()):
        return {key: own[0] for key, own in found.items()}, in_doubt
    rejected = (key for key in keys if all(agreed.get((key, one)) == "reject" for one in classes))
    return {key: [] for key in rejected} | found, in_doubt

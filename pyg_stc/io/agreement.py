"""One rule for every export: a text has the label on which the answers that were given agree."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pyg_stc.io.exports import Export
from pyg_stc.io.labels import read_labels


def agreed_labels(export: Export, place: int, separator: str | None, tasks: list[int]) -> list[Any]:
    """For each row, the label of its text. ``tasks`` has the first row about that text."""
    rows, lines, answers = (
        export.rows,
        [line for line, _ in export.records],
        [*export.answers(place)],
    )

    def warn(found: Iterable[int], fault: str) -> None:
        if own := [lines[row] for row in found]:
            warnings.warn(f"{len(own):,} {fault}. The first is in line {min(own)}.", stacklevel=5)

    unused = (one.row for one in answers if one.is_given is False)
    warn(unused, f"answers in {rows.name} are left out as skipped, discarded or drafts")
    if any(one.is_given is None for one in answers):
        warnings.warn(
            f"{rows.name} does not say which responses are drafts or discarded, so all count. To "
            "leave those out, export Argilla's records with flatten=True.",
            stacklevel=4,
        )
    given = [one for one in answers if one.is_given is not False]
    labels = read_labels(rows, place, [(lines[one.row], one.cell) for one in given], separator)
    keys = [tasks[one.row] for one in given]
    if export.verdicts and rows.columns[place] != "answer" and "accept" not in rows.columns:
        agreed, disputed = _of_yes_or_no(keys, labels, [export.verdicts[one.row] for one in given])
    else:
        agreed, disputed = _agreed(keys, labels)
    warn(disputed, f"texts in {rows.name} have no label, since their answers disagree")
    return [*map(agreed.get, tasks)]


def _agreed(keys: Iterable[Any], labels: Iterable[Any]) -> tuple[dict[Any, Any], set[Any]]:
    """An empty list yields to other answers, since doccano writes one where there is none."""
    agreed: dict[Any, Any] = {}
    disputed = set()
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

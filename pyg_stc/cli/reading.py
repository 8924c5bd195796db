"""Telling what ``train`` has read, and which rows it leaves out."""

from collections import defaultdict

from pyg_stc._utils.links import carried_links
from pyg_stc.cli.output import note
from pyg_stc.cli.tables import Examples
from pyg_stc.io import TextTable
from pyg_stc.io.columns import fold


def note_reading(table: TextTable, name: str, training: Examples, num_tests: int) -> None:
    texts = " and ".join(map(repr, table.text_columns))
    labels = f"labels from {table.label_column!r}" if table.label_column else "no labels"
    note(f"Read {len(table.texts):,} rows of {name}, with texts from {texts} and {labels}.")

    labels_of, num_blank = defaultdict(list), 0
    for text, label in zip(training.texts, training.labels, strict=True):
        links = carried_links(text)
        if text.strip() or any(links):
            labels_of[fold(text), links].append(
                frozenset(label) if isinstance(label, list) else label
            )
        else:
            num_blank += 1
    causes = {
        "marked as test": num_tests,
        "with a further answer about the same text": len(table.repeated),
        "with a blank text": num_blank,
        "with the text and label of an earlier row": sum(
            len(own) - len({*own}) for own in labels_of.values()
        ),
    }
    left_out = ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
    note(f"Rows left out: {left_out or 'none'}.")
    if count := sum(len({*own}) > 1 for own in labels_of.values()):
        note(
            f"warning: {count:,} texts stand under different labels, and are learned as partly "
            "each. If the rows are several people's answers, add a column named annotator."
        )

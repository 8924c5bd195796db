"""``pyg-stc evaluate``."""

import json
from typing import Annotated

from typer import Option

from pyg_stc.cli import options
from pyg_stc.cli.output import note, show
from pyg_stc.cli.tables import examples, read_table, rows_to_use
from pyg_stc.io.columns import fold
from pyg_stc.io.texts import as_string


def evaluate(
    model: options.ModelFolder,
    data: options.Data,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    text_columns: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
) -> None:
    """Score a model on labelled texts: all rows, or the test rows of a split column."""
    from pyg_stc.classifiers import load
    from pyg_stc.classifiers.scores import describe, score_labels

    classifier = load(model, device=device)
    table = read_table(data, text_columns, label_column, encoding, classifier._columns)
    texts, labels = examples(table, rows_to_use(table, "test", data), data)

    if seen := classifier._count_seen(texts):
        note(
            f"warning: the model was trained on {seen:,} of these {len(texts):,} texts, so the "
            "scores are too high for new ones. Evaluate on texts that were kept out of training."
        )
    classes = [as_string(label) for label in classifier.classes_.tolist()]
    spelling = {fold(label): label for label in classes}
    labels = [label if label in classes else spelling.get(fold(label), label) for label in labels]
    if unknown := [label for label in labels if label not in classes]:
        note(
            f"warning: {len(unknown):,} rows have a label that the model never saw, such as "
            f"{unknown[0]!r:.40}. They count as errors."
        )
    predicted = [as_string(label) for label in classifier.predict(texts).tolist()]
    scores = score_labels(labels, predicted)
    show(f"{json.dumps(scores) if as_json else describe(scores)}\n")

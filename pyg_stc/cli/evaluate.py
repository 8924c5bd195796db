"""``pyg-stc evaluate``."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pyg_stc.atomic import replacing
from pyg_stc.cli import options
from pyg_stc.cli.output import is_leader, note, show
from pyg_stc.cli.tables import Columns, examples_to_use, read_labelled
from pyg_stc.io.columns import fold
from pyg_stc.io.rows import as_string
from pyg_stc.io.sources import Source
from pyg_stc.io.writing import check_page, printable, unescaped


def evaluate(
    model: options.ModelFolder,
    data: options.Data,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    out: Annotated[Path | None, Option(help="Also write this .html page, with plots.")] = None,
    text_columns: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    label_separator: options.LabelSeparator = None,
    encoder: options.EncoderCopy = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    file_format: options.Format = None,
    delimiter: options.Delimiter = None,
    quote: options.Quote = None,
    no_header: options.NoHeader = False,
    join_surplus: options.JoinSurplus = False,
) -> None:
    """Score a model on labelled texts: all rows, or the test rows of a split column."""
    if out:
        check_page(out)

    from pyg_stc.cli.labelling import Labeller
    from pyg_stc.ensemble import metrics

    source = Source(
        data, encoding, sheet, file_format, delimiter, quote, not no_header, join_surplus
    )
    flags = Columns(text_columns, label_column, label_separator)
    with Labeller.open(model, data, device, encoder) as labeller:
        classifier = labeller.classifier
        found = examples_to_use(
            read_labelled(source, flags, classifier.fitted_.columns), "test", data
        )
        answers = [label for _, label, _ in labeller.label((text, None) for text in found.texts)]
    if not is_leader():
        return
    if found.unlabeled:
        note(f"warning: {len(found.unlabeled):,} rows have no label, and are not scored.")
    if seen := classifier.fitted_.count_seen(found.texts):
        note(
            f"warning: the model was trained on {seen:,} of these {len(found.texts):,} texts, so "
            "the scores are too high for new ones. Evaluate on texts that it has not seen."
        )
    true, predicted = _comparable(found.labels, answers, classifier.classes_.tolist())
    scores = metrics.score_labels(true, predicted)
    classes = metrics.score_classes(true, predicted)
    confusions = metrics.commonest_confusions(true, predicted)
    if out:
        from pyg_stc.viz.report import evaluation_page

        with replacing(out) as file:
            file.write(evaluation_page(classifier, found.texts, true, predicted).encode())
        note(f"Wrote {out}")
    if as_json:
        show(f"{json.dumps(scores | {'classes': classes, 'confusions': confusions})}\n")
    else:
        show(f"{metrics.describe(scores)}\n{_details(classes, confusions)}")


def _comparable(true: list[Any], predicted: list[Any], classes: list[Any]) -> list[list[Any]]:
    """Both as strings in the model's spelling, and both as lists if either is."""
    known = {as_string(label) for label in classes}
    spelling = {fold(unescaped(label)): label for label in known}

    def spelled(row: Any) -> list[str]:
        labels = map(as_string, row if isinstance(row, list) else [row])
        return [label if label in known else spelling.get(fold(label), label) for label in labels]

    several = isinstance(true[0], list) or isinstance(predicted[0], list)
    both = [[*map(spelled, rows)] for rows in (true, predicted)]
    if unknown := [sorted(set(row) - known) for row in both[0] if not known.issuperset(row)]:
        note(
            f"warning: {len(unknown):,} rows have a label that the model never saw, such as "
            f"{unknown[0][0]!r:.40}. They count as errors."
        )
    return both if several else [[row[0] for row in rows] for rows in both]


def _details(classes: dict[str, dict[str, float]], confusions: list[dict[str, Any]]) -> str:
    def name(label: str) -> str:
        return printable(" ".join(label.split()))

    lines = ["", "Precision  Recall      F1    Texts  Label"]
    for label, own in classes.items():
        shares = f"{own['precision']:9.1%} {own['recall']:7.1%} {own['f1']:7.1%}"
        lines.append(f"{shares} {own['num_texts']:8,}  {name(label)}")
    lines += ["", "Commonest confusions"] if confusions else []
    for pair in confusions:
        lines.append(
            f"{pair['num_texts']:9,}  {name(pair['true'])} taken for {name(pair['predicted'])}"
        )
    return "".join(f"{line}\n" for line in lines)

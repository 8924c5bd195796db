"""``pyg-stc evaluate``."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from pyg_stc._utils.links import NO_LINKS
from pyg_stc.cli import options
from pyg_stc.cli.output import is_leader, note, show
from pyg_stc.cli.reader_flags import second_file, with_reader_flags
from pyg_stc.cli.tables import Columns, examples, examples_to_use, read_labelled, rows_of
from pyg_stc.io.writing import check_page


@with_reader_flags
def evaluate(
    model: options.ModelFolder,
    data: options.Data,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    out: Annotated[Path | None, Option(help="Also write this .html page, with plots.")] = None,
    train: Annotated[
        Path | None, Option(help="The training file, to list its labels that may be wrong.")
    ] = None,
    min_familiarity: Annotated[
        float | None,
        Option(min=0, max=1, help="Report what predict would leave unlabelled with this."),
    ] = None,
    text_columns: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    label_separator: options.LabelSeparator = None,
    link_columns: options.LinkColumns = None,
    link_separator: options.LinkSeparator = None,
    encoder: options.EncoderCopy = None,
    device: options.Device = "auto",
) -> None:
    """Score a model on labelled texts: all rows, or the test rows of a split column."""
    if out:
        check_page(out)

    from pyg_stc.cli.evaluation import Evaluation, as_text
    from pyg_stc.cli.labelling import Labeller

    flags = Columns.of_flags(
        text_columns, label_column, label_separator, link_columns, link_separator
    )
    with Labeller.open(model, data.path, device, encoder) as labeller:
        remembered = Columns.of_model(labeller.classifier)
        table, _ = read_labelled(data, flags, remembered)
        found, training = examples_to_use(table, "test", data.path), None
        if train:
            with second_file(train, data) as source:
                other, _ = read_labelled(source, Columns(), replace(remembered, links=NO_LINKS))
                training = examples_to_use(other, "train", train)
        elif out and (marked := examples(table, rows_of(table, "train", data.path))).texts:
            training = marked
        evaluation = Evaluation.of(labeller, found, min_familiarity)
    if not is_leader():
        return
    if found.unlabeled:
        note(f"warning: {len(found.unlabeled):,} rows have no label, and are not scored.")
    for warning in evaluation.warnings:
        note(f"warning: {warning}")
    facts = evaluation.with_label_issues(training)
    if out:
        evaluation.write_page(out, facts)
    show(f"{json.dumps(facts)}\n" if as_json else as_text(facts))

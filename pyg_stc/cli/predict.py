"""``pyg-stc predict``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pyg_stc.cli import options
from pyg_stc.cli.output import note, show
from pyg_stc.cli.tables import read_table
from pyg_stc.io.writing import check_output, format_csv, unused_name, write_table


def predict(
    model: options.ModelFolder,
    data: options.Data,
    out: Annotated[
        Path | None, Option(help="Write this .csv, .tsv or .jsonl file, not standard output.")
    ] = None,
    text_columns: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
) -> None:
    """Label texts. Writes CSV: the input's columns, then prediction and confidence."""
    if out:
        check_output(out)
        if out.exists() and data.exists() and out.samefile(data):
            raise ValueError(f"--out {out} is the input file. Choose another name.")

    from pyg_stc.classifiers import load

    classifier = load(model, device=device)
    table = read_table(
        data, text_columns, label_column, encoding, classifier._columns, labelled=False
    )
    probabilities = classifier.predict_proba(table.texts)
    labels = classifier.classes_[probabilities.argmax(axis=1)].tolist()
    confidences = probabilities.max(axis=1).round(4).tolist()

    added = [unused_name(name, table.columns) for name in ("prediction", "confidence")]
    rows = [[*cells, *new] for cells, *new in zip(table.rows, labels, confidences, strict=True)]
    if out:
        write_table(out, table.columns + added, rows)
        note(f"Wrote {len(rows):,} predictions to {out}")
    else:
        show(format_csv(table.columns + added, rows))

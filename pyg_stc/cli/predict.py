"""``pyg-stc predict``."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pyg_stc.cli import options
from pyg_stc.cli.output import is_leader, note, show
from pyg_stc.cli.reader_flags import with_reader_flags
from pyg_stc.cli.tables import Columns, open_rows
from pyg_stc.io.decoding import file_format
from pyg_stc.io.texts import TextColumns
from pyg_stc.io.writing import JSON_LINES, check_output, csv_lines, unused_name, write_table


@with_reader_flags
def predict(
    model: options.ModelFolder,
    data: options.Data,
    out: Annotated[
        Path | None,
        Option(help="Write this .csv, .tsv, .jsonl or .xlsx file, not standard output."),
    ] = None,
    min_familiarity: Annotated[
        float | None,
        Option(min=0, max=1, help="Add familiarity, and give no label below this. Try 0.05."),
    ] = None,
    text_columns: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    label_separator: options.LabelSeparator = None,
    link_columns: options.LinkColumns = None,
    link_separator: options.LinkSeparator = None,
    encoder: options.EncoderCopy = None,
    device: options.Device = "auto",
) -> None:
    """Label texts. Writes CSV: the input's columns, then prediction and confidence."""
    if out:
        check_output(out)
        if out.exists() and data.path.exists() and out.samefile(data.path):
            raise ValueError(f"--out {out} is the input file. Choose another name.")

    from pyg_stc.cli.labelling import Labeller

    flags = Columns.of_flags(
        text_columns, label_column, label_separator, link_columns, link_separator
    )
    with (
        Labeller.open(model, data.path, device, encoder) as labeller,
        open_rows(data, flags, Columns.of_model(labeller.classifier)) as (rows, columns),
    ):
        reader = TextColumns(rows, columns.text or [], columns.links)
        keeps_lists = out is not None and file_format(out) in JSON_LINES

        def labelled() -> Iterator[list[Any]]:
            items = ((reader.text(record), record[1]) for record in rows.records)
            for cells, (label, confidence, familiarity) in labeller.label(items):
                if isinstance(label, list) and not keeps_lists:
                    label = (columns.separator or ";").join(map(str, label))
                is_known = familiarity >= (min_familiarity or 0)
                answer = [label, round(confidence, 4)] if is_known else [None, None]
                yield [*cells, *answer, round(familiarity, 4)][: len(header)]

        labeller.with_familiarity = min_familiarity is not None
        added = ["prediction", "confidence", *["familiarity"] * labeller.with_familiarity]
        header = [*rows.columns, *(unused_name(name, rows.columns) for name in added)]
        if not is_leader():
            deque(labelled(), maxlen=0)
        elif out:
            write_table(out, header, labelled())
            note(f"Wrote {labeller.count:,} predictions to {out}")
        else:
            body = labelled()
            first = list(islice(body, 1))  # an early fault then leaves no output
            show(csv_lines(chain([header], first, body)))

"""``pyg-stc suggest``."""

from itertools import chain, compress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

from pyg_stc.cli import options
from pyg_stc.cli.descriptions import read_classes
from pyg_stc.cli.output import note, show
from pyg_stc.cli.reader_flags import second_file, with_reader_flags
from pyg_stc.cli.tables import Columns, open_rows
from pyg_stc.io import TextTable
from pyg_stc.io.columns import fold
from pyg_stc.io.exports import verdicts
from pyg_stc.io.rows import as_string
from pyg_stc.io.splits import SPLITS
from pyg_stc.io.texts import to_table
from pyg_stc.io.writing import check_output, csv_lines, unescaped, unused_name, write_table


@with_reader_flags
def suggest(
    data: options.Data,
    count: Annotated[
        int, Option("--count", "-n", min=1, help="How many texts; two to five a class is a start.")
    ] = 50,
    at_random: Annotated[
        bool, Option("--random", help="Draw test rows at random, for evaluate. Try -n 100.")
    ] = False,
    out: Annotated[
        Path | None, Option(help="Write this new .csv, .tsv, .jsonl or .xlsx file.")
    ] = None,
    model: Annotated[
        Path | None, Option(help="The last round's model, to pick what it has yet to learn.")
    ] = None,
    labelled: Annotated[
        Path | None, Option(help="The last round's file. Its labelled rows follow the new ones.")
    ] = None,
    test_file: Annotated[
        Path | None, Option("--test", help="Test rows, as from --random, which are never picked.")
    ] = None,
    classes: Annotated[
        str | None, Option(help="Class names for the drop-down of a workbook, as train takes them.")
    ] = None,
    encoder: options.Encoder = None,
    encoder_prompt: options.EncoderPrompt = None,
    vectors: options.Vectors = None,
    text_columns: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    link_columns: options.LinkColumns = None,
    link_separator: options.LinkSeparator = None,
    language: options.Language = "english",
    seed: options.Seed = 0,
    device: options.Device = "auto",
) -> None:
    """Pick the texts most worth labelling, or test rows. Writes them with an empty label column."""
    unused = {
        "model": model,
        "encoder": encoder,
        "encoder-prompt": encoder_prompt,
        "vectors": vectors,
    }
    for flag, value in unused.items():
        if at_random and value:
            raise ValueError(
                f"--{flag} {value} has no use with --random, which does not compare texts. Leave "
                "it out." + " To skip its training rows, pass --labelled FILE." * (flag == "model")
            )
    if out:
        check_output(out)
        if out.exists():
            raise FileExistsError(f"{out} exists, and may hold labels. Choose a new name.")

    from pyg_stc import classifiers
    from pyg_stc.cli import copies, held_out

    classifier = None
    if model:  # --encoder is then a copy of the model's, as for predict
        classifier, encoder = classifiers.load(model, device=device, encoder=encoder), None
    remembered = Columns.of_model(classifier) if classifier else None
    flags = Columns.of_flags(text_columns, label_column, None, link_columns, link_separator)
    with open_rows(data, flags, remembered) as (rows, columns):
        table = to_table(rows, columns.text or [], columns.label, None, columns.links)
    earlier: list[_Part] = []
    if labelled and labelled == test_file:
        raise ValueError(f"{labelled} is both --labelled and --test. Give it in one role.")
    if labelled:
        names = table.text_columns, table.label_column or "label"
        with second_file(labelled, data) as source, source.open(*names) as own:
            earlier += _parts(to_table(own, *names))
    if test_file:
        like = Columns(table.text_columns, table.label_column)
        earlier.append(_Part(*held_out.read_test_file(test_file, data, like), is_test=True))
        if at_random and {*map(fold, earlier[-1].table.text_columns)} != {
            *map(fold, table.text_columns)
        }:
            raise ValueError(
                f"The rows of --test {test_file} cannot follow the new ones, since their texts are "
                f"in other columns. Name those {table.text_columns!r:.100}, as {rows.name} does."
            )
    rest, marked = _parts(table)
    tests = [text for part in (marked, *earlier) if part.is_test for text in part.texts]
    free = list(compress(rest.rows, ~copies.are_copies(rest.texts, tests)))
    texts = [table.texts[row] for row in free]
    done = rest.with_labels().texts
    done += [text for part in earlier if not part.is_test for text in part.texts]
    if at_random:
        picked = held_out.draw(texts, count, done, seed)
    else:  # our CSV put an apostrophe before some texts, and the model has seen that
        done += sorted(set(compress(texts, copies.are_copies(texts, done))).difference(done))
        if classifier:
            escaped = (f"'{text}" for text in texts if unescaped(f"'{text}") == text)
            done += [text[1:] for text in escaped if classifier.fitted_.count_seen([text])]
        picked = classifiers.suggest(
            texts, count, encoder, vectors, classifier, seed,
            labelled=done, encoder_prompt=encoder_prompt, language=language, device=device,
        ).tolist()  # fmt: skip
    if not picked:
        raise ValueError(
            f"{rows.name} has only blank or labelled texts, or test rows. Give a file of "
            + ("unlabelled texts, or name another --label-column." if done else "other texts.")
        )

    carried = [part for part in earlier if part.is_test == at_random]
    header, body = _sheet(table, [free[at] for at in picked], carried, at_random)
    if out:
        write_table(
            out,
            header,
            body,
            _classes(
                classifier, classes, [table, *(part.table for part in earlier)], data.encoding
            ),
        )
        then = f"pass --test {out} to train and suggest" if at_random else "train"
        note(
            f"Wrote {len(picked):,} texts to {out}. Fill in its column {header[-1]!r}, and {then}."
        )
    else:
        show(csv_lines(chain([header], body)))


def _classes(
    classifier: Any, named: str | None, tables: list[TextTable], encoding: str | None
) -> list[str]:
    """Those that the model, the flag and the labels so far have."""
    rows = (row for table in tables for row in table.labels or [] if row)
    found = [one for row in rows for one in (row if isinstance(row, list) else [row])]
    found += map(as_string, classifier.classes_.tolist() if classifier else [])
    return sorted({*found, *(read_classes(named, encoding, found) if named else ())})


class _Part(NamedTuple):
    """Some rows of a file."""

    table: TextTable
    rows: list[int]
    is_test: bool

    @property
    def texts(self) -> list[str]:
        return [self.table.texts[row] for row in self.rows]

    def with_labels(self) -> "_Part":
        labels = self.table.labels
        return self._replace(rows=[row for row in self.rows if labels and labels[row]])


def _parts(table: TextTable) -> tuple[_Part, _Part]:
    """The rows that are not marked as test, and those that are."""
    marked = [row for row, name in enumerate(table.splits or []) if SPLITS.get(name) == "test"]
    rest = sorted(set(range(len(table.texts))).difference(marked))
    return _Part(table, rest, is_test=False), _Part(table, marked, is_test=True)


def _sheet(
    table: TextTable, picked: list[int], carried: list[_Part], is_test: bool
) -> tuple[list[str], list[list[Any]]]:
    """The header, and the ``picked`` rows with no label, followed by the ``carried`` ones."""
    # What a tool has said of earlier answers, such as "discarded", must not count for new ones.
    is_prodigy = verdicts(table.columns, table.rows)
    dropped = {table.label_column, f"{table.label_column}.status", "answer" if is_prodigy else None}
    kept = [
        place
        for place, name in enumerate(table.columns)
        if name not in dropped and (table.splits is None or fold(name) != "split")
    ]
    names = [table.columns[place] for place in kept]
    label = table.label_column or unused_name("label", names)
    mark = {"split": "test"} if is_test and "split" not in map(fold, [*names, label]) else {}
    body = [[*(table.rows[row][place] for place in kept), *mark.values(), ""] for row in picked]
    for own, rows, _ in carried if is_test else map(_Part.with_labels, carried):
        for row in rows:
            cells = dict(zip(map(fold, own.columns), own.rows[row], strict=True))
            given = cells.get(fold(own.label_column), "") if own.label_column else ""
            body.append([*(cells.get(fold(name), "") for name in names), *mark.values(), given])
    return [*names, *mark, label], body

"""``pyg-stc explain``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pyg_stc._utils.links import LinkedText, Links
from pyg_stc.cli import options
from pyg_stc.cli.output import note, show_styled
from pyg_stc.io import limits
from pyg_stc.io.columns import find_column
from pyg_stc.io.decoding import STANDARD_INPUT, open_text
from pyg_stc.io.labels import label_key
from pyg_stc.io.rows import as_string
from pyg_stc.io.writing import check_page


def explain(
    model: options.ModelFolder,
    text: Annotated[str, Argument(metavar="TEXT", help="The text, or - for standard input.")],
    out: Annotated[Path | None, Option(help="Also write this .html page.")] = None,
    label: Annotated[str | None, Option(help="Explain this label, not the likeliest.")] = None,
    link_cells: Annotated[
        list[str] | None,
        Option(
            "--link-column", help="The row's value in a link column, as COLUMN=VALUE. Repeat it."
        ),
    ] = None,
    encoder: options.EncoderCopy = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
) -> None:
    """Show why a text gets its label."""
    if out:
        check_page(out)
    if text == "-":
        with open_text(STANDARD_INPUT, encoding) as file:
            text = file.read(limits.TEXT.most + 1)

    from pyg_stc.classifiers import load

    classifier = load(model, device=device, encoder=encoder)
    classes = {label_key(as_string(name)): name for name in classifier.classes_.tolist()}
    if link_cells:
        text = _linked(text, link_cells, classifier.fitted_.reader.links)
    elif links := classifier.fitted_.ensemble.links:
        note(
            f"This is the text alone. To add the row's links {list(links.scorer.names)}, give each "
            "value as --link-column COLUMN=VALUE."
        )
    why = classifier.explain(text, None if label is None else classes.get(label_key(label), label))
    if out:
        why.save(out)
        note(f"Wrote {out}")
    show_styled(why)


def _linked(text: str, flags: list[str], links: Links) -> LinkedText:
    cells: dict[str, list[str]] = {name: [] for name in links.needed}
    for flag in flags:
        column, is_whole, value = flag.partition("=")
        place = find_column(links.needed, [column], "The model")
        if place is None or not is_whole:
            raise ValueError(
                f"--link-column {flag!r} is not usable. Give COLUMN=VALUE, with one of the model's "
                f"link columns {links.needed}."
            )
        cells[links.needed[place]].append(value)
    return LinkedText.of(text, links.of_row(cells))

"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A CSV, TSV or JSON Lines file, gzipped or not; or a dataset's name, such as mr.",
    ),
]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder that `train` wrote.")]
TextColumns = Annotated[
    list[str] | None,
    Option("--text-column", help="The column of texts. Repeat it to join several."),
]
LabelColumn = Annotated[str | None, Option("--label-column", help="The column of labels.")]
Encoding = Annotated[
    str | None, Option(help="The file's encoding, if not UTF-8, UTF-16 or Windows-1252.")
]
Language = Annotated[str, Option(help="For stop words and stemming, or none.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1 and so on.")]

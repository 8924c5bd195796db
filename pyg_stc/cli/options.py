"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pyg_stc.io.sources import Source


def as_source(name: str) -> Source:
    return Source(Path(name))


Data = Annotated[
    Source,
    Argument(
        parser=as_source,
        metavar="DATA",
        help="A file, a folder, - for standard input, or a dataset such as mr.",
    ),
]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder that `train` wrote.")]
TextColumns = Annotated[
    list[str] | None,
    Option("--text-column", help="The column of texts. Repeat it to join several."),
]
LabelColumn = Annotated[str | None, Option("--label-column", help="The column of labels.")]
LabelSeparator = Annotated[
    str | None, Option(help="What stands between the labels of a text that has several.")
]
Encoding = Annotated[str | None, Option(help="The file's encoding, if it is detected wrongly.")]
EncoderCopy = Annotated[
    str | None, Option("--encoder", help="A copy of the model's encoder, if that has moved.")
]
Language = Annotated[str, Option(help="For stop words and stemming, or none.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1 and so on.")]
Vectors = Annotated[
    Path | None, Option(help="Word vectors: a GloVe, word2vec or fastText file, or glove-6b.")
]
Encoder = Annotated[
    str | None, Option(help="A sentence-transformers name or folder, such as all-MiniLM-L6-v2.")
]
EncoderPrompt = Annotated[
    str | None, Option(help="What the encoder expects before each text, such as 'query: '.")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Seeds all that is drawn at random.")]
LinkColumns = Annotated[
    list[str] | None,
    Option(
        "--link-column",
        help="A column whose shared values link rows, or several as id+cites. Repeat it for more.",
    ),
]
LinkSeparator = Annotated[
    str | None, Option(help="What stands between the values of a link cell that has several.")
]

"""The flags that say how to read a command's file."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pyg_stc.cli.flag_names import with_flags
from pyg_stc.cli.options import Encoding
from pyg_stc.io.sources import Source

_FORMATS = "csv, tsv, jsonl, json, fasttext, lines, xlsx or parquet, if the name does not tell."


def _described(
    source: Source,
    encoding: Encoding = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook that has several.")] = None,
    file_format: Annotated[str | None, Option("--format", help=_FORMATS)] = None,
    delimiter: Annotated[
        str | None,
        Option(help="The character between cells, or tab, if it is not found by itself."),
    ] = None,
    quote: Annotated[str | None, Option(help="The character that encloses cells, or none.")] = None,
    no_header: Annotated[
        bool,
        Option("--no-header", help="The first row is data, and the columns are 1, 2 and so on."),
    ] = False,
    join_surplus: Annotated[
        bool,
        Option("--join-surplus", help="Join the cells by which a row is too long to its text."),
    ] = False,
) -> Source:
    return Source(
        source.path, encoding, sheet, file_format, delimiter, quote, not no_header, join_surplus
    )


def with_reader_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to ``command``. It gets them as part of its ``Source`` argument."""
    _, *flags = inspect.signature(_described).parameters.values()

    @wraps(command)
    def run(**arguments: Any) -> None:
        given = {flag.name: arguments.pop(flag.name) for flag in flags}
        sources = {k: _described(v, **given) for k, v in arguments.items() if isinstance(v, Source)}
        command(**arguments | sources)

    parameters = [*inspect.signature(command).parameters.values(), *flags]
    run.__dict__["__signature__"] = inspect.Signature(parameters)  # what Typer reads
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


@contextmanager
def second_file(path: Path, data: Source) -> Iterator[Source]:
    """A file beside ``data``. Only the encoding is shared, so no other flag can mend it."""
    if path == data.path:
        yield data
        return
    try:
        yield Source(path, data.encoding)
    except ValueError as error:
        if " --" in with_flags(str(error)):
            error.add_note(
                f"Flags other than --encoding describe {data.path}. Save {path} as one table whose "
                "header has the same names."
            )
        raise

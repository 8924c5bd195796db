"""Results go to standard output, and all else to standard error."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pyg_stc.io.writing import printable


def is_leader() -> bool:
    """Of the processes that ``torchrun`` starts, only the first speaks and writes."""
    return os.environ.get("WORLD_SIZE", "1") == "1" or os.environ.get("RANK", "0") == "0"


def note(text: str, always: bool = False) -> None:
    if always or is_leader():
        print(printable(text), file=sys.stderr)


def show(result: str | Iterable[str]) -> None:
    """Write a result: exactly and in UTF-8 to a file or pipe, and harmlessly to a terminal."""
    is_terminal, out = sys.stdout.isatty(), sys.stdout.buffer
    for text in [result] if isinstance(result, str) else result:
        encoding = sys.stdout.encoding if is_terminal else "utf-8"
        data = (printable(text) if is_terminal else text).encode(encoding, "backslashreplace")
        with _writing():
            out.write(data)
    with _writing():
        out.flush()


def show_styled(renderable: Any) -> None:
    """In colour on a terminal. Users' text in it must be ``printable`` already."""
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    with console.capture() as captured:
        console.print(renderable)
    encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
    with _writing():
        sys.stdout.buffer.write(captured.get().encode(encoding, "backslashreplace"))
        sys.stdout.buffer.flush()


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # What is still buffered would fail again at exit, with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise OSError(
            f"Cannot write to standard output: {error.strerror}. The output stops short; send it "
            "to a file on a disk with free space to get all of it."
        ) from error

"""Results go to standard output, and all else to standard error."""

import sys

from pyg_stc.io.writing import printable


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def show(text: str) -> None:
    """Write a result: exactly and in UTF-8 to a file or pipe, and harmlessly to a terminal."""
    if sys.stdout.isatty():
        encoding = sys.stdout.encoding
        data = printable(text).encode(encoding, "backslashreplace")
    else:
        data = text.encode("utf-8", "backslashreplace")
    sys.stdout.flush()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()

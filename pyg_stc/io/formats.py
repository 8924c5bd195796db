"""Telling a text's format, and parsing JSON and the formats with a text a line."""

import json
import re
import warnings
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from pyg_stc.io import limits
from pyg_stc.io.decoding import TextFile
from pyg_stc.io.delimited import TOP_CHARACTERS, best_header
from pyg_stc.io.exports import flattened
from pyg_stc.io.rows import ONE_COLUMN, Rows

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_ARRAY, _TWO_OBJECTS = re.compile(r"\s*\[\s*[{\]]"), re.compile(r"\s*\{.*\}\s*\n\s*\{")
_ONE_A_LINE = 'Write one whole object a line, such as {"text": "...", "label": "..."}.'
_A_LIST = 'Write a list such as [{"text": "...", "label": "..."}].'


def guess_format(file: TextFile, known: set[str], is_pipe: bool) -> str:
    """For a text whose name does not tell. A header must be plain to see, or it is a text."""
    top = file.read(TOP_CHARACTERS).lstrip()
    if re.match(r'\{\s*"', top):
        return "jsonl"
    if re.match(r'\[\s*\{\s*"', top):
        return "json"
    if _FASTTEXT_LABEL.search(top.partition("\n")[0]) or re.search(r'(?m)^"?__label__', top):
        return "fasttext"
    delimiter, header = best_header(top, known)
    enough = 1 if is_pipe or (delimiter == "\t" and header.width > 1) else 2
    return "csv" if header.known_names >= enough else "lines"


def parse_json(file: TextFile, is_named_lines: bool) -> Rows:
    """JSON or JSON Lines, whatever the file's name. The first pass over it finds the columns."""
    top = file.read(TOP_CHARACTERS)
    is_lines = not _ARRAY.match(top) and (is_named_lines or _TWO_OBJECTS.match(top))
    objects = partial(_json_lines, file) if is_lines else cache(partial(_json_list, file))
    columns = list({key: None for _, record in objects() for key in record})
    return Rows(file.name, columns, ((n, [*map(own.get, columns)]) for n, own in objects()))


def _json_lines(file: TextFile) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, content in enumerate(file.lines(), 1):
        if content.strip():
            where = f"Line {line} of {file.name}"
            yield line, _flat(_loads(content.rstrip(), where, _ONE_A_LINE), where, _ONE_A_LINE)


def _json_list(file: TextFile) -> list[tuple[int, dict[str, Any]]]:
    """A list of objects or of strings, which may be the only list in an object."""
    text = file.read(limits.JSON.most + 1)
    limits.JSON.check(len(text), file.name)
    items = _loads(text, file.name, _A_LIST) if text.strip() else []
    if isinstance(items, dict):
        lists = [value for value in items.values() if isinstance(value, list)]
        items = lists[0] if len(lists) == 1 and all(isinstance(i, dict) for i in lists[0]) else None
    if not isinstance(items, list):
        raise ValueError(f"{file.name} holds no list of rows. {_A_LIST}")
    objects = enumerate(({"text": item} if isinstance(item, str) else item for item in items), 1)
    return [(n, _flat(item, f"Row {n} of {file.name}", _A_LIST)) for n, item in objects]


def _loads(text: str, where: str, remedy: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("line 1 column", "column")
        raise ValueError(f"{where} is not valid JSON: {cause}. {remedy}") from error


def _flat(record: Any, where: str, remedy: str) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise ValueError(f"{where} is not a JSON object: it holds {record!r:.40}. {remedy}")
    try:
        return flattened(record)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"{where} has answers of an unknown form. Export it as CSV.") from error


def parse_lines(file: TextFile) -> Rows:
    records = ((line, [text]) for line, text in _filled_lines(file))
    return Rows(file.name, ["text"], records, ONE_COLUMN)


def parse_fasttext(file: TextFile) -> Rows:
    """A line with several labels has a list of them as its cell."""

    def records() -> Iterator[tuple[int, list[Any]]]:
        for number, text in (lines := _filled_lines(file)):
            if text.startswith(('"__label__', '" ')):  # doccano writes its lines as CSV
                while text.count('"') % 2 and (more := next(lines, None)):
                    limits.TEXT.check(len(text), f"Line {number} of {file.name}")
                    text += f"\n{more[1]}"
                text = text[1:].removesuffix('"').replace('""', '"')
            text = text.partition(" __comment__")[0]
            labels = _FASTTEXT_LABEL.findall(text)
            text = _FASTTEXT_LABEL.sub("", text).strip()
            yield number, [text, labels if labels[1:] else "".join(labels)]

    return Rows(file.name, ["text", "label"], records())


def _filled_lines(file: TextFile) -> Iterator[tuple[int, str]]:
    last = count = 0
    for number, line in enumerate(file.lines(), 1):
        if "\0" in line:
            raise ValueError(
                f"Line {number} of {file.name} has a NUL byte, so it is not plain text. Give a "
                "text file, or a table whose name ends in .xlsx or .parquet."
            )
        if line.strip():
            last, count = number, count + 1
            yield number, line.removesuffix("\n")
    if last > count:
        warnings.warn(f"Skipped {last - count:,} blank lines in {file.name}.", stacklevel=2)

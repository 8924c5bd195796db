"""Telling a text's format, and parsing JSON and the formats with a text a line."""

import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

from pyg_stc.io import limits
from pyg_stc.io.decoding import TextFile
from pyg_stc.io.delimited import TOP_CHARACTERS, best_header
from pyg_stc.io.exports import flattened
from pyg_stc.io.rows import ONE_COLUMN, Rows

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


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


def parse_json_lines(file: TextFile) -> Rows:
    """Read one JSON object a line, twice: first for the columns. A missing key is ``None``."""
    if re.match(r"\s*\[\s*[{\]]", file.read(TOP_CHARACTERS)):  # one JSON array, under this name
        return parse_json(file)
    columns = list({key: None for _, record in _json_lines(file) for key in record})
    records = ((line, [record.get(key) for key in columns]) for line, record in _json_lines(file))
    return Rows(file.name, columns, records)


def _json_lines(file: TextFile) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, content in enumerate(file.lines(), 1):
        if not content.strip():
            continue
        try:
            record = json.loads(content)
        except (ValueError, RecursionError) as error:
            record = getattr(error, "msg", "it is too deep or too long")
        else:
            record = record if isinstance(record, dict) else f"it holds {content.strip()!r:.40}"
        if isinstance(record, str):
            raise ValueError(
                f"Line {line} of {file.name} is not a JSON object: {record}. Write one whole "
                'object a line, such as {"text": "...", "label": "..."}.'
            )
        yield line, _flat(record, f"Line {line} of {file.name}")


def parse_json(file: TextFile) -> Rows:
    """Read a list of objects or of strings, which may be the only list in an object.

    Rows are numbered from 1 in place of lines. JSON Lines under this name is read as that.
    """
    if re.match(r"\s*\{.*\}\s*\n\s*\{", file.read(TOP_CHARACTERS)):
        return parse_json_lines(file)
    text = file.read(limits.JSON_CHARACTERS + 1)
    if len(text) > limits.JSON_CHARACTERS:
        remedy = "Save it as JSON Lines, which is read a row at a time"
        raise limits.too_long(file.name, limits.JSON_CHARACTERS, "characters for JSON", remedy)
    example = 'Write a list such as [{"text": "...", "label": "..."}].'
    try:
        items = json.loads(text) if text.strip() else []
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file.name} is not valid JSON: {error}. {example}") from error
    if isinstance(items, dict):
        lists = [value for value in items.values() if isinstance(value, list)]
        items = lists[0] if len(lists) == 1 and all(isinstance(i, dict) for i in lists[0]) else None
    if not isinstance(items, list):
        raise ValueError(f"{file.name} holds no list of rows. {example}")
    objects = [{"text": item} if isinstance(item, str) else item for item in items]
    for number, item in enumerate(objects, 1):
        if not isinstance(item, dict):
            raise ValueError(f"Row {number} of {file.name} is {item!r:.40}. {example}")
        objects[number - 1] = _flat(item, f"Row {number} of {file.name}")
    columns = list({key: None for item in objects for key in item})
    cells = ([item.get(key) for key in columns] for item in objects)
    return Rows(file.name, columns, enumerate(cells, 1))


def _flat(record: dict[str, Any], where: str) -> dict[str, Any]:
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
                while (
                    text.count('"') % 2
                    and len(text) < limits.TEXT_CHARACTERS
                    and (more := next(lines, None))
                ):
                    text += f"\n{more[1]}"
                text = text[1:].removesuffix('"').replace('""', '"')
            text = text.partition(" __comment__")[0]
            labels = _FASTTEXT_LABEL.findall(text)
            yield (
                number,
                [_FASTTEXT_LABEL.sub("", text).strip(), labels if labels[1:] else "".join(labels)],
            )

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

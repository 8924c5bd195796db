"""Parsing the text formats, a row at a time."""

import csv
import io
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pyg_stc.io import limits
from pyg_stc.io.decoding import TextFile
from pyg_stc.io.rows import HEADER_SEARCH_ROWS, Header, Record, Rows, find_header, under_header

_DELIMITERS = ",;\t|"
_TOP_CHARACTERS = 100_000
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def guess_format(file: TextFile, known: set[str], is_pipe: bool) -> str:
    """For a text whose name does not tell. A header must be plain to see, or it is a text."""
    top = file.read(_TOP_CHARACTERS).lstrip()
    if re.match(r'\{\s*"', top):
        return "jsonl"
    if re.match(r'\[\s*\{\s*"', top):
        return "json"
    if _FASTTEXT_LABEL.search(top.partition("\n")[0]):
        return "fasttext"
    delimiter, header = _best_header(top, known)
    enough = 1 if is_pipe or (delimiter == "\t" and header.width > 1) else 2
    return "csv" if header.known_names >= enough else "lines"


def _reader(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), limits.TEXT_CHARACTERS))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _best_header(top: str, known: set[str]) -> tuple[str, Header]:
    headers = {
        delimiter: find_header(
            islice(_reader(io.StringIO(top), delimiter, strict=False), HEADER_SEARCH_ROWS), known
        )
        for delimiter in _DELIMITERS
    }
    return max(headers.items(), key=lambda item: (*item[1][:2], -item[1].position))


def parse_csv(file: TextFile, known: set[str]) -> Rows:
    """Read delimited text. ``known`` are column names by which to know the header."""
    delimiter, header = _best_header(file.read(_TOP_CHARACTERS), known)
    records = islice(_csv_records(file, delimiter), header.position, None)
    remedy = f"Put double quotes around any text that holds {delimiter!r}"
    return under_header(file.name, records, remedy)


def _csv_records(file: TextFile, delimiter: str) -> Iterator[Record]:
    reader, line = _reader(file.lines(), delimiter, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        where = f"The row at line {line} of {file.name}"
        if "field limit" in str(error):
            remedy = "Close its quotes, or cut the text into parts"
            unit = "characters for one text"
            raise limits.too_long(where, limits.TEXT_CHARACTERS, unit, remedy) from error
        raise ValueError(
            f"{where} has unbalanced quotes ({error}). Put double quotes around the whole text, "
            'and write a quote inside it as "".'
        ) from error


def parse_json_lines(file: TextFile) -> Rows:
    """Read one JSON object a line, twice: first for the columns. A missing key is ``None``."""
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
        yield line, record


def parse_json(file: TextFile) -> Rows:
    """Read a list of objects or of strings, which may be the only list in an object.

    Rows are numbered from 1 in place of lines. JSON Lines under this name is read as that.
    """
    if re.match(r"\s*\{.*\}\s*\n\s*\{", file.read(_TOP_CHARACTERS)):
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
    columns = list({key: None for item in objects for key in item})
    cells = ([item.get(key) for key in columns] for item in objects)
    return Rows(file.name, columns, enumerate(cells, 1))


def parse_lines(file: TextFile) -> Rows:
    return Rows(file.name, ["text"], ((line, [text]) for line, text in _filled_lines(file)))


def parse_fasttext(file: TextFile) -> Rows:
    """A line with several labels has a list of them as its cell."""

    def cells(text: str) -> list[Any]:
        labels = _FASTTEXT_LABEL.findall(text)
        return [_FASTTEXT_LABEL.sub("", text).strip(), labels if labels[1:] else "".join(labels)]

    return Rows(file.name, ["text", "label"], ((n, cells(text)) for n, text in _filled_lines(file)))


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

"""Reading a list of labels from one cell, as programs write it."""

import re
from typing import Any

from pyg_stc._utils.list_cells import is_bracketed, quoted_list
from pyg_stc.io.rows import as_string

_NUMBERS = re.compile(r"[-+\d.,\s]*")


def parse_lists(cells: list[Any]) -> list[Any]:
    """The cells of a label column, in which what spells a list or an object has become one.

    Without quotes, ``[1 2]`` and ``[a, b]`` are lists only where no cell is anything else.
    """
    texts = {cell: cell.strip() for cell in cells if isinstance(cell, str) and cell.strip()}
    found = {cell: quoted_list(text) for cell, text in texts.items()}
    plain = {cell: text for cell, text in texts.items() if found[cell] is None}
    if all(is_bracketed(text) for text in plain.values()):
        insides = {cell: text[1:-1] for cell, text in plain.items()}
        if all(map(_NUMBERS.fullmatch, insides.values())) and _hold_lists(plain):
            found |= {cell: text.replace(",", " ").split() for cell, text in insides.items()}
        elif any("," in text for text in insides.values()):
            found |= {cell: [*map(str.strip, text.split(","))] for cell, text in insides.items()}
    parsed = {cell: value for cell, value in found.items() if value is not None}
    return [parsed.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]


def _hold_lists(texts: dict[str, str]) -> bool:
    return all(text[0] != "(" or "," in text for text in texts.values())  # "(1)" is no tuple


def listed_labels(cell: list[Any] | dict[str, Any]) -> list[str] | None:
    """The labels in a list, in Label Studio's choices or in spaCy's cats; else ``None``."""
    if isinstance(cell, dict):
        if isinstance(cell.get("choices"), list):
            return listed_labels(cell["choices"])
        are_marks = all(value in (0, 1) for value in cell.values())
        return [str(name) for name, value in cell.items() if value] if are_marks else None
    if any(isinstance(item, (list, tuple, dict)) for item in cell):
        return None
    return [text for text in map(as_string, cell) if text.strip()]

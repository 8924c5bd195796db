"""Reading the list that a program has written into one cell."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_STRING = r"""u?(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_ITEM = rf"""{_STRING}|[^\s,'"()\[\]{{}}]++"""
_ITEMS = re.compile(rf"[\s,]*+(?:(?:{_ITEM})[\s,]*+)*+")
_NUMPY = re.compile(rf"(?:np\.\w+|array)\(({_STRING}|[^()]*?)(?:,\s*dtype=[^()]*)?\)")
_NOTHING = ("None", "null", "nan", "NaN", "<NA>")
_LONGEST = 100_000  # characters; a longer cell is no list


def is_bracketed(text: str) -> bool:
    return text[0] + text[-1] in ("[]", "()", "{}")


def quoted_list(text: str) -> list[Any] | dict[str, Any] | None:
    """What Python, NumPy or JSON wrote, if it is empty or has a quoted string."""
    if text in ("[]", "()", "{}", "set()"):
        return []
    if len(text) > _LONGEST:
        return None
    is_numpy, text = "np." in text, _NUMPY.sub(r"\1", text)
    if not text or not is_bracketed(text) or not (is_numpy or re.search("['\"]", text)):
        return None
    value = None
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # Python itself would join NumPy's ['a' 'b'] into one string.
        if _ITEMS.fullmatch(text[1:-1]) and not re.match(rf"{{\s*{_STRING}\s*:", text):
            items = re.findall(_ITEM, text[1:-1])
            value = [_literal(i) if i[-1] in "'\"" else i for i in items if i not in _NOTHING]
        else:
            value = _literal(text)
    value = list(value) if isinstance(value, (tuple, set)) else value
    return value if isinstance(value, (list, dict)) else None


def _literal(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return ast.literal_eval(text)

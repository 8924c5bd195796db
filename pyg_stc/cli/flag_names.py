"""The library's messages name its arguments. On the command line, they name the flags."""

import re
import shlex

_SWITCHES = {"header=False": "--no-header", "join_surplus=True": "--join-surplus"}
_SWITCHES |= {"linear=False": "--no-linear", "resume=True": "--resume"}
_NAMES = (
    "text_column|label_column|label_separator|link_separator|encoding|sheet|format|delimiter|quote|"
    "model|encoder|vectors|pool|unlabeled|language|device"
)
# Users' own text stands in quotes, and stays as it is.
_PARTS = re.compile(
    rf"""(?<![\w=])(?:'[^']*'|"[^"]*")|\b(?:({"|".join(_SWITCHES)})|({_NAMES})=(?:('[^']*'|"[^"]*")|(?![^\s.,])))"""
)


def with_flags(message: str) -> str:
    def flag(found: re.Match[str]) -> str:
        switch, name, value = found.groups()
        if name:
            return f"--{name.replace('_', '-')}" + (f" {shlex.quote(value[1:-1])}" if value else "")
        return _SWITCHES[switch] if switch else found[0]

    return _PARTS.sub(flag, message)

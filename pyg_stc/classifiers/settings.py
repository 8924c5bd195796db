"""A classifier's settings as JSON."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

_NOT_SAVED = ("device", "verbose", "tokenizer", "hyperedges")
_SOURCES = ("vectors", "pool", "encoder")  # kept by name, and an object not at all


def to_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: None
        if name in _SOURCES and not isinstance(value, (str, os.PathLike))
        else _plain(value)
        for name, value in settings.items()
        if name not in _NOT_SAVED
    }


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, (np.generic, np.ndarray)):
        return value.tolist()
    if isinstance(value, Mapping):  # JSON would turn its keys into strings
        return {"items": [[_plain(key), _plain(item)] for key, item in value.items()]}
    if isinstance(value, Collection) and not isinstance(value, str):
        items = sorted(value) if isinstance(value, (set, frozenset)) else value
        return [_plain(item) for item in items]
    return value if isinstance(value, (str, int, float)) else None


def from_json(saved: dict[str, Any]) -> dict[str, Any]:
    def restore(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: restore(item) for key, item in value["items"]}
        return tuple(value) if isinstance(value, list) else value

    return {name: restore(value) for name, value in saved.items()}

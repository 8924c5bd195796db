"""What became of one call of ``propagate``, and the source line that decided it."""

import inspect
import linecache
from pathlib import Path
from typing import Any, NamedTuple

import torch

_LIBRARIES = tuple(str(Path(file).parent / "_")[:-1] for file in (torch.__file__, __file__))


class Outcome(NamedTuple):
    reason: str  # empty if it ran fused
    kernels: tuple[str, ...] = ()


def describe_call(func: Any, remark: str = "") -> str:
    """A function's name, and the innermost line outside torch and this package that led to it."""
    name = getattr(func, "__name__", str(func))
    name = func.__self__.__name__ if name in ("__get__", "__set__") else name
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    if frame is None:
        return f"{name}{remark}"
    file, line = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, line, frame.f_globals).strip()
    return f"{name}{remark} at {Path(file).name}:{line}" + (f": {source}" if source else "")

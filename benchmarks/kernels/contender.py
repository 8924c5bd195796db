"""Loading a user's kernel from ``FILE.py:FUNCTION``."""

import inspect
import runpy
from pathlib import Path

from benchmarks.kernels.cases import Kernel

# A kernel's second parameter tells which public signature it has.
_CASES = {"index": ["scatter_softmax"], "source_score": ["attend"], "weight": ["spmm"]}


def load(spec: str) -> Kernel:
    path, _, name = spec.rpartition(":")
    if not Path(path).is_file():
        raise ValueError(
            f"--contender {spec!r} names no file and function. Write it as FILE.py:FUNCTION."
        )
    try:
        function: Kernel | None = runpy.run_path(path).get(name)
    except Exception as error:
        raise ValueError(f"{path} does not run: {error!r}. Correct it and try again.") from error
    if not callable(function):
        raise ValueError(f"{path} has no function {name!r}. Name one that it defines.")
    return function


def cases_for(function: Kernel, spec: str) -> list[str]:
    second = list(inspect.signature(function).parameters)[1:2]
    if not second or second[0] not in _CASES:
        raise ValueError(
            f"The parameters of {spec} are not named as those of scatter_softmax, attend or spmm, "
            "so its case is unknown. Pass --case."
        )
    return _CASES[second[0]]

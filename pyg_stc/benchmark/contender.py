"""Loading a user's kernel from ``FILE.py:FUNCTION``."""

import inspect
import runpy
from pathlib import Path

from pyg_stc.benchmark.cases import Kernel

# A kernel's second parameter tells which public signature it has.
_CASES = {
    "index": ["scatter_softmax"],
    "source_score": ["attend", "conv", "step"],
    "weight": ["spmm"],
}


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


def cases_for(function: Kernel, spec: str, asked: list[str] | None) -> list[str]:
    """Those of the cases ``asked`` for that the function can serve, or else its own one."""
    second = [*list(inspect.signature(function).parameters)[1:2], ""][0]
    possible = _CASES.get(second) or [case for cases in _CASES.values() for case in cases]
    if asked is None and second not in _CASES:
        raise ValueError(
            f"The parameters of {spec} are not named as those of scatter_softmax, attend or spmm, "
            "so its case is unknown. Pass --case."
        )
    served = possible[:1] if asked is None else [case for case in asked if case in possible]
    if not served:
        raise ValueError(
            f"{spec} fits none of the cases {asked}. Add --case {' or '.join(possible)}."
        )
    return served

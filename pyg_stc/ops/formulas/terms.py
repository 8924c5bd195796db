"""Straight-line arithmetic in the few instructions that both emitters know.

The instructions are ``add``, ``sub``, ``mul``, ``div``, ``abs``, ``sqrt``, ``exp``, ``log``,
``erf``, the comparisons ``gt``, ``ge`` and ``eq``, and ``where``, which alone takes a comparison.
"""

from dataclasses import dataclass
from typing import Any

# A name and the positions of earlier instructions, or ("input", position), or ("constant", text).
Instruction = tuple[Any, ...]


class Code:
    """Instructions in order. One that is written twice is kept once."""

    def __init__(self) -> None:
        self._positions: dict[Instruction, int] = {}

    def write(self, *instruction: Any) -> "Term":
        return Term(self, self._positions.setdefault(instruction, len(self._positions)))

    def needed_for(self, results: list["Term"]) -> dict[int, Instruction]:
        """The instructions that lead to ``results``, by position."""
        needed, kept = {term.position for term in results}, {}
        for instruction, position in reversed(self._positions.items()):
            if position in needed:
                kept[position] = instruction
                if instruction[0] not in ("input", "constant"):
                    needed.update(instruction[1:])
        return dict(reversed(kept.items()))


def _binary(name: str, is_reflected: bool = False) -> Any:
    return lambda a, b: call(name, b, a) if is_reflected else call(name, a, b)


@dataclass(frozen=True, eq=False)
class Term:
    """An instruction's result. Arithmetic on it writes further instructions."""

    code: Code
    position: int

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __gt__, __lt__ = _binary("gt"), _binary("gt", True)
    __ge__, __le__ = _binary("ge"), _binary("ge", True)

    def __neg__(self) -> "Term":
        return call("mul", self, -1)


def call(name: str, *arguments: Term | float) -> Term:
    code = next(x.code for x in arguments if isinstance(x, Term))
    terms = [x if isinstance(x, Term) else code.write("constant", str(float(x))) for x in arguments]
    return code.write(name, *(term.position for term in terms))


def where(condition: Term, then: Term | float, otherwise: Term | float) -> Term:
    return call("where", condition, then, otherwise)


def equal(a: Term, b: Term | float) -> Term:
    return call("eq", a, b)

"""The hash of ``pyg_stc.ops.dropout`` for a vector of heads."""

from typing import Any

from llvmlite import ir

from pyg_stc.ops.cpu.lanes import spread
from pyg_stc.ops.dropout import MULTIPLIERS


def is_kept(builder: Any, width: int, first: Any, seed: Any, threshold: Any) -> Any:
    """A truth value for each of so many weights, from the flat offset ``first`` on."""
    words = ir.VectorType(ir.IntType(32), width)

    def every(number: int) -> Any:
        return words([number] * width)

    def low_word(number: Any) -> Any:
        return spread(builder, builder.trunc(number, words.element), words(None))

    def mixed(word: Any, shift: int, multiplier: int) -> Any:
        folded = builder.xor(word, builder.lshr(word, every(shift)))
        return builder.mul(folded, every(multiplier))

    word = builder.add(low_word(first), words(list(range(width))))
    word = builder.add(builder.mul(word, every(MULTIPLIERS[0])), low_word(seed))
    high = low_word(builder.lshr(seed, seed.type(32)))
    word = mixed(builder.add(mixed(word, 16, MULTIPLIERS[1]), high), 15, MULTIPLIERS[2])
    return builder.icmp_unsigned(">=", builder.lshr(word, every(8)), low_word(threshold))

"""The hash of ``pyg_stc.ops.dropout`` for a vector of heads."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pyg_stc.ops.cpu.lanes import spread
from pyg_stc.ops.dropout import MULTIPLIERS


@intrinsic
def is_kept(_: Any, like: Any, place: Any, seed: Any, threshold: Any) -> Any:
    """1 or 0 in each lane, for the weights from the flat offset ``place`` on."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        words = ir.VectorType(ir.IntType(32), like.width)

        def every(number: int) -> Any:
            return words([number] * like.width)

        def low_word(number: Any) -> Any:
            return spread(builder, builder.trunc(number, words.element), words(None))

        def mixed(word: Any, shift: int, multiplier: int) -> Any:
            folded = builder.xor(word, builder.lshr(word, every(shift)))
            return builder.mul(folded, every(multiplier))

        zero, first, number, least = args
        word = builder.add(low_word(first), words(list(range(like.width))))
        word = builder.add(builder.mul(word, every(MULTIPLIERS[0])), low_word(number))
        high = low_word(builder.lshr(number, number.type(32)))
        word = mixed(builder.add(mixed(word, 16, MULTIPLIERS[1]), high), 15, MULTIPLIERS[2])
        keeps = builder.icmp_unsigned(">=", builder.lshr(word, every(8)), low_word(least))
        return builder.select(keeps, zero.type([1.0] * like.width), zero.type(None))

    return like(like, types.int64, types.int64, types.int64), generate

"""torch's Mersenne Twister, in loops that the compiler vectorises, and dropout by its masks."""

import math
from itertools import compress, starmap, tee

import numba
import numpy as np
import torch
from torch import Tensor

from pyg_stc.ops.cpu.memory import empty
from pyg_stc.ops.threads import Array, cached, inlined, kernel

_WORDS, _AHEAD = 624, 397  # the twister's state, and how far ahead its recurrence reads
_RUN = 208  # fewer than _WORDS - _AHEAD, so that a run reads nothing that it writes
_HIGH_BITS = (1 << 21) - 1  # a double has 53 bits: these of one word, and all of the next


@inlined
def _tempered(word: int) -> int:
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)


# It holds the GIL, so that another thread can only finish a draw meanwhile, and starts none.
@cached
@numba.njit(error_model="numpy", _nrt=False)
def _draw(words: Array, place: int, limit: int, mask: Array) -> int:
    """``words`` has the state, and room for the next. Returns the place of the first unused one."""
    done, high = 0, np.uint32(limit >> 32)
    while done < len(mask):
        for start in range(0, _WORDS, _RUN):
            old, new = words[start:], words[start + _WORDS :]
            for i in range(_RUN):
                pair = (old[i] & 0x80000000) | (old[i + 1] & 0x7FFFFFFF)
                new[i] = old[i + _AHEAD] ^ (pair >> 1) ^ (-(pair & 1) & 0x9908B0DF)
        count = min((_WORDS + 1 - place) // 2, len(mask) - done)
        drawn, kept, ties = words[place:], mask[done:], False
        for i in range(count):
            first = np.uint32(_tempered(drawn[2 * i]) & _HIGH_BITS)
            kept[i] = first < high
            ties |= first == high
        for i in range(count if ties else 0):  # the second word matters once in two million
            bits = (_tempered(drawn[2 * i]) & _HIGH_BITS) << 32 | _tempered(drawn[2 * i + 1])
            kept[i] = bits < limit
        done, place = done + count, place + 2 * count
        if place > _WORDS or done < len(mask):
            place -= _WORDS
            for i in range(_WORDS):
                words[i] = words[i + _WORDS]
    return place


def draw_mask(shape: tuple[int, ...], keep: float, generator: torch.Generator) -> Tensor | None:
    """The bytes that ``bernoulli_(keep)`` would draw, leaving ``generator`` as it would.

    Gives ``None``, and draws nothing, if another thread has used the generator meanwhile.
    """
    mask, state = torch.empty(shape, dtype=torch.uint8, device="cpu"), generator.get_state()
    raw = state.numpy()
    before = raw.tobytes()
    # After the seed come the count of words left plus one, the next word's place, and the words.
    left, fields = raw[8:12].view(np.int32), raw[16 : 24 + 8 * _WORDS].view(np.int64)
    words = np.empty(2 * _WORDS, np.uint32)
    words[:_WORDS] = fields[1:]
    limit = math.ceil(keep * 2**53)
    place = _draw(words, _WORDS + 1 - int(left[0]), limit, mask.numpy().ravel())
    left[0], fields[0], fields[1:] = _WORDS + 1 - place, place, words[:_WORDS]
    return mask if _set_if_unchanged(generator, before, state) else None


def _set_if_unchanged(generator: torch.Generator, before: bytes, state: Tensor) -> bool:
    """Other threads may run after any call from Python, so iterators make these calls in C.

    They may also run when a tensor is freed, which ``tee`` puts off until the end.
    """
    tensors, _tensors = tee(starmap(generator.get_state, [()]))
    arrays, _arrays = tee(map(Tensor.numpy, tensors))
    is_unchanged = map(before.__eq__, map(bytes, arrays))
    return bool(list(map(generator.set_state, compress([state], is_unchanged))))


@kernel
def _multiply(values: Array, mask: Array, scale: float, out: Array) -> None:
    for i in range(len(out)):
        out[i] = values[i] * (mask[i] * scale)  # a dropped value keeps its sign, and NaN


def masked(x: Tensor, mask: Tensor, keep: float) -> Tensor:
    """``x * (mask / keep)`` in one pass, for contiguous float32 or float64."""
    out, values = empty(*x.shape, like=x), x.numpy(force=True).ravel()
    scale = np.reciprocal(values.dtype.type(keep))
    _multiply(values, mask.numpy().ravel(), scale, out.numpy().ravel())
    return out

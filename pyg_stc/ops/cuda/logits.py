"""The arithmetic on logits that several kernels share."""

import triton
import triton.language as tl

from pyg_stc.ops import dropout as hashing

_FIRST, _SECOND, _THIRD = (tl.constexpr(number) for number in hashing.MULTIPLIERS)
_LEVELS = tl.constexpr(hashing.LEVELS)


@triton.jit
def leaky_slope(x: tl.tensor, SLOPE: tl.constexpr) -> tl.tensor:
    """LeakyReLU's derivative, which times ``x`` is LeakyReLU itself."""
    return tl.where(x > 0, tl.full((), 1.0, x.dtype), tl.full((), SLOPE, x.dtype))


@triton.jit
def shift_of(peak: tl.tensor) -> tl.tensor:
    """What to subtract before ``exp``, so that a fully masked row gives zeros and not NaN."""
    return tl.where(peak == float("-inf"), 0.0, peak)


@triton.jit
def inverse(total: tl.tensor) -> tl.tensor:
    return 1 / tl.where(total == 0, 1.0, total)


@triton.jit
def raise_peak(peak: tl.tensor, logits: tl.tensor) -> tuple[tl.tensor, ...]:
    """One step of a running softmax: the new peak, the old sums' factor, and the new terms."""
    new_peak = tl.maximum(peak, tl.max(logits, axis=0, keep_dims=True))
    shift = shift_of(new_peak)
    return new_peak, tl.exp(peak - shift), tl.exp(logits - shift)


@triton.jit
def drop(
    weight: tl.tensor, place: tl.tensor, seed: tl.tensor, stored_seed: tl.tensor, dropout: tl.tensor
) -> tl.tensor:
    """``weight`` times ``pyg_stc.ops.dropout.factors``. A negative seed means the stored one."""
    number = tl.where(seed < 0, tl.load(stored_seed), seed)
    word = place.to(tl.uint32) * _FIRST + number.to(tl.uint32)
    word = (word ^ (word >> 16)) * _SECOND + (number >> 32).to(tl.uint32)
    word = (word ^ (word >> 15)) * _THIRD
    rate = tl.full((), dropout, tl.float64)
    is_kept = word >> 8 >= (rate * _LEVELS).to(tl.uint32)
    return tl.where(is_kept, weight * inverse(1 - rate).to(weight.dtype), 0.0)

"""Attention dropout as a hash of seed, entry and head, so that no mask is ever stored.

The kernels compute the same hash as ``factors`` here, so one seed drops the same weights on every
back end.
"""

import torch
from torch import Tensor

from pyg_stc.ops.torch_internals import is_traced
from pyg_stc.ops.waits import is_capturing

MULTIPLIERS = (0x9E3779B1, 0x7FEB352D, 0x846CA68B)  # odd, and known to mix 32-bit words well
LEVELS = 1 << 24  # a weight is dropped if its hash, below this, is under dropout * LEVELS
_WORD = 0xFFFFFFFF


def draw_seed(device: torch.device) -> Tensor:
    """On the host, which saves a launch, unless a replayed graph has to draw again each time."""
    on_device = is_traced() or is_capturing(device)
    # Always above 32 bits, so that Triton compiles for one integer type.
    return torch.randint(1 << 32, 1 << 62, (), device=device if on_device else "cpu")


def kept_scale(dropout: float) -> float:
    return 1 / (1 - dropout) if dropout < 1 else 0.0


def factors(seed: Tensor, weight: Tensor, dropout: float) -> Tensor:
    """0 or ``1 / (1 - dropout)`` for each of the ``[E, H]`` weights."""
    place = torch.arange(weight.numel(), device=weight.device).view(weight.shape)
    word = (place * MULTIPLIERS[0] + seed) & _WORD
    word = ((word ^ (word >> 16)) * MULTIPLIERS[1] + (seed >> 32)) & _WORD
    word = ((word ^ (word >> 15)) * MULTIPLIERS[2]) & _WORD
    return (word >> 8 >= int(dropout * LEVELS)).to(weight.dtype) * kept_scale(dropout)

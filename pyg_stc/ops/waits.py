"""Whether the host may read a tensor's numbers."""

import torch
from torch import Tensor

# Their work is queued, so a read makes the host wait. A meta tensor has no numbers at all.
QUEUED_DEVICES = {"cuda", "meta"}


def can_read(tensor: Tensor) -> bool:
    """Whether reading its numbers costs no wait."""
    return tensor.device.type not in QUEUED_DEVICES


def is_capturing(device: torch.device) -> bool:
    """Whether a CUDA graph is being recorded, during which nothing may wait for the device."""
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()

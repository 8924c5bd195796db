"""The tiny case that a back end must get right before its first use on a device."""

from concurrent.futures import ThreadPoolExecutor

import torch

from pyg_stc.ops import modes, plain
from pyg_stc.ops.kernels import Attention, kernels
from pyg_stc.ops.segments import empty_segments, sort_with_torch


def find_fault(backend: str, device: torch.device) -> str:
    """Why the back end cannot be used, or an empty string."""
    if modes.MISSING is not None:
        return f"torch {torch.__version__} lacks a function that they need ({modes.MISSING})"
    if device.type == "meta":
        return ""
    try:
        # A new thread is free of the caller's autocast, tracing and default device.
        with ThreadPoolExecutor(1) as thread:
            error = thread.submit(_largest_error, backend, device).result()
    except torch.OutOfMemoryError:
        raise
    except Exception as failure:
        return f"{type(failure).__name__}: {' '.join(str(failure).split()):.400}".rstrip(".")
    return "" if error < 1e-4 else f"on a small test they differ from plain torch by {error:.2g}"


def _largest_error(backend: str, device: torch.device) -> float:
    edge_index = torch.tensor([[0, 3, 1, 2, 2, 0], [2, 0, 0, 2, 0, 0]])
    segments = empty_segments(edge_index[1], 3, 4)
    sort_with_torch(edge_index[1], edge_index[0], segments)
    value = torch.arange(64, dtype=torch.float32).sin().view(4, 2, 8)
    score = value[:, :, 0].contiguous()
    weight = plain.softmax(score, None, None, edge_index, 3, 0.2)
    out, *_ = kernels(backend).attend(
        value.to(device),
        score.to(device),
        None,
        None,
        None,
        segments.to(device),
        Attention(backend, slope=0.2),
    )
    return float((out.cpu() - plain.spmm(value, weight, edge_index, 3)).abs().max())

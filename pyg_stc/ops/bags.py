"""The ``"torch"`` back end's weighted sum, which needs no entries-by-channels tensor either."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stc.ops.kernels import Tensors
from pyg_stc.ops.segments import Segments

_BLOCK = 1 << 22  # gathered numbers held at a time
_RUN = 4096  # entries summed one by one; over more, rounding would add up


def spmm(value: Tensor, weight: Tensor, segments: Segments, row_value: Tensor | None) -> Tensors:
    heads, channels = value.shape[1:-1].numel(), value.size(-1)
    values = value.reshape(len(value), heads, channels).to(weight.dtype)
    weights = weight.reshape(len(weight), heads).index_select(0, segments.entry)
    try:
        out = _sum_bags(values, weights, segments)
    except NotImplementedError:  # as on MPS in torch 2.8
        out = values.new_zeros(segments.num_rows, heads, channels)
        for slots in _blocks(segments, heads * channels):
            messages = values.index_select(0, segments.neighbor[slots]) * weights[slots, :, None]
            out.index_add_(0, segments.row[slots], messages)
    out = value.new_empty(len(out), *value.shape[1:]).copy_(out.view(len(out), *value.shape[1:]))
    if row_value is None:
        return out, None
    dots = torch.empty_like(weight)
    for slots in _blocks(segments, value.shape[1:].numel()):
        neighbor, row, entry = segments.table[:, slots]
        gathered = value.index_select(0, neighbor).to(weight.dtype)
        dots[entry] = (gathered * row_value.index_select(0, row)).sum(-1)
    return out, dots


def _sum_bags(values: Tensor, weights: Tensor, segments: Segments) -> Tensor:
    """One bag per head and row. A hub is cut into several, whose sums are then added."""
    starts = segments.ptr[:-1]
    if not segments.may_have_hubs or len(weights) <= _RUN:
        return _sum_runs(values, weights, segments.neighbor, starts)
    cuts = torch.arange(0, len(weights), _RUN, device=starts.device)
    owners = torch.cat([torch.arange(len(starts), device=starts.device), segments.row[cuts]])
    starts, order = torch.cat([starts, cuts]).sort(stable=True)
    sums = _sum_runs(values, weights, segments.neighbor, starts)
    return sums.new_zeros(segments.num_rows, *sums.shape[1:]).index_add_(0, owners[order], sums)


def _sum_runs(values: Tensor, weights: Tensor, neighbor: Tensor, starts: Tensor) -> Tensor:
    rows, heads, channels = values.shape
    head = torch.arange(heads, device=values.device).unsqueeze(1)
    out = F.embedding_bag(
        (neighbor.long() * heads + head).flatten(),
        values.view(rows * heads, channels),
        (starts + head * len(weights)).flatten(),
        mode="sum",
        per_sample_weights=weights.t().flatten(),
    )
    return out.view(heads, len(starts), channels).transpose(0, 1)


def _blocks(segments: Segments, width: int) -> list[slice]:
    step = max(_BLOCK // max(width, 1), 1)
    return [slice(start, start + step) for start in range(0, segments.num_entries, step)]

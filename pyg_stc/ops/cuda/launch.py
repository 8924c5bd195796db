"""Tensors in, Triton kernels run: the CUDA side of ``fused.Kernels``."""

from collections.abc import Callable
from typing import Any

import torch
import triton
from torch import Tensor

from pyg_stc.ops.cuda import softmax as scalars
from pyg_stc.ops.cuda import spmm as vectors
from pyg_stc.ops.cuda import tiles
from pyg_stc.ops.segments import Segments


def launch(kernel: Any, grid: tuple[int, ...], first: Tensor, *args: Any, **constants: Any) -> None:
    if 0 in grid:
        return
    if not first.is_cuda and not triton.knobs.runtime.interpret:
        raise ValueError(
            f"backend='triton' runs on CUDA, but the tensors are on {first.device}. Use "
            "backend=None, or set TRITON_INTERPRET=1 before starting Python to interpret it."
        )
    with torch.cuda.device_of(first):
        kernel[grid](first, *args, **constants, maxnreg=tiles.MAX_REGISTERS)


def _reduce_rows(
    kernel: Any,
    choose_tile: Callable[[float], tiles.Tile],
    segments: Segments,
    out: Tensor,
    *args: Tensor | None,
    blocks: int = 1,
    **constants: Any,
) -> None:
    """Launch ``kernel`` over the chunks of hubs, if there can be any, and then over the rows."""
    num_entries, heads = segments.table.size(1), out.size(1)

    def over(result: Tensor, partial: Tensor | None, mean_length: float) -> None:
        tile = choose_tile(mean_length)
        launch(
            kernel, (triton.cdiv(len(result), tile.rows), heads, blocks), *segments, num_entries,
            len(result), partial, result, *args, **constants, HEADS=heads,
            PARTIAL=result is not out, ROWS=tile.rows, ENTRIES=tile.entries, CHUNK=tiles.CHUNK,
            num_warps=tile.warps,
        )  # fmt: skip

    partial = None
    if num_entries > tiles.CHUNK:
        shape = (triton.cdiv(num_entries, tiles.CHUNK), *out.shape[1:])
        partial = out.new_empty(shape, dtype=torch.promote_types(out.dtype, torch.float32))
        over(partial, None, tiles.CHUNK)
    over(out, partial, num_entries / max(len(out), 1))


def _map_entries(kernel: Any, segments: Segments, slope: float, *args: Tensor | None) -> None:
    assert args[0] is not None
    num_entries, heads = segments.table.size(1), args[0].size(1)
    launch(
        kernel, (triton.cdiv(num_entries, tiles.ENTRY_BLOCK), heads), segments.table, num_entries,
        *args, SLOPE=slope, HEADS=heads, BLOCK=tiles.ENTRY_BLOCK,
    )  # fmt: skip


def softmax(
    source: Tensor | None,
    target: Tensor | None,
    edge: Tensor | None,
    slope: float,
    by_target: Segments,
    weight: Tensor,
) -> None:
    statistics = weight.new_empty(by_target.num_rows, weight.size(1), 2)
    scores = (source, target, edge)
    _reduce_rows(
        scalars.softmax_statistics, tiles.scalar_tile, by_target, statistics, *scores, SLOPE=slope
    )
    _map_entries(scalars.softmax_weights, by_target, slope, statistics, *scores, weight)


def softmax_backward(
    grad: Tensor,
    weight: Tensor,
    source: Tensor | None,
    target: Tensor | None,
    slope: float,
    by_target: Segments,
    grad_logit: Tensor,
    grad_pair: Tensor | None,
) -> None:
    expected = segment_sum(grad, by_target, weight)
    tensors = (expected, grad, weight, source, target, grad_logit, grad_pair)
    _map_entries(scalars.softmax_gradients, by_target, slope, *tensors)


def segment_sum(values: Tensor, segments: Segments, factors: Tensor | None = None) -> Tensor:
    out = values.new_empty(segments.num_rows, values.size(1))
    _reduce_rows(scalars.segment_sum, tiles.scalar_tile, segments, out, values, factors)
    return out


def spmm(value: Tensor, weight: Tensor, segments: Segments) -> Tensor:
    return _spmm(value, weight, None, segments)[0]


def spmm_with_dots(
    value: Tensor, weight: Tensor, row_value: Tensor, segments: Segments
) -> tuple[Tensor, Tensor]:
    out, dots = _spmm(value, weight, row_value, segments)
    assert dots is not None
    return out, dots.squeeze(2) if dots.size(2) == 1 else dots.sum(2)


def _spmm(
    value: Tensor, weight: Tensor, row_value: Tensor | None, segments: Segments
) -> tuple[Tensor, Tensor | None]:
    channels = value.size(2)
    block = tiles.vector_tile(0, channels).channels
    blocks = triton.cdiv(channels, block)
    out = value.new_empty(segments.num_rows, *value.shape[1:])
    dots = None if row_value is None else weight.new_empty(*weight.shape, blocks)
    _reduce_rows(
        vectors.spmm, lambda mean_length: tiles.vector_tile(mean_length, channels), segments, out,
        value, weight, row_value, dots, blocks=blocks, CHANNELS=channels, BLOCK=block,
    )  # fmt: skip
    return out, dots

"""Tensors in, Triton kernels run: the CUDA side of ``Kernels``."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from pyg_stc.ops.cuda import attend as attention
from pyg_stc.ops.cuda import runner, tiles
from pyg_stc.ops.cuda import scores as scoring
from pyg_stc.ops.cuda import softmax as scalars
from pyg_stc.ops.cuda import spmm as product
from pyg_stc.ops.dtypes import wide
from pyg_stc.ops.kernels import Attention, Scoring, Softmax, Tensors, empty_like
from pyg_stc.ops.segments import HUB, Segments

_LAUNCH_COST = 1 << 25  # gathered numbers that take about as long as the host needs for a launch
Sizes = dict[str, Any]


def attend(
    value: Tensor,
    source: Tensor | None,
    target: Tensor | None,
    edge: Tensor | None,
    seed: Tensor | None,
    by_target: Segments,
    settings: Attention,
) -> tuple[Tensor, Tensor, Tensor | None]:
    shape, heads, dtype = (by_target.num_rows, *value.shape[1:]), _heads(value), wide(value.dtype)
    out, statistics = value.new_empty(shape), value.new_empty((2, shape[0], heads), dtype=dtype)
    saved = None
    if settings.score_grads:
        saved = statistics.new_empty((1 + settings.target_grad, *shape))
    inputs = (value, source, target, edge, *_seeds(seed, value), settings.dropout)
    partials = [per_chunk(by_target, statistics, heads, n) for n in (2 * shape[-1], 3)]
    arguments = (*inputs, out, statistics, saved, *partials)
    constants = {"SLOPE": settings.slope, "TANGENT": settings.target_grad}
    reduce_rows(attention.attend, "attend", by_target, value, arguments, constants)
    return out, statistics, saved


def attend_backward(
    grad: Tensor,
    value: Tensor | None,
    source: Tensor | None,
    target: Tensor | None,
    edge: Tensor | None,
    seed: Tensor | None,
    statistics: Tensor,
    saved: Tensor | None,
    by_source: Segments,
    settings: Attention,
) -> Tensors:
    (_, targets, heads), channels = statistics.shape, grad.shape[-1]
    grad_value = grad.new_empty((by_source.num_rows, *grad.shape[1:]))
    grad_source = grad_target = grad_edge = expected = None
    if not settings.score_grads:
        value = saved = None
    else:
        grad_source, grad_edge = empty_like(source, edge)
        if settings.target_grad or by_source.num_entries * heads * channels > _LAUNCH_COST:
            (grad_target,) = empty_like(target if settings.target_grad else None)
            expected, sizes = statistics.new_empty((targets, heads)), _elementwise(grad)
            runner.run(
                attention.attend_backward_targets,
                _programs(targets, heads, sizes),
                *(grad, saved, expected, grad_target, targets, heads),
                **sizes,
            )
    arguments = (
        *(value, source, target, edge, *_seeds(seed, grad), settings.dropout),
        *(grad, targets, statistics, saved, expected, grad_value, grad_source, grad_edge),
        *[per_chunk(by_source, statistics, heads, n) for n in (channels, 1)],
    )
    kernel, constants = attention.attend_backward_sources, {"SLOPE": settings.slope}
    reduce_rows(kernel, "attend backward", by_source, grad, arguments, constants)
    return grad_value, grad_source, grad_target, grad_edge


def spmm(value: Tensor, weight: Tensor, segments: Segments) -> Tensor:
    return _spmm(value, weight, None, None, segments)


def spmm_with_dots(
    value: Tensor, weight: Tensor, row_value: Tensor, segments: Segments
) -> tuple[Tensor, Tensor]:
    dots = weight.new_empty(weight.shape)
    return _spmm(value, weight, row_value, dots, segments), dots


def _spmm(
    value: Tensor, weight: Tensor, row_value: Tensor | None, dots: Tensor | None, segments: Segments
) -> Tensor:
    out = value.new_empty((segments.num_rows, *value.shape[1:]))
    partial = per_chunk(segments, weight, _heads(value), value.shape[-1])
    arguments = (value, weight, row_value, out, dots, partial)
    reduce_rows(product.spmm, "spmm", segments, value, arguments, {})
    return out


def scores(
    source: Tensor,
    target: Tensor,
    edge: Tensor | None,
    att: Tensor | None,
    by_target: Segments,
    settings: Scoring,
) -> Tensor:
    entries, heads, sizes = by_target.num_entries, source.shape[1], _elementwise(source)
    out = source.new_empty((entries, heads), dtype=wide(source.dtype))
    runner.run(
        scoring.scores,
        _programs(entries, heads, sizes),
        *(by_target.table, entries, heads, source, target, edge, att, out),
        FACTOR=settings.scale if att is None else settings.slope,
        **sizes,
    )
    return out


def scores_backward(
    grad: Tensor,
    source: Tensor,
    target: Tensor,
    edge: Tensor | None,
    att: Tensor | None,
    by_target: Segments,
    by_source: Segments,
    settings: Scoring,
) -> Tensors:
    sides, entries, (_, heads, channels) = (by_target, by_source), len(grad), source.shape
    # Both sides of a launch have partial sums, or neither.
    hubs = by_target._replace(may_have_hubs=by_target.may_have_hubs or by_source.may_have_hubs)
    partials = [per_chunk(hubs, grad, heads, channels) for _ in sides]
    mean_length = 2 * entries / max(len(source) + len(target), 1)
    launches = [(False, len(target), len(source), _sizes("scores backward", mean_length, source))]
    if _num_chunks(hubs):
        counts = (_num_chunks(by_target), _num_chunks(by_source))
        launches.insert(0, (True, *counts, _sizes("scores backward", HUB, source)))
    tile_counts = [-(-targets // sizes["ROWS"]) for _, targets, _, sizes in launches]
    att_sums = None if att is None else att.new_empty((sum(tile_counts), heads, channels))
    grads, done = empty_like(source, target, edge), 0
    for (on_chunks, targets, sources, sizes), count in zip(launches, tile_counts, strict=True):
        runner.run(
            scoring.scores_backward,
            _programs(targets, heads, sizes) + _programs(sources, heads, sizes),
            *(*by_target[:2], *by_source[:2], entries, targets, sources, heads),
            *(grad, source, target, edge, att, *grads),
            *(att_sums[done:] if done and att_sums is not None else att_sums, *partials),
            FACTOR=settings.scale if att is None else settings.slope,
            CHUNKS=on_chunks,
            **sizes,
        )
        done += count
    return *grads, None if att_sums is None else att_sums.sum(0)


def softmax(logit: Tensor, by_target: Segments, settings: Softmax) -> Tensor:
    out = logit.new_empty(logit.shape)
    _normalize(scalars.softmax, by_target, (logit, out), {"LOG": settings.log, "EPS": settings.eps})
    return out


def softmax_backward(grad: Tensor, out: Tensor, by_target: Segments, settings: Softmax) -> Tensor:
    grad_logit = out.new_empty(out.shape)
    _normalize(scalars.softmax_backward, by_target, (grad, out, grad_logit), {"LOG": settings.log})
    return grad_logit


def _normalize(
    kernel: Any, segments: Segments, tensors: tuple[Tensor, ...], constants: Sizes
) -> None:
    """Launch a softmax kernel over the rows, and before and after that over any hubs' chunks."""
    rows, entries, chunks = segments.num_rows, segments.num_entries, _num_chunks(segments)
    columns = tensors[0].shape[1:].numel()
    by_chunk = per_chunk(segments, tensors[0], columns, 2)
    by_row = None if by_chunk is None else by_chunk.new_empty((rows, columns, 2))
    for phase in (0, 1, 2) if chunks else (1,):
        items, length = (rows, entries / max(rows, 1)) if phase == 1 else (chunks, HUB)
        sizes = tiles.for_scalars(tiles.choose("softmax", length), columns)
        runner.run(
            kernel,
            _programs(items, columns, sizes),
            *(segments.ptr, segments.table, entries, items, columns, *tensors, by_chunk, by_row),
            PHASE=phase,
            **constants,
            **sizes,
        )


def reduce_rows(
    kernel: Any,
    name: str,
    segments: Segments,
    vectors: Tensor,
    arguments: tuple[Any, ...],
    constants: Sizes,
) -> None:
    """Launch ``kernel`` over the chunks of hubs, if there may be any, and then over the rows."""
    rows, entries, chunks = segments.num_rows, segments.num_entries, _num_chunks(segments)
    heads = _heads(vectors)
    for on_chunks in (True, False) if chunks else (False,):
        items, length = (chunks, HUB) if on_chunks else (rows, entries / max(rows, 1))
        sizes = _sizes(name, length, vectors)
        runner.run(
            kernel,
            _programs(items, heads, sizes),
            *(segments.ptr, segments.table, entries, items, heads, *arguments),
            CHUNKS=on_chunks,
            **(sizes | constants),
        )


def _sizes(name: str, mean_length: float, vectors: Tensor) -> Sizes:
    tile = tiles.choose(name, mean_length)
    return tiles.for_vectors(tile, _heads(vectors), vectors.shape[-1], vectors.itemsize)


def _elementwise(vectors: Tensor) -> Sizes:
    """For a kernel with no loop, which takes as many rows as a loop's step takes entries."""
    sizes = dict(_sizes("scores", HUB, vectors))
    sizes["ROWS"] *= sizes.pop("ENTRIES")
    return sizes


def _programs(items: int, heads: int, sizes: Sizes) -> int:
    count: int = -(-items // sizes["ROWS"]) * -(-heads // sizes["HEADS"])
    return count


def _heads(vectors: Tensor) -> int:
    return vectors.shape[1] if vectors.dim() == 3 else 1


def _num_chunks(segments: Segments) -> int:
    entries = segments.num_entries
    return -(-entries // HUB) if segments.may_have_hubs and entries > HUB else 0


def per_chunk(segments: Segments, like: Tensor, heads: int, numbers: int) -> Tensor | None:
    chunks = _num_chunks(segments)
    return like.new_empty((chunks, heads, numbers)) if chunks else None


def _seeds(seed: Tensor | None, like: Tensor) -> tuple[int | None, Tensor | None]:
    """A number and a pointer, whichever holds the seed.

    A CUDA graph keeps its seed on the device, and so captures the kernel that its warm-up loaded.
    """
    if seed is None:
        return None, None
    return (int(seed.numpy()), _no_seed(like.device)) if seed.is_cpu else (-1 << 40, seed)


@cache
def _no_seed(device: torch.device) -> Tensor:
    return torch.zeros((), dtype=torch.int64, device=device)

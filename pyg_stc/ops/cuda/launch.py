"""Tensors in, Triton kernels run: the functions that the operators call on CUDA."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from pyg_stc.ops.cuda import attend as attention
from pyg_stc.ops.cuda import runner, tiles, triton_emitter
from pyg_stc.ops.cuda import softmax as scalars
from pyg_stc.ops.cuda import spmm as product
from pyg_stc.ops.dtypes import sum_type
from pyg_stc.ops.formulas.programs import MAX, SUM, Program
from pyg_stc.ops.kernels import Attend, Outputs, Softmax, Tensors
from pyg_stc.ops.segments import HUB, Segments

_LAUNCH_COST = 1 << 25  # gathered numbers that take about as long as the host needs for a launch
_LONG_PROGRAM = 48  # instructions; with more, several entries at once would spill registers
Sizes = dict[str, Any]


def attend(tensors: Tensors, by_target: Segments, settings: Attend) -> Tensors:
    value, source, target, edge, seed = tensors
    shape, heads = (by_target.num_rows, *value.shape[1:]), _heads(value)
    dtype = sum_type(value.dtype)
    out, statistics = value.new_empty(shape), value.new_empty((2, shape[0], heads), dtype=dtype)
    saved = None
    if settings.score_grads:
        saved = statistics.new_empty((1 + settings.target_grad, *shape))
    inputs = (value, source, target, edge, *_seeds(seed, value), settings.dropout)
    partials = [_per_chunk(by_target, statistics, heads, n) for n in (2 * shape[-1], 3)]
    arguments = (*inputs, out, statistics, saved, *partials)
    constants = {"SLOPE": settings.slope, "TANGENT": settings.target_grad}
    _reduce_rows(attention.attend, "attend", by_target, value, arguments, constants)
    return out, statistics, saved


def attend_backward(grad: Tensor, kept: Tensors, by_source: Segments, settings: Attend) -> Tensors:
    value, source, target, edge, seed, statistics, saved = kept
    (_, targets, heads), channels = statistics.shape, grad.shape[-1]
    grad_value = grad.new_empty((by_source.num_rows, *grad.shape[1:]))
    grad_source = grad_target = grad_edge = expected = None
    if not settings.score_grads:
        value = saved = None
    else:
        grad_source, grad_edge = (x if x is None else x.new_empty(x.shape) for x in (source, edge))
        if settings.target_grad or by_source.num_entries * heads * channels > _LAUNCH_COST:
            if settings.target_grad and target is not None:
                grad_target = target.new_empty(target.shape)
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
        *[_per_chunk(by_source, statistics, heads, n) for n in (channels, 1)],
    )
    kernel, constants = attention.attend_backward_sources, {"SLOPE": settings.slope}
    _reduce_rows(kernel, "attend backward", by_source, grad, arguments, constants)
    return grad_value, grad_source, grad_target, grad_edge


def spmm(value: Tensor, weight: Tensor, segments: Segments, row_value: Tensor | None) -> Tensors:
    dots = None if row_value is None else weight.new_empty(weight.shape)
    out = value.new_empty((segments.num_rows, *value.shape[1:]))
    partial = _per_chunk(segments, weight, _heads(value), value.shape[-1])
    arguments = (value, weight, row_value, out, dots, partial)
    _reduce_rows(product.spmm, "spmm", segments, value, arguments, {})
    return out, dots


def run_program(
    program: Program, segments: Segments, inputs: Tensors, outputs: Outputs, dtype: torch.dtype
) -> list[Tensor]:
    like = segments.ptr.new_empty((0, program.heads, program.channels), dtype=dtype)
    results = [like.new_empty(shape, dtype=kind) for shape, kind in outputs]
    arguments = program.read(inputs)
    for result, (_, kind) in zip(results, program.outputs, strict=True):
        by_row = kind in (SUM, MAX)
        arguments += [result, _per_chunk(segments, like, *like.shape[1:]) if by_row else None]
    # Without fused multiply-adds, every pass computes a message to the same bits.
    options: Sizes = {"enable_fp_fusion": False}
    if len(program.instructions) > _LONG_PROGRAM:
        options["ENTRIES"] = 1
    kernel = triton_emitter.define(program, dtype)
    _reduce_rows(kernel, "spmm", segments, like, arguments, options)
    return results


def softmax(logit: Tensor, by_target: Segments, settings: Softmax) -> Tensor:
    out = logit.new_empty(logit.shape)
    _normalize(scalars.softmax, by_target, (logit, out), {"LOG": settings.log, "EPS": settings.eps})
    return out


def softmax_backward(grad: Tensor, out: Tensor, by_target: Segments, settings: Softmax) -> Tensor:
    grad_logit = out.new_empty(out.shape)
    _normalize(scalars.softmax_backward, by_target, (grad, out, grad_logit), {"LOG": settings.log})
    return grad_logit


def _normalize(kernel: Any, segments: Segments, tensors: Tensors, constants: Sizes) -> None:
    """Launch a softmax kernel over the rows, and before and after that over any hubs' chunks."""
    rows, entries, chunks = segments.num_rows, segments.num_entries, _num_chunks(segments)
    columns = tensors[0].shape[1:].numel()
    by_chunk = _per_chunk(segments, tensors[0], columns, 2)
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


def _reduce_rows(
    kernel: Any, name: str, segments: Segments, vectors: Tensor, arguments: Any, constants: Sizes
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
    sizes = dict(_sizes("row dots", HUB, vectors))
    sizes["ROWS"] *= sizes.pop("ENTRIES")
    return sizes


def _programs(items: int, heads: int, sizes: Sizes) -> int:
    return int(-(-items // sizes["ROWS"]) * -(-heads // sizes["HEADS"]))


def _heads(vectors: Tensor) -> int:
    return vectors.shape[1] if vectors.dim() == 3 else 1


def _num_chunks(segments: Segments) -> int:
    entries = segments.num_entries
    return -(-entries // HUB) if segments.may_have_hubs and entries > HUB else 0


def _per_chunk(segments: Segments, like: Tensor, heads: int, numbers: int) -> Tensor | None:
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

"""Whether a network on the edges runs in blocks, which saves memory but computes it twice."""

import ctypes
import sys

import psutil
import torch

from pyg_stc.fusion.context import TraceContext
from pyg_stc.fusion.expression import VIEWS, Node, walk
from pyg_stc.ops.torch_internals import saved_tensor_hooks

_LARGE = 1 << 26  # bytes; the C library maps a tensor of half this size afresh each time
_PRODUCTS_A_FAULT = 48  # multiply-adds that take as long as faulting in one number's memory twice
_PROBES = 4


def widths_in(root: Node) -> list[int]:
    """Of each tensor with a row for each edge that the expression makes."""
    return [node.width for node in _steps(root) if node.op not in VIEWS] or [root.width]


def reason_for_blocks(root: Node, context: TraceContext) -> str:
    """An empty string if the messages should be stored."""
    if context.is_forced:
        return "min_edges is set"
    widths, graph = widths_in(root), context.graph
    row_bytes = graph.num_edges * root.dtype.itemsize
    if row_bytes * max(widths) < _LARGE or context.keeps_messages:
        return ""
    # A checkpoint runs the call again, and must then find the same choice.
    is_repeated = saved_tensor_hooks() is not None
    free, total = _memory(graph.device)
    if row_bytes * sum(widths) > (total // 8 if is_repeated else free // 4):
        return "memory is short"
    products = sum(x.width * x.operands[0].shape[-1] for x in _steps(root) if x.op == "linear")
    is_cheap = products < _PRODUCTS_A_FAULT * sum(widths) and graph.device.type == "cpu"
    return "faster than new memory" if is_cheap and not is_repeated and _maps_afresh() else ""


def _steps(root: Node) -> list[Node]:
    nodes = walk(root, lambda node: node.per_edge and node.value is None)
    return [node for node in nodes if node.per_edge and node.value is None]


def _memory(device: torch.device) -> tuple[int, int]:
    """The bytes that are free, and all."""
    if device.type != "cuda":
        memory = psutil.virtual_memory()
        return memory.available, memory.total
    free, total = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device), total


def _maps_afresh() -> bool:
    """Whether the allocator returns a large tensor to the system, and faults the next one in."""
    if sys.platform == "win32":
        return True
    import resource

    libc, faults = ctypes.CDLL(None), 0
    libc.malloc.restype = ctypes.c_void_p
    for _ in range(2):
        faults, block = -resource.getrusage(resource.RUSAGE_SELF).ru_minflt, libc.malloc(_LARGE)
        if block is None:
            return True
        for offset in range(_LARGE // _PROBES // 2, _LARGE, _LARGE // _PROBES):
            ctypes.memset(block + offset, 1, 1)
        libc.free(ctypes.c_void_p(block))
        faults += resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    return faults >= _PROBES

"""The two states of the C library's allocator in which every CPU comparison runs.

By default glibc returns a large block to the system when it is freed, so that each new tensor of
edges by channels is faulted in page by page. That costs PyG more than its arithmetic, and our
kernels little, since they ask for huge pages. With the heap retained, neither side pays.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

RETAINED, DEFAULT = "heap retained", "default allocator"
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # mallopt's parameters
_RETAINING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# Where glibc's own adjustments end up once a process has freed large tensors.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 64 << 20}


def _is_retained_already() -> bool:
    return os.environ.get("MALLOC_MMAP_MAX_") == "0"


def states(device: torch.device) -> list[str]:
    """Those that can be had here, in the order in which to run them."""
    if device.type != "cpu" or platform.libc_ver()[0] != "glibc":
        return [DEFAULT]
    return [RETAINED] if _is_retained_already() else [DEFAULT, RETAINED]


@contextmanager
def in_state(state: str) -> Iterator[None]:
    if state == DEFAULT or _is_retained_already():
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _RETAINING.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)

"""Running a numba kernel on as many threads as torch is set to use."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]


def _can_cache() -> bool:
    """numba refuses ``cache=True`` if neither the package's folder nor the home is writable."""
    try:
        numba.njit(cache=True)(_can_cache)
    except RuntimeError:
        return False
    return True


CAN_CACHE = _can_cache()
# Kernels allocate nothing, so they run without reference counting.
kernel = numba.njit(cache=CAN_CACHE, nogil=True, error_model="numpy", _nrt=False)
inlined = numba.njit(forceinline=True, error_model="numpy", _nrt=False)
threaded = numba.njit(cache=CAN_CACHE, nogil=True, parallel=True)

SCALAR_COST = 64  # multiply-adds that take as long as one entry and head of a softmax
_MIN_WORK_PER_THREAD = 1 << 19  # multiply-adds; below this, waking a thread costs more

# numba's pool is not re-entrant everywhere, and does not survive a fork.
_pool = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _pool.acquire(blocking=False) and None)


@kernel
def first_row(ptr: Array, part: int, parts: int) -> int:
    """Where ``part`` starts when rows are cut into ``parts`` runs of equal entries plus rows."""
    low, high = 0, len(ptr) - 1
    goal = (np.int64(ptr[high]) + high) * part // parts
    while low < high:
        middle = (low + high) // 2
        if ptr[middle] + middle < goal:
            low = middle + 1
        else:
            high = middle
    return low


def run(
    serial: Callable[..., None], parallel: Callable[..., None], work: int, ptr: Array, *args: Any
) -> None:
    """Run a kernel over all rows. One thread owns each row, so threads never change a result."""
    if work < 2 * _MIN_WORK_PER_THREAD:
        serial(0, len(ptr) - 1, ptr, *args)
        return
    with pool(work) as parts:
        if parts < 2:
            serial(0, len(ptr) - 1, ptr, *args)
        else:
            parallel(parts, ptr, args)


@contextmanager
def pool(work: int) -> Iterator[int]:
    """The number of threads worth using. If that is several, numba's pool is ours meanwhile."""
    torch_threads = torch.get_num_threads()
    wanted = min(torch_threads, numba.config.NUMBA_NUM_THREADS)
    parts = min(wanted, work // _MIN_WORK_PER_THREAD)
    if parts < 2 or not _pool.acquire(blocking=False):
        yield 1
        return
    try:
        before = numba.get_num_threads()
        if before != wanted:
            numba.set_num_threads(wanted)
        yield parts
        if before != wanted:
            numba.set_num_threads(before)
    finally:
        _pool.release()
        if torch.get_num_threads() != torch_threads:  # starting numba's pool resets OpenMP
            torch.set_num_threads(torch_threads)

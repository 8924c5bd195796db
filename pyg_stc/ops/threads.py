"""Running a numba kernel on as many threads as torch is set to use."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
import numpy as np
import torch
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numpy.typing import NDArray

Array = NDArray[Any]


class _MendingCache(FunctionCache):  # type: ignore[misc]
    """numba's cache on disk, where a damaged file counts as absent and is then written again."""

    def load_overload(self, *args: Any) -> Any:
        try:
            return super().load_overload(*args)
        except Exception:
            self.flush()
            return None


def cached(compiled: Any) -> Any:
    """Cache a numba function, unless neither the package's folder nor the home is writable."""
    with suppress(RuntimeError):
        compiled._cache = _MendingCache(compiled.__wrapped__)
    return compiled


def kernel(function: Any) -> Any:
    """Kernels allocate nothing, so they run without reference counting."""
    return cached(numba.njit(function, nogil=True, error_model="numpy", _nrt=False))


def threaded(function: Any) -> Any:
    return cached(numba.njit(function, nogil=True, parallel=True))


def c_function(function: Any, signature: Any) -> Any:
    """As ``numba.cfunc``, whose result has an ``address``."""
    compiled = cached(CFunc(function, (signature.args, signature.return_type), {}, {}))
    compiled.compile()
    return compiled


inlined = numba.njit(forceinline=True, error_model="numpy", _nrt=False)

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


def run(serial: Any, parallel: Any, work: int, ptr: Array, *args: Any) -> None:
    """Run a kernel over all rows. One thread owns each row, so threads never change a result."""
    if work < 2 * _MIN_WORK_PER_THREAD:
        serial(0, len(ptr) - 1, ptr, args)
        return
    with pool(work) as parts:
        if parts < 2:
            serial(0, len(ptr) - 1, ptr, args)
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

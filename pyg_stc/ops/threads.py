"""Running a numba kernel on as many threads as torch is set to use."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
# Kernels allocate nothing, so they run without reference counting.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


class _MendingCache(FunctionCache):  # type: ignore[misc]
    """numba's cache on disk, where a damaged file counts as absent and is then written again."""

    def load_overload(self, *args: Any) -> Any:
        try:
            return super().load_overload(*args)
        except Exception:
            self.flush()
            return None


def cached(compiled: Any, source: Any = None) -> Any:
    """Cache a numba function, unless neither the package's folder nor the home is writable.

    A ``source`` function gives the cache its name and date, in place of the compiled one.
    """
    with suppress(RuntimeError):
        compiled._cache = _MendingCache(source or compiled.__wrapped__)
    return compiled


def kernel(function: Any) -> Any:
    return cached(numba.njit(function, nogil=True, **_OPTIONS))


def c_function(function: Any, signature: Any, **options: bool) -> Any:
    """As ``numba.cfunc``, whose result has an ``address``."""
    compiled = cached(CFunc(function, (signature.args, signature.return_type), {}, options))
    compiled.compile()
    return compiled


# For functions that only kernels call, which need no wrapper for Python's arguments.
inlined = register_jitable(forceinline=True, **_OPTIONS)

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


class RowKernel:
    """A kernel ``function(start, stop, ptr, args)``, compiled once for any number of threads.

    A ``prange`` around it would compile it four times more, so threads call it by its address.
    """

    def __init__(self, function: Callable[[int, int, Array, Any], None]) -> None:
        body = numba.njit(function, inline="always")

        def entry(share: int, parts: int, start: int, stop: int, ptr: Array, args: Any) -> None:
            if share:
                _call_in_parts(share, parts, start, stop, ptr, args)
            else:
                body(start, stop, ptr, args)

        entry.__module__, entry.__qualname__ = function.__module__, function.__qualname__
        self._entry = cached(numba.njit(entry, nogil=True, **_OPTIONS), function)

    def run(self, work: int, ptr: Array, *args: object) -> None:
        """Over all rows. One thread owns each row, so threads never change a result."""
        if work < 2 * _MIN_WORK_PER_THREAD:
            self._entry(0, 1, 0, len(ptr) - 1, ptr, args)
            return
        with pool(work) as parts:
            self.run_in_parts(parts, len(ptr) - 1, ptr, args)

    def run_in_parts(self, parts: int, rows: int, ptr: Array, args: tuple[object, ...]) -> None:
        """For several parts, the caller must hold the ``pool``."""
        self._entry(_share(ptr.dtype).address if parts > 1 else 0, parts, 0, rows, ptr, args)


_LONG, _BYTES = ir.IntType(64), ir.IntType(8).as_pointer()
_TASK = ir.FunctionType(ir.VoidType(), [_LONG, _LONG, _BYTES])


@intrinsic
def _call_in_parts(
    _: Any, share: Any, parts: Any, start: Any, stop: Any, ptr: Any, args: Any
) -> Any:
    """Hands ``share`` a task: to call the ``entry`` that we are in again, for a range of rows."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, parts, _, rows, *same = values
        stored = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, same))
        task = ir.Function(builder.module, _TASK, "task")
        task.linkage, inner = "internal", ir.IRBuilder(task.append_basic_block())
        loaded = inner.load(inner.bitcast(task.args[2], stored.type))
        again = [_LONG(0), _LONG(1), *task.args[:2], *cgutils.unpack_tuple(inner, loaded, 2)]
        context.call_conv.call_function(
            inner, builder.function, types.none, signature.args, again, attrs=("noinline",)
        )
        inner.ret_void()
        pointers = task, stored, context.make_array(ptr)(context, builder, same[0]).data
        given = [*(builder.bitcast(x, _BYTES) for x in pointers), rows, parts]
        kind = ir.FunctionType(ir.VoidType(), [x.type for x in given])
        builder.call(builder.inttoptr(address, kind.as_pointer()), given)

    return types.void(share, parts, start, stop, ptr, args), generate


@intrinsic
def _call_task(_: Any, task: Any, start: Any, stop: Any, stored: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.call(builder.bitcast(values[0], _TASK.as_pointer()), values[1:])

    return types.void(task, types.int64, types.int64, stored), generate


@cache
def _share(index: np.dtype[Any]) -> Any:
    """The one parallel loop of all kernels, as a C function."""

    def share(task: Any, stored: Any, data: Any, rows: int, parts: int) -> None:
        ptr = numba.carray(data, rows + 1)
        for i in prange(parts):
            at = np.int64(i)  # or first_row would compile for two types
            _call_task(task, first_row(ptr, at, parts), first_row(ptr, at + 1, parts), stored)

    pointers = types.voidptr, types.voidptr, types.CPointer(numba.from_dtype(index))
    return c_function(share, types.void(*pointers, types.int64, types.int64), parallel=True)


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

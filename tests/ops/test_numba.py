import platform
import re

import numba
import numpy as np
import pytest
import torch

from pyg_stc.ops import Incidence, attend
from pyg_stc.ops.cpu import spmm, threads


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def large_attention():
    generator = torch.Generator().manual_seed(0)
    inc = Incidence((torch.rand(2, 30_000, generator=generator) ** 3 * 900).long(), (900, 900))
    value, source, target, direction = (
        torch.randn(900, *shape, generator=generator, requires_grad=True)
        for shape in [(2, 37), (2,), (2,), (2, 37)]
    )
    out = attend(value, source, inc, target_score=target, negative_slope=0.2)
    return out.detach(), *torch.autograd.grad(out, (value, source, target), direction)


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two cores")
def test_threads_follow_torch_and_change_no_bit(set_threads, monkeypatch):
    parts, kernel = [], spmm.spmm_threaded
    monkeypatch.setattr(spmm, "spmm_threaded", lambda *args: (parts.append(args[0]), kernel(*args)))
    results = []
    for count in (1, 2):
        set_threads(count)
        results.append(large_attention())
        assert torch.get_num_threads() == count
    assert parts == [2, 2]  # forward and backward
    assert all(one.equal(two) for one, two in zip(*results, strict=True))


def test_work_is_split_by_entries():
    ptr = np.cumsum([0, 1000, *[1] * 500])
    assert [threads.first_row(ptr, part, 2) for part in range(3)] == [0, 1, 501]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
def test_channel_loops_use_vector_instructions():
    ptr, table = np.zeros(1, np.int32), np.zeros((3, 0), np.int32)
    rows, weight = np.zeros((0, 1, 8), np.float32), np.zeros((0, 1), np.float32)
    uncached = numba.njit(spmm.spmm.py_func)
    uncached(0, 0, ptr, table, rows, weight, rows, rows, weight)
    assert re.search(r"(fmadd\d+|mul)ps", uncached.inspect_asm(uncached.signatures[0]))

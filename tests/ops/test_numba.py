from unittest.mock import Mock

import numba
import numpy as np
import pytest
import torch

from pyg_stc.ops import (
    Incidence,
    attend,
    counting_sort,
    dot_scores,
    gatv2_scores,
    scatter_softmax,
    threads,
)
from pyg_stc.ops import spmm as product
from pyg_stc.ops.cpu import attend as fused_attend
from pyg_stc.ops.cpu import launch, llvm_emitter, softmax, spmm
from tests import dense
from tests.ops.structures import structure


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def large_attention():
    torch.manual_seed(0)
    inc = Incidence((torch.rand(2, 30_000) ** 3 * 900).long(), (900, 900))
    x, y = leaves = [torch.randn(900, 2, 37, requires_grad=True) for _ in range(2)]
    logit = gatv2_scores(x, y, y[0], inc) + dot_scores(x, y, inc, scale=0.1)
    scores = {"target_score": y[..., 0], "edge_score": scatter_softmax(logit, inc, 0)}
    out = attend(x, x[..., 0], inc, **scores, negative_slope=0.2, dropout=0.1)
    out = product(out, logit, inc)
    return out.detach(), *torch.autograd.grad(out, leaves, torch.randn_like(out))


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two cores")
def test_threads_follow_torch_and_change_no_bit(set_threads, monkeypatch):
    kernels = [
        *(fused_attend._by_target, fused_attend._by_source, counting_sort._sort_each),
        *(softmax.softmax, softmax.softmax_backward, spmm.spmm, llvm_emitter._rows),
    ]
    for kernel in kernels:
        monkeypatch.setattr(kernel, "run_in_parts", Mock(wraps=kernel.run_in_parts))
    results = []
    for count in (1, 2):
        set_threads(count)
        results.append(large_attention())
        assert torch.get_num_threads() == count
        for kernel in kernels:
            assert max((x.args[0] for x in kernel.run_in_parts.mock_calls), default=1) == count
    assert all(one.equal(two) for one, two in zip(*results, strict=True))


@threads.RowKernel
def _mark(start, stop, ptr, args):
    (owner,), step = args
    for row in range(start, stop):
        owner[row] += step + start


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two cores")
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_one_compiled_kernel_serves_any_number_of_threads(index, set_threads):
    ptr = np.array([0, 9, 10, 11, 12], index)
    for count, expected in (1, [5, 5, 5, 5]), (2, [5, 6, 6, 6]):
        set_threads(count)
        owner = np.zeros(4, int)
        _mark.run(1 << 30, ptr, (owner,), 5)
        assert owner.tolist() == expected
    assert [x[4].dtype for x in _mark._entry.signatures].count(numba.from_dtype(ptr.dtype)) == 1


def test_work_is_split_by_entries():
    ptr = np.cumsum([0, 1000, *[1] * 500])
    assert [threads.first_row(ptr, part, 2) for part in range(3)] == [0, 1, 501]


@pytest.mark.parametrize(("dtype", "lowest"), [(torch.float32, -86.0), (torch.float64, -707.0)])
def test_exponential_is_accurate_over_its_whole_range(dtype, lowest):
    gap = torch.linspace(lowest, 0, 20_001, dtype=dtype)
    logits = torch.stack([gap, torch.zeros_like(gap)], 1).flatten()
    weight = scatter_softmax(logits, torch.arange(len(logits)) // 2)[::2]
    tolerance = 4 * torch.finfo(dtype).eps
    torch.testing.assert_close(weight.double(), gap.double().sigmoid(), rtol=tolerance, atol=0)


def test_nan_spreads_over_its_group_only():
    out = scatter_softmax(
        torch.tensor([torch.nan, 1, 2, torch.inf, 0]), torch.tensor([0, 0, 1, 2, 2])
    )
    assert out.isnan().tolist() == [True, True, False, True, True]


@pytest.mark.parametrize(
    ("heads", "channels"),
    [(1, 1), (4, 16), (4, 25), (8, 8), (11, 3), (1, 104), (1, 105), (2, 300), (1, 0)],
)
@pytest.mark.parametrize("edge_score", [False, True])
def test_every_way_of_filling_the_registers(heads, channels, edge_score):
    edge_index, size = structure("hubs")
    value, source = (
        torch.randn(size[0], heads, *rest, requires_grad=True) for rest in ([channels], [])
    )
    edge = torch.randn(edge_index.size(1), heads) if edge_score else None
    out = attend(value, source, Incidence(edge_index, size), edge_score=edge, negative_slope=0.2)
    oracle = [x.detach().double().requires_grad_() for x in (value, source)]
    weight = dense.weights(oracle[1], None, edge, edge_index, size, 0.2)
    expected = dense.weighted_sum(oracle[0], weight, edge_index, size)
    dense.assert_same_with_gradients(out, expected, [value, source], oracle, 2e-4)


def test_slabs_of_a_large_table_give_the_same(monkeypatch):
    inc = Incidence(torch.randint(30, (2, 4000)), (30, 30))
    value, weight = torch.randn(30, 200), torch.randn(4000)
    whole, widths, inner = product(value, weight, inc), [], launch._spmm
    monkeypatch.setattr(launch, "_SLAB_TABLE", 0)
    monkeypatch.setattr(
        launch, "_spmm", lambda v, *rest: widths.append(v.size(-1)) or inner(v, *rest)
    )
    torch.testing.assert_close(product(value, weight, inc), whole, atol=1e-4, rtol=0)
    assert widths == [64, 64, 72]

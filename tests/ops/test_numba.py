import numba
import numpy as np
import pytest
import torch

from pyg_stc.ops import Incidence, attend, scatter_softmax
from pyg_stc.ops import spmm as product
from pyg_stc.ops.cpu import attend as fused_attend
from pyg_stc.ops.cpu import launch, spmm, threads
from tests import dense
from tests.ops.structures import structure


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def large_attention(with_edge_score):
    generator = torch.Generator().manual_seed(0)
    inc = Incidence((torch.rand(2, 30_000, generator=generator) ** 3 * 900).long(), (900, 900))
    value, source, target, direction = (
        torch.randn(900, *shape, generator=generator, requires_grad=True)
        for shape in [(2, 37), (2,), (2,), (2, 37)]
    )
    edge = torch.randn(30_000, 2, generator=generator) if with_edge_score else None
    out = attend(value, source, inc, target_score=target, edge_score=edge, negative_slope=0.2)
    return out.detach(), *torch.autograd.grad(out, (value, source, target), direction)


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("with_edge_score", "module", "names"),
    [
        (True, spmm, ["spmm_threaded"]),
        (False, fused_attend, ["_by_target_threaded", "_by_source_threaded"]),
    ],
    ids=["two operators", "one operator"],
)
def test_threads_follow_torch_and_change_no_bit(
    with_edge_score, module, names, set_threads, monkeypatch
):
    parts = []
    for name in names:

        def counted(count, *args, kernel=getattr(module, name)):  # noqa: B008
            parts.append(count)
            kernel(count, *args)

        monkeypatch.setattr(module, name, counted)
    results = []
    for count in (1, 2):
        set_threads(count)
        results.append(large_attention(with_edge_score))
        assert torch.get_num_threads() == count
    assert parts == [2, 2]  # forward and backward
    assert all(one.equal(two) for one, two in zip(*results, strict=True))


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
    ("heads", "channels"), [(1, 1), (4, 16), (4, 25), (11, 3), (1, 104), (1, 105), (2, 300), (1, 0)]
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


def test_slabs_of_a_large_table_change_no_bit(monkeypatch):
    inc = Incidence(torch.randint(30, (2, 4000)), (30, 30))
    value, weight = torch.randn(30, 200), torch.randn(4000)
    whole, widths, inner = product(value, weight, inc), [], launch._spmm
    monkeypatch.setattr(launch, "_SLAB_TABLE", 0)
    monkeypatch.setattr(
        launch, "_spmm", lambda v, *rest: widths.append(v.size(2)) or inner(v, *rest)
    )
    assert product(value, weight, inc).equal(whole)
    assert widths == [64, 64, 72]

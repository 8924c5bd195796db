"""How much the CUDA path launches. Meta tensors have no values, so a wait raises on them."""

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from pyg_stc import ops
from pyg_stc.ops import dropout

pytest.importorskip("triton")
TRITON = {"backend": "triton"}


def attend(x, score, logit, inc):
    scores = {"target_score": score, "edge_score": logit, "negative_slope": 0.2}
    return ops.attend(x[0], score.detach().requires_grad_(), inc, **scores, dropout=0.1, **TRITON)


def dot_attention(x, score, logit, inc):
    logit = ops.dot_scores(x[1], x[2], inc, scale=0.25, **TRITON)
    return ops.attend(x[0], None, inc, edge_score=logit, dropout=0.1, **TRITON)


def gatv2_attention(x, score, logit, inc):
    logit = ops.gatv2_scores(x[1], x[2], x[3], inc, **TRITON)
    return ops.attend(x[0], None, inc, edge_score=logit, dropout=0.1, **TRITON)


def softmax(x, score, logit, inc):
    return ops.scatter_softmax(logit, inc, 0, **TRITON)


LIMITS = [
    (attend, False, 3), (attend, True, 5), (dot_attention, False, 6), (gatv2_attention, False, 6),
    (dot_attention, True, 11), (softmax, False, 2), (softmax, True, 6),
]  # fmt: skip


def forward_and_backward(function, has_hubs, device, rows=100):
    edges = torch.arange(30 * rows).expand(2, -1) % (2 if has_hubs else rows)
    inc = ops.Incidence(edges, (rows, rows)).to(device)
    shapes = [*[(rows, 4, 16)] * 3, (4, 16), (rows, 4), (30 * rows, 4)]
    leaves = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    direction = torch.ones_like(function(leaves[:4], *leaves[4:], inc))
    return lambda: torch.autograd.grad(
        function(leaves[:4], *leaves[4:], inc), leaves, direction, allow_unused=True
    )


@pytest.fixture
def launched(monkeypatch):
    from pyg_stc.ops.cuda import runner

    calls = []
    monkeypatch.setattr(runner, "run", lambda kernel, *args, **sizes: calls.append((args, sizes)))
    return calls


@pytest.mark.parametrize(("function", "has_hubs", "limit"), LIMITS)
@pytest.mark.parametrize("rows", [100, 30_000])
def test_triton_launches(function, has_hubs, limit, rows, launched):
    call = forward_and_backward(function, has_hubs, "meta", rows)
    launched.clear()
    call()
    assert 2 <= len(launched) <= limit


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("function", "has_hubs", "limit"), LIMITS)
def test_all_launches_on_a_gpu_with_triton(function, has_hubs, limit):
    """Torch's own kernels and copies count too."""
    call = forward_and_backward(function, has_hubs, "cuda")
    call()
    with profile(activities=[ProfilerActivity.CUDA]) as run:
        call()
        torch.cuda.synchronize()
    names = [event.name for event in run.events() if event.device_type.name == "CUDA"]
    assert 2 <= len(names) <= limit, names


def test_a_sorted_index_is_neither_sorted_nor_read(launched, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "sort", None)
    logit, index = torch.empty(50, device="meta"), torch.empty(50, device="meta").long()
    ops.scatter_softmax(logit, index, dim_size=9, is_sorted=True, **TRITON)
    assert len(launched) == 1


def test_any_number_of_columns_takes_one_of_three_kernels(launched):
    inc = ops.Incidence(torch.zeros(2, 5).long(), (1, 1)).to("meta")
    for columns in (*range(1, 40), 70_000):
        ops.scatter_softmax(torch.empty(5, columns, device="meta"), inc, 0, **TRITON)
    assert len({repr(sizes) for _, sizes in launched}) == 3


def test_a_capture_needs_no_kernel_that_its_warm_up_did_not_load(launched, monkeypatch):
    call, kernels = forward_and_backward(attend, False, "meta"), []
    for is_capturing in (False, True):
        monkeypatch.setattr(dropout, "is_capturing", lambda _, answer=is_capturing: answer)
        launched.clear()
        call()
        kernels.append([([getattr(x, "dtype", type(x)) for x in args], n) for args, n in launched])
    assert kernels[0] == kernels[1]

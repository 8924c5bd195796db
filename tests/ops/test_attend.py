import itertools

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from pyg_stc.ops import Incidence, attend, attention_weights, backends, default_backend, spmm
from tests import dense
from tests.ops.structures import LENGTHS, leaves, present, structure

TOLERANCE = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 2e-2, torch.bfloat16: 1e-1}


def random_inputs(edge_index, size, heads=2, channels=5):
    rows = (size[0], size[1], edge_index.size(1))
    return [torch.randn(size[0], heads, channels), *(torch.randn(n, heads) for n in rows)]


def check(tensors, edge_index, size, backend, device, slope=0.2, dtype=torch.float32):
    ours, oracle = leaves(tensors, dtype, device)
    out = attend(
        ours[0],
        ours[1],
        Incidence(edge_index.to(device), size),
        target_score=ours[2],
        edge_score=ours[3],
        negative_slope=slope,
        backend=backend,
    )
    weight = dense.weights(*oracle[1:], edge_index, size, slope)
    expected = dense.weighted_sum(oracle[0], weight, edge_index, size)
    assert out.dtype == dtype
    dense.assert_same_with_gradients(
        out, expected, present(ours), present(oracle), TOLERANCE[dtype]
    )


@pytest.mark.parametrize("name", LENGTHS)
def test_matches_dense_formula(name, backend, device):
    edge_index, size = structure(name)
    heads = 1 if name == "hubs" and backend == "triton" else 2
    check(random_inputs(edge_index, size, heads), edge_index, size, backend, device)


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("seed", range(12))
def test_random_shapes(seed, backend):
    torch.manual_seed(seed)
    sources, targets, entries, heads, channels = (
        int(torch.randint(1, limit, ())) for limit in (40, 40, 400, 5, 70)
    )
    edge_index = torch.stack([torch.randint(n, (entries,)) for n in (sources, targets)])
    tensors = random_inputs(edge_index, (sources, targets), heads, channels)
    check(tensors, edge_index, (sources, targets), backend, "cpu", dtype=torch.float64)


@pytest.mark.parametrize("given", list(itertools.product([False, True], repeat=3)))
def test_any_score_may_be_none(given, backend, device):
    edge_index, size = structure("mixed")
    value, *scores = random_inputs(edge_index, size, heads=1)
    scores = [score if keep else None for score, keep in zip(scores, given, strict=True)]
    check([value, *scores], edge_index, size, backend, device, slope=1.0 if given[2] else 0.2)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_float_types(dtype, backend, device):
    edge_index, size = structure("mixed")
    check(random_inputs(edge_index, size, 1), edge_index, size, backend, device, dtype=dtype)


@pytest.mark.parametrize(("heads", "channels"), [(1, 300), (5, 40), (1, 1100)])
def test_wide_rows(heads, channels, backend, device):
    edge_index, size = structure("mixed")
    check(random_inputs(edge_index, size, heads, channels), edge_index, size, backend, device)


@pytest.mark.parametrize("name", ["mixed", "hubs"])
def test_masked_and_huge_logits(name, backend, device):
    edge_index, size = structure(name)
    value, source, _, edge = random_inputs(edge_index, size, heads=1)
    source[:4] = torch.tensor([[1e4], [-1e4], [float("-inf")], [1e4 + 1]])
    inc = Incidence(edge_index.to(device), size)
    ours, oracle = leaves([value, source], torch.float32, device)
    weight = dense.weights(None, None, oracle[1][edge_index[0]], edge_index, size, 1.0)
    expected = dense.weighted_sum(oracle[0], weight, edge_index, size)
    dense.assert_same_with_gradients(
        attend(*ours, inc, backend=backend), expected, ours, oracle, 1e-4
    )
    edge += torch.where(torch.rand_like(edge) < 0.5, 1e4, -1e4)
    edge[edge_index[1] == 4] = -1e4 + torch.randn_like(edge)[edge_index[1] == 4]
    edge[::5] = float("-inf")
    edge[(edge_index[1] == 1) | (edge_index[1] == 2)] = float("-inf")
    check([value, None, None, edge], edge_index, size, backend, device)


def test_fully_masked_target_has_zero_output_and_gradients(backend, device):
    inc = Incidence(torch.tensor([[0, 1], [0, 0]], device=device), (2, 2))
    value = torch.ones(2, 3, device=device, requires_grad=True)
    score = torch.full((2,), float("-inf"), device=device, requires_grad=True)
    out = attend(value, score, inc, negative_slope=0.2, backend=backend)
    out.sum().backward()
    assert out.tolist() == [[0.0] * 3] * 2
    assert value.grad.tolist() == [[0.0] * 3] * 2
    assert score.grad.tolist() == [0.0, 0.0]


@pytest.mark.parametrize("size", [(0, 0), (0, 3), (3, 0)])
def test_no_rows(size, backend, device):
    edge_index = torch.empty(2, 0, dtype=torch.long)
    check(random_inputs(edge_index, size), edge_index, size, backend, device)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_very_long_segment(backend):
    entries = 200_000
    inc = Incidence(torch.stack([torch.arange(entries), torch.zeros(entries).long()]), (entries, 1))
    value, score = torch.randn(entries, 4) + 1, torch.randn(entries)
    expected = score.double().softmax(0) @ value.double()
    out = attend(value, score, inc, backend=backend)[0]
    torch.testing.assert_close(out.double(), expected, rtol=1e-4, atol=0)


def test_missing_back_end_is_named(monkeypatch):
    monkeypatch.setattr(backends, "_HAS_TORCH_SCATTER", False)
    with pytest.raises(ValueError, match="needs torch-scatter, which is not installed"):
        spmm(
            torch.ones(1, 1),
            None,
            Incidence(torch.zeros(2, 1).long(), (1, 1)),
            backend="torch_scatter",
        )


def test_weights_come_in_the_callers_order(backend, device):
    edge_index, size = structure("mixed")
    ours, oracle = leaves(
        [x[:, 0] for x in random_inputs(edge_index, size)[1:]], torch.float32, device
    )
    inc = Incidence(edge_index.to(device), size)
    weight = attention_weights(
        ours[0], inc, target_score=ours[1], edge_score=ours[2], negative_slope=0.1, backend=backend
    )
    expected = dense.weights(*(x.unsqueeze(1) for x in oracle), edge_index, size, 0.1)[:, 0]
    dense.assert_same_with_gradients(weight, expected, ours, oracle, 1e-5)


def test_dropout_drops_normalised_weights(backend, device):
    edge_index = torch.stack([torch.arange(60), torch.arange(60) % 3])
    inc = Incidence(edge_index.to(device), (60, 3))
    ours, oracle = leaves([torch.eye(60), torch.randn(60)], torch.float32, device)
    out = attend(*ours, inc, dropout=0.25, backend=backend)
    kept = (out.sum(0) != 0).cpu()  # with one-hot values, the output shows each weight
    assert 30 < kept.sum() < 58
    weight = dense.weights(oracle[1][:, None], None, None, edge_index, (60, 3), 1.0)
    weight = weight * kept[:, None] / 0.75
    expected = dense.weighted_sum(oracle[0][:, None], weight, edge_index, (60, 3))[:, 0]
    dense.assert_same_with_gradients(out, expected, ours, oracle, 1e-5)


@pytest.mark.parametrize("heads", [1, 4, 11])
def test_one_seed_drops_the_same_weights_on_every_back_end(heads, backend, device):
    edge_index, size = structure("mixed")
    tensors, results = random_inputs(edge_index, size, heads), []
    for name, place in ((backend, device), ("torch", "cpu")):
        value, source, target, edge = inputs = leaves(tensors, torch.float64, place)[0]
        inc, scores = Incidence(edge_index.to(place), size), {"target_score": target}
        torch.manual_seed(3)
        out = attend(value, source, inc, **scores, edge_score=edge, dropout=0.4, backend=name)
        results.append([out, *torch.autograd.grad(out.sin().sum(), inputs)])
    torch.testing.assert_close(*results, check_device=False)


@pytest.mark.parametrize("rate", [0.1, 0.6, 1.0])
def test_dropout_is_independent_across_entries_heads_and_calls(rate):
    inc = Incidence(torch.arange(40_000).expand(2, -1), (40_000, 40_000))
    value = torch.ones(40_000, 4, 1)
    dropped = torch.cat([attend(value, None, inc, dropout=rate)[..., 0] for _ in range(2)], 1) == 0
    dropped = torch.cat([dropped[1:], dropped[:-1]], 1).double()
    expected = torch.full((16, 16), rate**2).fill_diagonal_(rate).double()
    torch.testing.assert_close(dropped.T @ dropped / len(dropped), expected, atol=0.01, rtol=0)


@pytest.mark.parametrize("learned", [False, True])
def test_spmm_matches_dense_product(learned, backend, device):
    edge_index, size = structure("hubs")
    value, _, _, weight = random_inputs(edge_index, size, heads=1)
    ours, oracle = leaves([value, weight], torch.float32, device)
    inc = Incidence(edge_index.to(device), size)
    out = spmm(
        ours[0][:, 0], ours[1][:, 0] if learned else ours[1][:, 0].detach(), inc, backend=backend
    )
    expected = dense.weighted_sum(*oracle, edge_index, size)[:, 0]
    dense.assert_same_with_gradients(
        out, expected, ours[: 1 + learned], oracle[: 1 + learned], 1e-4
    )


def test_numba_builds_no_entries_by_channels_tensor():
    entries, channels = 50_000, 64
    inc = Incidence(torch.randint(100, (2, entries)), (100, 100))
    value, score = (torch.randn(*shape, requires_grad=True) for shape in [(100, channels), (100,)])
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as run:
        attend(value, score, inc, dropout=0.1).sum().backward()
    largest = max(event.cpu_memory_usage for event in run.events())
    assert value.nbytes <= largest < entries * 4


def test_default_backend_follows_the_device():
    assert [default_backend(name) for name in ("cpu", "mps")] == ["numba", "torch"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"value": torch.ones(4, 2)}, r"value has shape \[4, 2\]. Pass \[3, 2\].* each source"),
        ({"value": torch.ones(3, 2).long()}, "value has dtype torch.int64"),
        ({"source_score": torch.ones(2)}, r"source_score has shape \[2\]. Pass \[3\]"),
        ({"target_score": torch.ones(2, 1)}, r"target_score has shape \[2, 1\]. Pass \[2\]"),
        ({"edge_score": torch.ones(3)}, r"edge_score has shape \[3\]. Pass \[2\]"),
        ({"edge_score": torch.ones(2, device="meta")}, "edge_score is on meta"),
        ({"dropout": 1.5}, "dropout=1.5"),
        ({"backend": "cuda"}, "backend='cuda' is unknown"),
    ],
)
def test_bad_arguments_are_named(change, message):
    inc = Incidence(torch.tensor([[0, 2], [1, 1]]), (3, 2))
    with pytest.raises(ValueError, match=message):
        attend(**{"value": torch.ones(3, 2), "source_score": None, "inc": inc, **change})

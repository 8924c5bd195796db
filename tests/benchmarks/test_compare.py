import pytest
import torch
from torch_geometric import nn as pyg

from pyg_stc.benchmark import compare
from pyg_stc.nn import accelerate, fusion_report

X = torch.randn(200, 32, generator=torch.Generator().manual_seed(0))
EDGES = torch.randint(200, (2, 20_000), generator=torch.Generator().manual_seed(0))
MESSAGES = 20_000 * 32 * 4  # bytes


@pytest.mark.parametrize("kind", [pyg.GraphSAGE, pyg.GAT])
@pytest.mark.parametrize("state", ["plain", "accelerated", "lazy"])
def test_pygs_side_is_plain_whatever_it_is_given(kind, state):
    model = kind(-1 if state == "lazy" else 32, 32, 2, dropout=0.5)
    model = accelerate(model) if state == "accelerated" else model
    before, random_state = repr(fusion_report(model)), torch.get_rng_state()
    result = compare(model, X, edge_index=EDGES, rounds=1)
    assert result.peak_bytes < MESSAGES / 2 < MESSAGES < result.pyg_peak_bytes
    assert max(result.difference, result.gradient_difference) < 1e-4
    assert [row.fused for row in result.report] == [True, True]
    assert f"{result.timings[0].speedup:.1f} times as fast" in str(result)
    assert repr(fusion_report(model)) == before
    assert model.training
    assert all(x.grad is None for x in model.parameters())
    assert torch.get_rng_state().equal(random_state)


def test_a_difference_shows():
    class Drifting(torch.nn.Module):
        def forward(self, x):
            return x + offsets.pop()

    offsets = [0.0] * 50 + [0.25]
    assert compare(Drifting(), torch.zeros(3), rounds=1).difference == 0.25


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match=r"not a torch\.nn\.Module"):
        compare(pyg.GCN, X, EDGES)
    with pytest.raises(ValueError, match="holds no float tensor"):
        compare(torch.nn.Identity(), EDGES)

import copy
import re
from collections import UserDict
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
from torch_geometric import nn as pyg
from torch_geometric.data import Data, HeteroData

from pyg_stc.benchmark import compare
from pyg_stc.benchmark.containers import tensors_in
from pyg_stc.nn import accelerate, fusion_report

X = torch.randn(200, 32, generator=torch.Generator().manual_seed(0))
EDGES = torch.randint(200, (2, 50_000), generator=torch.Generator().manual_seed(0))
MESSAGES = 50_000 * 32 * 4  # bytes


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


def train(model, optimizer):
    model.train()
    loss = model(X, EDGES).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


def trained(inputs=32):
    model = pyg.GraphSAGE(inputs, 32, 2, dropout=0.5, norm="batch_norm")
    return model, torch.optim.Adam(model.parameters())


def state(model, optimizer):
    held = [model.state_dict(), optimizer.state_dict()["state"], torch.get_rng_state()]
    return copy.deepcopy(held)


def test_a_whole_step_runs_on_copies():
    model, optimizer = trained()
    train(model, optimizer)
    before = state(model, optimizer)
    result = compare(model, step=train, optimizer=optimizer, rounds=1)
    assert result.peak_bytes < MESSAGES / 2 < MESSAGES < result.pyg_peak_bytes
    assert max(result.difference, result.gradient_difference) < 1e-4
    assert result.shares.keys() >= {"optimiser", "dropout", "matrix products", "our kernels"}
    assert re.search(rf"optimiser +{result.shares['optimiser']:.0%}", str(result))
    torch.testing.assert_close(state(model, optimizer), before, rtol=0, atol=0)
    train(model, optimizer)  # no guard is left behind


def test_a_whole_step_of_a_lazy_model():
    model, optimizer = trained(inputs=-1)
    assert compare(model, step=train, optimizer=optimizer, rounds=1).gradient_difference < 1e-4


def test_a_difference_in_a_step_shows():
    def step(model):
        loss = model.bias.sum() * factors.pop()
        loss.backward()
        model.zero_grad()
        return loss.item()

    model, factors = torch.nn.Linear(1, 1), [2.0] * 50 + [3.0]
    torch.nn.init.constant_(model.bias, 4)
    result = compare(model, step=step, rounds=1)
    assert (result.difference, result.gradient_difference) == (12 - 8, (3 - 2) / 2)


def test_a_step_may_not_reach_the_users_own_model_or_optimiser():
    model, optimizer = trained()
    before = state(model, optimizer)
    for step in (lambda _: train(model, optimizer), lambda given: train(given, optimizer)):
        with pytest.raises(ValueError, match="uses your own model or optimiser"):
            compare(model, step=step)
    torch.testing.assert_close(state(model, optimizer), before, rtol=0, atol=0)


def test_bad_steps_are_named():
    model, optimizer = trained()
    with pytest.raises(ValueError, match="both step= and inputs"):
        compare(model, X, EDGES, step=train)
    with pytest.raises(TypeError, match=r"not a torch\.optim\.Optimizer"):
        compare(model, step=train, optimizer=torch.optim.Adam)
    with pytest.raises(ValueError, match="outside the model"):
        compare(model.convs[0], step=train, optimizer=optimizer)
    with pytest.raises(ValueError, match="gave its model no gradient"):
        compare(model, step=lambda model: None)


def test_forward_may_have_arguments_named_step_and_optimizer():
    class Solver(torch.nn.Module):
        def forward(self, x=X, step=None, optimizer=None):
            seen.add((step, optimizer))
            return x

    seen = set()
    compare(Solver(), step=3, optimizer="newton", rounds=1)
    compare(Solver(), X, step=abs, rounds=1)
    assert seen == {(3, "newton"), (abs, None)}


def test_tensors_are_found_in_any_container():
    @dataclass(slots=True)
    class Output:
        logits: torch.Tensor

    a, b, c, d, e = torch.arange(5.0)[:, None]
    hetero, loop = HeteroData(), SimpleNamespace(value=e, model=torch.nn.Linear(1, 1))
    hetero["user"].x, loop.itself = b, loop
    item = [a, hetero, UserDict(key=c), Output(d), loop, "text"]
    assert [float(x) for x in tensors_in([*item, Data(x=a + 5)])] == [0, 1, 2, 3, 4, 5]

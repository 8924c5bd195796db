"""Derivatives other than one backward pass, against a dense formula's."""

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad
from torch.testing import assert_close

from pyg_stc import ops
from tests import dense
from tests.ops.structures import structure

EDGES, SIZE = structure("mixed")
SOURCE, TARGET = EDGES


def weights(source=None, target=None, edge=None):
    return dense.weights(source, target, edge, EDGES, SIZE, 0.2)


def total(value, weight):
    return dense.weighted_sum(value, weight, EDGES, SIZE)


# Ours and the oracle. All arguments come from x, so a derivative that is counted twice shows.
CASES = {
    "attend": (
        lambda x, inc, **b: ops.attend(
            x,
            x[..., 0],
            inc,
            target_score=x[:10, :, 1],
            edge_score=x[SOURCE, :, 2],
            negative_slope=0.2,
            **b,
        ),
        lambda x: total(x, weights(x[..., 0], x[:10, :, 1], x[SOURCE, :, 2])),
    ),
    "attend without scores": (
        lambda x, inc, **b: ops.attend(x, None, inc, **b),
        lambda x: total(x, weights().expand(-1, 2)),
    ),
    "attention_weights": (
        lambda x, inc, **b: ops.attention_weights(x[..., 0], inc, negative_slope=0.2, **b),
        lambda x: weights(x[..., 0]),
    ),
    "spmm": (
        lambda x, inc, **b: ops.spmm(x, x[SOURCE, :, 0], inc, **b),
        lambda x: total(x, x[SOURCE, :, 0]),
    ),
    "spmm under fixed weights": (
        lambda x, inc, **b: ops.spmm(x, None, inc, **b),
        lambda x: total(x, x.new_ones(len(SOURCE), 2)),
    ),
    "scatter_softmax": (
        lambda x, inc, **b: ops.scatter_softmax(x[SOURCE, 0], TARGET, 0, **b),
        lambda x: weights(edge=x[SOURCE, 0]),
    ),
    "scatter_log_softmax": (
        lambda x, inc, **b: ops.scatter_log_softmax(x[SOURCE, 0], inc, 0, **b),
        lambda x: weights(edge=x[SOURCE, 0]).log(),
    ),
    "dot_scores": (
        lambda x, inc, **b: ops.dot_scores(x[:10], x, inc, **b),
        lambda x: (x[SOURCE] * x[TARGET]).sum(2),
    ),
    "gatv2_scores": (
        lambda x, inc, **b: ops.gatv2_scores(x, x[:10], x[0], inc, **b),
        lambda x: (F.leaky_relu(x[SOURCE] + x[TARGET], 0.2) * x[0]).sum(2),
    ),
}


def dual(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


DERIVATIVES = {
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x.cos(),)),
    "jacfwd": lambda f, x: torch.func.jacfwd(f)(x),
    "jacrev": lambda f, x: torch.func.jacrev(f)(x),
    "per-sample": lambda f, x: torch.vmap(torch.func.grad(lambda x: f(x).sin().sum()))(x[None]),
    "dual": dual,
    "second": lambda f, x: torch.autograd.functional.hvp(lambda x: f(x).sin().sum(), x, x.cos()),
    "batched": lambda f, x: torch.autograd.functional.jacobian(f, x, vectorize=True),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("how", DERIVATIVES)
@pytest.mark.parametrize("backend", [None, "torch"])
def test_matches_dense_formula(name, how, backend):
    (ours, oracle), x = CASES[name], torch.randn(SIZE[0], 2, 3, dtype=torch.float64)
    got = DERIVATIVES[how](lambda x: ours(x, ops.Incidence(EDGES, SIZE), backend=backend), x)
    assert_close(got, DERIVATIVES[how](oracle, x))


def test_a_differentiable_backward_pass_drops_the_same_weights(backend, device):
    inc = ops.Incidence(EDGES.to(device), SIZE)
    x = torch.randn(SIZE[0], 2, 3, dtype=torch.float64, device=device, requires_grad=True)
    loss = ops.attend(x, x[..., 0], inc, dropout=0.5, backend=backend).sin().sum()
    first = torch.autograd.grad(loss, x, retain_graph=True)
    assert_close(torch.autograd.grad(loss, x, create_graph=True), first)

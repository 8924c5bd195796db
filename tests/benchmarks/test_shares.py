"""Each kind of work is counted under its own name, backward pass included."""

import sys

import pytest
import torch
import torch.nn.functional as F

from pyg_stc import ops
from pyg_stc.benchmark.shares import shares

CPU = torch.device("cpu")
X, ONES = torch.randn(50, 50, requires_grad=True), torch.ones(50, 50)
INDEX = torch.arange(50).flip(0)


def kinds(step):
    step()  # compiles
    found = shares(step, CPU, seconds=0.0)
    assert sum(found.values()) == pytest.approx(1)
    assert list(found.values()) == sorted(found.values(), reverse=True)
    assert sys.getprofile() is None
    return found.keys()


def test_python_gets_at_most_the_time_that_is_left():
    assert "Python" in shares(X.sin, CPU, seconds=1e6)
    assert "Python" not in shares(X.sin, CPU, seconds=0.0)


def function(name):
    methods = {"forward": lambda ctx, x: x * 2, "backward": lambda ctx, grad: grad * 2}
    return type(name, (torch.autograd.Function,), methods).apply


@pytest.mark.parametrize(
    ("forward", "kind"),
    [
        (F.dropout, "dropout"),
        (function("_FastDropout"), "dropout"),
        (lambda x: F.linear(x, ONES), "matrix products"),
        (function("_RowLinear"), "matrix products"),
        (lambda x: x[INDEX], "gathers and scatters"),
        (lambda x: ONES.index_add(0, INDEX, x), "gathers and scatters"),
        (lambda x: x * ONES, "other tensor operations"),
    ],
)
def test_a_pass_of_one_kind(forward, kind):
    assert kinds(lambda: torch.autograd.grad(forward(X), X, ONES)) == {kind}


def test_all_that_an_optimiser_does_is_its_own():
    weight = torch.ones(5, requires_grad=True)
    weight.grad = torch.ones(5)
    assert kinds(torch.optim.Adam([weight]).step) == {"optimiser"}


@pytest.mark.parametrize("backend", ["numba", "torch"])
@torch.no_grad()
def test_our_kernels_are_seen_even_outside_autograd(backend):
    graph = ops.Incidence(torch.stack([INDEX, INDEX]), (50, 50))
    found = kinds(lambda: ops.spmm(X, None, graph, backend=backend))
    assert ("our kernels" in found) == (backend == "numba")

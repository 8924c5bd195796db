"""``torch.func`` through the papers' layers, against finite differences."""

import pytest
import torch
from torch.testing import assert_close

from pyg_stc import nn

EDGES = torch.tensor([[0, 1, 2, 2, 3, 4, 4], [0, 0, 0, 1, 1, 2, 2]])
LAYERS = {
    "HyperGATConv": (lambda: nn.HyperGATConv(4, 3), lambda f, x: f(x, EDGES)),
    "HyperGATConv, gat": (
        lambda: nn.HyperGATConv(4, 3, 2, scoring="gat"),
        lambda f, x: f(x, EDGES),
    ),
    "WordGraphConv": (lambda: nn.WordGraphConv(4, 3), lambda f, x: f(x, EDGES, x[EDGES[0], 0])),
    "TfidfPooling": (nn.TfidfPooling, lambda f, x: f((x, None), EDGES, x[EDGES[0], 0])),
    "TextGraphConv on cosine_graph": (
        lambda: nn.TextGraphConv(4, 3, normalize=True),
        lambda f, x: f(x, *nn.cosine_graph(x, threshold=0.1, max_neighbors=3)),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("jacobian", [torch.func.jacfwd, torch.func.jacrev])
def test_jacobians(name, jacobian):
    build, call = LAYERS[name]
    layer, (x, direction) = build().double(), torch.randn(2, 5, 4, dtype=torch.float64)
    expected = (call(layer, x + 1e-6 * direction) - call(layer, x - 1e-6 * direction)) / 2e-6
    found = torch.tensordot(jacobian(lambda x: call(layer, x))(x), direction)
    assert expected.norm() > 0.01
    assert_close(found, expected, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("heads", [1, 2])
@pytest.mark.parametrize("project", [True, False])
def test_scoring_the_nodes_once_for_both_hops_changes_no_derivative(heads, project):
    layer = nn.HyperGATConv(4, 4 // heads, heads, scoring="gat", act="tanh", project_nodes=project)
    layer, x = layer.double(), torch.randn(8, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: layer(x, EDGES), x, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: layer(x, EDGES), x)
    leaves, calls = [x, *layer.parameters()], []
    once = torch.autograd.grad(layer(x, EDGES).sin().sum(), leaves)
    layer.hyperedge_attention.target_score.register_forward_hook(lambda *_: calls.append(1))
    assert_close(torch.autograd.grad(layer(x, EDGES).sin().sum(), leaves), once)
    assert calls == [1]

"""``HyperGATConv``'s self-loops, residual, bias and weights, against the layer's dense formula."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pyg_stc.data import Hypergraph
from pyg_stc.nn import HyperGATConv
from tests import dense
from tests.hypergraphs import random_hypergraph
from tests.nn.test_hypergat_conv import dense_layer

every_scoring = pytest.mark.parametrize("scoring", ["paper", "gat"])


def node_sets(graph):
    node, hyperedge = graph.hyperedge_index
    return [node[hyperedge == number].tolist() for number in range(graph.num_hyperedges)]


@every_scoring
@pytest.mark.parametrize("concat", [True, False])
@pytest.mark.parametrize("route", ["index", "incidence", "message"])
def test_self_loops_residual_and_bias(scoring, concat, route):
    graph, options = random_hypergraph(9, 5), {"bias": True, "residual": True}
    conv = HyperGATConv(6, 4, 2, concat, scoring, hyperedge_dim=3, add_self_loops=True, **options)
    conv.double().bias.data.normal_()
    conv.node_attention.fuse = conv.hyperedge_attention.fuse = route != "message"
    x, attr = graph.x.double().requires_grad_(), torch.randn(5, 3).double()
    looped = Hypergraph.from_node_sets(node_sets(graph) + [[node] for node in range(9)], x)
    expected, _, beta = dense_layer(conv, x, looped, torch.cat([attr, attr.new_zeros(9, 3)]))
    expected = expected + x @ conv.res.weight.T + conv.bias
    entries = graph.incidence() if route == "incidence" else graph.hyperedge_index
    out, leaves = conv(x, entries, hyperedge_attr=attr), [x, *conv.parameters()]
    dense.assert_same_with_gradients(out, expected, leaves, leaves, 1e-9)
    assert_close(conv.attention(x, entries, 5, attr)[1][-9:], beta[range(9), range(5, 14)])


@every_scoring
@pytest.mark.parametrize("loops", [True, False])
def test_a_weight_counts_a_hyperedge_so_many_times(scoring, loops):
    graph, counts = random_hypergraph(9, 5), [2, 0, 1, 3, 1]
    conv = HyperGATConv(6, 4, 2, scoring=scoring, add_self_loops=loops).double()
    x, weight = graph.x.double(), torch.tensor(counts).double().requires_grad_()
    sets = [nodes for nodes, n in zip(node_sets(graph), counts, strict=True) for _ in range(n)]
    repeated = Hypergraph.from_node_sets(sets + [[node] for node in range(9 * loops)], x)

    def call(weight):
        return conv(x, graph.hyperedge_index, hyperedge_weight=weight)

    assert_close(call(weight), dense_layer(conv, x, repeated)[0])
    assert_close(call(torch.tensor(counts)), call(weight))
    assert torch.autograd.grad(call(weight).sum(), weight)[0].isfinite().all()
    assert torch.autograd.gradcheck(call, weight + 0.5)


@every_scoring
@pytest.mark.parametrize("loops", [True, False])
def test_hyperedge_features_come_back(scoring, loops):
    graph = random_hypergraph(9, 5)
    conv = HyperGATConv(6, 4, scoring=scoring, add_self_loops=loops).double()
    x = graph.x.double()
    out, hyperedges = conv.forward_with_hyperedges(x, graph.hyperedge_index, 5)
    alpha = dense_layer(conv, x, graph)[1].squeeze(2)
    assert_close(hyperedges, (alpha @ x @ conv.node_attention.lin.weight.T).relu())
    assert_close(out, conv(x, graph.hyperedge_index, 5))


X, INDEX = torch.ones(3, 6), torch.tensor([[0, 1, 2], [0, 0, 1]])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, INDEX, torch.ones(2)), {}, "third argument is num_hyperedges.*hyperedge_weight="),
        ((X, INDEX, torch.ones(1)), {}, "third argument is num_hyperedges"),
        ((X, INDEX.numpy()), {}, r"ndarray, not a tensor.*torch.as_tensor\(hyperedge_index\)"),
        ((X, INDEX.tolist()), {}, "list, not a tensor"),
        ((np.ones((3, 6)), INDEX), {}, "x is a ndarray"),
        ((X[None], INDEX), {}, r"shape \[1, 3, 6\], not \[num_nodes, channels\]"),
        ((X, INDEX), {"hyperedge_weight": torch.ones(1)}, r"shape \[1\], but there are 2"),
        ((X, INDEX), {"hyperedge_weight": np.ones(2)}, "is no tensor"),
        ((X, INDEX), {"hyperedge_weight": torch.tensor([1, -2.0])}, "1 has the weight -2.0"),
    ],
)
def test_calls_made_for_hypergraph_conv_are_explained(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        HyperGATConv(6, 4)(*arguments, **options)

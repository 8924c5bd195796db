import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pyg_stc.data import HypergraphLoader
from pyg_stc.models import NodeHyperGAT
from tests import dense
from tests.data.test_loader import sparse_hypergraph
from tests.hypergraphs import random_hypergraph


def trained_looking(*sizes, **options):
    model = NodeHyperGAT(*sizes, **options).double().eval()
    for parameter in model.parameters():
        parameter.data.normal_(std=0.5)
    return model


def formula(model, x, graph, weight):
    nodes, (up, down) = len(x), (model.conv.node_attention, model.conv.hyperedge_attention)
    member = torch.zeros(nodes, graph.num_hyperedges, dtype=torch.bool)
    member[tuple(graph.hyperedge_index)] = True
    member = torch.cat([member, torch.eye(nodes, dtype=torch.bool)], dim=1)
    log_weight = torch.cat([weight, torch.full((nodes,), model.self_loop_weight)]).log()
    z = first = model.lin_out(model.lin_in(x).relu())
    for _ in range(model.num_layers):
        logit = F.leaky_relu(up.source_score(z).T + up.context, 0.2).expand(member.T.shape)
        f = dense.masked_softmax(logit, member.T) @ z
        logit = F.leaky_relu(down.target_score(z) + down.source_score(f).T, 0.2) + log_weight
        z = (1 - model.alpha) * dense.masked_softmax(logit, member) @ f + model.alpha * first
    return z


@pytest.mark.parametrize("layout", [torch.strided, torch.sparse_coo, torch.sparse_csr])
@pytest.mark.parametrize("weighted", [False, True])
def test_matches_its_formula(layout, weighted):
    graph, model = random_hypergraph(10, 6), trained_looking(6, 5, 3)
    x, weight = graph.x.double().relu(), torch.rand(6).double() ** weighted
    given = x if layout == torch.strided else x.to_sparse(layout=layout)
    out = model(given, graph.hyperedge_index, hyperedge_weight=weight if weighted else None)
    leaves = list(model.parameters())
    dense.assert_same_with_gradients(out, formula(model, x, graph, weight), leaves, leaves, 1e-9)


def test_a_hop_for_each_layer_gives_the_whole_graphs_outputs():
    graph, model = sparse_hypergraph(), trained_looking(4, 5, 3, num_layers=2)
    batch = next(iter(HypergraphLoader(graph, [-1, -1], batch_size=9)))
    assert_close(model(batch.x, batch.hyperedge_index)[:9], model(graph.x, graph.incidence())[:9])


def test_no_hyperedges_leaves_each_node_its_own_output():
    model, x = trained_looking(4, 5, 3), torch.randn(6, 4).double()
    assert_close(model(x, torch.empty(2, 0).long()), model.lin_out(model.lin_in(x).relu()))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"alpha=1\.5"):
        NodeHyperGAT(4, 5, 3, alpha=1.5)
    with pytest.raises(ValueError, match="Build it with in_channels=7"):
        NodeHyperGAT(4, 5, 3)(torch.ones(2, 7), torch.empty(2, 0).long())

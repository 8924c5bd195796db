"""AllSetTransformer's, ED-HNN's and UniGCNII's layers, against dense float64 formulas."""

import copy
import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch
from torch_geometric.explain import AttentionExplainer, Explainer, GNNExplainer

from pyg_stc.data import Hypergraph, HypergraphLoader
from pyg_stc.nn import AllSetConv, EDHNNConv, UniGCNIIConv, accelerate, fusion_report
from tests.fusion.helpers import LargestTensor, check, leaf, results
from tests.nn.test_ecosystem import REGRESSION, Calls

# Nodes 5 and 7 are isolated, and hyperedges 1 and 5 are empty.
GRAPH = Hypergraph.from_node_sets([[0, 1, 2], [], [2, 3], [6], [0, 2, 4, 6], []], num_nodes=8)
INDEX = GRAPH.hyperedge_index[:, [7, 0, 4, 9, 2, 5, 1, 8, 3, 6]]
LAYERS = {
    "AllSet": partial(AllSetConv, out_channels=3, heads=2),
    "ED-HNN": partial(EDHNNConv, out_channels=6),
    "ED-HNN with norms": partial(EDHNNConv, out_channels=4, layer_norm=True, alpha=0.2),
    "ED-HNN as on Cora": partial(EDHNNConv, out_channels=6, mlp_layers=(0, 0, 1), aggr="mean"),
    "UniGCNII": partial(UniGCNIIConv, out_channels=6),
    "UniGCNII, narrower": partial(UniGCNIIConv, out_channels=4, alpha=0.3, theta=1.0, layer=3),
}
every_layer = pytest.mark.parametrize("name", LAYERS)
with_and_without_loops = pytest.mark.parametrize("loops", [True, False])


def make(name, loops=True):
    layer = LAYERS[name](6, add_self_loops=loops).double()
    for parameter in layer.parameters():  # or the norms' weights would all be 1
        parameter.data += 0.1 * torch.randn_like(parameter)
    return layer


def incidence_matrix(loops):
    """Nodes by hyperedges."""
    matrix = torch.zeros(8, 6, dtype=torch.float64)
    matrix[tuple(INDEX)] = 1
    return torch.cat([matrix, torch.eye(8)], dim=1) if loops else matrix


def dense_allset_hop(hop, rows, sets):
    heads = []
    for head, query in enumerate(hop.query):
        columns = slice(head * len(query), (head + 1) * len(query))
        weights = sets * F.leaky_relu(hop.key(rows)[:, columns] @ query, 0.2).exp()
        weights = F.normalize(weights, p=1, dim=1)
        heads.append(query + weights @ hop.value(rows)[:, columns])
    y = hop.first_norm(torch.cat(heads, dim=1))
    return hop.second_norm(y + hop.mlp[2](hop.mlp[0](y).relu()).relu())


def dense_allset(layer, x, matrix):
    h = dense_allset_hop(layer.to_hyperedges, x, matrix.T).relu()
    return dense_allset_hop(layer.to_nodes, h, matrix)


def dense_edhnn(layer, x, matrix, x_0=None):
    up, down = matrix.T, matrix
    if layer.aggr == "mean":
        up, down = F.normalize(up, p=1, dim=1), F.normalize(down, p=1, dim=1)
    x = layer.lin_in(x)
    nodes, hyperedges = torch.broadcast_tensors(x[:, None], (up @ layer.node_mlp(x))[None])
    messages = hyperedges
    if len(layer.message_mlp):
        messages = layer.message_mlp(torch.cat([nodes, hyperedges], dim=2))
    m = torch.einsum("ie,iec->ic", down, messages)
    return layer.update_mlp(m.lerp(x if x_0 is None else x_0, layer.alpha))


def dense_unigcnii(layer, x, matrix, x_0=None):
    x, mean = layer.lin_in(x), F.normalize(matrix.T, p=1, dim=1)
    d_i = matrix.sum(1)
    by_node, by_hyperedge = (d.rsqrt().nan_to_num(posinf=0).diag() for d in (d_i, mean @ d_i))
    z = (by_node @ matrix @ by_hyperedge @ mean @ x).lerp(x if x_0 is None else x_0, layer.alpha)
    return z @ torch.eye(z.size(1), dtype=z.dtype).lerp(layer.lin.weight.T, layer.beta)


DENSE = {AllSetConv: dense_allset, EDHNNConv: dense_edhnn, UniGCNIIConv: dense_unigcnii}


@every_layer
@with_and_without_loops
def test_values_and_gradients(name, loops):
    layer, x = make(name, loops), leaf(8, 6)
    got, wanted = layer(x, INDEX, 6), DENSE[type(layer)](layer, x, incidence_matrix(loops))
    assert_close(got, wanted)
    slope, inputs = torch.randn_like(got), [x, *layer.parameters()]
    assert_close(*(torch.autograd.grad(out, inputs, slope) for out in (got, wanted)))


@pytest.mark.parametrize("name", list(LAYERS)[1:])
def test_initial_features(name):
    layer, x = make(name), leaf(8, 6)
    x_0 = leaf(8, layer.out_channels)
    wanted = DENSE[type(layer)](layer, x, incidence_matrix(True), x_0)
    assert_close(layer(x, INDEX, x_0=x_0), wanted)
    with pytest.raises(ValueError, match=r"x_0 has shape \[6, 6\], not \[8, .*no hyperedge_attr"):
        layer(x, INDEX, 6, leaf(6, 6))


def test_later_unigcnii_layers_stay_nearer_to_the_identity():
    assert make("UniGCNII").beta == pytest.approx(math.log(1.5))
    assert make("UniGCNII, narrower").beta == pytest.approx(math.log(4 / 3))


@every_layer
def test_every_kind_of_graph(name):
    layer, x, matrix = make(name), leaf(8, 6), incidence_matrix(False).T
    kinds = [INDEX, INDEX.int(), EdgeIndex(INDEX), GRAPH.incidence(), matrix.to_sparse()]
    for kind in [*kinds, matrix.to_sparse_csr()]:
        assert_close(layer(x, kind), layer(x, INDEX, 6))


@every_layer
@with_and_without_loops
def test_a_batch_gives_each_graph_its_own_output(name, loops):
    layer = make(name, loops)
    graphs = [
        Hypergraph(leaf(8, 6), INDEX, num_hyperedges=6),
        Hypergraph(leaf(0, 6)),
        Hypergraph(leaf(2, 6)),
        Hypergraph.from_node_sets([[0, 1]], leaf(3, 6)),
    ]
    batch = Batch.from_data_list(graphs)
    separate = torch.cat([layer(graph.x, graph.hyperedge_index) for graph in graphs])
    assert separate.isfinite().all()
    assert_close(layer(batch.x, batch.hyperedge_index, batch.num_hyperedges), separate)


@every_layer
@with_and_without_loops
def test_fused_values_and_gradients(name, loops):
    (report,) = check(make(name, loops), leaf(8, 6), INDEX, 6)
    assert report.fused, report.reason
    assert report.kernels


@pytest.mark.parametrize(
    ("layer", "kernels"),
    [
        (partial(AllSetConv, 64, 16, 4), {"scatter_softmax", "spmm"}),
        (partial(EDHNNConv, 64, 64), {"generated kernel"}),
        (partial(UniGCNIIConv, 64, 64), {"generated kernel"}),
    ],
)
def test_by_default_a_large_graph_builds_no_tensor_of_entries_by_channels(layer, kernels):
    x, index = torch.randn(200, 64, requires_grad=True), torch.randint(200, (2, 40_000))
    plain = layer()
    fused = accelerate(copy.deepcopy(plain))
    for model, stores_messages in ((plain, True), (fused, False)):
        with LargestTensor() as largest:
            results(model, (x, index))
        assert (largest.size >= 40_000 * 64) == stores_messages
    (report,) = fusion_report(fused)
    assert report.fused
    assert kernels <= set(report.kernels)


def in_turn(layers, graph):
    x = graph.x
    for layer in layers:
        degrees = {"node_degree": graph.get("node_degree")} if type(layer) is UniGCNIIConv else {}
        x = layer(x, graph.hyperedge_index, graph.num_hyperedges, **degrees).tanh()
    return x


@pytest.mark.parametrize("name", ["AllSet", "ED-HNN", "UniGCNII"])
@with_and_without_loops
def test_sampled_parts_give_the_whole_graphs_outputs(name, loops):
    graph = Hypergraph.from_node_sets(torch.randint(60, (40, 3)).tolist(), leaf(60, 6))
    layers = [make(name, loops), make(name, loops)]
    whole = in_turn(layers, graph)
    for part in HypergraphLoader(graph, [-1, -1], batch_size=7):
        seeds = slice(part.batch_size)
        assert_close(in_turn(layers, part)[seeds], whole[part.n_id[seeds]])
    assert "node_degree" not in graph


def test_unigcnii_keeps_its_scale_under_a_fan_out():
    """Node 0 is in 30 hyperedges that are all alike, so any two stand for them all."""
    sets = [[0, node] for node in range(1, 31)]
    graph = Hypergraph.from_node_sets(sets, torch.ones(31, 6, dtype=torch.float64))
    layers = [make("UniGCNII", loops=False)]
    (part,) = HypergraphLoader(graph, [2], input_nodes=[0])
    assert part.num_hyperedges == 2
    assert_close(in_turn(layers, part)[0], in_turn(layers, graph)[0])


def test_the_attention_explainer_sums_both_hops_of_allset():
    model = Calls(AllSetConv(6, 3, add_self_loops=False))
    explainer = Explainer(model, AttentionExplainer("sum"), "model", REGRESSION, None, "object")
    mask = explainer(torch.randn(8, 6), INDEX).edge_mask
    assert_close(mask.sum(), torch.tensor(4.0 + 6.0))  # 1 for each hyperedge and node in use


@every_layer
def test_masking_every_entry_leaves_the_self_loops(name):
    model, x = Calls(make(name)), leaf(8, 6)
    explainer = Explainer(model, GNNExplainer(), "model", REGRESSION, None, "object")
    masked = explainer.get_masked_prediction(x, INDEX, None, torch.zeros(10))
    whole = model(x, INDEX)
    assert_close(masked[[5, 7]], whole[[5, 7]])
    assert not masked[0].allclose(whole[0])


@pytest.mark.parametrize("name", ["AllSet", "ED-HNN", "UniGCNII"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((INDEX, 4), "hyperedge index 4, which is out of range for 4"),
        ((INDEX + 2,), "node index 8, which is out of range for 8"),
        ((INDEX.T,), r"hyperedge_index has shape \[10, 2\]"),
        ((INDEX, torch.ones(6)), "third argument is num_hyperedges.* takes no weights"),
        ((GRAPH.incidence().t(),), r"The Incidence has size \(6, 8\)"),
        ((incidence_matrix(False).to_sparse(),), "a row per hyperedge"),
    ],
)
def test_wrong_graphs(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        make(name)(leaf(8, 6), *arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EDHNNConv(6, 6, alpha=1.5), "alpha=1.5"),
        (lambda: EDHNNConv(6, 6, mlp_layers=(1, 1)), r"mlp_layers=\(1, 1\)"),
        (lambda: UniGCNIIConv(6, 6, layer=0), "layer=0"),
        (lambda: make("UniGCNII")(leaf(8, 6), INDEX, node_degree=torch.ones(6)), r"Pass \[8\]"),
    ],
)
def test_wrong_settings(call, message):
    with pytest.raises(ValueError, match=message):
        call()

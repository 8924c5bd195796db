"""Every class in ``torch_geometric.nn.conv``, accelerated, against itself in float64."""

import inspect

import pytest
import torch
from torch.nn import Linear, ReLU, Sequential, Tanh
from torch_geometric import nn as pyg

from tests.fusion.helpers import EDGES, NODES, check_on_device, graph, leaf

torch.manual_seed(0)  # the inputs and some submodules are made on import
C = 6
X, INDEX, ATTR, WIDE, POS = leaf(NODES, C), graph(), leaf(EDGES, 3), leaf(EDGES, C), leaf(NODES, 3)
WEIGHT = (torch.rand(EDGES, dtype=torch.float64) + 0.1).requires_grad_()
TYPES, NODE_TYPES = torch.arange(EDGES) % 3, torch.arange(NODES) % 2
RELATIONS = {("a", "to", "b"): INDEX, ("b", "to", "a"): INDEX.flip(0), ("a", "in", "a"): INDEX}
METADATA, FEATURES = (["a", "b"], list(RELATIONS)), {"a": X, "b": leaf(NODES, C)}
PLAIN, WEIGHTED, WITH_ATTR = (X, INDEX), (X, INDEX, WEIGHT), (X, INDEX, ATTR)
NO_LOOPS = INDEX[:, INDEX[0] != INDEX[1]]  # on a loop, an angle has no gradient
DEGREES = torch.tensor([1, 2, 3, 4])


def mlp(inputs, outputs=C):
    return Sequential(Linear(inputs, 8), Tanh(), Linear(8, outputs))


def case(name, inputs, *arguments, stops="", **options):
    """``stops`` is a part of the reason, for a layer that cannot be fused."""
    return pytest.param(name, inputs, arguments, options, stops, id=name)


CASES = [
    case("AGNNConv", PLAIN),
    case("APPNP", WEIGHTED, 3, 0.1),
    case("ARMAConv", WEIGHTED, C, 4, 2, 2),
    case("AntiSymmetricConv", PLAIN, C, num_iters=2),
    case("CGConv", PLAIN, C),
    case("CGConv", WITH_ATTR, C, 3, batch_norm=True),
    case("ChebConv", WEIGHTED, C, 4, 3),
    case("ClusterGCNConv", PLAIN, C, 4),
    case("DNAConv", (leaf(NODES, 2, C), INDEX), C, 2),
    case("DirGNNConv", PLAIN, pyg.GCNConv(C, 4)),
    case("EGConv", PLAIN, C, 8, ["symnorm", "max", "std", "mean"], 2, 2),
    case("EdgeConv", PLAIN, Sequential(Linear(2 * C, C), ReLU())),
    case("EdgeConv", PLAIN, mlp(2 * C)),
    case("EdgeConv", PLAIN, mlp(2 * C), "mean"),
    case("EdgeConv", PLAIN, pyg.MLP([2 * C, 8, C]), stops="batch_norm"),
    case("FAConv", (X, X, INDEX, None, True), C, dropout=0.3),
    case("FastRGCNConv", (X, INDEX, TYPES), C, 4, 3),
    case("FeaStConv", PLAIN, C, 4, 2),
    case("FiLMConv", (X, INDEX), C, 4),
    case("GATConv", WITH_ATTR, C, 4, 2, edge_dim=3),
    case("GATConv", (*WITH_ATTR, None, True), C, 4, 2, edge_dim=3, aggr="mean", dropout=0.3),
    case("GATv2Conv", PLAIN, C, 4, 2),
    case("GATv2Conv", WITH_ATTR, C, 4, 2, edge_dim=3, aggr="max"),
    case("GCN2Conv", (X, X, INDEX), C, 0.1),
    case("GCNConv", WEIGHTED, C, 4),
    case("GCNConv", PLAIN, C, 4, flow="target_to_source"),
    case("GENConv", (X, INDEX, WIDE), C, C, learn_t=True),
    case("GENConv", WITH_ATTR, C, C, learn_t=True, edge_dim=3),
    case("GENConv", PLAIN, C, C, "powermean", learn_p=True),
    case("GENConv", PLAIN, C, C, "softmax_sg", stops="detach"),
    case("GINConv", PLAIN, mlp(C)),
    case("GINEConv", (X, INDEX, WIDE), mlp(C)),
    case("GINEConv", WITH_ATTR, mlp(C), edge_dim=3),
    case("GMMConv", WITH_ATTR, C, 8, 3, 2),
    case("GMMConv", WITH_ATTR, C, 4, 3, 2, True),
    case("GPSConv", PLAIN, C, pyg.GINConv(mlp(C)), 2),
    case("GatedGraphConv", WEIGHTED, C, 2),
    case("GeneralConv", WITH_ATTR, C, 4, 3, heads=2, attention=True),
    case("GeneralConv", PLAIN, C, 4, aggr="max", directed_msg=False),
    case("GeneralConv", PLAIN, C, 4, attention=True, attention_type="dot_product"),
    case("GraphConv", WEIGHTED, C, 4, "min"),
    case("HANConv", (FEATURES, RELATIONS), C, 8, METADATA, 2, dropout=0.3),
    case("HEATConv", (X, INDEX, NODE_TYPES, TYPES, ATTR), C, 4, 2, 3, 2, 3, 2, 2),
    case("HGTConv", (FEATURES, RELATIONS), C, 8, METADATA, 2),
    case("HeteroConv", (FEATURES, RELATIONS), {key: pyg.SAGEConv(C, 4) for key in RELATIONS}),
    case("HypergraphConv", PLAIN, C, 4),
    case("HypergraphConv", (X, INDEX, None, X[:-1]), C, 4, True, heads=2, aggr="mean"),
    case("LEConv", WEIGHTED, C, 4),
    case("LGConv", WEIGHTED),
    case("MFConv", PLAIN, C, 4),
    case("MeshCNNConv", (X, graph(4 * NODES)), C, 4, stops="__getitem__"),
    case("MixHopConv", WEIGHTED, C, 4),
    case("NNConv", WITH_ATTR, C, 4, mlp(3, 4 * C)),
    case("PANConv", (X, INDEX), C, 4, 2, stops="not a plain edge_index"),
    case("PDNConv", WITH_ATTR, C, 4, 3, 5),
    case("PNAConv", PLAIN, C, C, ["mean", "min", "max", "std"], ["linear"], DEGREES, towers=2),
    case("PNAConv", WITH_ATTR, C, C, ["sum", "var"], ["identity"], DEGREES, 3, pre_layers=2),
    case("PPFConv", (X, POS, leaf(NODES, 3), NO_LOOPS), mlp(C + 4), add_self_loops=False),
    case("PointGNNConv", (X, POS, INDEX), mlp(C, 3), mlp(C + 3), mlp(C)),
    case("PointNetConv", (X, POS, INDEX), mlp(C + 3)),
    case("PointTransformerConv", (X, POS, INDEX), C, C, mlp(3), mlp(C)),
    case("RGATConv", (X, INDEX, TYPES), C, 4, 3, heads=2),
    case("RGCNConv", (X, INDEX, TYPES), C, 4, 3),
    case("ResGatedGraphConv", PLAIN, C, 4),
    case("ResGatedGraphConv", WITH_ATTR, C, 4, edge_dim=3),
    case("SAGEConv", PLAIN, C, 4),
    case("SAGEConv", ((X, leaf(NODES + 3, C)), INDEX), C, 4, ["mean", "max", "min", "sum", "std"]),
    case("SAGEConv", PLAIN, C, 4, pyg.AttentionalAggregation(Linear(C, 1), Linear(C, C))),
    case("SAGEConv", PLAIN, C, 4, "median", stops="sort"),
    case("SGConv", WEIGHTED, C, 4, 2),
    case("SSGConv", WEIGHTED, C, 4, 0.1, 2),
    case("SignedConv", (X, INDEX, INDEX.flip(0)), C, 4, True),
    case("SimpleConv", WEIGHTED, "max"),
    case("SuperGATConv", (X, INDEX, INDEX.flip(0)), C, 4, 2),
    case("TAGConv", WEIGHTED, C, 4),
    case("TransformerConv", WITH_ATTR, C, 4, 2, edge_dim=3),
    case("TransformerConv", (*WITH_ATTR, True), C, 4, 2, edge_dim=3, aggr="mean"),
    case("WLConvContinuous", WEIGHTED),
]  # fmt: skip
# These need a compiled package to be built or called at all.
NEED_EXTENSIONS = {
    "CuGraphGATConv", "CuGraphRGCNConv", "CuGraphSAGEConv", "DynamicEdgeConv", "FusedGATConv",
    "GravNetConv", "SplineConv", "XConv",
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(("name", "inputs", "arguments", "options", "stops"), CASES)
def test_values_and_gradients(name, inputs, arguments, options, stops):
    if not hasattr(pyg, name):
        pytest.skip(f"this release of PyG has no {name}")
    if name == "PANConv":
        pytest.importorskip("torch_sparse")
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)  # some layers make tensors of the default type
    try:
        report = check_on_device(getattr(pyg, name)(*arguments, **options), *inputs, tolerance=1e-8)
    finally:
        torch.set_default_dtype(before)
    for row in report:
        assert row.fused == (not stops), row
        assert stops in row.reason


def test_no_class_is_left_out():
    classes = {cls.__name__ for _, cls in inspect.getmembers(pyg.conv, inspect.isclass)}
    tested = {parameters.values[0] for parameters in CASES}
    assert classes - tested - NEED_EXTENSIONS == {"MessagePassing", "WLConv"}  # it has no message


@pytest.mark.parametrize(
    "make",
    [
        lambda: pyg.AttentionalAggregation(mlp(C, 1), mlp(C)),
        lambda: pyg.AttentionalAggregation(pyg.MLP([C, 8, 1])),  # with a batch norm
        lambda: pyg.SoftmaxAggregation(learn=True, channels=C),
        lambda: pyg.Set2Set(C, 3),
    ],
)
def test_pooling_uses_our_softmax(make):
    (row,) = check_on_device(make(), leaf(EDGES, C), INDEX[1].sort().values, dim_size=NODES)
    assert {"scatter_softmax", "attend"} & set(row.kernels), row

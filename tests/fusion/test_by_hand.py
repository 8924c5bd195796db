"""Gathers and scatters that a module writes by hand, and the rest of what is watched."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric import nn as pyg
from torch_geometric.data import Data
from torch_geometric.utils import scatter, softmax

from pyg_stc.benchmark.measure import peak_bytes
from pyg_stc.nn import accelerate, fusion_report
from pyg_stc.nn.acceleration import restore
from pyg_stc.ops import dense
from tests.fusion.helpers import EDGES, NODES, LargestTensor, check, graph, leaf

WIDTH = 40
KIND = torch.arange(EDGES) % 3


class ByHand(nn.Module):
    """Its ``forward`` is ``function(self, x, sources, targets)``."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.lin, self.pair = nn.Linear(WIDTH, WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.relations = nn.Parameter(torch.randn(3, WIDTH))

    def forward(self, x, edge_index):
        return self.function(self, x, *edge_index)


def summed(s, x, j, i):
    return torch.zeros_like(x).index_add_(0, i, x[j])


def gated(s, x, j, i):
    gate = s.pair(torch.cat([x[i], x[j]], 1)).sigmoid()
    return scatter(gate * x.index_select(0, j), i, 0, len(x), "mean")


def segment_sum(s, x, j, i):
    messages = F.silu(x[j] - x[i])
    ids = i.unsqueeze(-1).expand(-1, messages.size(1))
    return messages.new_full(x.shape, 0).scatter_add_(0, ids, messages)


def attention(s, x, j, i):
    logit = (s.lin(x)[i] * x[j]).sum(-1, keepdim=True)
    return scatter(softmax(logit, i, num_nodes=len(x)) * x[j], i, 0, len(x))


def relational(s, x, j, i):
    norm = scatter(x.new_ones(len(i)), i, 0, len(x)).clamp(min=1).rsqrt()
    return scatter(s.lin(x[j] * s.relations[KIND]) * (norm[j] * norm[i])[:, None], i, 0, len(x))


def signals(s, x, j, i):
    states = torch.stack([x, x.sin()])
    return scatter(states[:, j] * states.index_select(1, i), i, 1, len(x), "max")


def edited_meanwhile(s, x, j, i):
    x = x.clone()
    messages = x[j].tanh() * x[i]
    x.mul_(2)
    return x + scatter(messages, i, 0, len(x))


def in_a_loop(s, x, j, i):
    for _ in range(3):
        x = gated(s, x, j, i) + gated(s, x, i, j)
    return x


def two_graphs(s, x, j, i):
    return (x[j] * x[i]).sum(1) - (x[j] * x[i.roll(1)]).sum(1)


FUSED = [summed, gated, segment_sum, attention, relational, signals, edited_meanwhile, in_a_loop]


@pytest.mark.parametrize("function", [*FUSED, two_graphs])
def test_it_is_fused_and_builds_no_tensor_of_edges_by_channels(function):
    (row,) = check(ByHand(function), leaf(NODES, WIDTH), graph())
    assert (row.name, row.layer, row.fused) == ("", "ByHand", True)
    assert row.kernels


def test_the_largest_tensor_is_by_node():
    model, edges = accelerate(ByHand(gated), min_edges=0), graph(4000)
    with LargestTensor() as largest:
        model(torch.randn(NODES, WIDTH, requires_grad=True), edges).sum().backward()
    assert largest.size < 4000 * 4


@pytest.mark.parametrize("name", ["scatter_sum", "scatter_mean", "scatter_max", "scatter_softmax"])
def test_torch_scatter(name):
    function = getattr(pytest.importorskip("torch_scatter"), name)
    model = ByHand(lambda s, x, j, i: function(x[j] * x[i], i, 0, dim_size=len(x)))
    (row,) = check(model, leaf(NODES, WIDTH), graph())
    assert row.fused == (name in ("scatter_sum", "scatter_mean"))


@pytest.mark.parametrize(
    ("function", "stops"),
    [
        (lambda s, x, j, i: x[j] * x[i], "returned"),
        (lambda s, x, j, i: scatter((x[j] + 1).relu_(), i), "relu_"),
        (lambda s, x, j, i: scatter(F.dropout(x[j]), i), "dropout"),
        (lambda s, x, j, i: scatter(x[j], i, reduce="mul"), "scatter_reduce"),
        (lambda s, x, j, i: torch.from_numpy(x[j].detach().numpy()) * x[i], "numpy"),
    ],
)
def test_the_rest_runs_as_before_and_the_report_says_why(function, stops):
    (row,) = check(ByHand(function), leaf(NODES, WIDTH), graph())
    assert not row.fused
    assert stops in row.reason


def test_negative_indices_count_from_the_end_and_others_raise():
    model = ByHand(lambda s, x, j, i: scatter(x[j - 3] * x[i], i))
    check(model, leaf(NODES, WIDTH), graph())
    with pytest.raises(IndexError, match="out of bounds"):
        accelerate(model, min_edges=0)(leaf(NODES, WIDTH), graph() + 4)


def test_forces_from_gathered_positions():
    def forces(s, x, j, i):
        steps = x[:, :3][j] - x[:, :3][i]
        energy = scatter(x[j] * steps.square().sum(1, keepdim=True), i).sin().sum()
        return torch.autograd.grad(energy, [steps, x], create_graph=True)

    assert check(ByHand(forces), leaf(NODES, WIDTH), graph())[0].fused


class EdgeModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.lin = nn.Linear(3 * WIDTH, 2)

    def forward(self, source, target, edge_attr, u, batch):
        return self.lin(torch.cat([source, target, u[batch]], 1)).tanh() + edge_attr


class NodeModel(nn.Module):
    def forward(self, x, edge_index, edge_attr, u, batch):
        return scatter(x[edge_index[0]] * edge_attr[:, :1], edge_index[1], 0, len(x))


def test_meta_layer_has_a_row_for_each_module_that_gathers():
    inputs = leaf(NODES, WIDTH), graph(), leaf(EDGES, 2), leaf(2, WIDTH), torch.arange(NODES) // 6
    report = check(pyg.MetaLayer(EdgeModel(), NodeModel()), *inputs)
    assert [(row.name, row.fused) for row in report] == [
        ("", True), ("edge_model", True), ("node_model", True)
    ]  # fmt: skip


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.own = pyg.GINEConv(nn.Linear(WIDTH, WIDTH)), ByHand(gated)

    def forward(self, data):
        x, (j, i) = data.x, data.edge_index
        return self.own(self.conv(x, data.edge_index, x[j] - x[i]), data.edge_index)


def test_a_data_object_and_gathered_rows_as_a_layers_input():
    data, theirs = Data(x=leaf(NODES, WIDTH), edge_index=graph()), Mixed().double()
    ours = accelerate(copy.deepcopy(theirs), min_edges=0)
    outs = [model(data) for model in (ours, theirs)]
    assert_close(*([out, *torch.autograd.grad(out.sin().sum(), data.x)] for out in outs))
    assert [row.fused for row in fusion_report(ours)] == [False, True, True]


def test_a_small_graph_is_left_alone_and_a_large_one_is_noticed_later():
    model = accelerate(ByHand(summed))
    for _ in range(5):
        model(torch.randn(NODES, WIDTH), graph())
    assert [row.reason for row in fusion_report(model)] == ["the graph is too small to gain"]
    model(torch.randn(NODES, WIDTH), graph(50_000))
    assert [row.fused for row in fusion_report(model)] == [True]


def is_under_a_mode():
    return torch.overrides.has_torch_function((torch.ones(1),))


def test_a_module_that_offers_nothing_is_soon_left_alone():
    watched = []
    model = accelerate(ByHand(lambda s, x, j, i: watched.append(is_under_a_mode()) or x))
    for _ in range(100):
        model(torch.ones(1), graph())
    assert watched[0]
    assert sum(watched) <= 4


def test_a_resting_model_wakes_for_a_larger_graph():
    model, x = accelerate(pyg.GraphSAGE(128, 4, 2)), torch.randn(NODES, 128)
    for edges in (70, 70, 70, 70, 50_000):
        model(x, edge_index=graph(edges))
        assert fusion_report(model)[0].fused == (edges > 70)


def test_an_interrupt_leaves_nothing_behind():
    def interrupted(s, x, j, i):
        raise KeyboardInterrupt(x[j].shape)

    with pytest.raises(KeyboardInterrupt):
        accelerate(ByHand(interrupted), min_edges=0)(torch.randn(NODES, WIDTH), graph())
    assert not is_under_a_mode()


def test_a_chain_of_edge_states_holds_no_more_memory_than_before():
    def chain(s, x, j, i):
        e = s.lin(x[j] * x[i])
        for _ in range(12):
            e = e + s.lin(s.pair(torch.cat([x[j], e], 1)).relu()).tanh()
            x = scatter(e, i, 0, len(x), "mean")
        return x

    theirs, inputs = ByHand(chain), (torch.randn(2000, WIDTH), graph(50_000, 2000))
    ours = accelerate(copy.deepcopy(theirs))
    with torch.no_grad():
        assert_close(ours(*inputs), theirs(*inputs), atol=1e-4, rtol=1e-4)
        peaks = [peak_bytes(lambda m=m: m(*inputs), inputs[0].device) for m in (ours, theirs)]
    assert fusion_report(ours)[0].kernels
    assert peaks[0] <= 1.05 * peaks[1]


class Dropping(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how, self.drop = how, nn.Dropout(0.3)
        self.own, self.conv = ByHand(gated), pyg.GATConv(WIDTH, 10, 4, dropout=0.4)

    def block(self, x, edge_index):
        x = F.dropout(self.own(self.drop(x), edge_index), 0.2, self.training)
        return self.conv(
            x + scatter(x[edge_index[0]], edge_index[1], 0, len(x), "mean"), edge_index
        )

    def forward(self, x, edge_index):
        x = self.drop(x)
        if self.how == "plain":
            return self.block(x, edge_index)
        return checkpoint(self.block, x, edge_index, use_reentrant=self.how == "reentrant")


@pytest.mark.parametrize("how", ["plain", "reentrant", "not reentrant"])
@pytest.mark.parametrize("min_edges", [None, 0])
def test_one_seed_gives_the_same_training_run(how, min_edges, monkeypatch):
    calls, draw = [], dense.dropout
    monkeypatch.setattr(dense, "dropout", lambda *a, **k: calls.append(1) or draw(*a, **k))
    theirs, x, edges = Dropping(how).double(), leaf(1000, WIDTH), graph(40_000, 1000)
    ours, runs = accelerate(copy.deepcopy(theirs), min_edges=min_edges), []
    for model in (ours, theirs):
        torch.manual_seed(3)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(4):
            optimizer.zero_grad()
            model(x, edges).square().mean().backward()
            optimizer.step()
        runs.append([*model.parameters(), torch.get_rng_state()])
    assert_close(*runs)
    assert len(calls) >= 4


def test_rows_of_zeros_are_skipped_in_any_modules_linear(monkeypatch):
    monkeypatch.setattr(dense, "MIN_LINEAR_WORK", 1)
    theirs, x = nn.Sequential(nn.Linear(64, 64), pyg.Linear(64, 64)), torch.randn(4096, 64)
    x[1000:] = 0
    outs = [model(x) for model in (accelerate(copy.deepcopy(theirs)), theirs)]
    assert_close(*outs)
    assert "SkippingLinear" in outs[0].grad_fn.name()


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
def test_a_transformer_keeps_its_fast_path():
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    theirs, x = nn.TransformerEncoder(layer, 1).eval(), torch.randn(2, 5, 8)
    mask = {"src_key_padding_mask": torch.arange(5) >= torch.tensor([[5], [3]])}
    with torch.no_grad():
        assert_close(accelerate(copy.deepcopy(theirs))(x, **mask), theirs(x, **mask))


def test_copies_run_on_their_own_weights_and_restoring_leaves_no_trace():
    theirs, inputs = ByHand(gated), (torch.randn(NODES, WIDTH), graph())
    ours = accelerate(copy.deepcopy(theirs), min_edges=0)
    torch.save(ours, file := io.BytesIO())
    twins = [copy.deepcopy(ours), torch.load(io.BytesIO(file.getvalue()), weights_only=False)]
    twins.append(ours._replicate_for_data_parallel())
    ours.pair = nn.Linear(2 * WIDTH, WIDTH)
    for twin in twins:
        assert_close(twin(*inputs), theirs(*inputs))
        assert fusion_report(twin)[0].fused
    assert vars(restore(ours)).keys() == vars(theirs).keys()


def test_a_forward_that_outlives_its_module_says_so():
    forward = accelerate(ByHand(summed)).forward
    with pytest.raises(ReferenceError, match="Keep it in a variable"):
        forward(torch.randn(NODES, WIDTH), graph())


def test_pygs_sequential_and_a_model_from_to_hetero_can_be_copied():
    layers = [(pyg.SAGEConv(WIDTH, 4), "x, edge_index -> x"), nn.Tanh()]
    x, edges = torch.randn(NODES, WIDTH), graph()
    hetero = pyg.to_hetero(pyg.GraphSAGE(WIDTH, 4, 2), (["a"], [("a", "to", "a")]))
    for model, inputs in [
        (pyg.Sequential("x, edge_index", layers), (x, edges)),
        (hetero, ({"a": x}, {("a", "to", "a"): edges})),
    ]:
        wanted = model(*inputs)
        assert_close(accelerate(model, min_edges=0)(*inputs), wanted)
        assert_close(copy.deepcopy(model)(*inputs), wanted)


@pytest.mark.slow
@pytest.mark.parametrize("part", ["whole", "lin", "wrapped"])
def test_compiled_in_whole_or_in_part(part):
    torch.compiler.reset()
    theirs, x = ByHand(relational).double(), leaf(NODES, WIDTH)
    ours = copy.deepcopy(theirs)
    if part == "wrapped":
        ours.lin = torch.compile(ours.lin, backend="aot_eager")
    accelerate(ours, min_edges=0)
    if part != "wrapped":
        (ours if part == "whole" else ours.lin).compile(backend="aot_eager")
    outs = [model(x, graph()) for model in (ours, theirs)]
    assert_close(*([out, *torch.autograd.grad(out.sin().sum(), x)] for out in outs))


@pytest.mark.slow
def test_many_models_can_be_compiled():
    torch.compiler.reset()
    graphs = []
    for width in range(12):
        scope = {}
        exec(f"def forward(self, x): return x.sin() + {width}", scope)
        model = accelerate(type(f"Net{width}", (nn.Module,), {"forward": scope["forward"]})())
        torch.compile(model, backend=lambda found, _: graphs.append(found) or found)(torch.ones(2))
    assert len(graphs) == 12

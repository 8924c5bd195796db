"""Messages that a user might write: those that fuse, those that must not, and random ones."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric.utils import scatter, softmax

from pyg_stc.nn import accelerate, fusion_report
from tests.fusion.helpers import EDGES, NODES, WIDTH, LargestTensor, Layer, check, graph, leaf
from tests.fusion.random_messages import check_random_message

TABLE = torch.linspace(-1, 1, NODES * WIDTH, dtype=torch.float64).view(NODES, WIDTH)


def inputs():
    return leaf(NODES, WIDTH), graph(), leaf(EDGES, WIDTH)


def heads(x):
    return x.view(len(x), 2, -1)


FUSED = {
    "gated": lambda s, a, b, e, i: torch.sigmoid(a + b + e) * b,
    "parameter": lambda s, a, b, e, i: (a * s.weight - b).abs() / (1 + s.weight**2),
    "linear of parts": lambda s, a, b, e, i: s.pair(torch.cat([a, b - a], 1)).tanh(),
    "linear with edges": lambda s, a, b, e, i: s.pair(torch.cat([e, b], -1)).relu(),
    "last linear": lambda s, a, b, e, i: s.lin((a * b).tanh()),
    "network": lambda s, a, b, e, i: s.lin(s.lin(a * e).tanh()).sin() * b,
    "halves": lambda s, a, b, e, i: torch.mul(*s.lin(a + b).chunk(2, -1)),
    "concatenation": lambda s, a, b, e, i: torch.cat([a * b, e, b], 1),
    "norm": lambda s, a, b, e, i: F.layer_norm(a + b, [WIDTH], s.weight),
    "distance": lambda s, a, b, e, i: b * (-(a - b).norm(dim=1, keepdim=True)).exp(),
    "cosine": lambda s, a, b, e, i: F.cosine_similarity(a, b)[:, None] * b,
    "dot attention": lambda s, a, b, e, i: (
        softmax((heads(a) * heads(b)).sum(-1), i, num_nodes=NODES)[..., None] * heads(b)
    ).flatten(1),
    "linear attention": lambda s, a, b, e, i: (
        softmax(F.leaky_relu(s.pair(torch.cat([a, b], 1))[:, :1]), i, num_nodes=NODES) * s.lin(b)
    ),
    "softmax by channel": lambda s, a, b, e, i: softmax(a * b, i, num_nodes=NODES) * e,
    "softmax of a network": lambda s, a, b, e, i: softmax(s.lin(a * b), i, num_nodes=NODES) * b,
    "dropout of weights": lambda s, a, b, e, i: F.dropout((a * b).sum(1, keepdim=True), 0.5) * b,
    "softmax without a count": lambda s, a, b, e, i: softmax(b[:, :1] + a[:, :1], i) * b,
    "wide softmax without a count": lambda s, a, b, e, i: softmax(a * b, i) * b,
    "larger table": lambda s, a, b, e, i: TABLE.repeat(2, 1)[i] * a * b,
    "own gather": lambda s, a, b, e, i: TABLE[i] * b,
    "einsum": lambda s, a, b, e, i: (
        torch.einsum("ec,ec->e", a, b).unsqueeze(1) * (b @ s.lin.weight)
    ),
    "mask": lambda s, a, b, e, i: torch.where(a > b, b, torch.zeros_like(b)) + (b > 0) * a,
    "detached": lambda s, a, b, e, i: a.detach() * b,
    "only the target": lambda s, a, b, e, i: a.exp(),
    "only the edges": lambda s, a, b, e, i: e.exp() * s.weight,
    "as it is": lambda s, a, b, e, i: b.contiguous().to(a).clone(),
    "norm in eval mode": lambda s, a, b, e, i: s.norm.eval()(a * b),
    "dropout in eval mode": lambda s, a, b, e, i: F.dropout(b, 0.5, training=False),
}


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("aggr", ["sum", ["mean", "max", "min"]], ids=["sum", "several"])
def test_fused_messages(name, aggr):
    (row,) = check(Layer(FUSED[name], aggr), *inputs())
    assert row.fused, row.reason


@pytest.mark.parametrize("name", FUSED)
def test_no_tensor_of_edges_by_channels(name):
    edges = 2000
    x, index, attr = leaf(NODES, WIDTH), graph(edges), torch.randn(edges, WIDTH).double()
    layer = accelerate(Layer(FUSED[name], ["mean", "max"]).double(), min_edges=0)
    layer(x, index, attr).sum().backward()
    with LargestTensor(attr) as largest:
        layer(x, index, attr).sum().backward()
    assert edges <= largest.size < edges * WIDTH


@pytest.mark.parametrize("name", ["gated", "parameter", "dot attention", "network", "mask"])
@pytest.mark.parametrize("backend", ["torch", "triton", "torch_scatter"], indirect=True)
def test_other_back_ends(name, backend, device):
    x, index, attr = (tensor.to(device) for tensor in inputs())
    check(Layer(FUSED[name], ["sum", "max"]).to(device), x, index, attr, backend=backend)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return -3 * grad


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, grad):
        return 5 * grad


class Squared(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad * ctx.saved_tensors[0]


@torch.jit.script
def scripted(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a * b).tanh()


def edit_a_view(s, a, b, e, i):
    heads(b)[:, 0].mul_(2)
    return a * b


def edit_the_base(s, a, b, e, i):
    view = b[:, :3]
    b += a
    return view


def edit_after_use(s, a, b, e, i):
    early = b * e
    e.mul_(3)
    return (early + b).detach() + e


def edit_through_numpy(s, a, b, e, i):
    early = b + a
    b.detach().numpy()[:, 0] = 0
    return early + b


def assign(s, a, b, e, i):
    b[:, 0] = a[:, 1]
    return b


def hook(s, a, b, e, i):
    early = b * a
    b.register_hook(lambda grad: 2 * grad)
    return early + b


def statistics(s, a, b, e, i):
    with torch.no_grad():
        s.norm.running_mean += b.mean(0)
    return b * a


def keep(s, a, b, e, i):
    s.kept = a + b
    return s.kept.sigmoid() * b


STOPPED = {
    "batch_norm": lambda s, a, b, e, i: s.norm(b).relu() * a,
    "dropout": lambda s, a, b, e, i: F.dropout(b, 0.5) * a,
    "mean": lambda s, a, b, e, i: b - b.mean(0),
    "softmax": lambda s, a, b, e, i: b.softmax(0),
    "max": lambda s, a, b, e, i: b / b.max(),
    "flip": lambda s, a, b, e, i: b.flip(0) + a,
    "matmul": lambda s, a, b, e, i: (a @ b.t()) @ b,
    "view": lambda s, a, b, e, i: b.view(-1, 3).cumsum(0).view(-1, WIDTH),
    "randn_like": lambda s, a, b, e, i: b + torch.randn_like(b),
    "relu": lambda s, a, b, e, i: F.relu(s.lin(b), inplace=True),
    "view_as": lambda s, a, b, e, i: Reversed.apply(s.lin(b) * a) * b,
    "mul_ ": lambda s, a, b, e, i: Doubled.apply(a + b).sin(),
    "mul": lambda s, a, b, e, i: Squared.apply(b) + b,
    "linear": lambda s, a, b, e, i: checkpoint(s.lin, a * b, use_reentrant=True).detach() * b,
    "linear at": lambda s, a, b, e, i: checkpoint(
        lambda x: F.dropout(s.lin(x)).tanh(), a * b, use_reentrant=False
    ),
    "sum": lambda s, a, b, e, i: torch.autograd.grad((a * b).sin().sum(), b, create_graph=True)[0],
    "compiled code": lambda s, a, b, e, i: scripted(a, s.lin(b)) + b,
    "mul_ at": edit_a_view,
    "add_": edit_the_base,
    "mul_": edit_after_use,
    "numpy": edit_through_numpy,
    "__setitem__": assign,
    "register_hook": hook,
    "mean at": statistics,
    "kept as self.kept": keep,
}


@pytest.mark.parametrize("cause", STOPPED)
@pytest.mark.parametrize("aggr", ["mean", "max"])
def test_what_cannot_be_fused_has_pygs_values(cause, aggr):
    (row,) = check(Layer(STOPPED[cause], aggr), *inputs())
    assert not row.fused
    assert cause in row.reason


def test_the_report_names_the_line():
    (row,) = report = check(Layer(assign), *inputs())
    line = assign.__code__.co_firstlineno + 1
    assert row.reason == f"__setitem__ at test_messages.py:{line}: b[:, 0] = a[:, 1]"
    assert str(report).splitlines()[1].split()[:4] == ["(model)", "Layer", "no", "__setitem__"]


def edit_a_weight(s, a, b, e, i):
    weight = (a * b).sum(1, keepdim=True)
    early, view = weight + b, weight.view(-1)
    weight.mul_(2)
    return early * view[:, None]


def edit_a_constant(s, a, b, e, i):
    scale = torch.ones(WIDTH, dtype=b.dtype)
    early = b + scale
    scale.mul_(5)
    return early * a


def edit_a_table(s, a, b, e, i):
    table = TABLE.clone()
    early = table[i] * b
    table.zero_()
    return early


def edit_the_index(s, a, b, e, i):
    i.copy_(i.flip(0))
    return a * b


@pytest.mark.parametrize("message", [edit_a_weight, edit_a_constant, edit_a_table, edit_the_index])
def test_later_edits_do_not_reach_earlier_operations(message):
    x, index, attr = inputs()
    check(Layer(message), x.detach(), index, attr)


def test_kept_tensors_are_plain_and_in_the_graph():
    seen = []

    def message(s, a, b, e, i):
        s.alpha = softmax((a * b).sum(1, keepdim=True), i, num_nodes=NODES)
        seen.append(b)
        return s.alpha * b

    x, index, _ = inputs()
    layers = accelerate(Layer(message), min_edges=0), Layer(message)
    grads = [torch.autograd.grad(layer(x, index).sin().sum(), layer.alpha) for layer in layers]
    wanted = x[index[0]]
    x.data.zero_()
    assert type(seen[0]) is type(layers[0].alpha) is torch.Tensor
    assert_close(seen[0], wanted)
    assert_close(*grads)


@pytest.mark.parametrize("bad", [0.0, torch.inf, torch.nan])
def test_a_node_without_edges_may_hold_anything(bad):
    x = (leaf(NODES, WIDTH).detach().abs() + 0.1).index_fill(0, torch.tensor(NODES - 1), bad)
    layer = Layer(lambda s, a, b, e, i: s.lin(b.log()) * (s.weight / a) + s.lin(b - a))
    assert check(layer, x.requires_grad_(), graph())[0].fused


@pytest.mark.parametrize("aggr", ["max", "min"])
def test_ties_share_the_gradient_as_in_pyg(aggr):
    x = torch.randint(-1, 2, (NODES, WIDTH)).double().requires_grad_()
    check(Layer(lambda s, a, b, e, i: b * a, aggr), x, graph())


def test_a_dot_product_with_zeros_has_the_sign_of_torchs():
    layer = Layer(
        lambda s, a, b, e, i: torch.atan2(e[:, :1], (a * (b - b)).sum(1, True)) + b, width=16
    )
    x = -leaf(NODES, 16).detach().abs()
    check(layer, x, graph(), torch.zeros(EDGES, 1).double())


def test_a_small_difference_far_from_the_origin():
    x = 1e5 + torch.randn(NODES, WIDTH)
    layer = Layer(lambda s, a, b, e, i: s.lin(b - a).tanh())
    wanted = layer(x, graph())
    assert_close(accelerate(layer, min_edges=0)(x, graph()), wanted, atol=1e-5, rtol=1e-5)


def test_as_many_nodes_as_edges_as_channels():
    layer = Layer(lambda s, a, b, e, i: s.lin(a) * b * s.weight + e.sum(1))
    check(layer, leaf(WIDTH, WIDTH), graph(WIDTH, WIDTH), leaf(WIDTH, WIDTH))


@pytest.mark.parametrize("edges", [0, 1, 2])
def test_hardly_any_edges(edges):
    check(Layer(FUSED["gated"], "max"), leaf(NODES, WIDTH), graph()[:, :edges], leaf(edges, WIDTH))


@pytest.mark.parametrize("rows", [EDGES - 1, EDGES + 1])
def test_a_wrong_number_of_edge_rows_is_pygs_error(rows):
    layer = accelerate(Layer(FUSED["gated"]).double(), min_edges=0)
    with pytest.raises(RuntimeError, match=f"size of tensor a .{EDGES}. must match .*{rows}"):
        layer(leaf(NODES, WIDTH), graph(), leaf(rows, WIDTH))


@pytest.mark.parametrize("bad", [NODES, -1])
@pytest.mark.parametrize("side", [0, 1])
def test_an_index_out_of_range(bad, side):
    x, index, attr = inputs()
    index[side, 5] = bad
    with pytest.raises((IndexError, ValueError), match=f"{bad}|{bad + 1}"):
        accelerate(Layer(FUSED["gated"]).double(), min_edges=0)(x, index, attr)


class SourcesOnly(Layer):
    def message(self, x_j, index):
        return softmax(self.lin(x_j)[:, :1], index) * x_j


def test_a_softmax_that_counts_fewer_nodes_than_the_aggregation():
    (row,) = check(SourcesOnly(None, "mean"), leaf(NODES, WIDTH), graph())
    assert row.fused
    assert row.kernels == ("attend",)


class OwnAggregate(Layer):
    def aggregate(self, inputs, index, edge_index_j, dim_size):
        out = torch.ones(dim_size, WIDTH, dtype=inputs.dtype)
        out.index_add_(0, index, inputs)
        zeros = inputs.new_zeros(dim_size, WIDTH)
        zeros.scatter_add_(0, edge_index_j[:, None].expand_as(inputs), inputs.sin())
        return out / (1 + scatter(inputs.exp(), index, 0, dim_size, "max")) + zeros


def test_a_layers_own_aggregate():
    assert check(OwnAggregate(FUSED["gated"]), *inputs())[0].fused


@pytest.mark.parametrize("seed", range(40))
def test_random_messages(seed):
    check_random_message(seed)


def test_the_report_before_a_call_and_on_a_small_graph():
    layer = Layer(FUSED["as it is"])
    assert "accelerate has not" in fusion_report(layer)[0].reason
    assert "not been called" in fusion_report(accelerate(layer))[0].reason
    layer(torch.randn(NODES, WIDTH), graph())
    assert "too small" in fusion_report(layer)[0].reason
    layer(torch.randn(NODES, WIDTH), graph(200_000))
    assert fusion_report(layer)[0].fused

"""No rewrite is less exact than PyG, and none minds what the caller does after the call."""

import copy

import pytest
import torch
from torch.nn import Linear, ReLU, Sequential
from torch.testing import assert_close
from torch_geometric import nn as pyg

from pyg_stc.nn import accelerate, fusion_report
from pyg_stc.ops import generated
from tests.fusion.exactness import outcome
from tests.fusion.helpers import EDGES, NODES, WIDTH, Layer, check, graph, leaf
from tests.fusion.test_messages import FUSED, Squared

CLOUD = torch.rand(400, 3, generator=torch.Generator().manual_seed(0))
CLOUDS = {
    "around zero": CLOUD - 0.5,
    "a long scan": CLOUD * torch.tensor([500, 50, 1]),
    "two far tiles": torch.cat([CLOUD[:200], CLOUD[200:] + 1e4]),
    "a constant height": torch.cat([CLOUD[:, :2], torch.full((400, 1), 1e7)], 1),
    "padding": torch.cat([torch.full((20, 3), 1e30), CLOUD[20:]]),
}
DIFFERENCES = {
    "linear": lambda s, a, b, e, i: s.lin(b - a).tanh(),
    "negated": lambda s, a, b, e, i: s.lin(-a + b).tanh(),
    "scaled": lambda s, a, b, e, i: s.lin(2 * b - 2 * a).tanh(),
    "last step": lambda s, a, b, e, i: s.lin(b - a),
    "summed": lambda s, a, b, e, i: (b - a).sum(1, keepdim=True).tanh() * s.weight,
    "twice": lambda s, a, b, e, i: s.pair(torch.cat([b - a, a - b], 1)).tanh(),
    "beside a small part": lambda s, a, b, e, i: s.pair(torch.cat([b.sign(), b - a], 1)).tanh(),
    "plain": lambda s, a, b, e, i: b - a,
}


@pytest.mark.parametrize("message", DIFFERENCES)
@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize(
    ("autocast", "backend"), [(None, None), (torch.bfloat16, None), (None, "torch")]
)
def test_steps_between_near_points(message, cloud, autocast, backend):
    x = CLOUDS[cloud].clone().requires_grad_()
    near = (x.detach()[:, None].double() - x.detach()).norm(dim=2).topk(8, largest=False).indices
    inputs = {"x": x, "edge_index": torch.stack([near.flatten(), torch.arange(3200) // 8])}
    theirs = Layer(DIFFERENCES[message], width=3)
    ours = accelerate(copy.deepcopy(theirs), min_edges=0, backend=backend)
    exact = outcome(copy.deepcopy(theirs).double(), inputs, None, torch.Tensor.double)
    found = (outcome(layer, inputs, autocast) for layer in (ours, theirs))
    for mine, pygs, wanted in zip(*found, exact, strict=True):
        if wanted is not None:
            floor = 1e-6 * wanted.norm()
            assert (mine - wanted).norm() <= 3 * (pygs - wanted).norm() + floor


def test_a_difference_moves_to_the_nodes_where_that_is_as_exact():
    layer = accelerate(pyg.EdgeConv(Sequential(Linear(6, 8), ReLU())), min_edges=0)
    edges = torch.randint(400, (2, 3000))
    for offset, kernel in (
        (0, "generated kernel"),
        (1e4, "generated kernel"),
        (1e30, "blocks of edges (min_edges is set)"),
    ):
        layer(torch.cat([CLOUD[:1] + offset, CLOUD[1:] + offset % 1e5]), edges)
        assert fusion_report(layer)[0].kernels == (kernel,)


def test_integers_keep_their_digits_in_float64():
    seen = 1_700_000_000 + torch.randint(100, (NODES, 1))
    layer = Layer(lambda s, a, b, e, i: b * ((seen[i] - e) / 60).exp())
    assert check(layer, leaf(NODES, WIDTH), graph(), 1_700_000_100 + leaf(EDGES, 1))[0].fused


def test_a_sum_before_a_linear_layer_does_not_overflow_in_float16():
    layer = Layer(lambda s, a, b, e, i: s.lin(a * b)).half()
    layer.lin.weight.data.fill_(2**-10), layer.lin.bias.data.zero_()
    x, edges = torch.full((2, WIDTH), 16.0).half(), torch.zeros(2, 512, dtype=torch.long)
    assert accelerate(layer, min_edges=0)(x, edges)[0].tolist() == [512 * 6 / 4] * WIDTH


def test_residual_steps_reduce_each_term_once(monkeypatch):
    def message(s, a, b, e, i):
        h = (a * b).tanh()
        for _ in range(25):
            h = h + s.lin(h)
        return h

    launches, run = [], generated.run
    monkeypatch.setattr(generated, "run", lambda *args: launches.append(args[0]) or run(*args))
    assert check(Layer(message), leaf(NODES, WIDTH), graph(), tolerance=1e-6)[0].fused
    assert sum(launch.by_target.num_entries == EDGES for launch in launches) <= 2


def test_a_chain_too_long_for_the_stack():
    def message(s, a, b, e, i):
        for _ in range(1000):
            b = (b + a).sin()
        return b

    check(Layer(message), leaf(NODES, WIDTH), graph())


class WithAttr(pyg.SimpleConv):
    def message(self, x_j, edge_weight):
        return Squared.apply((x_j + edge_weight).tanh())


EDITED_LATER = {
    "EdgeConv": lambda: pyg.EdgeConv(Linear(2 * WIDTH, WIDTH), "sum"),
    "GINEConv": lambda: pyg.GINEConv(Linear(WIDTH, WIDTH)),
    "CGConv": lambda: pyg.CGConv(WIDTH, WIDTH),
    "maximum": lambda: pyg.GINConv(Linear(WIDTH, WIDTH), aggr="max"),
    "custom function": WithAttr,
    **{name: lambda f=f: Layer(f) for name, f in FUSED.items() if "dropout" not in name},
}


@pytest.mark.parametrize("name", EDITED_LATER)
@pytest.mark.parametrize("edited", ["x", "edge_attr"])
def test_an_input_is_edited_before_backward(name, edited):
    theirs, leaves = EDITED_LATER[name]().double(), [leaf(NODES, WIDTH), leaf(EDGES, WIDTH)]

    def gradients(layer):
        x, attr = (tensor.clone() for tensor in leaves)
        out = layer(x, graph(), *[attr] * (name not in ("EdgeConv", "maximum")))
        (x if edited == "x" else attr).mul_(3)
        return torch.autograd.grad(
            out.sin().sum(), [*leaves, *layer.parameters()], materialize_grads=True
        )

    ours = accelerate(copy.deepcopy(theirs), min_edges=0)
    try:
        wanted = gradients(theirs)
    except RuntimeError:  # PyG has saved it, and we give the gradient as if it had not been edited
        wanted = torch.autograd.grad(
            theirs(leaves[0], graph(), leaves[1]).sin().sum(),
            [*leaves, *theirs.parameters()],
            materialize_grads=True,
        )
    assert_close(gradients(ours), wanted)


def test_a_tensor_that_pygs_forward_made_is_kept_without_a_copy():
    conv, made, saved = accelerate(pyg.ResGatedGraphConv(WIDTH, WIDTH), min_edges=0), [], set()
    conv.lin_key.register_forward_hook(lambda _, args, out: made.append(out))
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.add(x.data_ptr()) or x, id):
        conv(leaf(NODES, WIDTH).float(), torch.arange(4 * NODES).view(2, -1) % NODES)
    assert made[0].data_ptr() in saved


class EditsItsOwn(pyg.SimpleConv):
    def forward(self, x, edge_index):
        h = 2 * x
        return h.add_(super().forward(h, edge_index))


@pytest.mark.parametrize("make", [pyg.SimpleConv, EditsItsOwn])
def test_one_from_between_two_calls_or_from_a_users_forward_is_still_copied(make):
    theirs, x = make(aggr="max"), leaf(NODES, WIDTH)

    def gradient(layer):
        h = layer(x, graph()).tanh() * 2
        h += layer.forward(h, graph())
        return torch.autograd.grad(h.sin().sum(), x)

    assert_close(gradient(accelerate(copy.deepcopy(theirs), min_edges=0)), gradient(theirs))

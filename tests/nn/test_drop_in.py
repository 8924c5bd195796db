"""The replacements for PyG's layers, against PyG's own in float64."""

import random

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric import nn as pyg

from pyg_stc import nn
from pyg_stc.ops import Incidence

ATTENTION = ["GATConv", "GATv2Conv", "TransformerConv"]
_SHARED = {
    "heads": [1, 3, 8],
    "concat": [True, False],
    "bias": [True, False],
    "edge_dim": [None, None, 1, 3],
    "flow": ["source_to_target", "source_to_target", "target_to_source"],
}
_GAT = _SHARED | {
    "negative_slope": [0.2, 0.0, 1.5],
    "add_self_loops": [True, False],
    "fill_value": ["mean", "max", 0.5, torch.tensor([2.0])],
    "residual": [False, True],
}
OPTIONS = {
    "GATConv": _GAT,
    "GATv2Conv": _GAT | {"share_weights": [False, True]},
    "TransformerConv": _SHARED | {"beta": [False, True], "root_weight": [True, False]},
}


def graph(kind, size):
    """With repeated edges, self-loops, and a last node on each side that is isolated."""
    count = {"none": 0, "few": 25, "hubs": 700}[kind]
    edges = torch.stack([torch.randint(rows - 1, (count,)) for rows in size])
    edges[0, : count // 2], edges[1, count // 3 : 5 * count // 6] = 1, 2
    edges[:, ::7] = 3
    return edges


def pair(name, *arguments, device="cpu", backend=None, **options):
    theirs = getattr(pyg, name)(*arguments, **options).double().to(device)
    for parameter in theirs.parameters():  # biases start at zero
        parameter.data.normal_(std=0.5)
    ours = getattr(nn, name)(*arguments, **options).double().to(device)
    ours.load_state_dict(theirs.state_dict())
    ours.backend = backend
    return ours, theirs


def leaf(*shape, device="cpu"):
    return torch.randn(shape, dtype=torch.float64).to(device).requires_grad_()


def results(layer, leaves, *arguments, **options):
    """Everything that the layer returns, and the gradients of all of it."""
    torch.manual_seed(1)
    out, returned = layer(*arguments, **options), []
    if isinstance(out, tuple):
        out, returned = out[0], list(out[1])
    loss = sum(x.sin().sum() for x in (out, *returned[1:]))
    wanted = [*leaves, *layer.parameters()]
    grads = torch.autograd.grad(loss, wanted, materialize_grads=True)
    return out, returned, grads, torch.rand(4, device=out.device)  # the generator's next numbers


def forbid_messages(monkeypatch, layer):
    monkeypatch.setattr(layer, "_check_input", lambda *_, **__: pytest.fail("took PyG's route"))


@pytest.mark.parametrize("name", ATTENTION)
@pytest.mark.parametrize("seed", range(36))
def test_attention_layers_over_their_options(name, seed, monkeypatch):
    check_options(name, seed, monkeypatch, "cpu", None)


@pytest.mark.parametrize("name", ATTENTION)
@pytest.mark.parametrize("backend", ["torch", "triton", "torch_scatter"], indirect=True)
@pytest.mark.parametrize("seed", [0, 3, 6])
def test_attention_layers_on_other_back_ends(name, seed, backend, device, monkeypatch):
    check_options(name, seed + (device == "cuda"), monkeypatch, device, backend)


@pytest.mark.parametrize("name", ATTENTION)
@pytest.mark.parametrize("seed", range(12))
def test_one_seed_drops_pygs_weights(name, seed, monkeypatch):
    check_options(name, seed, monkeypatch, "cpu", None, dropout=0.4)


@pytest.mark.parametrize("name", ATTENTION)
@pytest.mark.parametrize("backend", ["torch", "triton", "torch_scatter"], indirect=True)
def test_one_seed_drops_pygs_weights_on_other_back_ends(name, backend, device, monkeypatch):
    check_options(name, 3, monkeypatch, device, backend, dropout=0.4)


@pytest.mark.parametrize("name", ATTENTION)
@pytest.mark.parametrize("is_compiled", [False, True])
@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)  # for torch 2.8
def test_one_seed_drops_pygs_weights_on_a_large_graph(name, is_compiled):
    ours, theirs = pair(name, 5, 2, heads=8, dropout=0.6)
    x, edges = leaf(300, 5), torch.randint(300, (2, 3000))
    ours = torch.compile(ours, fullgraph=True, backend="aot_eager") if is_compiled else ours
    assert_close(*(results(layer, [x], x, edges) for layer in (ours, theirs)))


def check_options(name, seed, monkeypatch, device, backend, **fixed):
    draw = random.Random(f"{name}{seed}")
    options = {key: draw.choice(values) for key, values in OPTIONS[name].items()} | fixed
    size = draw.choice([(9, 9), (9, 6), (6, 9)])
    size = size if options["flow"] == "source_to_target" else (9, 9)
    widths = 5 if options.get("share_weights") or size == (9, 9) else draw.choice([5, (5, 4)])
    ours, theirs = pair(
        name, widths, draw.choice([2, 8, 11]), device=device, backend=backend, **options
    )
    widths = (widths, widths) if isinstance(widths, int) else widths
    leaves = [leaf(rows, width, device=device) for rows, width in zip(size, widths, strict=True)]
    x = leaves[0] if size == (9, 9) else tuple(leaves)
    edges, attr = graph(["few", "hubs", "none"][seed % 3], size).to(device), None
    if size == (6, 9):
        ours.fill_value = theirs.fill_value = 0.5  # PyG's reductions have only a row per loop
    if options["edge_dim"]:
        is_flat = options["edge_dim"] == 1 and name != "TransformerConv"
        attr = leaf(edges.size(1), *[options["edge_dim"]] * (not is_flat), device=device)
        leaves.append(attr)
    wants = draw.choice([None, None, True, False])
    given = draw.choice([edges, Incidence(edges, size)])
    forbid_messages(monkeypatch, ours)
    assert_close(
        results(ours, leaves, x, given, attr, return_attention_weights=wants),
        results(theirs, leaves, x, edges, attr, return_attention_weights=wants),
        rtol=1e-9,
        atol=1e-9,
    )


@pytest.mark.parametrize("kind", ["none", "few", "hubs"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"bias": False},
        {"use_attention": True, "heads": 3, "negative_slope": 0.1},
        {"use_attention": True, "heads": 8, "attention_mode": "edge", "concat": False},
        {"use_attention": True, "dropout": 0.4},
    ],
)
def test_hypergraph_conv_over_its_options(kind, weighted, options, monkeypatch):
    ours, theirs = pair("HypergraphConv", 5, 4, **options)
    x, attr, weight = leaves = leaf(9, 5), leaf(7, 5), leaf(7)
    entries, count = graph(kind, (9, 7)), 7 if weighted or kind == "none" else None
    forbid_messages(monkeypatch, ours)
    assert_close(
        *(
            results(layer, leaves, x, entries, weight.exp() if weighted else None, attr, count)
            for layer in (ours, theirs)
        ),
        rtol=1e-9,
        atol=1e-9,
    )


@pytest.mark.parametrize("size", [None, (9, 6)])
@pytest.mark.parametrize("add_self_loops", [False, True])
def test_gat_without_target_features(size, add_self_loops, monkeypatch):
    ours, theirs = pair("GATConv", (5, 4), 3, heads=2, add_self_loops=add_self_loops)
    x, edges = leaf(9, 5), graph("few", (9, 6))
    forbid_messages(monkeypatch, ours)
    assert_close(*(results(layer, [x], (x, None), edges, size=size) for layer in (ours, theirs)))


@pytest.mark.parametrize("name", ATTENTION)
def test_returned_weights_under_dropout_are_pygs(name):
    ours, theirs = pair(name, 5, 3, heads=2, dropout=0.4)
    x, edges = leaf(9, 5), graph("few", (9, 9))
    assert_close(
        *(results(layer, [x], x, edges, return_attention_weights=True) for layer in (ours, theirs))
    )


@pytest.mark.parametrize("name", ATTENTION)
def test_dropout_acts_only_in_training(name):
    ours, theirs = pair(name, 5, 3, heads=2, dropout=0.4)
    x, edges = leaf(9, 5), graph("few", (9, 9))
    assert_close(*(results(layer.eval(), [x], x, edges) for layer in (ours, theirs)))


@pytest.mark.parametrize("name", ATTENTION)
@pytest.mark.parametrize("form", ["EdgeIndex", "int32", "strided", "csr", "SparseTensor"])
def test_other_forms_of_edge_index(name, form):
    ours, theirs = pair(name, 5, 3, heads=2)
    x, edges = leaf(9, 5), graph("few", (9, 9)).unique(dim=1).contiguous()
    if form == "SparseTensor":
        given = pytest.importorskip("torch_sparse").SparseTensor.from_edge_index(
            edges, None, (9, 9)
        )
    else:
        given = {
            "EdgeIndex": EdgeIndex(edges, sparse_size=(9, 9)),
            "int32": edges.int(),
            "strided": edges.t().contiguous().t(),
            "csr": torch.sparse_coo_tensor(
                edges, torch.ones(edges.size(1)), (9, 9)
            ).to_sparse_csr(),
        }[form]
    assert_close(ours(x, given), theirs(x, edges if form == "int32" else given))


@pytest.mark.parametrize("name", [*ATTENTION, "HypergraphConv"])
@pytest.mark.parametrize("aggr", ["mean", "max"])
def test_other_aggregators(name, aggr):
    ours, theirs = pair(name, 5, 3, aggr=aggr)
    x, edges = leaf(9, 5), graph("few", (9, 9))
    assert_close(ours(x, Incidence(edges, (9, 9))), theirs(x, edges))


@pytest.mark.parametrize("name", [*ATTENTION, "HypergraphConv"])
@pytest.mark.parametrize("bad", [9, -1, 2**40])
def test_index_out_of_range_is_named(name, bad):
    edges = torch.tensor([[0, 1, bad], [0, 2, 1]])
    with pytest.raises(IndexError, match=f"Entry 2 has source index {bad}, .* 9 sources"):
        getattr(nn, name)(5, 3)(torch.randn(9, 5), edges)


@pytest.mark.parametrize("name", [*ATTENTION, "HypergraphConv"])
def test_no_nodes(name):
    out = getattr(nn, name)(5, 3)(torch.empty(0, 5), torch.empty(2, 0, dtype=torch.long))
    assert out.shape == (0, 3)


DERIVATIVES = {
    "jacfwd": lambda f, x: torch.func.jacfwd(f)(x),
    "jacrev": lambda f, x: torch.func.jacrev(f)(x),
    "hessian": lambda f, x: torch.func.hessian(lambda x: f(x).sin().sum())(x),
    "vmap": lambda f, x: torch.func.vmap(f)(torch.stack([x, 2 * x])),
    "double backward": lambda f, x: torch.autograd.functional.hvp(lambda x: f(x).sin().sum(), x, x),
    "batched backward": lambda f, x: torch.autograd.functional.jacobian(f, x, vectorize=True),
}


@pytest.mark.parametrize("name", [*ATTENTION, "HypergraphConv"])
@pytest.mark.parametrize("how", DERIVATIVES)
@pytest.mark.parametrize("features", [False, True])
def test_other_derivatives(name, how, features):
    x, edges = leaf(6, 3), graph("few", (6, 6))
    if name == "HypergraphConv":
        if how == "vmap":
            pytest.skip("PyG's layer has none")
        options, extra = {"use_attention": features}, {"hyperedge_attr": leaf(6, 3)}
    else:
        options, extra = ({"edge_dim": 2}, {"edge_attr": leaf(25, 2)}) if features else ({}, {})
    heads = 1 if name == "HypergraphConv" and not features else 2
    layers = pair(name, 3, 2, heads=heads, **options)
    assert_close(*(DERIVATIVES[how](lambda x, f=f: f(x, edges, **extra), x) for f in layers))


def rectified(layer, step):
    original = getattr(layer, step)
    return lambda *args, **kwargs: original(*args, **kwargs).relu()


CHANGES = {
    **{
        step: lambda layer, step=step: setattr(layer, step, rectified(layer, step))
        for step in ("propagate", "message", "aggregate", "update")
    },
    "aggregation hook": lambda layer: layer.aggr_module.register_forward_hook(
        lambda _, __, out: out.relu()
    ),
    "edge bias": lambda layer: setattr(layer, "lin_edge", pyg.Linear(3, 8).double()),
    "edge network": lambda layer: setattr(layer, "lin_edge", pyg.MLP([3, 5, 8]).double()),
    "edge hook": lambda layer: layer.lin_edge.register_forward_hook(lambda _, __, out: out.tanh()),
}


@pytest.mark.parametrize("name", ATTENTION)
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("accelerated", [False, True])
def test_a_layer_that_the_user_has_changed(name, change, accelerated):
    layers = pair(name, 5, 4, heads=2, edge_dim=3)
    for layer in layers:
        torch.manual_seed(0)
        CHANGES[change](layer)
    if accelerated:
        nn.accelerate(layers[0], min_edges=0)
    x, edges, attr = leaf(9, 5), graph("few", (9, 9)), leaf(25, 3)
    assert_close(*(results(layer, [x, attr], x, edges, attr) for layer in layers))


def test_a_message_from_a_mixin():
    class Rectified:
        def message(self, x_j, alpha):
            return alpha.unsqueeze(-1) * x_j.relu()

    class Ours(Rectified, nn.GATConv):
        pass

    class Theirs(Rectified, pyg.GATConv):
        pass

    ours, theirs, x, edges = Ours(5, 3), Theirs(5, 3), torch.randn(9, 5), graph("few", (9, 9))
    ours.load_state_dict(theirs.state_dict())
    assert_close(ours(x, edges), theirs(x, edges))


@pytest.mark.parametrize("name", ["GATConv", "GATv2Conv"])
def test_edge_features_on_loops_with_more_targets_than_sources(name):
    ours, theirs = pair(name, (4, 4), 3, edge_dim=2)
    x, attr = (leaf(2, 4), leaf(5, 4)), leaf(4, 2)
    edges, theirs.add_self_loops = torch.tensor([[1, 1, 0, 1], [0, 0, 3, 4]]), False
    looped = torch.cat([edges, torch.tensor([[0, 1], [0, 1]])], dim=1)
    filled = torch.cat([attr, attr[:2].mean(0, keepdim=True), attr.new_zeros(1, 2)])
    assert_close(ours(x, edges, attr), theirs(x, looped, filled))

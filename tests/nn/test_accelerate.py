"""``accelerate``, and the swapped layers in PyG's tools."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import nn as pyg
from torch_geometric.explain import AttentionExplainer, Explainer, GNNExplainer

from pyg_stc import nn
from pyg_stc.nn import accelerate
from pyg_stc.ops import Incidence

ATTENTION = ["GATConv", "GATv2Conv", "TransformerConv"]
every_layer = pytest.mark.parametrize("name", [*ATTENTION, "HypergraphConv"])
X = torch.randn(7, 6, generator=torch.Generator().manual_seed(0))
EDGES = torch.tensor([[3, 0, 1, 4, 2, 0, 2, 1, 5], [4, 1, 0, 1, 4, 0, 1, 3, 2]])
REGRESSION = {"mode": "regression", "task_level": "node", "return_type": "raw"}


class Net(torch.nn.Module):
    def __init__(self, layer, width=6, **options):
        super().__init__()
        self.first, self.second = layer(width, 6, **options), layer(6, 4, **options)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


def both(name, **options):
    theirs = Net(getattr(pyg, name), **options)
    return accelerate(copy.deepcopy(theirs), min_edges=0), theirs


def with_gradients(model, *inputs):
    out = model(*inputs)
    return out, torch.autograd.grad(out.float().square().sum(), list(model.parameters()))


@every_layer
def test_swaps_in_place_and_keeps_the_optimiser(name):
    theirs = Net(getattr(pyg, name))
    model = copy.deepcopy(theirs)
    optimizers = [torch.optim.SGD(net.parameters(), 0.1) for net in (model, theirs)]
    assert accelerate(model, min_edges=0) is model
    assert type(model.first) is getattr(nn, name)
    for net, optimizer in zip((model, theirs), optimizers, strict=True):
        net(X, EDGES).square().sum().backward()
        optimizer.step()
    assert_close(model.state_dict(), theirs.state_dict())
    assert repr(model) == repr(theirs)
    theirs.load_state_dict(model.state_dict())


@pytest.mark.parametrize("base", [pyg.GATConv, nn.GATConv])
def test_a_subclass_keeps_its_own_message(base):
    class Silent(base):
        def message(self, x_j, alpha):
            return 0 * x_j

    layer = accelerate(Silent(6, 4), min_edges=0)
    assert type(layer) is Silent
    assert layer(X, EDGES).eq(0).all()


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match=r"model is <class .* not a torch\.nn\.Module"):
        accelerate(Net)
    with pytest.raises(ValueError, match="backend='gpu' is unknown"):
        accelerate(Net(pyg.GATConv), backend="gpu")
    with pytest.raises(ValueError, match="min_edges=-1 is not a count"):
        accelerate(Net(pyg.GATConv), min_edges=-1)


@every_layer
def test_a_small_graph_takes_pygs_route(name):
    model = accelerate(Net(getattr(pyg, name)))
    for edges, is_fused in ((EDGES, False), (torch.randint(7, (2, 2000)), True)):
        model(X, edges)
        assert [row.fused for row in nn.fusion_report(model)] == [is_fused] * 2


@every_layer
def test_lazy_widths_and_copies(name):
    model, theirs = both(name, width=-1)
    expected = theirs(X, EDGES)
    model(X, EDGES)
    model.load_state_dict(theirs.state_dict())
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert type(twin.first) is getattr(nn, name)
        assert_close(twin(X, EDGES), expected)


@pytest.mark.parametrize("v2", [False, True])
def test_pygs_gat_model(v2):
    theirs = pyg.models.GAT(6, 8, 3, 2, v2=v2, heads=2, edge_dim=3, jk="cat")
    model, attr = accelerate(copy.deepcopy(theirs), min_edges=0), torch.randn(9, 3)
    assert_close(*(with_gradients(net, X, EDGES, None, attr) for net in (model, theirs)))


@pytest.mark.parametrize("name", ATTENTION)
@pytest.mark.parametrize("tool", ["to_hetero", "HeteroConv"])
def test_heterogeneous_graphs(name, tool):
    x = {"a": X, "b": X[:5] + 1}
    edges = {("a", "to", "b"): EDGES, ("b", "to", "a"): EDGES.flip(0), ("a", "in", "a"): EDGES}
    options = {} if name == "TransformerConv" else {"add_self_loops": False}

    def build(layers):
        layer = getattr(layers, name)
        if tool == "HeteroConv":
            return pyg.HeteroConv({kind: layer(6, 4, **options) for kind in edges})
        return pyg.to_hetero(Net(layer, **options), (list(x), list(edges)))

    theirs, built = build(pyg), build(nn)
    built.load_state_dict(theirs.state_dict())
    for model in (built, accelerate(copy.deepcopy(theirs), min_edges=0)):
        assert any(type(part) is getattr(nn, name) for part in model.modules())
        assert_close(model(x, edges), theirs(x, edges))


@pytest.mark.parametrize("name", [*ATTENTION, "HypergraphConv"])
@pytest.mark.parametrize("how", ["swapped", "built"])
def test_explainers_give_pygs_masks(name, how):
    model, theirs = both(name)
    if how == "built":
        model = Net(getattr(nn, name))
        model.load_state_dict(theirs.state_dict())
    algorithms = [lambda: GNNExplainer(epochs=3), *[AttentionExplainer] * (name in ATTENTION)]
    for algorithm in algorithms:
        masks = []
        for net in (model, theirs):
            torch.manual_seed(0)
            explainer = Explainer(net, algorithm(), "model", REGRESSION, None, "object")
            masks.append(explainer(X, EDGES, index=4).edge_mask)
        assert masks[0].any()
        assert_close(*masks)
    assert_close(model(X, EDGES), theirs(X, EDGES))


@every_layer
@pytest.mark.parametrize("step", ["propagate", "message", "aggregate"])
def test_hooks_run(name, step):
    nets = both(name)
    for net in nets:
        getattr(net.first, f"register_{step}_forward_hook")(lambda _, __, out: 3 * out)
    assert_close(*(net(X, EDGES) for net in nets))


@pytest.mark.parametrize("name", ATTENTION)
def test_torchscript(name):
    model, theirs = both(name)
    try:
        torch.jit.script(theirs)
    except RuntimeError:
        pytest.skip(f"this release of PyG cannot script its own {name}")
    assert_close(torch.jit.script(model)(X, EDGES), theirs(X, EDGES))


@pytest.mark.slow
def test_torchscript_before_any_of_pygs_layers_exists():
    code = (
        "import torch; from pyg_stc.nn import TransformerConv; layer = TransformerConv(3, 2);"
        "x, edges = torch.randn(4, 3), torch.tensor([[0, 1], [1, 2]]);"
        "torch.testing.assert_close(torch.jit.script(layer).forward__0(x, edges), layer(x, edges))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@every_layer
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
# Replacing self-loops gives a size that depends on the data, which torch 2.8 must be told.
@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
@pytest.mark.slow
def test_full_graph_compilation(name, compiler):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    theirs = getattr(pyg, name)(6, 4).to(device)
    torch.compiler.reset()
    model = torch.compile(
        accelerate(copy.deepcopy(theirs), min_edges=0), fullgraph=True, backend=compiler
    )
    counts = [None, None, 7] if name == "HypergraphConv" else []
    x, edges = X.to(device), EDGES.to(device, copy=True)
    for _ in range(3):
        assert_close(*(with_gradients(net, x, edges, *counts) for net in (model, theirs)))
        edges.data[0] = edges[0].roll(1)  # this also changes the number of self-loops


@every_layer
@pytest.mark.parametrize("built", [False, True])
def test_compilation_with_graph_breaks_allowed(name, built):
    model, theirs = both(name)
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager")
    given = Incidence(EDGES, (7, 7)) if built else EDGES
    assert_close(with_gradients(compiled, X, given), with_gradients(theirs, X, EDGES))


@every_layer
@pytest.mark.parametrize("bias", [False, True])
def test_autocast(name, bias):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with torch.autocast(device, torch.bfloat16):
        ours, theirs = (
            with_gradients(net.to(device), X.to(device), EDGES.to(device))
            for net in both(name, bias=bias)
        )
    assert_close(ours[0], theirs[0], atol=0.05, rtol=0.05)
    got, wanted = (torch.cat([grad.flatten() for grad in grads]) for _, grads in (ours, theirs))
    assert (got - wanted).norm() < 0.05 * wanted.norm()

"""An accelerated model in torch's and PyG's tools."""

import copy
import gc
import io
import weakref

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric import EdgeIndex
from torch_geometric import nn as pyg
from torch_geometric.explain import Explainer, GNNExplainer

from pyg_stc.benchmark.layers import OwnAttention
from pyg_stc.nn import accelerate, fusion_report
from pyg_stc.ops import sorting
from tests.fusion.helpers import DEVICE, NODES, WIDTH, graph

X = torch.randn(NODES, WIDTH, generator=torch.Generator().manual_seed(0)).to(DEVICE)
INDEX = graph().to(DEVICE)
LOOSE = {"rtol": 1e-4, "atol": 1e-4}


class Net(torch.nn.Module):
    """Between them, the layers use every kind of kernel."""

    def __init__(self, own=True):
        super().__init__()
        mlp = pyg.MLP([2 * WIDTH, WIDTH, WIDTH], act="tanh", norm=None)
        self.convs = torch.nn.ModuleList(
            [
                pyg.GCNConv(WIDTH, WIDTH, add_self_loops=False),
                pyg.SAGEConv(WIDTH, WIDTH),
                pyg.ResGatedGraphConv(WIDTH, WIDTH),
                pyg.GATConv(WIDTH, WIDTH, add_self_loops=False),
                *[pyg.EdgeConv(mlp), OwnAttention(WIDTH)] * own,
            ]
        )

    def forward(self, x, edge_index):
        for conv in self.convs:
            x = x + conv(x, edge_index).tanh()
        return x


@pytest.fixture
def models():
    theirs = Net().to(DEVICE)
    return accelerate(copy.deepcopy(theirs), min_edges=0), theirs


def results(model, index=INDEX):
    out = model(X, index)
    return out, torch.autograd.grad(out.float().square().sum(), list(model.parameters()))


def is_fused(model):
    return all(row.fused for row in fusion_report(model))


def test_only_the_given_model_changes(models):
    ours, theirs = models
    assert_close(results(ours), results(theirs), **LOOSE)
    assert is_fused(ours)
    assert not any(row.fused for row in fusion_report(theirs))
    assert type(ours.convs[0]) is pyg.GCNConv
    assert repr(ours) == repr(theirs)
    theirs.load_state_dict(ours.state_dict())
    ours.load_state_dict(theirs.state_dict())


def saved_and_loaded(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_a_copy_is_fused_on_its_own_weights(duplicate, models):
    ours, theirs = models
    results(ours)
    twin = duplicate(ours)
    for parameter in ours.parameters():
        parameter.data.zero_()
    assert_close(results(twin), results(theirs), **LOOSE)
    assert is_fused(twin)


def test_a_shallow_copy_runs_as_itself():
    layer = accelerate(OwnAttention(WIDTH).to(DEVICE), min_edges=0)
    twin = layer._replicate_for_data_parallel()
    twin.value = torch.nn.Identity()
    plain = OwnAttention(WIDTH)
    plain.value, plain.score = twin.value, twin.score
    assert_close(twin(X, INDEX), plain(X, INDEX))


def test_nothing_waits_for_the_garbage_collector():
    model, x = accelerate(Net().to(DEVICE), min_edges=0), X.clone().requires_grad_()
    model(x, INDEX)
    gc.collect()
    gc.disable()
    try:
        model(x, INDEX).sum().backward()
        references = [weakref.ref(item) for item in (x, *model.convs, *model.parameters())]
        del model, x
        assert [reference() for reference in references if reference() is not None] == []
    finally:
        gc.enable()


def test_layers_that_add_self_loops_share_one_sort_and_see_an_edit(monkeypatch):
    sorts, sort = [], sorting._sort
    monkeypatch.setattr(sorting, "_sort", lambda *args, **kw: sorts.append(1) or sort(*args, **kw))
    theirs, index = pyg.GCN(WIDTH, 4, 3).to(DEVICE), INDEX.clone()
    ours = accelerate(copy.deepcopy(theirs), min_edges=0)
    with torch.inference_mode():
        ours(X, index)
    assert_close(results(ours, index), results(theirs, index), **LOOSE)
    assert len(sorts) == 1
    index.data[0] = index[0].roll(1)
    assert_close(results(ours, index), results(theirs, index), **LOOSE)


@pytest.mark.parametrize("form", ["EdgeIndex", "sorted EdgeIndex", "strided", "matrix"])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_other_forms_of_edge_index(form):
    theirs, index = pyg.GraphSAGE(WIDTH, 4, 2).to(DEVICE), EdgeIndex(INDEX)
    ones = torch.ones(index.size(1), device=DEVICE)
    given = {
        "EdgeIndex": index,
        "sorted EdgeIndex": EdgeIndex(INDEX, sparse_size=(NODES, NODES)).sort_by("col")[0],
        "strided": INDEX.t().contiguous().t(),
        "matrix": torch.sparse_coo_tensor(INDEX, ones, (NODES, NODES)).to_sparse_csr(),
    }[form]
    ours = accelerate(copy.deepcopy(theirs), min_edges=0)
    assert_close(results(ours, given), results(theirs, given), **LOOSE)
    assert is_fused(ours) == (form in ("EdgeIndex", "strided"))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(dtype, models):
    exact = results(models[1])
    with torch.autocast(DEVICE, dtype):
        outs = [model(X, INDEX) for model in models]
        for pair in zip(*(model.convs for model in models), strict=True):
            assert len({conv(X, INDEX).dtype for conv in pair}) == 1
    assert is_fused(models[0])
    grads = torch.autograd.grad(outs[0].square().sum(), list(models[0].parameters()))
    got, wanted = (torch.cat([grad.flatten() for grad in side]) for side in (grads, exact[1]))
    assert (outs[0] - exact[0]).norm() < 0.03 * exact[0].norm()
    assert (got - wanted).norm() < 0.1 * wanted.norm()


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant, models):
    for model in models:
        x = X.clone().requires_grad_()
        checkpoint(model, x, INDEX, use_reentrant=reentrant).square().sum().backward()
    assert_close(*([x.grad for x in model.parameters()] for model in models), **LOOSE)
    assert is_fused(models[0])


def test_distributed_data_parallel(models, tmp_path):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        for model in map(torch.nn.parallel.DistributedDataParallel, models):
            for _ in range(2):  # the second step fails if a gradient went missing in the first
                model(X, INDEX).square().sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    assert_close(*([x.grad for x in model.parameters()] for model in models), **LOOSE)
    assert is_fused(models[0])


DERIVATIVES = {
    "jacrev": lambda f, x: torch.func.jacrev(f)(x),
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x,)),
    "double backward": lambda f, x: torch.autograd.functional.hvp(lambda x: f(x).sin().sum(), x, x),
    "batched backward": lambda f, x: torch.autograd.functional.jacobian(f, x, vectorize=True),
    "make_fx": lambda f, x: make_fx(lambda y: f(y))(x)(2 * x),
    "jit.trace": lambda f, x: torch.jit.trace(f, x)(2 * x),
}


@pytest.mark.parametrize("how", DERIVATIVES)
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_other_derivatives_and_tracers(how, models):
    frozen = [model.double().requires_grad_(False) for model in models]
    functions = [lambda x, model=model: model(x, INDEX) for model in frozen]
    assert_close(*(DERIVATIVES[how](f, X.double()) for f in functions))


def test_an_explainer_and_a_hook_get_pygs_route_for_as_long_as_they_last(models):
    settings = {"mode": "regression", "task_level": "node", "return_type": "raw"}
    masks = []
    for model in models:
        torch.manual_seed(0)
        explainer = Explainer(model, GNNExplainer(epochs=2), "model", settings, None, "object")
        masks.append(explainer(X, INDEX, index=4).edge_mask)
    assert_close(*masks)
    hooks = [x.convs[1].register_message_forward_hook(lambda _, __, out: 3 * out) for x in models]
    assert_close(*map(results, models), **LOOSE)
    assert [row.reason for row in fusion_report(models[0]) if row.reason] == [
        "a hook waits at message"
    ]
    hooks[0].remove()
    results(models[0])
    assert is_fused(models[0])


def test_to_hetero_before_and_after():
    features, edges = {"a": X, "b": X + 1}, {("a", "to", "b"): INDEX, ("b", "to", "a"): INDEX}
    outs = []
    for first, second in ((0, 0), (1, 0), (0, 1)):
        torch.manual_seed(0)
        model = pyg.GraphSAGE(WIDTH, 4, 2)
        model = accelerate(model, min_edges=0) if first else model
        model = pyg.to_hetero(model, (list(features), list(edges))).to(DEVICE)
        outs.append((accelerate(model, min_edges=0) if second else model)(features, edges))
        assert is_fused(model) == bool(first or second)
    assert_close(outs[1:], [outs[0]] * 2)


def test_torchscript():
    theirs = pyg.GCN(WIDTH, 4, 2).to(DEVICE)
    scripted = torch.jit.script(accelerate(copy.deepcopy(theirs), min_edges=0))
    assert_close(scripted(X, INDEX), theirs(X, INDEX))


@pytest.mark.slow
@pytest.mark.parametrize("fullgraph", [False, True])
def test_compile(fullgraph):
    theirs = Net(own=not fullgraph).to(DEVICE)
    torch.compiler.reset()
    ours = accelerate(copy.deepcopy(theirs), min_edges=0)
    compiled = torch.compile(ours, fullgraph=fullgraph, backend="aot_eager")
    assert_close(results(compiled), results(theirs), **LOOSE)


@pytest.mark.slow
def test_a_compiled_module_within_a_message(models):
    torch.compiler.reset()
    models[0].convs[-1].value.compile(backend="aot_eager")
    assert_close(*map(results, models), **LOOSE)


@pytest.mark.slow
@pytest.mark.parametrize("strict", [False, True])
def test_export_holds_only_torchs_operators(strict, models):
    program = torch.export.export(models[0], (X, INDEX), strict=strict)
    assert "pyg_stc" not in {getattr(x.target, "namespace", "") for x in program.graph.nodes}
    assert_close(program.module()(X, INDEX.flip(0)), models[1](X, INDEX.flip(0)), **LOOSE)


@pytest.mark.slow
def test_onnx():
    pytest.importorskip("onnxruntime")
    theirs, inputs = Net(own=False).eval(), (X.cpu(), INDEX.cpu())
    ours = accelerate(copy.deepcopy(theirs), min_edges=0)
    program = torch.onnx.export(ours, inputs, dynamo=True, optimize=False, verbose=False)
    assert_close(program(*inputs)[0], theirs(*inputs).detach(), **LOOSE)

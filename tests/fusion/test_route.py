"""One decision, one report and the same settings for every kind of layer."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
import torch_geometric
from torch_geometric import nn as pyg

import pyg_stc
from pyg_stc import nn
from pyg_stc.fusion.lazy import Lazy
from pyg_stc.models import HyperGAT
from pyg_stc.nn import accelerate, fusion_report
from pyg_stc.ops import kernels
from tests.fusion.helpers import EDGES, NODES, WIDTH, LargestTensor, check, graph, leaf

X = torch.randn(NODES, WIDTH, generator=torch.Generator().manual_seed(0))
LAYERS = {
    "traced": lambda: pyg.SAGEConv(WIDTH, WIDTH),
    "drop-in": lambda: pyg.GATConv(WIDTH, WIDTH, add_self_loops=False),
    "drop-in with scores": lambda: nn.TransformerConv(WIDTH, WIDTH),
    "two hops": lambda: nn.HyperGATConv(WIDTH, WIDTH),
    "weighted sum": lambda: nn.TextGraphConv(WIDTH, WIDTH),
    "plain hypergraph layer": lambda: nn.UniGCNIIConv(WIDTH, WIDTH, add_self_loops=False),
}
every_layer = pytest.mark.parametrize("name", LAYERS)


def reasons(layer):
    return {row.reason for row in fusion_report(layer)}


@every_layer
def test_the_report_follows_the_last_call(name):
    layer = accelerate(LAYERS[name](), min_edges=EDGES)
    assert reasons(layer) == {"it has not been called"}
    for _ in range(2):
        layer(X, graph())
        assert reasons(layer) == {""}
        layer(X, graph()[:, 1:])
        assert reasons(layer) == {"the graph is too small to gain"}
        with layer.register_message_forward_hook(lambda *_: None):
            layer(X, graph())
        assert reasons(layer) == {"a hook waits at message"}
        torch.func.jvp(lambda x: layer(x, graph()), (X,), (X,))
        assert reasons(layer) == {"torch.func or forward-mode differentiation is at work"}


def test_layers_of_this_package_report_without_accelerate():
    conv, drop_in = nn.HyperGATConv(WIDTH, WIDTH), nn.GATConv(WIDTH, WIDTH, aggr="max")
    conv.hyperedge_attention.fuse = False
    conv(X, graph()), drop_in(X, graph())
    assert [row.reason for row in fusion_report(conv)] == ["fuse is False", "", "fuse is False"]
    assert str(fusion_report(conv)).splitlines()[1].endswith("partly  hand-written; fuse is False")
    assert reasons(drop_in) == {"its methods or aggr are not PyG's"}


@every_layer
@pytest.mark.parametrize("backend", ["numba", "torch", "torch_scatter"], indirect=True)
def test_fused_means_no_tensor_of_edges_by_channels(name, backend):
    layer, edges = accelerate(LAYERS[name](), min_edges=0, backend=backend), graph(2000)
    with torch.no_grad():
        layer(X, edges)
        with LargestTensor() as largest:
            layer(X, edges)
    assert fusion_report(layer)[0].fused == (largest.size < 1500 * WIDTH)


@pytest.mark.parametrize("name", [*LAYERS, "model"])
def test_a_named_back_end_is_the_only_one(name, monkeypatch):
    layer = HyperGAT(NODES, 2, embedding_dim=4) if name == "model" else LAYERS[name]()
    inputs = (torch.arange(NODES) if name == "model" else X, graph())
    wanted = layer.eval()(*inputs)
    accelerate(accelerate(layer, backend="torch"), min_edges=0)  # the second call keeps it
    layer(*inputs)  # sorting checks numba on its first use
    for kernel in ("attend", "spmm", "softmax", "run_program"):
        monkeypatch.setattr(kernels.kernels("numba"), kernel, None)
    torch.testing.assert_close(layer(*inputs), wanted)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("has_torch_scatter", [False, True])
@pytest.mark.parametrize("aggr", ["max", "min"])
def test_a_maximum_stays_fused_on_the_branches_for_cuda(aggr, has_torch_scatter, monkeypatch):
    monkeypatch.setattr(Lazy, "is_cuda", True, raising=False)
    monkeypatch.setattr(torch_geometric.typing, "WITH_TORCH_SCATTER", has_torch_scatter)
    assert check(pyg.SAGEConv(WIDTH, WIDTH, aggr), leaf(NODES, WIDTH), graph())[0].fused


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
def test_importing_and_explaining_change_no_class_or_function_of_pyg():
    run("""
import sys, torch, torch_geometric
from torch_geometric.explain import AttentionExplainer, Explainer

def contents():
    modules = [x for name, x in sys.modules.items() if name.startswith("torch_geometric")]
    owners = modules + [x for one in modules for x in vars(one).values() if isinstance(x, type)]
    return {(id(owner), name): x for owner in owners for name, x in vars(owner).items()}

before = contents()
import pyg_stc.benchmark, pyg_stc.classifiers, pyg_stc.models, pyg_stc.nn
settings = {"mode": "regression", "task_level": "node", "return_type": "raw"}
conv = pyg_stc.nn.HyperGATConv(2, 2)
Explainer(conv, AttentionExplainer(), "model", settings, None, "object")(
    torch.ones(2, 2), torch.tensor([[0, 1], [5, 5]]), index=0
)
after = contents()
changed = [key for key, x in before.items() if after[key] is not x]
assert [name for _, name in changed] in ([], ["next_id"]), changed  # torch's counter of hooks
""")


HIDE_FROM_US = """

def hide(module, name):
    "As a rename would: torch's and PyG's own code goes on working."
    owner, kept = module, getattr(module, name)
    delattr(owner, name)
    import pyg_stc.nn
    setattr(owner, name, kept)
"""
RENAMES = [
    "hide(torch._C, 'DisableTorchFunctionSubclass')",
    "hide(torch._C, '_VariableFunctions')",
    "hide(torch._C._autograd, '_top_saved_tensors_default_hooks')",
    "hide(torch_geometric.explain.algorithm.ExplainerAlgorithm, '_get_hard_masks')",
    "hide(pyg.MessagePassing, '_set_jittable_templates')",
    "from pyg_stc.fusion import pyg_internals; pyg_internals._HOOK_NAMES.append('_moved_hooks')",
]


@pytest.mark.slow
@pytest.mark.parametrize("rename", RENAMES)
def test_layers_run_unfused_with_one_warning_if_a_private_name_is_gone(rename):
    done = run(f"""
import copy, torch, torch_geometric
from torch_geometric import nn as pyg
{HIDE_FROM_US}
{rename}
import warnings; warnings.simplefilter("always", RuntimeWarning)
from pyg_stc import TextClassifier, nn
x, edges = torch.randn(9, 4), torch.randint(9, (2, 40))
for theirs in (pyg.SAGEConv(4, 4), pyg.GATConv(4, 4), nn.HyperGATConv(4, 4)):
    ours = nn.accelerate(copy.deepcopy(theirs), min_edges=0)
    torch.testing.assert_close(ours(x, edges), theirs(x, edges))
    ours(x, edges).sum().backward()
    assert all("is not supported" in row.reason for row in nn.fusion_report(ours))
texts = [f"{{word}} film number {{n}}" for n in range(20) for word in ("good", "bad")]
classifier = TextClassifier(model="hypergat").fit(texts, ["pos", "neg"] * 20)
assert classifier.predict(["good film"])[0] == "pos"
""")
    assert done.stderr.count("RuntimeWarning") == done.stderr.count("layers run unfused") == 1


SOURCES = {
    path: ast.parse(path.read_text()) for path in Path(pyg_stc.__file__).parent.rglob("*.py")
}
CORE = ("ops", "fusion", "nn", "benchmark")


def test_private_names_of_torch_and_pyg_stand_in_one_module_each():
    own = {"_replace", "_asdict", "_fields", "_cache"}  # of named tuples, and numba's cache
    for tree in SOURCES.values():
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                own.add(node.name)
            elif isinstance(getattr(node, "ctx", None), ast.Store):
                own.add(getattr(node, "attr", getattr(node, "id", "")))
    found = set()
    for path, tree in SOURCES.items():
        for node in ast.walk(tree):
            names = [node.attr] if isinstance(node, ast.Attribute) and node.attr not in own else []
            if isinstance(node, ast.ImportFrom) and node.module.startswith("torch"):
                names = [*node.module.split("."), *(alias.name for alias in node.names)]
            if any(name.startswith("_") and not name.endswith("__") for name in names):
                found |= {path.name} if {*CORE, "models"} & set(path.parts[-3:]) else set()
    assert found == {"torch_internals.py"}  # pyg_internals.py has PyG's as strings


def test_no_class_of_the_core_shares_its_name():
    classes = [
        (x.name, path)
        for path, tree in SOURCES.items()
        for x in tree.body
        if isinstance(x, ast.ClassDef)
    ]
    counts = Counter(name for name, _ in classes)
    assert [
        name for name, path in classes if counts[name] > 1 and set(CORE) & set(path.parts[-3:-1])
    ] == []

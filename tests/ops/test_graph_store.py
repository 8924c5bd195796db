"""Sorting once per graph, as the layers do it."""

import copy
import gc
import warnings
import weakref
from unittest.mock import Mock

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import nn as pyg

from pyg_stc import nn
from pyg_stc.ops import graph_store, scatter_softmax, sorting, waits
from pyg_stc.ops.stored_incidence import incidence_of

X = torch.randn(8, 4, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def sorts(monkeypatch):
    calls, sort = [], sorting._sort
    monkeypatch.setattr(sorting, "_sort", lambda *args, **kw: calls.append(1) or sort(*args, **kw))
    return calls


def test_layers_and_steps_share_one_sort(sorts):
    edges, layers = torch.randint(8, (2, 30)), [nn.GATConv(4, 4), nn.GATv2Conv(4, 4)]
    with torch.inference_mode():
        layers[0](X, edges)
    for layer in layers * 2:
        layer(X, edges).sum().backward()
    assert len(sorts) == 1


def test_views_of_one_index_share_one_sort(sorts):
    edges, logit = torch.randint(8, (2, 30)), torch.randn(30, 20)
    for row in (0, 1, 0, 1):
        out = scatter_softmax(logit, edges[row], 0)
        assert_close(out, scatter_softmax(logit, edges[row], 0, backend="torch"))
    assert len(sorts) == 2


EDITS = {
    "in place": lambda edges: edges[0].copy_(edges[0].roll(1)),
    "numpy": lambda edges: edges.numpy().__setitem__((0, 5), (edges[0, 5] + 1) % 8),
    "data": lambda edges: edges.data[1].copy_(edges[1].roll(1)),
    "new data": lambda edges: setattr(edges, "data", edges.flip(0)),
    "resized": lambda edges: edges.resize_(2, 10),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("inference", [False, True])
def test_an_edit_is_never_served_stale(edit, inference):
    ours, theirs = nn.GATConv(4, 4), pyg.GATConv(4, 4)
    theirs.load_state_dict(ours.state_dict())
    with torch.inference_mode(inference):
        edges = torch.randint(8, (2, 30))
        before = ours(X, edges)
        EDITS[edit](edges)
        assert not torch.allclose(ours(X, edges), before)
        assert_close(ours(X, edges), theirs(X, edges))


def test_no_graph_is_kept_alive():
    edges = torch.randint(8, (2, 30))
    inc = incidence_of(edges, (8, 8))
    looped = incidence_of(inc, (8, 8), self_loops=True)
    references = [weakref.ref(x) for x in (edges, inc, looped)]
    del inc, looped
    gc.collect()
    assert all(reference() is not None for reference in references)
    del edges
    assert all(reference() is None for reference in references)


def test_only_the_latest_graphs_are_kept(monkeypatch):
    monkeypatch.setattr(graph_store, "_held", {})
    monkeypatch.setattr(graph_store, "_MOST_GRAPHS", 2)
    graphs = torch.randint(8, (3, 2, 30))
    kept = [weakref.ref(incidence_of(edges, (8, 8))) for edges in graphs]
    assert [reference() is not None for reference in kept] == [False, True, True]


def test_the_store_is_bounded_in_bytes_but_keeps_the_latest(monkeypatch):
    monkeypatch.setattr(graph_store, "_held", {})
    edges = torch.randint(8, (2, 1000))
    for limit, count in (
        (300_000, 7),
        (1, graph_store._ALWAYS_KEPT),
    ):  # a result holds about 40,000
        monkeypatch.setattr(graph_store, "_MOST_BYTES", limit)
        kept = [weakref.ref(incidence_of(edges[:, cut:], (8, 8))) for cut in range(20)]
        assert [x() is not None for x in kept] == [False] * (20 - count) + [True] * count


def test_hand_written_and_traced_layers_share_one_sort(sorts):
    edges = torch.randint(8, (2, 30))
    layers = [pyg.TransformerConv(4, 4), pyg.SAGEConv(4, 4), nn.TextGraphConv(4, 4)]
    for layer in nn.accelerate(torch.nn.ModuleList(layers), min_edges=0):
        layer(X, edges.clone() if isinstance(layer, nn.TextGraphConv) else edges)
    assert len(sorts) == 1


def test_the_cap_also_holds_for_graphs_that_traced_layers_keep(monkeypatch):
    monkeypatch.setattr(graph_store, "_held", {})
    monkeypatch.setattr(graph_store, "_MOST_BYTES", 300_000)
    layers = [nn.accelerate(pyg.GCNConv(4, 4), min_edges=0) for _ in range(20)]
    for layer in layers:
        layer(X, torch.randint(8, (2, 1000)))
    graphs = {graph for _, graph in graph_store._held.values()}
    assert 200_000 < sum(graph.nbytes for graph in graphs) <= 300_000
    del layers, layer
    assert not graph_store._held


def test_a_layer_forgets_the_batches_before_its_last_two(monkeypatch):
    monkeypatch.setattr(graph_store, "_held", {})
    layer = nn.accelerate(pyg.GCNConv(4, 4), min_edges=0)
    for _ in range(6):
        layer(X, torch.randint(8, (2, 100)))
    assert len(graph_store._held) == 2


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """The CPU takes the branches of a device that must not be read."""
    monkeypatch.setattr(waits, "QUEUED_DEVICES", {"cpu"})


@pytest.fixture
def count_waits(monkeypatch):
    """Counts the calls that would wait for a GPU, without hiding the tensors from the kernels."""
    reads = {"_local_scalar_dense", "equal", "nonzero", "_unique2", "repeat_interleave"}

    def count(function):
        tolist = Mock(side_effect=torch.Tensor.tolist)
        with monkeypatch.context() as patch, warnings.catch_warnings(action="ignore"):
            patch.setattr(torch.Tensor, "tolist", lambda tensor: tolist(tensor))
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as run:
                function()
        return tolist.call_count + sum(map(is_read, run.events()))

    def is_read(event):
        """Within some operators the CPU reads numbers where a GPU does not."""
        parents, parent = set(), event.cpu_parent
        while parent is not None:
            parents, parent = parents | {parent.name}, parent.cpu_parent
        is_internal = parents & {"aten::_assert_async", "aten::scatter_reduce_", "aten::clamp"}
        return event.name.removeprefix("aten::") in reads and not is_internal

    return count


MLP = pyg.MLP([8, 4, 4], norm=None)
ON_A_GPU = {
    "GCNConv": lambda: pyg.GCNConv(4, 4),
    "SAGEConv": lambda: pyg.SAGEConv(4, 4),
    "maximum": lambda: pyg.SAGEConv(4, 4, aggr="max"),
    "GATConv": lambda: pyg.GATConv(4, 4),
    "TransformerConv": lambda: pyg.TransformerConv(4, 4),
    "HypergraphConv": lambda: pyg.HypergraphConv(4, 4),
    "CGConv": lambda: pyg.CGConv(4),
    "EdgeConv": lambda: pyg.EdgeConv(MLP),
    "AllSetConv": lambda: nn.AllSetConv(4, 4),
}


@pytest.mark.parametrize("name", ON_A_GPU)
@pytest.mark.usefixtures("as_on_a_gpu")
def test_waits_for_a_gpu(name, count_waits):
    theirs, edges = ON_A_GPU[name](), torch.randint(7, (2, 40))
    ours = nn.accelerate(copy.deepcopy(theirs), min_edges=0)

    def step(layer):
        out = layer(x := X.clone().requires_grad_(), edges)
        return out, torch.autograd.grad(out.sin().sum(), x)

    assert_close(step(ours), step(theirs), atol=1e-4, rtol=1e-4)  # this also checks the kernels
    assert nn.fusion_report(ours)[0].fused
    edges = torch.randint(7, (2, 40))
    pygs, new, repeated = (count_waits(lambda x=x: step(x)) for x in (theirs, ours, ours))
    assert pygs == (name in ("GCNConv", "GATConv", "HypergraphConv", "AllSetConv")) or pygs > 1
    assert repeated <= pygs
    assert new <= pygs + 2


@pytest.mark.usefixtures("as_on_a_gpu")
@pytest.mark.parametrize("make", [pyg.SAGEConv, pyg.GATConv])
def test_a_gpu_sorts_once_follows_torchs_edits_and_refuses_a_stale_copy(make, sorts):
    theirs, edges = make(4, 4), torch.randint(8, (2, 30))
    ours = nn.accelerate(copy.deepcopy(theirs), min_edges=0)
    for count in (1, 2):
        for _ in range(2):
            assert_close(ours(X, edges), theirs(X, edges))
        assert len(sorts) == count
        edges[0] = edges[0].roll(1)
    ours(X, edges)
    EDITS["data"](edges)
    with pytest.raises(RuntimeError, match="increment_version"):
        ours(X, edges)
    torch.autograd.graph.increment_version(edges)
    assert_close(ours(X, edges), theirs(X, edges))


def test_a_second_stream_waits_for_the_sort_and_keeps_its_memory(monkeypatch):
    first, second, kept = Mock(), Mock(), []
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda x, by: kept.append((x.shape, by)))
    edges = torch.randint(8, (2, 30))
    for stream in (first, first, second):
        monkeypatch.setattr(graph_store, "_current_stream", lambda _, stream=stream: stream)
        assert not kept
        incidence_of(edges, (8, 8))
    first.wait_event.assert_not_called()
    second.wait_event.assert_called_with(first.record_event.return_value)
    assert sorted(shape for shape, _ in kept) == [(2, 30), (3, 30), (3, 30), (9,), (9,)]
    assert {by for _, by in kept} == {second}

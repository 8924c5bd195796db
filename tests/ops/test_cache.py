"""Sorting once per graph, as the layers do it."""

import gc
import weakref

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import nn as pyg

from pyg_stc import nn
from pyg_stc.ops import cache, scatter_softmax, sorting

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
    inc = cache.incidence_of(edges, (8, 8))
    looped = cache.incidence_of(inc, (8, 8), self_loops=True)
    references = [weakref.ref(x) for x in (edges, inc, looped)]
    del inc, looped
    gc.collect()
    assert all(reference() is not None for reference in references)
    del edges
    assert all(reference() is None for reference in references)


def test_only_the_latest_graphs_are_kept(monkeypatch):
    monkeypatch.setattr(cache, "_entries", {})
    monkeypatch.setattr(cache, "_CAPACITY", 2)
    graphs = torch.randint(8, (3, 2, 30))
    kept = [weakref.ref(cache.incidence_of(edges, (8, 8))) for edges in graphs]
    assert [reference() is not None for reference in kept] == [False, True, True]


def test_the_cache_is_bounded_in_bytes_but_keeps_the_latest(monkeypatch):
    monkeypatch.setattr(cache, "_entries", {})
    edges = torch.randint(8, (2, 1000))
    for limit, count in ((300_000, 7), (1, cache._ALWAYS_KEPT)):  # a result holds about 40,000
        monkeypatch.setattr(cache, "_CAPACITY_BYTES", limit)
        kept = [weakref.ref(cache.incidence_of(edges[:, cut:], (8, 8))) for cut in range(20)]
        assert [x() is not None for x in kept] == [False] * (20 - count) + [True] * count

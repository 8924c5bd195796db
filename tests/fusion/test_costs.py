"""What is moved off the edges, what is computed once, and when blocks of edges are used."""

import copy
import os
import platform
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric import nn as pyg

from pyg_stc.fusion import costs
from pyg_stc.nn import accelerate, fusion_report
from tests.fusion.helpers import NODES, WIDTH, LargestTensor, Layer, check, graph, leaf

EDGES = 1500


class RowsOfProducts(LargestTensor):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **(kwargs or {}))
        if func in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default):
            self.size = max(self.size, len(out))
        return out


@pytest.mark.parametrize(
    "message",
    [
        lambda s, a, b, e, i: s.lin(a * b) * e[:, :1],
        lambda s, a, b, e, i: e[:, :1] * (a * b @ s.lin.weight) / 3,
        lambda s, a, b, e, i: (s.lin(a * b) - s.pair(torch.cat([a * b, e], 1))) / e[:, :1].exp(),
        lambda s, a, b, e, i: s.lin(a * b) * e[:, :1] + s.lin(b * s.lin.weight[i % 3]) * e[:, 1:2],
    ],
)
def test_a_product_waits_until_the_scaled_messages_are_summed(message):
    inputs = leaf(NODES, WIDTH), graph(EDGES), leaf(EDGES, WIDTH)
    assert check(Layer(message), *inputs)[0].fused
    layer = accelerate(Layer(message).double(), min_edges=0)
    with RowsOfProducts() as rows:
        layer(*inputs)
    assert rows.size == NODES


def test_several_small_tables_are_read_by_one_kernel():
    def message(s, a, b, e, i):
        kinds = e.long() % 3
        tables = s.lin.weight[:3], s.pair.weight[:3, :WIDTH], s.pair.weight[3:, WIDTH:]
        return (
            b + tables[0][kinds[:, 0]] * 2 + (tables[1][kinds[:, 1]] - tables[2][kinds[:, 2]])
        ).relu()

    def one_sum(s, a, b, e, i):
        return (b + sum(s.lin.weight[at : at + 3][e[:, at].long() % 3] for at in range(3))).relu()

    inputs = leaf(NODES, WIDTH), graph(EDGES), 9 * torch.rand(EDGES, 3).double()
    check(Layer(message), *inputs)
    assert check(Layer(one_sum), *inputs)[0].kernels == ("generated kernel",)


def test_a_matrix_for_each_type_is_not_copied_onto_the_edges():
    theirs, inputs = pyg.FastRGCNConv(64, 64, 3), (torch.randn(300, 64), graph(30_000, 300))
    inputs += (torch.arange(30_000) % 3,)
    ours = accelerate(copy.deepcopy(theirs))
    with LargestTensor() as largest:
        out = ours(*inputs)
    assert_close(out, theirs(*inputs), atol=1e-4, rtol=1e-4)
    assert largest.size <= 30_000 * 64


@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
@pytest.mark.parametrize("shape", [(3, NODES, WIDTH), (2, 3, NODES, WIDTH)])
def test_a_batch_of_signals(aggr, shape):
    gated = Layer(lambda s, a, b, e, i: s.pair(torch.cat([a, b], -1)).sigmoid() * b * e, aggr)
    assert check(gated, leaf(*shape), graph(), leaf(70, 1))[0].fused
    assert check(pyg.GCNConv(WIDTH, 4, aggr=aggr), leaf(*shape), graph())[0].fused


def test_gathered_signals_that_are_edited_through_a_view():
    def message(s, a, b, e, i):
        product = a * b
        product.view(3, -1, 2, WIDTH // 2).relu_()
        return product.view(-1).view_as(product)

    check(Layer(message), leaf(3, NODES, WIDTH), graph())


@pytest.mark.parametrize("weighted", [False, True])
def test_gcn_norm_is_computed_once_for_a_graph_and_again_after_an_edit(weighted, monkeypatch):
    calls, scatter = [], pyg.conv.gcn_conv.scatter
    theirs, x, edges = pyg.GCN(WIDTH, 4, 3), torch.randn(NODES, WIDTH), graph(EDGES)
    weight, ours = torch.rand(EDGES) if weighted else None, accelerate(copy.deepcopy(theirs))
    wanted = theirs(x, edges, weight)
    monkeypatch.setattr(
        pyg.conv.gcn_conv, "scatter", lambda *a, **k: calls.append(1) or scatter(*a, **k)
    )
    assert_close([ours(x, edges, weight), ours(x, edges, weight)], [wanted, wanted])
    assert len(calls) == 1
    for edited in (edges, weight)[: 1 + weighted]:
        edited.numpy()[..., 1:200] = 3
        assert_close(ours(x, edges, weight), theirs(x, edges, weight))


def test_learned_weights_and_other_settings_are_not_taken_from_the_store():
    x, edges, weight = leaf(NODES, WIDTH), graph(EDGES), torch.rand(EDGES).double()
    for layer in (
        pyg.GCNConv(WIDTH, 4),
        pyg.GCNConv(WIDTH, 4, improved=True),
        pyg.GCNConv(WIDTH, 4, add_self_loops=False),
        pyg.ChebConv(WIDTH, 4, 3),
    ):
        ours = accelerate(copy.deepcopy(layer.double()))
        for _ in range(2):
            assert_close(ours(x, edges, weight), layer(x, edges, weight))
        check(layer, x, edges, weight.clone().requires_grad_())


def test_editing_a_stored_result_changes_no_later_call():
    layer, x, edges = accelerate(pyg.FAConv(WIDTH)), torch.randn(NODES, WIDTH), graph(EDGES)
    wanted, (index, _) = layer(x, x, edges, return_attention_weights=True)
    index.numpy()[:] = 0
    assert_close(layer(x, x, edges), wanted)


@pytest.mark.parametrize(
    ("free", "is_afresh", "hidden", "reason"),
    [
        (1 << 40, False, 8, None),
        (1 << 40, True, 8, "faster than new memory"),
        (1 << 40, True, 256, None),
        (1 << 20, False, 256, "memory is short"),
    ],
)
def test_blocks_where_they_win_or_memory_is_short(free, is_afresh, hidden, reason, monkeypatch):
    monkeypatch.setattr(costs, "_LARGE", 1 << 10)
    monkeypatch.setattr(costs, "_memory", lambda _: (free, 1 << 40))
    monkeypatch.setattr(costs, "_maps_afresh", lambda: is_afresh)
    network = nn.Sequential(nn.Linear(hidden, hidden), nn.Tanh(), nn.Linear(hidden, 256))
    theirs = pyg.NNConv(64, 4, network)
    inputs = torch.randn(500, 64), graph(30_000, 500), torch.randn(30_000, hidden)
    ours = accelerate(copy.deepcopy(theirs))
    assert_close(ours(*inputs), theirs(*inputs), atol=1e-3, rtol=1e-3)
    (row,) = fusion_report(ours)
    assert row.kernels == ((f"blocks of edges ({reason})",) if reason else ())
    assert ("storing the messages is faster" in row.reason) == (reason is None)


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it sets glibc's options")
@pytest.mark.parametrize("retains", [False, True])
def test_the_allocator_is_recognised(retains):
    options = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "100000000000"}
    usual = {name: value for name, value in os.environ.items() if name not in options}
    code = "from pyg_stc.fusion.costs import _maps_afresh; print(_maps_afresh())"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=usual | options if retains else usual
    )
    assert printed.split() == [str(not retains).encode()]

"""What matters on a GPU alone. The other kernel tests also run on one, if there is one."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn import GAT, GCN, GraphSAGE

from pyg_stc.models import HyperGAT
from pyg_stc.nn import accelerate
from pyg_stc.nn.optimizer import RowSGD
from pyg_stc.ops import Incidence, attend, dot_scores, gatv2_scores, scatter_softmax, spmm

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def training_step(device, pooling, sparse=True):
    """Everything is on the device. One pooling gets an Incidence, and the other a plain index."""
    words, batch = torch.randint(50, (600,)).to(device), (torch.arange(600) // 100).to(device)
    inc = Incidence(torch.stack([torch.arange(600), torch.arange(600) // 300]), (600, 2)).to(device)
    inc = inc if pooling == "mean" else inc.edge_index
    settings = {"embedding_dim": 16, "num_layers": 2, "logit_dropout": 0.1, "sparse": sparse}
    model = HyperGAT(50, 3, pooling=pooling, backend="triton", **settings).to(device)
    labels, optimizer = batch[::100] % 3, RowSGD([model.embedding.weight], 0.1)

    def step():
        model.zero_grad()
        F.cross_entropy(model(words, inc, batch, 2, batch_size=6), labels).backward()
        if sparse:
            optimizer.step()

    return step


@pytest.mark.parametrize("pooling", ["weighted", "mean"])
def test_training_step_reads_nothing_back(pooling, monkeypatch):
    """Meta tensors have no values, so whatever would wait for a GPU raises on them."""
    pytest.importorskip("triton")
    from pyg_stc.ops.cuda import runner

    launched = []
    monkeypatch.setattr(runner, "run", lambda kernel, *args, **_: launched.append(kernel))
    training_step("meta", pooling, sparse=False)()  # torch has no sparse gradients there
    table = torch.empty(50, 16, device="meta")
    RowSGD([table], 0.1)._update(table, table[:, 0].long(), table, 0.1, 0.99)
    assert {"attend", "generated", "spmm"} <= {kernel.__name__ for kernel in launched}


@needs_gpu
@pytest.mark.parametrize("pooling", ["weighted", "mean"])
def test_training_step_does_not_synchronise(pooling):
    step = training_step("cuda", pooling)
    step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_gpu
def test_large_power_law_repeats_bit_for_bit_and_matches_float64():
    edge_index = (torch.rand(2, 500_000) ** 4 * 30_000).long()
    tensors = [torch.randn(30_000, 4, 25), torch.randn(30_000, 4), torch.randn(500_000, 4)]
    direction = torch.randn(30_000, 4, 25)

    def results(device, dtype, backend):
        value, score, logit = leaves = [x.to(device, dtype).requires_grad_() for x in tensors]
        inc = Incidence(edge_index.to(device), (30_000, 30_000))
        edge_score = scatter_softmax(logit, inc.edge_index[0], 0, backend=backend)
        edge_score = edge_score + dot_scores(value, value, inc, scale=0.05, backend=backend)
        edge_score = edge_score + gatv2_scores(value, value, value[0] / 9, inc, backend=backend)
        scores = {"target_score": score, "edge_score": edge_score, "negative_slope": 0.2}
        torch.manual_seed(0)
        out = attend(value, score, inc, **scores, dropout=0.1, backend=backend)
        return out, *torch.autograd.grad(out, leaves, direction.to(device, dtype))

    runs = [results("cuda", torch.float32, "triton") for _ in range(2)]
    for first, second, wanted in zip(*runs, results("cpu", torch.float64, "torch"), strict=True):
        assert first.equal(second)
        assert (first.cpu() - wanted).norm() < 1e-4 * wanted.norm()


@needs_gpu
def test_offsets_beyond_32_bits():
    rows, channels = 2**23 + 8, 256
    if torch.cuda.mem_get_info()[0] < 5 * rows * channels:
        pytest.skip("needs 11 GB on the GPU")
    value = torch.zeros(rows, channels, dtype=torch.float16, device="cuda")
    value[-1] = torch.arange(channels)
    inc = Incidence(torch.tensor([[rows - 1], [rows - 2]], device="cuda"), (rows, rows))
    assert spmm(value, None, inc)[-2].equal(value[-1])


@needs_gpu
def test_more_columns_than_a_grid_axis_holds():
    logit, index = torch.randn(5, 70_000, device="cuda"), torch.zeros(5, device="cuda").long()
    torch.testing.assert_close(scatter_softmax(logit, index, 0), logit.softmax(0))


@needs_gpu
@pytest.mark.parametrize(("v2", "loops"), [(False, True), (True, False)])
def test_reduce_overhead_follows_new_and_edited_graphs(v2, loops):
    theirs = GAT(8, 8, 2, v2=v2, heads=2, add_self_loops=loops).cuda()
    torch.compiler.reset()
    model = torch.compile(accelerate(copy.deepcopy(theirs)), mode="reduce-overhead")
    edges = torch.randint(50, (2, 600), device="cuda")
    for step in range(6):
        edges = edges.roll(1, 1) if step % 2 else edges.random_(50)
        x, results = torch.randn(50, 8, device="cuda", requires_grad=True), []
        for net in (model, theirs):
            out = net(x, edges)
            results.append([out.clone(), torch.autograd.grad(out.sin().sum(), x)[0].clone()])
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@needs_gpu
def test_a_captured_graph_draws_new_dropout_masks():
    inc = Incidence(torch.arange(2000, device="cuda").expand(2, -1), (2000, 2000))
    value, graph, masks = torch.ones(2000, 4, device="cuda"), torch.cuda.CUDAGraph(), []
    attend(value, None, inc, dropout=0.5)
    with torch.cuda.graph(graph):
        out = attend(value, None, inc, dropout=0.5)
    for _ in range(2):
        graph.replay()
        masks.append(out[:, 0] > 0)
    assert (masks[0] != masks[1]).float().mean().item() == pytest.approx(0.5, abs=0.05)


@needs_gpu
def test_a_repeated_graph_does_not_synchronise():
    model = accelerate(GraphSAGE(8, 8, 2, aggr="max").cuda(), min_edges=0)
    x, edges = torch.randn(50, 8, device="cuda"), torch.randint(50, (2, 600), device="cuda")
    model(x, edges).sum().backward()
    torch.cuda.set_sync_debug_mode("error")
    try:
        model(x, edges).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_gpu
@pytest.mark.parametrize("make", [GAT, GCN, GraphSAGE])
def test_a_graph_is_used_on_a_second_stream_while_the_first_still_sorts_it(make):
    theirs, x = make(8, 8, 2).cuda(), torch.randn(5000, 8, device="cuda")
    ours = accelerate(copy.deepcopy(theirs), min_edges=0)
    streams = torch.cuda.Stream(), torch.cuda.Stream()
    ours(x, torch.randint(5000, (2, 500_000), device="cuda"))
    edges, outs = torch.randint(5000, (2, 500_000), device="cuda"), []
    torch.cuda.synchronize()
    for stream, delay in zip(streams, (10**9, 0), strict=True):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(delay)
            outs.append(ours(x, edges))
    torch.cuda.synchronize()
    torch.testing.assert_close(outs, [theirs(x, edges)] * 2, atol=1e-3, rtol=1e-3)

"""What matters on a GPU alone. The other kernel tests also run on one, if there is one."""

import pytest
import torch
import torch.nn.functional as F

from pyg_stc.models import HyperGAT
from pyg_stc.ops import Incidence, attend, scatter_softmax, spmm
from pyg_stc.training.optimizer import RowSGD

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def training_step(device, pooling, sparse=True):
    """Everything is on the device, and the Incidence is built."""
    words, batch = torch.randint(50, (600,)).to(device), (torch.arange(600) // 100).to(device)
    inc = Incidence(torch.stack([torch.arange(600), torch.arange(600) // 300]), (600, 2)).to(device)
    settings = {"embedding_dim": 16, "num_layers": 2, "logit_dropout": 0.1, "sparse": sparse}
    model = HyperGAT(50, 3, pooling=pooling, backend="triton", **settings).to(device)
    labels, optimizer = batch[::100] % 3, RowSGD([model.embedding.weight], 0.1)

    def step():
        model.zero_grad()
        F.cross_entropy(model(words, inc, batch, batch_size=6), labels).backward()
        if sparse:
            optimizer.step()

    return step


@pytest.mark.parametrize("pooling", ["weighted", "mean"])
def test_training_step_reads_nothing_back(pooling, monkeypatch):
    """Meta tensors have no values, so whatever would wait for a GPU raises on them."""
    pytest.importorskip("triton")
    from pyg_stc.ops.cuda import launch

    launched = []
    monkeypatch.setattr(launch, "launch", lambda kernel, *args, **_: launched.append(kernel))
    training_step("meta", pooling, sparse=False)()  # torch has no sparse gradients there
    table = torch.empty(50, 16, device="meta")
    RowSGD([table], 0.1)._update(table, table[:, 0].long(), table, 0.1, 0.99)
    assert len(set(launched)) == 5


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
        out = attend(value, score, inc, edge_score=edge_score, backend=backend)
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

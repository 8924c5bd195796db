"""Means over a hub, in every precision."""

import pytest
import torch

from pyg_stc.nn import HypergraphConv, NodeAttention, TextGraphConv, cosine_graph
from pyg_stc.ops import Incidence, attend


def hub(size):
    return torch.stack([torch.arange(size), torch.zeros(size, dtype=torch.long)])


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_the_mean_of_a_million_ones_is_one(backend):
    ones = torch.ones(10**6, 1, 2)
    mean = attend(ones, ones[:, :, 0], Incidence(hub(10**6), (10**6, 1)), backend=backend)
    assert mean.flatten().tolist() == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_mean_in_half_precision_does_not_overflow(dtype, fuse):
    size = 70_000  # float16 ends at 65,504
    x, index = torch.ones(size, 1, dtype=dtype), hub(size)
    layers = TextGraphConv(1, 1, normalize=True), HypergraphConv(1, 1), NodeAttention(1, 1)
    text, hypergraph, attention = (layer.to(dtype) for layer in layers)
    text.fuse = attention.fuse = fuse
    for layer in layers:
        torch.nn.init.ones_(layer.lin.weight)
    means = [
        text((x, x[:1]), index, x[:, 0]),
        hypergraph(x, index),
        attention((x, None), index, (size, 1)),
    ]
    assert [mean[0].item() for mean in means] == pytest.approx([1, 1, 1], abs=0.01)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_row_that_is_not_finite_is_named(value):
    x = torch.randn(5, 3)
    x[3, 1] = value
    with pytest.raises(FloatingPointError, match="Row 3 of x is not finite"):
        cosine_graph(x, threshold=0.0, max_neighbors=2)

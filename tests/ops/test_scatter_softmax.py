import pytest
import torch

from pyg_stc.ops import Incidence, scatter_softmax
from tests import dense
from tests.ops.structures import LENGTHS, leaves, structure


@pytest.mark.parametrize("name", LENGTHS)
@pytest.mark.parametrize("built", [False, True])
def test_matches_dense_formula(name, built, backend, device):
    edge_index, size = structure(name)
    src = torch.randn(edge_index.size(1), 2) + torch.tensor([1e4, -1e4])
    src[edge_index[1] == 1, 0] = src[::7] = float("-inf")
    ours, oracle = leaves([src], torch.float32, device)
    index = Incidence(edge_index.to(device), size) if built else edge_index[1].to(device)
    out = scatter_softmax(ours[0], index, dim=0, backend=backend)
    expected = dense.weights(None, None, oracle[0], edge_index, size, 1.0)
    dense.assert_same_with_gradients(out, expected, ours, oracle, 1e-5)


@pytest.mark.parametrize("dim", [0, 1, 2, -1, -2])
def test_any_dimension(dim):
    src, index = torch.randn(4, 4, 4), torch.tensor([2, 0, 2, 2])
    out = scatter_softmax(src, index, dim)
    group = torch.tensor([0, 2, 3])
    torch.testing.assert_close(
        out.index_select(dim, group), src.index_select(dim, group).softmax(dim)
    )
    assert out.select(dim, 1).eq(1).all()


def test_index_out_of_range_is_named():
    with pytest.raises(ValueError, match=r"Entry 1 has .* index 5"):
        scatter_softmax(torch.ones(2), torch.tensor([0, 5]), dim_size=3)

import pytest
import torch

from pyg_stc.ops import Incidence, scatter_log_softmax, scatter_softmax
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


@pytest.mark.parametrize("shape", [(3, 5, 2), (3, 5), (1, 5, 2), (3, 1, 1)])
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_index_is_broadcast(shape, dim):
    src, index = torch.randn(3, 5, 2).double().requires_grad_(), torch.randint(3, shape)
    full = index.reshape(*shape, *[1] * (3 - len(shape))).expand(3, 5, 2)
    totals = sum((full == n) * ((full == n) * src.exp()).sum(dim, keepdim=True) for n in range(3))
    out = scatter_softmax(src, index, dim)
    dense.assert_same_with_gradients(out, src.exp() / totals, [src], [src], 1e-12)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ([0, 1], "index has 2 entries, but src has 3 along dim=-1"),
        ([[0, 1], [0, 1]], r"shape \[2, 2\] does not broadcast"),
        ([[0, 2, 0], [0, 0, 0]], "group index 2"),
    ],
)
def test_mismatched_index_is_named(index, message):
    with pytest.raises(ValueError, match=message):
        scatter_softmax(torch.ones(2, 3), torch.tensor(index), dim_size=2)


@pytest.mark.parametrize("columns", [1, 4, 11, 19])
def test_any_number_of_columns(columns):
    edge_index, size = structure("hubs")
    ours, oracle = leaves([torch.randn(edge_index.size(1), columns)], torch.float32, "cpu")
    expected = dense.weights(None, None, oracle[0], edge_index, size, 1.0)
    out = scatter_softmax(ours[0], edge_index[1], 0)
    dense.assert_same_with_gradients(out, expected, ours, oracle, 1e-5)


@pytest.mark.parametrize(
    ("shape", "index_shape", "dim"),
    [
        ((9,), (9,), -1), ((9, 3), (9,), 0), ((3, 9), (9,), -1), ((2, 9, 3), (9,), 1),
        ((2, 9, 3), (9,), -2), ((2, 9, 3), (2, 9), 1), ((2, 9, 3), (2, 9, 3), 2),
        ((2, 9, 3), (1, 9, 1), 1), ((9, 3), (9, 1), 0), ((4, 3), (1,), 0), ((0, 3), (0,), 0),
    ],
)  # fmt: skip
@pytest.mark.parametrize("dim_size", [None, 6])
@pytest.mark.parametrize("backend", ["numba", "torch", "torch_scatter"], indirect=True)
@pytest.mark.parametrize("ours", [scatter_softmax, scatter_log_softmax])
def test_is_a_drop_in_for_torch_scatter(shape, index_shape, dim, dim_size, backend, ours):
    theirs = getattr(pytest.importorskip("torch_scatter"), ours.__name__)
    src, index = torch.randn(shape).double().requires_grad_(), torch.randint(4, index_shape)
    out = ours(src, index, dim, dim_size=dim_size, backend=backend)
    expected = theirs(src, index, dim, dim_size=dim_size)
    dense.assert_same_with_gradients(out, expected, [src], [src], 1e-10)
    torch.testing.assert_close(torch.jit.script(ours)(src, index, dim, dim_size=dim_size), expected)


@pytest.mark.parametrize("name", ["mixed", "hubs"])
@pytest.mark.parametrize("built", [False, True])
def test_log_softmax_stays_finite_where_softmax_is_zero(name, built, backend, device):
    edge_index, size = structure(name)
    ours, oracle = leaves([300 * torch.randn(edge_index.size(1), 2)], torch.float32, device)
    index = Incidence(edge_index.to(device), size) if built else edge_index[1].to(device)
    totals = torch.stack([oracle[0][edge_index[1] == t].logsumexp(0) for t in range(size[1])])
    expected = oracle[0] - totals[edge_index[1]]
    assert expected.min() < -200
    out = scatter_log_softmax(ours[0], index, 0, backend=backend)
    dense.assert_same_with_gradients(out, expected, ours, oracle, 1e-4)


def test_log_softmax_of_masked_entries_and_with_eps(backend, device):
    src = torch.tensor([-torch.inf, 5, -torch.inf], device=device)
    out = scatter_log_softmax(src, torch.tensor([0, 0, 1], device=device), 0, 1.0, backend=backend)
    assert out.exp().tolist() == pytest.approx([0, 0.5, 0])


@pytest.mark.parametrize("is_sorted", [False, True])
def test_dim_size_may_be_a_tensor_and_the_index_sorted(is_sorted, backend, device):
    index = torch.tensor([0, 0, 2], device=device)
    src, options = torch.ones(3, device=device), {"is_sorted": is_sorted, "backend": backend}
    assert scatter_softmax(src, index, 0, index.max() + 1, **options).tolist() == [0.5, 0.5, 1]


class Normalizes(torch.nn.Module):
    def forward(self, src, index, dim: int):
        return scatter_softmax(src, index, dim), scatter_log_softmax(src, index, dim, dim_size=3)


@pytest.mark.parametrize(("shape", "dim"), [((4,), 0), ((5,), -2), ((4, 5), 1), ((1, 5, 2), -1)])
def test_torchscript_gives_the_same(shape, dim):
    arguments = torch.randn(4, 5, 2), torch.randint(3, shape), dim
    torch.testing.assert_close(torch.jit.script(Normalizes())(*arguments), Normalizes()(*arguments))

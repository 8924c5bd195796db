"""Layers take a sparse matrix with a row per target, as PyG's do."""

import pytest
import torch

from pyg_stc.nn import (
    HyperedgeAttention,
    HyperGATConv,
    NodeAttention,
    TextGraphConv,
    TfidfPooling,
    WordGraphConv,
)

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*(beta|invariant)")


@pytest.fixture(params=["coo", "csr", "csc", "SparseTensor"])
def sparse(request):
    if request.param == "SparseTensor":
        return pytest.importorskip("torch_sparse").SparseTensor.from_dense
    return lambda matrix: getattr(matrix, f"to_sparse_{request.param}")()


def random_matrix(targets, sources):
    """The last target and the last source have no entries."""
    kept = torch.rand(targets, sources) < 0.5
    kept[-1] = kept[:, -1] = False
    return (torch.rand(targets, sources) + 0.5) * kept


@pytest.mark.parametrize("fuse", [True, False])
def test_weighted_layers_use_and_differentiate_the_values(sparse, fuse):
    x, matrix = torch.randn(7, 3), random_matrix(7, 7).requires_grad_()
    words, texts, pooling = WordGraphConv(3, 2), TextGraphConv(3, 2), TfidfPooling()
    words.fuse = texts.fuse = pooling.fuse = fuse
    pairs = [
        (words(x, sparse(matrix)), words.lin(matrix @ x + x)),
        (texts(x, sparse(matrix)), texts.lin(matrix @ x)),
        (pooling((x, None), sparse(matrix[2:])), matrix[2:] @ x),
    ]
    for got, expected in pairs:
        torch.testing.assert_close(got, expected)
        ours, theirs = (torch.autograd.grad(y.square().sum(), matrix)[0] for y in (got, expected))
        torch.testing.assert_close(ours.to_dense(), theirs * (matrix != 0))


@pytest.mark.parametrize("backend", ["numba", "torch_scatter"], indirect=True)
def test_attention_layers_use_the_pattern(sparse, backend):
    nodes, hyperedges, matrix = torch.randn(7, 3), torch.randn(4, 3), random_matrix(4, 7)
    index, settings = matrix.nonzero().t().flip(0), {"scoring": "gat", "backend": backend}
    conv = HyperGATConv(3, 2, heads=2, **settings)
    torch.testing.assert_close(conv(nodes, sparse(matrix)), conv(nodes, index, 4))
    torch.testing.assert_close(conv.attention(nodes, sparse(matrix)), conv.attention(nodes, index))
    up, down = NodeAttention(3, 2, **settings), HyperedgeAttention(3, 2, **settings)
    torch.testing.assert_close(up((nodes, None), sparse(matrix)), up((nodes, hyperedges), index))
    inputs = (hyperedges, nodes)
    torch.testing.assert_close(down(inputs, sparse(matrix.t())), down(inputs, index.flip(0)))


def test_matrix_the_wrong_way_round_is_named(sparse):
    with pytest.raises(ValueError, match=r"is 7 by 4, .* 7 sources.*\.t\(\)"):
        HyperGATConv(3, 2)(torch.randn(7, 3), sparse(random_matrix(7, 4)))


def test_given_weights_replace_the_values(sparse):
    x, matrix = torch.randn(5, 3), random_matrix(4, 5)
    out = TfidfPooling()((x, None), sparse(matrix), matrix[matrix != 0].square())
    torch.testing.assert_close(out, matrix.square() @ x)

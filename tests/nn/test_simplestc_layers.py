import pytest
import torch

from pyg_stc.nn import TextGraphConv, TfidfPooling, WordGraphConv, cosine, cosine_graph
from tests import dense


def weighted_edges(size, entries=40):
    """Unsorted, with repeats, and with nothing into the last target."""
    edge_index = torch.stack([torch.randint(n, (entries,)) for n in (size[0], size[1] - 1)])
    weight = torch.rand(entries).double().requires_grad_()
    return edge_index, weight, dense.matrix(edge_index, weight, size)


def features(*shape):
    return torch.randn(*shape).double().requires_grad_()


@pytest.fixture(params=["numba", "torch", "message"])
def build(request):
    def build(layer, *arguments, **options):
        backend = None if request.param == "message" else request.param
        layer = layer(*arguments, backend=backend, **options).double()
        layer.fuse = request.param != "message"
        return layer

    return build


def check(out, expected, *inputs):
    dense.assert_same_with_gradients(out, expected, inputs, inputs, 1e-10)


@pytest.mark.parametrize("one_hot", [False, True])
def test_word_graph_conv_is_equation_2(build, one_hot):
    (edge_index, weight, c), conv = weighted_edges((9, 9)), build(WordGraphConv, 9, 4)
    x = torch.eye(9).double() if one_hot else features(9, 9)
    expected = (c + torch.eye(9)) @ x @ conv.lin.weight.T
    out = conv(None if one_hot else x, edge_index, weight)
    check(out, expected, weight, conv.lin.weight, *([] if one_hot else [x]))


def test_tfidf_pooling_is_equation_3(build):
    (edge_index, weight, s), x = weighted_edges((9, 5)), features(9, 4)
    check(build(TfidfPooling)((x, None), edge_index, weight, (9, 5)), s @ x, x, weight)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("targets", [9, 5])
def test_text_graph_conv_is_equation_5(build, normalize, targets):
    (edge_index, weight, a), x = weighted_edges((9, targets)), features(9, 3)
    conv = build(TextGraphConv, 3, 4, normalize)
    a = a / a.sum(1, keepdim=True).clamp(min=1e-30) if normalize else a
    out = conv(x if targets == 9 else (x, torch.empty(5, 3)), edge_index, weight)
    check(out, a @ x @ conv.lin.weight.T, x, weight, conv.lin.weight)


@pytest.mark.parametrize("block", [1, 40, 10**6])
@pytest.mark.parametrize("between", [False, True])
@pytest.mark.parametrize("cap", [None, 2])
def test_cosine_graph_is_equation_4(monkeypatch, block, between, cap):
    monkeypatch.setattr(cosine, "_BLOCK", block)
    x, y = features(15, 3), features(7, 3) if between else None
    expected = (dense.cosines(y if between else x, x) - 0.3).relu()
    if cap:
        expected = expected * (expected >= expected.sort(1).values[:, -cap, None])
    edge_index, weight = cosine_graph(x, y, 0.3, cap)
    assert len(weight) == expected.count_nonzero()
    check(dense.matrix(edge_index, weight, (15, len(expected))), expected, x, *[y] * between)


def test_zero_rows_and_empty_sets_have_no_edges():
    x = torch.tensor([[0.0, 0.0], [3.0, 4.0]], requires_grad=True)
    edge_index, weight = cosine_graph(x)
    weight.sum().backward()
    assert (edge_index.tolist(), weight.tolist()) == ([[1], [1]], [pytest.approx(0.4)])
    torch.testing.assert_close(x.grad, torch.zeros(2, 2))
    assert cosine_graph(x, x[:0])[0].shape == cosine_graph(x[:0], x)[0].shape == (2, 0)


@pytest.mark.parametrize("layer", [WordGraphConv(3, 4), TextGraphConv(3, 4, True), TfidfPooling()])
def test_scripted_layer_gives_the_same(layer):
    (edge_index, weight, _), x = weighted_edges((9, 9)), torch.randn(9, 3)
    arguments = (x, edge_index, weight.float())
    torch.testing.assert_close(torch.jit.script(layer)(*arguments), layer(*arguments))

"""``dropout`` and ``linear`` against torch's own."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

from pyg_stc.ops import dense, faults
from pyg_stc.ops.cpu import twister
from pyg_stc.ops.dense import dropout, dropout_pays, linear, linear_pays
from pyg_stc.ops.zero_rows import find_blocks

ROWS, WIDTH = 1201, 64


@pytest.fixture(autouse=True)
def _small_products_count(monkeypatch):
    monkeypatch.setattr(dense, "MIN_LINEAR_WORK", 1)
    torch.manual_seed(0)


@pytest.fixture
def _unchecked():
    dense._draws_as_torch.cache_clear()
    yield
    dense._draws_as_torch.cache_clear()


def bits(tensor):
    return tensor.detach().contiguous().view(torch.uint8)


def assert_same_dropout(run):
    """``run(function)`` gives the same bits, and the generator's state, with ours and torch's."""
    results = []
    for function in (dropout, F.dropout):
        torch.manual_seed(1)
        results.append([*run(function), torch.get_rng_state()])
    for ours, theirs in zip(*results, strict=True):
        assert ours.dtype == theirs.dtype
        assert torch.equal(bits(ours), bits(theirs))


def with_special_values(dtype):
    x = torch.randn(ROWS, WIDTH, dtype=dtype)
    x[::2, :5] = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.0, -0.0], dtype=dtype)
    return x


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("p", [1e-9, 0.1, 0.5, 0.6, 0.999])
@pytest.mark.parametrize("inplace", [False, True])
def test_dropout_has_torchs_bits(dtype, p, inplace):
    x, grad = with_special_values(dtype).requires_grad_(), with_special_values(dtype)
    assert dropout_pays(x, p, True, inplace)

    def run(function):
        given = x.clone()
        out = function(given, p, True, inplace)
        assert (out is given) == inplace
        return out, *torch.autograd.grad(out, x, grad), function(x.detach(), p)

    assert_same_dropout(run)


@pytest.mark.parametrize("drawn", [0, 1, 2, 622, 623, 624, 625])
@pytest.mark.parametrize("size", [1, 311, 312, 313, 624, 1000])
def test_a_mask_starts_and_ends_anywhere_in_the_generators_words(drawn, size):
    ours, theirs = (torch.Generator().manual_seed(2) for _ in range(2))
    for generator in (ours, theirs):
        torch.rand(drawn, generator=generator)
    mask = twister.draw_mask((size,), 0.4, ours)
    assert torch.equal(mask, torch.empty_like(mask).bernoulli_(0.4, generator=theirs))
    assert torch.equal(ours.get_state(), theirs.get_state())


def test_the_last_bit_of_a_number_decides():
    number = torch.rand(9, dtype=torch.float64, generator=torch.Generator().manual_seed(3))[5]
    for keep, is_kept in ((float(number), 0), (np.nextafter(float(number), 1), 1)):
        assert twister.draw_mask((9,), keep, torch.Generator().manual_seed(3))[5] == is_kept


def test_a_normal_number_that_the_generator_holds_back_survives():
    x = torch.ones(ROWS, WIDTH)
    assert_same_dropout(lambda function: (torch.randn(1), function(x), torch.randn(1)))


def test_a_generator_that_another_thread_uses_is_left_to_torch(monkeypatch):
    x, draw, taken = torch.ones(ROWS, WIDTH), twister._draw, []
    assert dropout_pays(x)
    monkeypatch.setattr(dense, "_rivals", [])
    with ThreadPoolExecutor(1) as other:

        def interrupted(*args):
            taken.append(other.submit(F.dropout, x).result())
            return draw(*args)

        def run(function):
            if function is F.dropout:
                return function(x), function(x)
            out = function(x)
            return taken[0], out

        monkeypatch.setattr(twister, "_draw", interrupted)
        assert_same_dropout(run)
        assert not dropout_pays(x)
    assert dropout_pays(x)


@pytest.mark.usefixtures("_unchecked")
def test_the_first_use_draws_no_more_than_the_others():
    assert_same_dropout(lambda function: [function(torch.ones(ROWS, WIDTH))])


@pytest.mark.usefixtures("_unchecked")
def test_a_twister_that_differs_from_torch_is_not_used(monkeypatch):
    draw = twister._draw
    monkeypatch.setattr(twister, "_draw", lambda words, *rest: draw(words[::-1].copy(), *rest))
    assert_same_dropout(lambda function: [function(torch.ones(ROWS, WIDTH))])


@pytest.mark.usefixtures("_unchecked")
def test_a_failing_kernel_leaves_dropout_to_torch(monkeypatch):
    monkeypatch.setattr(twister, "_multiply", None)
    monkeypatch.setattr(faults, "_warned", set())
    with pytest.warns(RuntimeWarning, match="numba kernels do not work"):
        assert_same_dropout(lambda function: [function(torch.ones(ROWS, WIDTH))])


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize(
    ("change", "arguments"),
    [
        (lambda x: x[:3], ()),
        (lambda x: x.t(), ()),
        (lambda x: x[:, ::2], ()),
        (lambda x: x.as_subclass(Subclass), ()),
        (torch.clone, (0.0,)),
        (torch.clone, (1.0,)),
        (torch.clone, (0.5, False)),
    ],
)
def test_other_dropout_is_torchs(change, arguments):
    x = change(torch.randn(ROWS, WIDTH))
    assert not dropout_pays(x, *arguments)
    assert_same_dropout(lambda function: [function(x, *arguments)])


def test_other_tensors_and_bad_arguments_reach_torch():
    x, weight = torch.ones(ROWS, WIDTH), torch.ones(WIDTH, WIDTH)
    for other in (x.to("meta"), x.to_sparse(), x.long()):
        assert not dropout_pays(other)
        assert not linear_pays(other, weight)
    with pytest.raises(ValueError, match="between 0 and 1"):
        dropout(x, 1.5)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        linear(x, weight[:, 1:])
    with pytest.raises(RuntimeError, match="same dtype"):
        linear(x, weight.double())


@pytest.mark.parametrize("context", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_contexts(context):
    x, weight, _ = operands("prefix")
    with context():
        assert_same_dropout(lambda function: [function(x)])
        torch.testing.assert_close(linear(x, weight), F.linear(x, weight))


def test_dropouts_result_may_be_edited_and_differentiated_twice():
    x = torch.randn(ROWS, WIDTH, requires_grad=True)

    def run(function):
        (first,) = torch.autograd.grad(function(x).relu_().square().sum(), x, create_graph=True)
        (of_sum,) = torch.autograd.grad(function(x).sum(), x)
        return first, of_sum, *torch.autograd.grad(first.square().sum(), x)

    assert_same_dropout(run)


def with_zero_rows(kind, *shape):
    place = torch.arange(ROWS)
    kept = {
        "none": place >= 0,
        "all": place < 0,
        "prefix": (place < 300) & (place != 7),
        "middle": (place > 500) & (place < 700),
        "scattered": torch.rand(ROWS) < 0.1,
    }[kind]
    return torch.randn(ROWS, *shape, dtype=torch.float64) * kept[:, None]  # zeros of both signs


def operands(kind):
    weight, bias = torch.randn(80, WIDTH).double(), torch.randn(80).double()
    return [x.requires_grad_() for x in (with_zero_rows(kind, WIDTH), weight, bias)]


def assert_same_linear(run):
    torch.testing.assert_close(run(linear), run(F.linear), equal_nan=True)


def with_gradients(function, inputs, grad):
    out = function(*inputs)
    return out, *torch.autograd.grad(out, [x for x in inputs if x.requires_grad], grad)


KINDS = ["none", "all", "prefix", "middle", "scattered"]


@pytest.mark.parametrize("of_input", KINDS)
@pytest.mark.parametrize("of_grad", KINDS)
@pytest.mark.parametrize("count", [2, 3])
def test_linear_has_torchs_values(of_input, of_grad, count):
    inputs, grad = operands(of_input)[:count], with_zero_rows(of_grad, 80)
    assert linear_pays(*inputs)
    assert (find_blocks(grad, WIDTH) is None) == (of_grad == "none")
    assert_same_linear(lambda function: with_gradients(function, inputs, grad))


@pytest.mark.parametrize("frozen", [0, 1, 2])
def test_linear_with_a_frozen_operand(frozen):
    inputs, grad = operands("prefix"), with_zero_rows("scattered", 80)
    inputs[frozen].requires_grad_(False)
    assert_same_linear(lambda function: with_gradients(function, inputs, grad))


@pytest.mark.parametrize("value", [-1e-300, 1e-300, torch.nan])
def test_one_number_keeps_a_row(value):
    x, weight, _ = operands("all")
    x.detach()[1000, 3] = value
    ours, theirs = linear(x, weight), F.linear(x, weight)
    torch.testing.assert_close(ours, theirs, rtol=1e-12, atol=0, equal_nan=True)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("place", [0, 1, 2, 3])
@pytest.mark.parametrize("of_grad", ["none", "prefix"])
def test_zeros_do_not_hide_what_is_not_finite(value, place, of_grad):
    inputs, grad = operands("prefix"), with_zero_rows(of_grad, 80)
    [*inputs, grad][place].detach().view(-1)[-1] = value
    assert_same_linear(lambda function: with_gradients(function, inputs, grad))


@pytest.mark.parametrize("shape", [(ROWS, WIDTH), (1, ROWS, WIDTH)])
@pytest.mark.parametrize("kind", ["none", "prefix"])
def test_linears_result_may_be_edited_and_differentiated_twice(shape, kind):
    x, weight, bias = inputs = operands(kind)

    def run(function):
        out = function(x.view(shape), weight, bias).relu_()
        first = torch.autograd.grad(out[..., :400, :].square().sum(), inputs, create_graph=True)
        return out, *first, *torch.autograd.grad(sum(g.square().sum() for g in first), inputs)

    assert_same_linear(run)


def both(x, weight):
    return linear(dropout(x, 0.3), weight)


def torchs(x, weight):
    return F.linear(F.dropout(x, 0.3), weight)


def assert_same_step(function):
    inputs, grad, results = operands("prefix")[:2], with_zero_rows("middle", 80), []
    for each in (function, torchs):
        torch.manual_seed(1)
        results.append([*with_gradients(each, inputs, grad), torch.get_rng_state()])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("passes", [(both, both), (both, torchs), (torchs, both)])
def test_a_checkpoint_may_run_either_in_each_pass(reentrant, passes):
    results, (x, weight, _) = [], operands("prefix")
    for functions in (list(passes), [torchs, torchs]):
        torch.manual_seed(1)
        x.grad = weight.grad = None
        out = checkpoint(lambda *a, f=functions: f.pop(0)(*a), x, weight, use_reentrant=reentrant)
        out.square().sum().backward()
        results.append([out, x.grad, weight.grad, torch.get_rng_state()])
    torch.testing.assert_close(*results)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "record",
    [
        lambda inputs: torch.jit.script(both),
        lambda inputs: torch.jit.trace(both, inputs, check_trace=False),
        lambda inputs: torch.fx.symbolic_trace(both),
        lambda inputs: make_fx(both)(*inputs),
        lambda inputs: torch.compile(both, fullgraph=True, backend="eager"),
        lambda inputs: lambda *given: torch.func.vjp(both, *given)[0],
    ],
    ids=["script", "trace", "fx", "make_fx", "compile", "func"],
)
def test_recorded_programs_hold_torchs_own(record):
    assert_same_step(record(tuple(operands("scattered")[:2])))

"""The ways in which people call a kernel."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from pyg_stc.ops import Incidence, attend, attention_weights, scatter_softmax, spmm
from tests import dense
from tests.ops.structures import structure


def inputs(entries=20_000, rows=300, channels=40):
    return torch.randn(rows, channels), torch.randn(rows), torch.randint(rows, (2, entries))


def call(value, score, edge_index, **options):
    return attend(value, score, Incidence(edge_index, (len(value), len(value))), **options)


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_strided_input_and_int32_indices(backend, device):
    value, score, edge_index = (x.to(device) for x in inputs(60, 9))
    strided = value.t().contiguous().t(), score.repeat_interleave(2)[::2]
    results = []
    for arguments in (
        (*strided, edge_index.int().t().contiguous().t()),
        (value, score, edge_index),
    ):
        leaves = [x.detach().requires_grad_() for x in arguments[:2]]
        out = call(*leaves, arguments[2], backend=backend)
        weight = scatter_softmax(out.t(), arguments[2][0, :9], backend=backend)
        results.append([weight, *torch.autograd.grad(weight[:, 0].sum() + out.sum(), leaves)])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_accumulates_wide(dtype, backend, device):
    """In bfloat16 a running sum stops at 256, and in float16 at 2,048."""
    count = 3000
    inc = Incidence(torch.zeros(2, count, dtype=torch.long, device=device), (1, 1))
    one = torch.ones(1, 1, dtype=dtype, device=device)
    assert spmm(one, None, inc, backend=backend).item() == pytest.approx(count, rel=4e-3)
    weight = scatter_softmax(one[0].expand(count), inc.edge_index[1], backend=backend)
    assert weight.dtype == dtype
    assert weight.double().sum().item() == pytest.approx(1, rel=4e-3)


def test_autocast_keeps_the_type_of_the_value(backend, device):
    edge_index, size = structure("mixed")
    x, mixing = torch.randn(size[0], 6, device=device), torch.randn(6, 4, device=device)
    score = torch.randn(size[0], device=device, requires_grad=True)
    with torch.autocast(device, torch.bfloat16):
        value = x @ mixing
        out = attend(value, score, Incidence(edge_index.to(device), size), backend=backend)
    oracle = score.detach().cpu().double().requires_grad_()
    weight = dense.weights(oracle[:, None], None, None, edge_index, size, 1.0)
    expected = dense.weighted_sum(value.cpu().double()[:, None], weight, edge_index, size)[:, 0]
    assert out.dtype == torch.bfloat16
    dense.assert_same_with_gradients(out, expected, [score], [oracle], 1e-2)


@pytest.mark.usefixtures("two_threads")
def test_calls_from_two_threads():
    arguments = inputs()
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: call(*arguments), range(20)))
    assert all(result.equal(call(*arguments)) for result in results)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_worker(start):
    arguments = inputs()
    expected = call(*arguments)  # starts the thread pool before the fork
    (result,) = torch.utils.data.DataLoader(
        [arguments],
        batch_size=None,
        num_workers=1,
        collate_fn=call_in_worker,
        multiprocessing_context=start,
        timeout=200,
    )
    assert result.equal(expected)


def call_in_worker(arguments):
    torch.set_num_threads(2)  # a worker starts with one, which would never touch the pool
    return call(*arguments)


@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_one_compilation_serves_all_sizes(compiler):
    def function(value, score, edge_index, logit):
        edge_score = scatter_softmax(logit, edge_index[0], dim_size=len(value))
        return call(call(value, score, edge_index, edge_score=edge_score), score, edge_index)

    torch.compiler.reset()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=compiler)
    for entries, rows in ((50, 11), (700, 31), (90, 17)):
        arguments = [x.to(device) for x in (*inputs(entries, rows), torch.randn(entries))]
        leaves = [x.requires_grad_() for x in arguments if x.is_floating_point()]
        with torch.compiler.set_stance("default" if entries == 50 else "fail_on_recompile"):
            outs = compiled(*arguments), function(*arguments)
        torch.testing.assert_close(*([out, *torch.autograd.grad(out, leaves, out)] for out in outs))


def test_operators_are_registered_correctly():
    inc, operators = Incidence(*structure("mixed")), torch.ops.pyg_stc
    segments, index = (*inc._by_target, *inc._by_source), inc.edge_index[1]
    value, source, weight = (
        torch.randn(*shape, requires_grad=True)
        for shape in [(11, 2, 3), (11, 2), (inc.num_entries, 2)]
    )
    calls = [
        (operators.softmax, (source, None, weight, *segments, 0.2, "numba")),
        (operators.spmm, (value, weight, *segments, "numba")),
        (operators.attend, (value, source, None, *segments, 0.2)),
        (operators.unsorted_softmax, (weight, index, inc.num_targets)),
        (operators.group, (index, index, 10, 10, "target", True)),
    ]
    results = [torch.library.opcheck(*call) for call in calls]
    assert {outcome for result in results for outcome in result.values()} == {"SUCCESS"}


SECOND_ORDER = {
    "attend": lambda value, score, inc, b: attend(value, score, inc, backend=b),
    "attention_weights": lambda value, score, inc, b: attention_weights(score, inc, backend=b),
    "spmm": lambda value, score, inc, b: spmm(value, score[inc.edge_index[0]], inc, backend=b),
    "scatter_softmax": lambda value, score, inc, b: scatter_softmax(
        score[inc.edge_index[0]], inc.edge_index[1], backend=b
    ),
}


@pytest.mark.parametrize("backend", ["numba", "torch", "torch_scatter"], indirect=True)
@pytest.mark.parametrize("name", SECOND_ORDER)
def test_second_derivative_works_or_is_refused_by_name(name, backend):
    value, score, edge_index = inputs(20, 5, 2)
    inc, value, score = Incidence(edge_index, (5, 5)), value.double(), score.double()

    def check():
        function = lambda score: SECOND_ORDER[name](value, score, inc, backend)  # noqa: E731
        return torch.autograd.gradgradcheck(function, score.requires_grad_())

    if backend == "numba":
        with pytest.raises(RuntimeError, match="no second derivative"):
            check()
    elif backend == "torch" and name in ("attend", "spmm"):
        with pytest.raises(RuntimeError, match=r"derivative for .*embedding_bag"):
            check()
    else:
        assert check()


def test_second_derivative_of_the_value_under_fixed_scores():
    value, score, edge_index = inputs(20, 5, 2)
    assert torch.autograd.gradgradcheck(
        lambda value: call(value, score.double(), edge_index).square(),
        value.double().requires_grad_(),
    )

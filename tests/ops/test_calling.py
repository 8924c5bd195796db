"""The ways in which people call a kernel."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pyg_stc.ops import Incidence, attend, dot_scores, gatv2_scores, scatter_softmax, spmm
from pyg_stc.ops.incidence import without_waiting
from pyg_stc.ops.stored_incidence import incidence_of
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
@pytest.mark.slow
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
@pytest.mark.slow
def test_one_compilation_serves_all_sizes(compiler):
    def function(value, score, edge_index, logit):
        edge_score = scatter_softmax(logit, edge_index[0], dim_size=len(value))
        inc = Incidence(edge_index, (len(value), len(value)))
        edge_score = edge_score + gatv2_scores(value, value, value[0], inc)
        value = call(value, score, edge_index, edge_score=edge_score)
        return call(value, score, edge_index, edge_score=dot_scores(value, value, inc, scale=0.02))

    torch.compiler.reset()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=compiler)
    for entries, rows in ((50, 11), (700, 31), (90, 17)):
        arguments = [x.to(device) for x in (*inputs(entries, rows), torch.randn(entries))]
        leaves = [x.requires_grad_() for x in arguments if x.is_floating_point()]
        with torch.compiler.set_stance("default" if entries == 50 else "fail_on_recompile"):
            outs = compiled(*arguments), function(*arguments)
        results = ([out, *torch.autograd.grad(out, leaves, out)] for out in outs)
        torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.namespace == "pyg_stc":
            self.calls.append((function, args))
        return function(*args, **kwargs or {})


def record_every_operator(device, backend):
    edge_index, size = structure("mixed")
    edge_index, options = edge_index.to(device), {"backend": backend}
    x = torch.randn(size[0], 2, 3, device=device, requires_grad=True)
    with Recorder() as recorder:
        inc = incidence_of(edge_index, size)
        incidence_of(edge_index, size, self_loops=True)
        Incidence(edge_index, size)
        without_waiting(edge_index, size)
        logit = gatv2_scores(x, x[:10], x[0], inc, edge=x[edge_index[0]], **options)
        logit = logit + dot_scores(x[:10], x, inc, **options)
        scores = {"target_score": x[:10, :, 1], "edge_score": logit, "negative_slope": 0.2}
        out = attend(x, x[..., 0], inc, **scores, dropout=0.2, **options)
        out = out + spmm(x, scatter_softmax(logit, inc, 0, **options), inc, **options)
        (out.sum() + scatter_softmax(logit, edge_index[1], 0, **options).square().sum()).backward()
    return recorder.calls


def test_operators_are_registered_correctly():
    device, backend = ("cuda", "triton") if torch.cuda.is_available() else ("cpu", "numba")
    calls = record_every_operator(device, backend)
    assert len({function for function, _ in calls}) == (11 if device == "cuda" else 13)
    for function, args in calls:
        is_forward = "backward" not in function.name()
        args = [
            x.detach().clone().requires_grad_(is_forward and x.is_floating_point())
            if isinstance(x, torch.Tensor)
            else x
            for x in args
        ]
        assert set(torch.library.opcheck(function, tuple(args)).values()) == {"SUCCESS"}


def test_operators_that_wait_are_kept_out_of_cuda_graphs():
    functions = {function for function, _ in record_every_operator("cpu", "numba")}
    tagged = {f.name() for f in functions if torch.Tag.cudagraph_unsafe in f.tags}
    assert tagged == {f"pyg_stc::{name}" for name in ("group", "layout")}


def test_an_output_may_be_edited_in_place(backend, device):
    value, score, edge_index = (x.to(device) for x in inputs(60, 9))
    score.requires_grad_()
    outs = [call(value, score, edge_index, backend=backend) for _ in range(2)]
    losses = outs[0].relu_().sum(), outs[1].relu().sum()
    torch.testing.assert_close(*(torch.autograd.grad(loss, score) for loss in losses))


def test_second_derivative_of_the_value_under_fixed_scores():
    value, score, edge_index = inputs(20, 5, 2)
    assert torch.autograd.gradgradcheck(
        lambda value: call(value, score.double(), edge_index).square(),
        value.double().requires_grad_(),
    )

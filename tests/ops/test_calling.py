"""The ways in which people call a kernel."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from pyg_stc.ops import Incidence, attend, scatter_softmax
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


def test_strided_input_and_int32_indices():
    value, score, edge_index = inputs()
    strided = value.t().contiguous().t(), score.repeat_interleave(2)[::2]
    assert call(*strided, edge_index.int().t().contiguous().t()).equal(
        call(value, score, edge_index)
    )


@pytest.mark.usefixtures("two_threads")
def test_calls_from_two_threads():
    arguments = inputs()
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: call(*arguments), range(20)))
    assert all(result.equal(call(*arguments)) for result in results)


@pytest.mark.usefixtures("two_threads")
def test_forked_data_loader_worker():
    arguments = inputs()
    expected = call(*arguments)  # starts the thread pool before the fork
    (result,) = torch.utils.data.DataLoader(
        [arguments],
        num_workers=1,
        collate_fn=lambda batch: call(*batch[0]),
        multiprocessing_context="fork",
        timeout=60,
    )
    assert result.equal(expected)


def test_one_compilation_serves_all_sizes():
    def function(value, score, edge_index, logit):
        edge_score = scatter_softmax(logit, edge_index[0], dim_size=len(value))
        return call(value, score, edge_index, edge_score=edge_score)

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    for entries, rows in ((50, 11), (700, 31), (90, 17)):
        arguments = (*inputs(entries, rows), torch.randn(entries))
        with torch.compiler.set_stance("default" if entries == 50 else "fail_on_recompile"):
            torch.testing.assert_close(compiled(*arguments), function(*arguments))


def test_operators_are_registered_correctly():
    inc = Incidence(*structure("mixed"))
    segments = (*inc._by_target, *inc._by_source)
    value, source, weight = (
        torch.randn(*shape, requires_grad=True)
        for shape in [(11, 2, 3), (11, 2), (inc.num_entries, 2)]
    )
    results = [
        torch.library.opcheck(torch.ops.pyg_stc.softmax, (source, None, weight, *segments, 0.2, "numba")),
        torch.library.opcheck(torch.ops.pyg_stc.spmm, (value, weight, *segments, "numba")),
    ]
    assert {outcome for result in results for outcome in result.values()} == {"SUCCESS"}


def test_second_derivative_is_refused_by_name():
    value, score, edge_index = inputs(50)
    out = call(value, score.requires_grad_(), edge_index)
    (grad,) = torch.autograd.grad(out.square().sum(), score, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivative"):
        grad.square().sum().backward()

"""A back end that does not work here gives way to plain torch."""

import os
import subprocess
import sys
import warnings

import pytest
import torch
from torch.utils._pytree import tree_map_only

from pyg_stc.ops import (
    Incidence,
    attend,
    backends,
    default_backend,
    dot_scores,
    faults,
    scatter_softmax,
    spmm,
)
from pyg_stc.ops.kernels import kernels
from pyg_stc.ops.operators.attend import attend as attend_operator

EDGES, VALUE = torch.tensor([[0, 1, 2], [1, 1, 0]]), torch.tensor([[1.0], [3.0], [5.0]])


def mean(backend=None, device="cpu"):
    inc = Incidence(EDGES.to(device), (3, 2))
    return attend(VALUE.to(device), None, inc, backend=backend).flatten().tolist()


def fail(*args):
    raise RuntimeError("Failed to find C compiler.")


def spoiled(factor, tensors, by_target, settings):
    out, *rest = attend_operator.empty_results(tensors, by_target, None, settings)
    return out.fill_(factor), *rest


FAULTS = {
    "Failed to find C compiler": fail,
    "differ from plain torch by": lambda *args: spoiled(0, *args),
    "differ from plain torch by nan": lambda *args: spoiled(torch.nan, *args),
}


@pytest.fixture(autouse=True)
def _first_use(monkeypatch):
    monkeypatch.setattr(faults, "known", {})
    monkeypatch.setattr(faults, "_failed_sizes", set())
    monkeypatch.setattr(faults, "_warned", set())


@pytest.mark.parametrize("cause", FAULTS)
@pytest.mark.parametrize("backend", ["numba", "triton"], indirect=True)
def test_warns_once_by_default_and_raises_when_asked_for(cause, backend, device, monkeypatch):
    monkeypatch.setattr(kernels(backend), "attend", FAULTS[cause])
    monkeypatch.setattr(backends, "_preferred", lambda _: backend)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert mean(None, device) == mean(None, device) == [5, 2]
    (warning,) = [x for x in caught if "kernels do not work" in str(x.message)]
    assert cause in str(warning.message)
    assert default_backend(device) == "torch"
    with pytest.raises(RuntimeError, match=f"The {backend} kernels do not work .*{cause}"):
        mean(backend, device)


def test_the_check_ignores_the_callers_modes_and_random_state():
    state = torch.get_rng_state()
    with torch.autocast("cpu", torch.bfloat16), torch.device("meta"):
        assert (
            backends.resolve_backend(None, torch.device("cpu"), "attend", torch.float32) == "numba"
        )
    assert torch.get_rng_state().equal(state)


def run_layer(prelude, device, **environment):
    code = (
        f"{prelude}; import torch; from pyg_stc.nn import GATv2Conv as Ours;"
        "from torch_geometric.nn import GATv2Conv as Theirs;"
        f"torch.set_default_device('{device}');"
        "x, edges = torch.randn(4, 3), torch.randint(4, (2, 9));"
        "ours, theirs = Ours(3, 2), Theirs(3, 2);"
        "theirs.load_state_dict(ours.state_dict()); ours(x, edges).sum().backward();"
        "torch.testing.assert_close(ours(x, edges), theirs(x, edges))"
    )
    command = [sys.executable, "-c", code]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert run.returncode == 0, run.stderr
    return run.stderr


@pytest.mark.slow
def test_a_layer_works_when_numba_cannot_be_imported():
    printed = run_layer("import sys; sys.modules['numba'] = None", "cpu")
    assert printed.count("The numba kernels do not work on cpu: ModuleNotFoundError") == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_layer_works_when_triton_has_no_compiler(tmp_path):
    printed = run_layer("pass", "cuda", CC="no-such-compiler", TRITON_CACHE_DIR=str(tmp_path))
    assert printed.count("The triton kernels do not work on cuda:0") == 1


def test_torch_back_end_without_embedding_bag(monkeypatch):
    def missing(*args, **kwargs):
        raise NotImplementedError("aten::_embedding_bag is not implemented for the MPS device")

    monkeypatch.setattr(torch.nn.functional, "embedding_bag", missing)
    value, weight = VALUE.clone().requires_grad_(), torch.tensor([1.0, 2, 3], requires_grad=True)
    out = spmm(value, weight, Incidence(EDGES, (3, 2)), backend="torch")
    out.sum().backward()
    assert (out.tolist(), value.grad.tolist()) == ([[15], [7]], [[1], [2], [3]])
    assert weight.grad.tolist() == [1, 3, 5]


def calls(dtype, device):
    inc = Incidence(EDGES.to(device), (3, 2))
    value = VALUE.to(device, dtype, copy=True).requires_grad_()
    return value, {
        "attend": lambda: attend(value, value[:, 0], inc),
        "spmm": lambda: spmm(value, value[:, 0], inc),
        "softmax": lambda: scatter_softmax(value, inc, 0),
        "scores": lambda: dot_scores(value[:2], value, inc),
    }


KERNELS = {
    "attend_backward": "attend", "spmm": "spmm", "softmax": "softmax",
    "softmax_backward": "softmax", "run_program": "scores",
}  # fmt: skip


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_kernel_and_dtype_is_checked_backward_too(kernel, monkeypatch):
    right = getattr(kernels("numba"), kernel)

    def wrong_in_float64(first, *args):
        out = right(first, *args)
        dtype = args[-1] if kernel == "run_program" else first.dtype
        factor = 2 if dtype == torch.float64 else 1
        return tree_map_only(torch.Tensor, lambda x: factor * x, out)

    def results(dtype):
        value, by_name = calls(dtype, "cpu")
        out = by_name[KERNELS[kernel]]()
        return out.float(), torch.autograd.grad(out.square().sum(), value)[0].float()

    monkeypatch.setattr(kernels("numba"), kernel, wrong_in_float64)
    with warnings.catch_warnings(action="error"):
        wanted = results(torch.float32)
    with pytest.warns(RuntimeWarning, match="float64 test .* differ"):
        torch.testing.assert_close(results(torch.float64), wanted)


@pytest.mark.parametrize("kernel", ["attend", *KERNELS])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_kernel_that_fails_at_a_new_size_falls_back(kernel, is_compiled, monkeypatch):
    inc, right = Incidence(EDGES, (3, 2)), getattr(kernels("numba"), kernel)
    leaves = value, score = [torch.randn(3, 5, *rest, requires_grad=True) for rest in ([7], [])]

    def function(backend):
        weight = scatter_softmax(
            dot_scores(value[:2], value, inc, backend=backend), inc, 0, backend=backend
        )
        return attend(value, score, inc, backend=backend) + spmm(
            value, weight, inc, backend=backend
        )

    def results(backend, compiled=False):
        out = (torch.compile(function, backend="aot_eager") if compiled else function)(backend)
        return out, torch.autograd.grad(out.sin().sum(), leaves)

    def fails_for_five_heads(first, *args):
        value = first[0] if kernel == "attend" else first
        if (first.heads if kernel == "run_program" else value.shape[1]) == 5:
            fail()
        return right(first, *args)

    wanted = results("torch")
    torch.compiler.reset()
    monkeypatch.setattr(kernels("numba"), kernel, fails_for_five_heads)
    with pytest.warns(RuntimeWarning, match="Failed to find C compiler") as caught:
        torch.testing.assert_close([results(None, is_compiled) for _ in range(2)], [wanted] * 2)
    assert sum("C compiler" in str(warning.message) for warning in caught) == 1
    with pytest.raises(RuntimeError, match="Failed to find C compiler"):
        results("numba")

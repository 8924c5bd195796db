"""What Triton's interpreter hides by running programs in order, on memory that happens to be tidy.

Here each launch runs its programs shuffled, on copies between guard bands, and every new float
tensor starts as NaN.
"""

import itertools
import random
from functools import partial

import pytest
import torch

from pyg_stc import ops
from pyg_stc.ops import generated
from pyg_stc.ops.formulas.programs import Formula
from pyg_stc.ops.incidence import layout
from tests.ops.structures import structure

triton = pytest.importorskip("triton")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(torch.cuda.is_available(), reason="needs the interpreter"),
]
GUARD = 4096


@pytest.fixture
def isolate(monkeypatch):
    from triton.runtime.interpreter import interpreter_builder as builder

    from pyg_stc.ops.cuda import runner

    run, set_index, new_empty = runner.run, builder.set_grid_idx, torch.Tensor.new_empty

    def poisoned(*args, **kwargs):
        tensor = new_empty(*args, **kwargs)
        return tensor.fill_(torch.nan) if tensor.is_floating_point() else tensor

    def guarded(kernel, programs, *args, **constants):
        order, bands, copies = random.Random(0).sample(range(programs), programs), [], list(args)
        monkeypatch.setattr(builder, "set_grid_idx", lambda x, y, z: set_index(order[x], y, z))
        for position, arg in enumerate(args):
            if isinstance(arg, torch.Tensor):
                filler = torch.nan if arg.is_floating_point() else -GUARD // 64
                room = arg.new_full((arg.numel() + 2 * GUARD,), filler)
                copies[position] = room[GUARD:-GUARD].view(arg.shape).copy_(arg.detach())
                bands.append((room, room.clone()))
        run(kernel, programs, *copies, **constants)
        for (room, before), part in itertools.product(bands, (slice(GUARD), slice(-GUARD, None))):
            assert room[part].view(torch.uint8).equal(before[part].view(torch.uint8)), "overrun"
        for arg, copy in zip(args, copies, strict=True):
            if isinstance(arg, torch.Tensor):
                arg.data.copy_(copy)

    def start():
        monkeypatch.setattr(runner, "run", guarded)
        monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)
        return guarded

    return start


def from_formula(reduction, x, y, e, inc, backend):
    steps = (("add", (0, 1)), ("tanh", (4,)), ("mul", (5, 2)), ("mul", (6, 3)))
    formula = Formula(("source", "target", "edge", "head"), steps, reduction, 3, 21)
    run = generated.run if backend == "triton" else generated.in_torch
    call = generated.Launch(formula, layout(inc), x.dtype, backend)
    return run(call, x.flatten(1), y.flatten(1), e.flatten(1), e[..., 0])


CALLS = {
    **{f"generated {name}": partial(from_formula, name) for name in ("sum", "max", "head")},
    "attend": lambda x, y, e, inc, **b: ops.attend(
        x,
        x[..., 0],
        inc,
        target_score=y[..., 0],
        edge_score=e[..., 0],
        negative_slope=0.2,
        dropout=0.3,
        **b,
    ),
    "edge scores": lambda x, y, e, inc, **b: ops.attend(x, None, inc, edge_score=e[..., 0], **b),
    "spmm": lambda x, y, e, inc, **b: ops.spmm(x, e[..., 0], inc, **b),
    "softmax": lambda x, y, e, inc, **b: ops.scatter_softmax(e[..., 0], inc, 0, **b),
    "log-softmax": lambda x, y, e, inc, **b: ops.scatter_log_softmax(e[..., 0], inc, 0, **b),
    "dot": lambda x, y, e, inc, **b: ops.dot_scores(y, x, inc, edge=e, **b),
    "gatv2": lambda x, y, e, inc, **b: ops.gatv2_scores(x, y, x[0], inc, edge=e, **b),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("name", ["mixed", "hubs"])
def test_results_depend_on_no_order_and_no_stray_memory(call, name, isolate):
    edge_index, size = structure(name)
    inc = ops.Incidence(edge_index, size)
    leaves = [torch.randn(n, 3, 21).double().requires_grad_() for n in (*size, inc.num_entries)]

    def results(backend):
        torch.manual_seed(0)
        out = CALLS[call](*leaves, inc, backend=backend)
        return out, *torch.autograd.grad(out.sin().sum(), leaves, materialize_grads=True)

    expected = results("torch")
    isolate()
    torch.testing.assert_close(results("triton"), expected, rtol=1e-9, atol=1e-9)


def test_the_guard_bands_catch_an_overrun(isolate):
    from pyg_stc.ops.cuda.attend import attend_backward_targets

    grad, too_short = torch.ones(4, 1, 2), torch.zeros(3, 1)
    sizes = {"CHANNELS": 2, "ROWS": 2, "HEADS": 1, "BLOCK": 2}
    with pytest.raises(AssertionError, match="overrun"):
        isolate()(attend_backward_targets, 2, grad, grad, too_short, None, 4, 1, **sizes)

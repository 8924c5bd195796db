"""The generated kernels on their own, against torch in float64, and the promises that they keep."""

import os
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from pyg_stc.nn import accelerate, fusion_report
from pyg_stc.ops import Incidence, backends, faults, generated
from pyg_stc.ops.formulas.functions import FUNCTIONS
from pyg_stc.ops.formulas.programs import Formula
from pyg_stc.ops.incidence import layout
from tests.fusion.helpers import DEVICE, EDGES, NODES, WIDTH, Layer, check, graph, leaf
from tests.ops.structures import structure

fused_back_ends = pytest.mark.parametrize("backend", ["numba", "triton"], indirect=True)
SETTINGS = {
    "leaky_relu": [0.3], "elu": [1.5], "softplus": [2.0, 9.0], "hardtanh": [-1.0, 0.5],
    "clamp_min": [0.5], "clamp_max": [0.5], "full_like": [2.5],
}  # fmt: skip
BINARY = [
    "add",
    "sub",
    "mul",
    "div",
    "maximum",
    "minimum",
    "prelu",
    "gt",
    "ge",
    "lt",
    "le",
    "eq",
    "ne",
]
# Kinks, and both sides of every switch between two formulas.
POINTS = [0, 1e-12, 1e-4, 0.09, 0.11, 0.29, 0.31, 0.5, 1, 1.7, 4.4, 4.6, 19, 60, 88.5, 1000]


def gated(s, a, b, e, i):
    return (a + b + e).sigmoid() * b * s.weight


@fused_back_ends
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_function_and_its_gradient(name, dtype, backend, device):
    x = torch.tensor([*POINTS, *(-point for point in POINTS), torch.nan], dtype=dtype)
    count = 3 if name == "where" else 2 if name in BINARY else 1
    given = [x, x.roll(3).where(torch.arange(len(x)) % 4 > 0, x), (x > 0.2).to(dtype)][:count]
    numbers = SETTINGS.get(name, [])
    places = ("edge",) * count + ("number",) * len(numbers)
    formula = Formula(places, ((name, tuple(range(len(places)))),), "edge", 1, len(x))
    inc = Incidence(torch.zeros(2, 1, dtype=torch.long), (1, 1)).to(device)

    def results(function, inputs):
        leaves = [tensor[None].clone().requires_grad_() for tensor in inputs]
        out = function(*leaves, *numbers).to(leaves[0].dtype) + 0 * leaves[0].nan_to_num()
        grads = torch.autograd.grad(out.sum(), leaves, materialize_grads=True)
        return [out.cpu().to(dtype), *(grad[:, :-1].cpu().to(dtype) for grad in grads)]

    call = generated.Launch(formula, layout(inc), dtype, backend)
    got = results(lambda *inputs: generated.run(call, *inputs), [x.to(device) for x in given])
    wanted = results(FUNCTIONS[name].in_torch, [x.double() for x in given])
    if name in BINARY:  # where NaN meets a number, either may get the gradient
        got[1:], wanted[1:] = ([grad[:, 3:] for grad in side[1:]] for side in (got, wanted))
    rtol, atol = (2e-5, 2e-6) if dtype == torch.float32 else (1e-12, 1e-14)
    assert_close(got, wanted, rtol=rtol, atol=atol, equal_nan=True)


@fused_back_ends
@pytest.mark.parametrize("reduction", ["sum", "max", "edge", "head"])
@pytest.mark.parametrize(
    ("name", "heads", "channels"),
    [pytest.param("hubs", 3, 21, marks=pytest.mark.slow), ("mixed", 1, 3), ("mixed", 8, 5)],
)
def test_every_place_and_reduction(reduction, name, heads, channels, backend, device):
    edge_index, size = structure(name)
    source, target = edge_index
    rows, width = (*size, len(source), len(source), 1, 5), heads * channels
    places, kind = (
        ("source", "target", "edge", "head", "shared", "third"),
        torch.randint(4, source.shape),
    )
    inputs = [
        torch.randn(count, heads if place == "head" else width).double().requires_grad_()
        for count, place in zip(rows, places, strict=True)
    ]
    s, t, e, h, shared, table = (x.view(len(x), heads, -1) for x in inputs)
    message = ((s[source] * t[target] + e) * h * shared * table[kind]).flatten(1)
    if reduction in ("sum", "max"):
        own = [message[target == row] for row in range(size[1])]
        wanted = [x.amax(0) if reduction == "max" and len(x) else x.sum(0) for x in own]
        wanted = torch.stack(wanted)
    else:
        wanted = message if reduction == "edge" else message.view(-1, heads, channels).sum(2)
    steps = (("mul", (0, 1)), ("add", (6, 2)), ("mul", (7, 3)), ("mul", (8, 4)), ("mul", (9, 5)))
    formula = Formula(places, steps, reduction, heads, channels)
    by_kind = layout(Incidence(torch.stack([target, kind]), (size[1], 5)).to(device))[0]
    sides = generated.three_sides(*layout(Incidence(edge_index, size).to(device)), by_kind)
    call = generated.Launch(formula, sides, torch.float64, backend)
    got = generated.run(call, *(x.to(device) for x in inputs)).cpu()
    assert_close(*([x, *torch.autograd.grad(x.sin().sum(), inputs)] for x in (got, wanted)))
    for position, place in enumerate(places):
        short = [x[1:] if at == position else x for at, x in enumerate(inputs)]
        with pytest.raises(ValueError, match=f"input {position} has shape .* each {place}"):
            generated.run(call, *(x.to(device) for x in short))


@fused_back_ends
def test_a_nan_wins_a_maximum_and_minus_infinity_is_kept(backend, device):
    x = torch.tensor([[1.0, -torch.inf], [torch.nan, -torch.inf], [2.0, -torch.inf]], device=device)
    layer = Layer(lambda s, a, b, e, i: b, "max", 2).to(device)
    edges = torch.tensor([[0, 1, 2], [0, 0, 0]], device=device)
    out = accelerate(layer, backend=backend, min_edges=0)(x, edges)
    assert_close(out.cpu(), torch.tensor([[torch.nan, -torch.inf], [0, 0], [0, 0]]), equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("aggr", ["sum", "max"])
def test_a_power_law_repeats_bit_for_bit_and_accumulates_in_float32(dtype, aggr):
    edges = (torch.rand(2, 60_000) ** 6 * 2000).long().to(DEVICE)
    tensors = [torch.randn(rows, 40).to(DEVICE, dtype) for rows in (2000, 60_000)]
    layer, before = Layer(gated, aggr, 40).to(DEVICE, dtype), torch.get_num_threads()

    def results(kind, threads):
        torch.set_num_threads(threads)
        x, attr = leaves = [tensor.to(kind, copy=True).requires_grad_() for tensor in tensors]
        out = layer.to(kind)(x, edges, attr)
        return [out, *torch.autograd.grad(out, leaves, tensors[0].to(kind))]

    try:
        wanted = results(torch.float64, 1)
        accelerate(layer, min_edges=0)
        runs = [results(dtype, threads) for threads in (1, 2)]
    finally:
        torch.set_num_threads(before)
    assert fusion_report(layer)[0].fused
    for first, second, exact in zip(*runs, wanted, strict=True):
        assert first.equal(second)
        assert (first - exact).norm() < max(torch.finfo(dtype).eps, 2e-6) * exact.norm()


@fused_back_ends
@pytest.mark.parametrize("broken", ["forward", "backward"])
def test_a_wrong_kernel_is_found_before_its_first_use(broken, backend, device, monkeypatch):
    monkeypatch.setattr(faults, "known", {})
    monkeypatch.setattr(faults, "_failed_sizes", set())
    monkeypatch.setattr(faults, "_warned", set())
    monkeypatch.setattr(backends, "_preferred", lambda _: backend)
    launch = generated._run_pass

    def wrong(call, program, *rest):
        is_wrong = call.formula.steps and (program.side == "source") == (broken == "backward")
        return [x + 1 if is_wrong else x for x in launch(call, program, *rest)]

    monkeypatch.setattr(generated, "_run_pass", wrong)
    x, edges = torch.randn(9, 6, device=device), torch.randint(9, (2, 40), device=device)
    layer = Layer(lambda s, a, b, e, i: (a * b).tanh()).to(device)

    def results():
        out = layer(x.requires_grad_(), edges)
        return out, torch.autograd.grad(out.sum(), x)

    wanted = results()
    accelerate(layer, min_edges=0)
    with pytest.warns(RuntimeWarning, match="gradients differ" if broken == "backward" else "they"):
        assert_close(results(), wanted)


@pytest.mark.parametrize("broken", ["forward", "backward"])
def test_a_kernel_that_fails_after_its_check_falls_back(broken, monkeypatch):
    monkeypatch.setattr(faults, "known", {})
    monkeypatch.setattr(faults, "_failed_sizes", set())
    monkeypatch.setattr(faults, "_warned", set())
    run_pass = generated._run_pass

    def fails(launch, program, *rest):
        if launch.by_target.num_entries == EDGES and (program.side == "source") == (
            broken == "backward"
        ):
            raise RuntimeError("out of registers")
        return run_pass(launch, program, *rest)

    monkeypatch.setattr(generated, "_run_pass", fails)
    with pytest.warns(RuntimeWarning, match="out of registers"):
        (row,) = check(Layer(lambda s, a, b, e, i: (a * b).tanh()), leaf(NODES, WIDTH), graph())
    assert row.fused == (broken == "backward")


def test_a_long_and_chaotic_formula_passes_its_check():
    def message(s, a, b, e, i):
        h = a * b
        for _ in range(30):
            h = 3 * (b - h).tanh()
        return h

    layer = accelerate(Layer(message), min_edges=0, backend="numba")  # a failed check would raise
    layer(torch.randn(NODES, WIDTH, requires_grad=True), graph())
    assert fusion_report(layer)[0].kernels == ("generated kernel",)


def test_a_new_number_compiles_nothing():
    from pyg_stc.ops.cpu import llvm_emitter as emitter

    x, edges, compiled = torch.randn(9, 6), torch.randint(9, (2, 40)), []
    layer = accelerate(Layer(lambda s, a, b, e, i: (a * b / s.heat).tanh()), min_edges=0)
    for layer.heat in (1.0, 0.9, 2):
        wanted = (x[edges[0]] * x[edges[1]] / layer.heat).tanh()
        assert_close(layer(x, edges), torch.zeros(9, 6).index_add(0, edges[1], wanted))
        compiled.append(emitter._compile.cache_info().misses)
    assert len(set(compiled)) == 1


@pytest.mark.slow
def test_a_second_process_finds_the_kernels_on_disk_and_mends_damaged_ones(tmp_path):
    code = (
        "import torch; from torch_geometric.nn import ResGatedGraphConv as Conv;"
        "from pyg_stc.nn import accelerate;"
        "accelerate(Conv(3, 5), min_edges=0)(torch.randn(4, 3), torch.randint(4, (2, 9)))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}

    def printed():
        command = [sys.executable, "-W", "error::RuntimeWarning", "-c", code]
        return subprocess.check_output(command, env=environment, text=True)

    assert any("saved" in line and "rows_" in line for line in printed().splitlines())
    for pattern in ("*.nbc", "*.nbi"):
        for path in tmp_path.rglob(pattern):
            os.truncate(path, 100)
        assert "saved" in printed()
    last = printed()
    assert "loaded" in last
    assert "saved" not in last

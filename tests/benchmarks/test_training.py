"""The race of whole training steps, with its workloads, table and chart."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from pyg_stc.benchmark import allocator, grid, plots, rows, run, tables, training
from pyg_stc.benchmark.cases import COMPILED, EAGER, OURS, SPARSE
from pyg_stc.benchmark.containers import tensors_in
from pyg_stc.benchmark.workloads import OWN, WORKLOADS, graphs
from pyg_stc.benchmark.workloads.parts import Setup

CPU, ROOT = torch.device("cpu"), Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def one_step_a_round(monkeypatch):
    monkeypatch.setattr(training, "_ROUND_SECONDS", 0)


def statuses(setup, *against):
    outcomes = training.race(setup, against, CPU, rounds=1)
    return {name: outcome.status.split(" is off")[0] for name, outcome in outcomes.items()}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Sparse", "ignore:.*can be accelerated")
@pytest.mark.parametrize("name", WORKLOADS)
def test_every_workload_agrees_with_pyg_and_with_its_sparse_form(name):
    setup = training.build(name, 0.01, CPU)
    names = [OURS, EAGER] if setup.with_matrix is None else [OURS, EAGER, SPARSE]
    assert statuses(setup, EAGER, SPARSE) == dict.fromkeys(names, "ok")
    assert (setup.fused is not None) == (WORKLOADS[name].kind == OWN)


@pytest.mark.parametrize("name", ["hetero_relbench", "nbfnet_fb15k237_v1", "simplestc_snippets"])
def test_a_workload_moves_to_the_device(name):
    setup = training.build(name, 0.01, torch.device("meta"))
    models = [x for x in (setup.model, setup.fused) if x is not None]
    assert all(x.is_meta for x in tensors_in([setup.batches, *(m.state_dict() for m in models)]))


def test_a_graph_has_the_size_of_its_dataset():
    nodes, edge_index = graphs.graph("cora", 1)
    assert (nodes, edge_index.size(1)) == (2708, 10556)  # as in PyG's table of datasets
    assert float(edge_index[0].bincount().float().std()) == pytest.approx(5.2, rel=0.2)


def small_setup(dropout=0.5):
    torch.manual_seed(0)
    return Setup(nn.Sequential(nn.Dropout(dropout), nn.Linear(8, 3)), [(torch.randn(6, 8),)])


def test_a_step_is_forward_loss_backward_and_adam():
    setup = small_setup(dropout=0.0)
    entrant = training.Entrant(OURS, setup)
    entrant.step(entrant.batch(0))
    F.cross_entropy(setup.model(*setup.batches[0]), torch.tensor([0, 1, 2, 0, 1, 2])).backward()
    for before, after in zip(setup.model.parameters(), entrant.parameters, strict=True):
        size = (0.1 / (1 - 0.9**2)) / (0.001 / (1 - 0.999**2)) ** 0.5  # after one step of zeros
        expected = -1e-4 * size * before.grad.sign()
        torch.testing.assert_close(after - before, expected, atol=1e-7, rtol=0)


def test_contenders_get_the_same_batches_with_new_indices():
    class Recording(nn.Embedding):
        def forward(self, index):
            seen.append(index)
            return super().forward(index)

    seen, batches = [], [(torch.tensor([number]),) for number in range(3)]
    training.race(Setup(Recording(3, 2), batches), [EAGER], CPU, rounds=3)
    assert [int(x) for x in seen[-6:]] == [1, 1, 2, 2, 0, 0]
    assert len({x.data_ptr() for x in seen + tensors_in(batches)}) == len(seen) + 3


def other_masks(model, **_):
    model.register_forward_pre_hook(lambda *_: (torch.rand(1), None)[1])
    return model


def wrong_gradient(model, **_):
    model.register_forward_hook(lambda _, __, out: 1.1 * out - 0.1 * out.detach())
    return model


def test_we_must_draw_pygs_masks_but_the_compiler_need_not(monkeypatch):
    monkeypatch.setattr(training, "accelerate", other_masks)
    monkeypatch.setattr(nn.Module, "compile", other_masks)
    assert statuses(small_setup(), COMPILED) == {OURS: "disagrees: the output", COMPILED: "ok"}


@pytest.mark.parametrize(
    ("compiler", "status"),
    [
        (wrong_gradient, "disagrees: gradient 1"),
        (lambda *_, **__: 1 / 0, "failed: ZeroDivisionError('division by zero')"),
    ],
)
def test_a_model_that_compiles_badly_gets_a_row(monkeypatch, compiler, status):
    monkeypatch.setattr(nn.Module, "compile", compiler)
    assert statuses(small_setup(), EAGER, COMPILED) == {OURS: "ok", EAGER: "ok", COMPILED: status}


def row(model, contender, times_ours, total_ms="", peak_mb="", state=allocator.RETAINED):
    blank = dict.fromkeys(rows.read(ROOT / "benchmarks" / "results" / "exact-cpu.csv")[0], "")
    return blank | {
        "case": "training", "index": model, "contender": contender, "status": "ok",
        "times_ours": times_ours, "total_ms": total_ms, "peak_mb": peak_mb, "allocator": state,
    }  # fmt: skip


@pytest.fixture
def found():
    return [
        row("gcn_cora", OURS, "1", "20", "5"),
        row("gcn_cora", EAGER, "8", "160", "20"),
        row("gcn_cora", SPARSE, "1.5"),
        row("egnn_qm9", OURS, "1", "1200", "30"),
        row("egnn_qm9", EAGER, "0.5", "600", "30"),
        row("hypergat_ohsumed", OURS, "1", "7", "1"),
        row("hypergat_ohsumed", EAGER, "3", "21", "2"),
        row("gcn_cora", OURS, "1", "25", "5"),  # of a later run
        row("gcn_cora", COMPILED, "4"),
        row("egnn_qm9", COMPILED, "") | {"status": "failed: no compiler"},
        row("egnn_qm9", EAGER, "9", state=allocator.DEFAULT),
    ]


def test_the_table_of_joined_runs(found):
    head, _, *lines = tables.step_table(found).splitlines()
    assert "| PyG eager | PyG sparse | PyG compiled | PyG eager, default allocator |" in head
    assert lines == [
        "| GCN on Cora | full batch | 20 | 8.0 | 1.50 | 4.0 | - | 25% |",
        "| EGNN on QM9 | molecules | 1,200 | 0.50 | - | - | 9.0 | 100% |",
        "| HyperGAT on Ohsumed | our text model | 7 | 3.0 | - | - | - | 50% |",
        "| **Geometric mean of 2** |  |  | **2.00** | **1.50** (of 1) | **4.00** (of 1) "
        "| **9.00** (of 1) |  |",
    ]


def test_a_report_remakes_the_table_and_the_chart(found, tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr(plots.Figure, "savefig", lambda self, path, **_: figures.append(self))
    rows.write(tmp_path / "steps.csv", found)
    run.main(["--report", str(tmp_path / "steps.csv"), "--out", str(tmp_path)])
    report = (tmp_path / "report.md").read_text()
    assert tables.step_table(found) in report
    assert "- EGNN on QM9, PyG compiled: failed: no compiler" in report
    ((panel,),) = (figure.axes for figure in figures)
    names = [label.get_text() for label in panel.get_yticklabels()]
    assert names == ["EGNN on QM9", "HyperGAT on Ohsumed *", "GCN on Cora"]  # from the bottom
    assert [bar.get_width() for bar in panel.patches] == [0.5, 3, 8]
    assert [line.get_xdata()[-1] for line in panel.lines] == [1.5, 4, 1]


def points(*arguments):
    options = grid.make_parser().parse_args(arguments)
    grid.complete(options)
    return [(point.case, point.order) for point in grid.points(options)]


def test_training_comes_first_and_flags_narrow_it(capsys):
    assert points()[:22] == [("training", name) for name in WORKLOADS]
    assert points("--model", "pna_zinc") == [("training", "pna_zinc")]
    assert {case for case, _ in points("--layer", "GCNConv")} == {"layer"}
    with pytest.raises(ValueError, match="only --dtype float32"):
        points("--model", "pna_zinc", "--dtype", "bfloat16")
    with pytest.raises(SystemExit):
        points("--scale", "0")
    assert "'0' is not a number above 0" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.skipif(allocator.RETAINED not in allocator.states(CPU), reason="needs glibc")
def test_the_script_resumes_a_stopped_run(found, tmp_path):
    (stopped := tmp_path / "steps" / "retained" / "run").mkdir(parents=True)
    rows.write(stopped / "kernels.csv", found[3:5])
    script = [ROOT / "benchmarks" / "steps_on_cpu.sh", "retained", tmp_path, "egnn_qm9", "gcn_cora"]
    settings = {"PYTHON": sys.executable, "SCALE": "0.01", "ROUNDS": "1"}
    subprocess.run(script, env=os.environ | settings, cwd=ROOT, check=True, capture_output=True)
    joined = rows.read(tmp_path / "steps-cpu.csv")
    assert [x["contender"] for x in joined if x["index"] == "gcn_cora"] == [OURS, EAGER, SPARSE]
    assert [x for x in joined if x["index"] == "egnn_qm9"] == found[3:5]
    assert (tmp_path / "steps.png").read_bytes().startswith(b"\x89PNG")

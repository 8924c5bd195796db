import csv
import itertools
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from pyg_stc import ops
from pyg_stc.benchmark import allocator, cases, grid, layers, measure, rows, run, structures, tables

pytestmark = pytest.mark.slow

CPU, ROOT = torch.device("cpu"), Path(__file__).parents[2]
EXAMPLE = "examples/contender.py:attend"


def command(*arguments):
    command = [sys.executable, "-m", "pyg_stc", "benchmark", "--device", "cpu"]
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)


def test_quick_run_checks_and_times_every_case(tmp_path):
    result = command("--quick", "--entries", "2k", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    found = rows.read(tmp_path / "kernels.csv")
    assert {row["case"] for row in found} == set(grid.ALL_CASES)
    assert {row["allocator"] for row in found} == set(allocator.states(CPU))
    absent = {
        name for name in ("torch-scatter", "torch-sparse") if not find_spec(name.replace("-", "_"))
    }
    for row in found:
        assert row["status"] == ("not installed" if row["contender"] in absent else "ok"), row
        assert f"torch {torch.__version__[:3]}" in row["versions"]
        if row["total_ms"]:
            assert 0 < float(row["forward_ms"]) < float(row["total_ms"])
    names = {row["contender"] for row in found}
    assert names >= {rows.BUILD, cases.PUBLISHED, cases.PTR, cases.SPARSE}
    assert tables.markdown(found) in result.stdout
    for name in ("kernels.png", "steps.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", layers.LAYERS)
def test_every_layer_agrees_with_pyg_and_with_its_sparse_form(name, tmp_path):
    flags = "--device cpu --entries 300 --channels 8 --heads 2 --structure power-law --rounds 1"
    run.main([*flags.split(), "--layer", name, "--allocator", "default", "--out", str(tmp_path)])
    assert {row["status"] for row in rows.read(tmp_path / "kernels.csv")} == {"ok"}


def test_the_report_is_of_this_run_alone_and_has_the_contender(tmp_path):
    (tmp_path / "report.md").write_text("An earlier run")
    flags = ["--device", "cpu", "--quick", "--entries", "500", "--out", str(tmp_path)]
    run.main([*flags, "--contender", EXAMPLE, "--dtype", "float32", "bfloat16"])
    report = (tmp_path / "report.md").read_text()
    assert "earlier" not in report
    for dtype in ("float32", "bfloat16"):
        assert f"| contender.py:attend | attend, documents, 500, 1 x 64, {dtype} |" in report


def test_a_run_that_is_out_of_time_or_wrong_fails(tmp_path, monkeypatch):
    flags = f"--device cpu --quick --entries 500 --case spmm --out {tmp_path}".split()
    with monkeypatch.context() as patch:
        patch.setattr(run, "monotonic", partial(next, itertools.count(0, 10)))
        with pytest.raises(ValueError, match="were not run within --seconds"):
            run.main([*flags, "--seconds", "1"])
    assert "This run is incomplete" in (tmp_path / "report.md").read_text()
    monkeypatch.setattr(ops, "spmm", lambda *args, right=ops.spmm: 2 * right(*args))
    with pytest.raises(ValueError, match="failed, disagreed"):
        run.main(flags)
    assert "pyg_stc: disagrees" in (tmp_path / "report.md").read_text()


def test_a_bad_flag_gives_one_message():
    result = command("--contender", "nowhere.py:f")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: --contender 'nowhere.py:f'")
    assert "Traceback" not in result.stderr


@pytest.mark.skipif(allocator.RETAINED not in allocator.states(CPU), reason="needs glibc")
def test_a_retained_heap_faults_no_pages():
    code = """
import ctypes, resource
from pyg_stc.benchmark import allocator
def faults():
    for _ in range(2):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        ctypes.create_string_buffer(1 << 28)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
with allocator.in_state(allocator.RETAINED):
    print(faults())
print(faults())
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    retained, afterwards = map(int, printed.split())
    assert retained < 20 < 100 < afterwards


def options(*arguments):
    parsed = grid.make_parser().parse_args(arguments)
    grid.complete(parsed)
    return parsed


def race(case, kernels, keep, heads=2):
    shape = cases.Shape(structures.build("power-law", 4000, CPU), 64, heads, torch.float32)
    problem = case(shape, kernels)
    expected = problem.results(problem.contenders[problem.reference]())
    problem.contenders = {name: problem.contenders[name] for name in (*kernels, *keep)}
    return measure.race(problem, expected, CPU, rounds=1)


def test_bad_contenders_get_a_row_and_the_run_goes_on():
    ((example, own_cases),) = options("--contender", EXAMPLE).kernels.values()
    kernels = {
        "example": example,
        "scaled": lambda *args, **scores: 1.01 * example(*args, **scores),
        "detached": lambda value, score, *args, **scores: (
            example(value, score.detach(), *args, **scores) + 0 * score.sum()
        ),
        "flat": lambda *args, **scores: example(*args, **scores).flatten(1),
        "greedy": lambda *args, **scores: torch.empty(1 << 58),
        "broken": lambda *args, **scores: 1 / 0,
    }
    outcomes = race(cases.attend, kernels, [cases.OURS, cases.PADDED, cases.EAGER, cases.COMPILED])
    assert own_cases == ["attend"]
    assert {name: outcome.status.split(" is off")[0] for name, outcome in outcomes.items()} == {
        "example": "ok",
        "scaled": "disagrees: the output",
        "detached": "disagrees: gradient 2",
        "flat": "disagrees: shape [250, 64], not [250, 2, 32]",
        "greedy": "out of memory",
        "broken": "failed: ZeroDivisionError('division by zero')",
        cases.OURS: "ok",
        cases.PADDED: "does not apply: no documents to pad",
        cases.EAGER: "ok",
        cases.COMPILED: "ok",
    }
    messages = 4000 * 64 * 4
    assert (
        outcomes[cases.OURS].peak_bytes
        < messages / 2
        < 2 * messages
        < outcomes[cases.EAGER].peak_bytes
    )


def test_peak_memory_counts_torch_and_numpy():
    def allocate():
        for _ in range(3):
            held = torch.ones(250_000)
            held.numpy().repeat(2)
            del held

    assert measure.peak_bytes(allocate, CPU) == pytest.approx(3e6, rel=0.02)


def test_summary_shows_a_baseline_that_wins():
    shape = dict.fromkeys(rows.SHAPE, "") | {"case": "spmm", "size": "1000", "dtype": "float32"}
    shape["allocator"] = allocator.DEFAULT
    times = [("64", cases.EAGER, "4"), ("64", cases.BAG, "0.5"), ("300", cases.EAGER, "8")]
    times += [("300", cases.BAG, "1.5"), ("300", "mine", "0.1"), ("300", cases.SCATTER, "")]
    found = [shape | {"channels": c, "contender": name, "times_ours": t} for c, name, t in times]
    assert tables.kernel_table(found).splitlines()[-1] == (
        "| `spmm` | 1,000 | 6.0 (4.0 to 8.0) | 1.0 (0.5 to 1.5) | embedding_bag | 1 of 2 |"
    )


def test_flags_narrow_the_grid():
    points = list(
        grid.points(options("--case", "attend", "--entries", "32k", "--dtype", "float16"))
    )
    assert {(point.case, point.size, point.dtype) for point in points} == {
        ("attend", 32_000, "float16")
    }
    assert len(points) == 2 * 2  # structures and numbers of heads


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--contender", "nowhere.py:f"], "names no file and function"),
        (["--contender", EXAMPLE + "s"], "has no function 'attends'"),
        (["--contender", "pyg_stc/benchmark/grid.py:points"], "Pass --case"),
        (["--contender", EXAMPLE, "--case", "layer"], "fits none of the cases"),
        (["--structure", "ohsumed"], "Pass --data"),
        (["--channels", "10", "--heads", "4"], "10 channels cannot be cut into 4 heads"),
    ],
)
def test_bad_options_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        options(*arguments)


def test_tile_sweep_checks_each_tile(tmp_path):
    pytest.importorskip("triton")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    from benchmarks import tune_tiles
    from pyg_stc.ops.cuda import tiles

    flags = f"--device {device} --entries 16 --width 2 4 --rounds 1 --out {tmp_path}"
    tune_tiles.main(flags.split())
    trials = list(csv.DictReader((tmp_path / "tiles.csv").read_text().splitlines()))
    assert {row["status"] for row in trials} == {"ok"}
    assert [row["tile"] for row in trials if row["in_use"] == "True"] == list(tiles.table())
    assert tiles.read(tmp_path / "tiles.json").keys() == tiles.table().keys()


def test_sweep_keeps_a_tile_unless_another_is_clearly_faster_on_all_widths():
    pytest.importorskip("triton")
    from benchmarks import tune_tiles
    from pyg_stc.ops.cuda import tiles

    (first, old), (second, kept), *_ = tiles.table().items()
    fast, failing = tiles.Tile(2, 2, 2), tiles.Tile(4, 4, 4)
    times = [(first, old, [4, 4]), (first, fast, [1, 9]), (first, failing, [1])]
    times += [(second, kept, [4, 4]), (second, fast, [3.95, 3.95])]
    best = tune_tiles.best_tiles(
        {tune_tiles.TileTrial(n, 1, c, tile): t for n, tile, ts in times for c, t in enumerate(ts)}
    )
    assert best == tiles.table() | {first: fast}


def test_performance_page_shows_the_committed_rows():
    pages = ("docs/performance.md", "benchmarks/results/speed.md")
    page = "".join((ROOT / name).read_text(encoding="utf-8") for name in pages)
    for path in (ROOT / "benchmarks" / "results").glob("*-cpu.csv"):
        found = rows.read(path)
        table = tables.step_table(found) or tables.layer_table(found) or tables.kernel_table(found)
        assert table
        assert table in page


@pytest.mark.parametrize(
    ("column", "value"),
    [("times_ours", "2,82"), ("size", "500000.0"), ("size", ""), ("allocator", "Heap")],
)
def test_reformatted_number_in_a_report_is_named(tmp_path, column, value):
    row = rows.read(ROOT / "benchmarks" / "results" / "kernels-cpu.csv")[0]
    rows.write(tmp_path / "saved.csv", [row | {column: value}])
    with pytest.raises(ValueError, match=f"'{value}' as {column}"):
        rows.read(tmp_path / "saved.csv")

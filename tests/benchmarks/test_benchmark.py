import csv
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from pyg_stc.benchmark import cases, grid, measure, report, structures

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
EXAMPLE = "benchmarks/kernels/example_contender.py:attend"
# Runs the command where the packages that a GPU machine may lack cannot be imported.
BARE = """
import runpy, sys
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()))
runpy.run_module("pyg_stc.benchmark", run_name="__main__")
"""


def command(*arguments, without="gensim nltk regex rich safetensors stopwordsiso typer chardet"):
    return subprocess.run(
        [sys.executable, "-c", BARE, without, *map(str, arguments)], capture_output=True, text=True
    )


def test_quick_run_checks_and_times_every_case(tmp_path):
    run = command("--quick", "--out", tmp_path)
    assert run.returncode == 0, run.stderr
    rows = report.read(tmp_path / "kernels.csv")
    assert {row["case"] for row in rows} == set(grid.CASES)
    absent = {
        name for name in ("torch-scatter", "torch-sparse") if not find_spec(name.replace("-", "_"))
    }
    for row in rows:
        assert row["status"] == ("not installed" if row["contender"] in absent else "ok"), row
        assert f"torch {torch.__version__[:3]}" in row["versions"]
        if row["total_ms"]:
            assert 0 < float(row["forward_ms"]) < float(row["total_ms"])
    assert {row["contender"] for row in rows} >= {report.BUILD, cases.PUBLISHED, cases.PTR}
    assert report.summary(rows) in run.stdout
    assert (tmp_path / "kernels.png").read_bytes().startswith(b"\x89PNG")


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
    shape = dict.fromkeys(report.SHAPE, "") | {"case": "spmm", "size": "1000", "dtype": "float32"}
    times = [("64", cases.EAGER, "4"), ("64", cases.BAG, "0.5"), ("300", cases.EAGER, "8")]
    times += [("300", cases.BAG, "1.5"), ("300", "mine", "0.1"), ("300", cases.SCATTER, "")]
    rows = [shape | {"channels": c, "contender": name, "times_ours": t} for c, name, t in times]
    assert report.summary(rows).splitlines()[-1] == (
        "| `spmm` | 1,000 | 2 | 6.0 (4.0 to 8.0) | 1.0 (0.5 to 1.5) | embedding_bag |  | 1 |"
    )


def test_flags_narrow_the_grid():
    points = list(
        grid.points(options("--case", "attend", "--entries", "32k", "--dtype", "float16"))
    )
    assert {(point.case, point.size, point.dtype) for point in points} == {
        ("attend", 32_000, "float16")
    }
    assert len(points) == 3 * 3 * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--contender", "nowhere.py:f"], "names no file and function"),
        (["--contender", EXAMPLE + "s"], "has no function 'attends'"),
        (["--contender", "benchmarks/kernels/grid.py:points"], "Pass --case"),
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
    from pyg_stc.benchmark import sweep
    from pyg_stc.ops.cuda import tiles

    flags = f"--device {device} --entries 16 --width 2 4 --rounds 1 --out {tmp_path}"
    sweep.main(flags.split())
    rows = list(csv.DictReader((tmp_path / "tiles.csv").read_text().splitlines()))
    assert {row["status"] for row in rows} == {"ok"}
    assert [row["tile"] for row in rows if row["in_use"] == "True"] == list(tiles.table())
    assert tiles.read(tmp_path / "tiles.json").keys() == tiles.table().keys()


def test_sweep_keeps_a_tile_unless_another_is_clearly_faster_on_all_widths():
    pytest.importorskip("triton")
    from pyg_stc.benchmark import sweep
    from pyg_stc.ops.cuda import tiles

    (first, old), (second, kept), *_ = tiles.table().items()
    fast, failing = tiles.Tile(2, 2, 2), tiles.Tile(4, 4, 4)
    times = [(first, old, [4, 4]), (first, fast, [1, 9]), (first, failing, [1])]
    times += [(second, kept, [4, 4]), (second, fast, [3.95, 3.95])]
    best = sweep.best_tiles(
        {sweep.Trial(n, 1, c, tile): t for n, tile, ts in times for c, t in enumerate(ts)}
    )
    assert best == tiles.table() | {first: fast}


def test_performance_page_shows_the_committed_rows():
    root = Path(__file__).parents[2]
    rows = report.read(root / "benchmarks" / "results" / "kernels-cpu.csv")
    page = (root / "docs" / "performance.md").read_text(encoding="utf-8")
    assert report.summary(rows) in page
    for table in (report.memory_summary, report.layer_summary, report.dense_summary):
        assert table(rows)
        assert table(rows) in page


@pytest.mark.parametrize(("column", "value"), [("times_ours", "2,82"), ("size", "500000.0")])
def test_reformatted_number_in_a_report_is_named(tmp_path, column, value):
    row = report.read(Path(__file__).parents[2] / "benchmarks" / "results" / "kernels-cpu.csv")[0]
    report.write(tmp_path / "saved.csv", [row | {column: value}])
    with pytest.raises(ValueError, match=f"'{value}' as {column}"):
        report.read(tmp_path / "saved.csv")

"""``accelerate``, ``compare`` and the benchmark where only torch, PyG and numba are installed."""

import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import pyg_stc

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python without its site folder, on links to those three, what they require, and us."""
    folder, wanted, linked = (
        tmp_path_factory.mktemp("bare"),
        ["torch", "torch-geometric", "numba"],
        set(),
    )
    (folder / "pyg_stc").symlink_to(Path(pyg_stc.__file__).parent)
    while wanted:
        package = distribution(wanted.pop())
        if package.name not in linked:
            linked.add(package.name)
            needs = map(Requirement, package.requires or [])
            wanted += [x.name for x in needs if not x.marker or x.marker.evaluate({"extra": ""})]
            for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (folder / name).exists():
                    (folder / name).symlink_to(package.locate_file(name))

    def run(*arguments):
        command, environment = (
            [sys.executable, "-S", *arguments],
            os.environ | {"PYTHONPATH": str(folder)},
        )
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    for absent in ("chardet", "sklearn", "matplotlib", "typer", "scipy"):
        assert "ModuleNotFoundError" in run("-c", f"import {absent}").stderr
    return run


def test_accelerate_and_compare(python):
    done = python(
        "-c",
        "import torch; from torch_geometric.nn import CGConv;"
        "from pyg_stc.benchmark import compare; from pyg_stc.nn import accelerate;"
        "layer = accelerate(CGConv(8), min_edges=0);"
        "print(compare(layer, torch.randn(50, 8), torch.randint(50, (2, 900)), rounds=1))",
    )
    assert "CGConv  yes    generated kernel" in done.stdout, done.stderr


def test_the_benchmark(python, tmp_path):
    done = python("-m", "pyg_stc.benchmark", "--quick", "--entries", "1k", "--out", str(tmp_path))
    assert done.returncode == 0, done.stderr
    report = (tmp_path / "report.md").read_text()
    assert all(x in report for x in ("| EGNN on QM9", "| GCNConv", "| `step`"))


def test_bad_options_give_one_message(python):
    for arguments in (["--contender", "nowhere.py:f"], ["--report", "kernels.csv"]):
        done = python("-m", "pyg_stc.benchmark", *arguments)
        assert done.returncode == 1
        assert done.stderr.splitlines()[-1].startswith("error: ")
        assert "Traceback" not in done.stderr

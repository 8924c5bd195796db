"""The manual's Python, and its `pyg-stc` commands, run on a small generated corpus."""

import gzip
import re
import shlex
from pathlib import Path

import pytest

import pyg_stc.datasets
from pyg_stc.cli import main
from pyg_stc.io.writing import write_table
from tests.corpus import make_corpus

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
TEXTS = {
    page.name: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def by_page(pattern):
    found = {name: re.findall(pattern, text) for name, text in TEXTS.items()}
    return {name: pieces for name, pieces in found.items() if pieces}


PYTHON, COMMANDS = by_page(r"(?s)```python\n(.*?)```"), by_page(r"(?m)^pyg-stc (.*)")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pyg_stc.datasets, "load_mr", lambda split="train": make_corpus(130))
    for seed, name in enumerate(("tickets.csv", "new.csv", "checked.csv")):
        rows = zip(*make_corpus(60, seed), (f"c{row % 12}" for row in range(60)), strict=True)
        write_table(Path(name), ["text", "label", "customer"], rows)
    write_table(Path("unlabelled.csv"), ["text"], zip(make_corpus(150, seed=3)[0], strict=True))
    Path("pool.txt.gz").write_bytes(gzip.compress("\n".join(make_corpus(99)[0]).encode()))


@pytest.mark.parametrize("name", PYTHON)
def test_code_in_the_manual_runs(name):
    exec(compile("\n".join(PYTHON[name]), name, "exec"), {})


@pytest.mark.parametrize("name", COMMANDS)
def test_commands_in_the_manual_run(name):
    for command in COMMANDS[name]:
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command, comments=True))
        assert stop.value.code == 0, command

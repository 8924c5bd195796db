"""The manual's Python, and its `pyg-stc` commands, run on a small generated corpus."""

import gzip
import re
import shlex
from pathlib import Path

import openpyxl
import pytest

import pyg_stc.datasets
from pyg_stc.cli import main
from pyg_stc.io.writing import write_table
from tests.corpus import make_corpus, theme_vectors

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


def test_the_recipe_without_labels_runs_as_printed(capsys):
    texts, labels = make_corpus(400)
    names = {"food": "billing", "space": "delivery", "sport": "returns"}
    truth, vectors = dict(zip(texts, map(names.get, labels), strict=True)), theme_vectors()
    vectors.add_vectors([*names.values(), "other"], vectors["soup", "comet", "goal", "the"])
    vectors.save_word2vec_format("vectors.txt")
    write_table(Path("tickets.csv"), ["text"], zip(texts, strict=True))
    block = re.search(r"(?s)```console\n(.*?)```", TEXTS["no-labels.md"])[1]
    block = block.replace("--encoder all-MiniLM-L6-v2", "--vectors vectors.txt")
    block = block.replace('"${fit[@]}"', re.search(r"fit=\((.*)\)", block)[1])
    for line in block.replace("$classes", re.search('classes="(.*)"', block)[1]).splitlines():
        if line.startswith("$ pyg-stc"):
            with pytest.raises(SystemExit, match="0"):
                main(words := shlex.split(line)[2:])
        elif "fill in" in line:
            book = openpyxl.load_workbook(words[-1])
            for text, *_, label in book["texts"].iter_rows(min_row=2):
                label.value = label.value or truth[text.value]
            book.save(words[-1])
    out, err = capsys.readouterr()
    assert "Read 30 rows of round2.xlsx" in err
    assert min(map(float, re.findall(r"Test: accuracy ([\d.]+)%", out))) > 90

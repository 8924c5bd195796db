import re
from pathlib import Path

import pytest

import pyg_stc.datasets
from tests.corpus import make_corpus

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("name", PAGES)
def test_code_in_the_manual_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pyg_stc.datasets, "load_mr", lambda split="train": make_corpus(150))
    exec(compile("\n".join(PAGES[name]), name, "exec"), {})

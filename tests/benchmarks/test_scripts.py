import re

import pytest

from benchmarks import common, hypergat
from pyg_stc.io.writing import write_table
from tests.corpus import make_corpus, theme_vectors


@pytest.fixture
def data(tmp_path):
    rows = zip(*make_corpus(180), ["train"] * 150 + ["test"] * 30, strict=True)
    write_table(tmp_path / "corpora" / "ohsumed.jsonl.gz", ["text", "label", "split"], rows)
    (tmp_path / "vectors").mkdir()
    theme_vectors().save_word2vec_format(str(tmp_path / common.VECTORS), write_header=False)
    return str(tmp_path)


def test_hypergat_benchmark_at_toy_size(data, capsys, monkeypatch):
    monkeypatch.setattr(common, "in_new_process", lambda function, *arguments: function(*arguments))
    hypergat.main(["--data", data, "--corpora", "ohsumed", "--runs", "1"])
    output = capsys.readouterr().out
    scores = dict(re.findall(r"\| (\S+) \| ([\d.]+) \|", output))
    assert scores == {"svm": "100.00", "no-vectors": "100.00", "vectors": "100.00"}
    assert re.search(r"Fit on Ohsumed: [\d.]+ s, [\d.]+ times", output)

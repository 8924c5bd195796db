import gzip
import re

import pytest

from benchmarks import (
    classifier_cost,
    common,
    faithfulness,
    hypergat,
    loader_cost,
    scale,
    simplestc,
    simplestc_cost,
)
from benchmarks.citations import __main__ as citations
from benchmarks.links import __main__ as links
from benchmarks.links import cost as link_cost
from pyg_stc.io.writing import write_table
from tests.corpus import make_corpus, theme_vectors
from tests.linked import make_tickets

pytestmark = pytest.mark.slow


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr(common, "in_new_process", lambda function, *arguments: function(*arguments))
    rows = list(zip(*make_corpus(180), ["train"] * 150 + ["test"] * 30, strict=True))
    for name in ("ohsumed", "snippets", "tagmynews"):
        write_table(tmp_path / "corpora" / f"{name}.jsonl.gz", ["text", "label", "split"], rows)
    (tmp_path / "pool").mkdir()
    (tmp_path / common.POOL).write_bytes(gzip.compress("\n".join(make_corpus(99)[0]).encode()))
    (tmp_path / "vectors").mkdir()
    theme_vectors().save_word2vec_format(str(tmp_path / common.VECTORS), write_header=False)
    return str(tmp_path)


def test_hypergat_benchmark_at_toy_size(data, capsys):
    hypergat.main(["--data", data, "--corpora", "ohsumed", "--runs", "1"])
    output = capsys.readouterr().out
    scores = dict(re.findall(r"\| (\S+) \| ([\d.]+) \|", output))
    assert scores == {"svm": "100.00", "no-vectors": "100.00", "vectors": "100.00"}
    assert re.search(r"Fit on Ohsumed: [\d.]+ s, [\d.]+ times", output)


def test_simplestc_benchmarks_at_toy_size(data, capsys):
    simplestc.main(["--data", data, "--corpora", "snippets", "--draws", "1", "--tuning-rows", "9"])
    assert "| snippets | 100.00 |" in capsys.readouterr().out
    simplestc_cost.main(["--data", data, "--runs", "1"])
    assert len(re.findall(r"\| [\d.e-]+ s \|.*\| [\d.e-]+ s \|", capsys.readouterr().out)) == 5


def test_classifier_cost_at_toy_size(data, capsys):
    classifier_cost.main(["--data", data, "--corpora", "ohsumed", "--runs", "1"])
    assert len(re.findall(r"\| [\d.e-]+ s \| [\d.e-]+ s \|", capsys.readouterr().out)) == 4


def test_top_words_matter_more_than_random_ones(data, capsys):
    faithfulness.main(["--data", data, "--corpora", "ohsumed", "--models", "simplestc"])
    top, at_random = re.search(r"` \| ([\d.]+) \| (-?[\d.]+)", capsys.readouterr().out).groups()
    assert float(top) > max(2 * float(at_random), 0.3)


def test_scale_at_toy_size(data, capsys):
    scale.main(["--data", data, "--share", "0.001"])
    output = capsys.readouterr().out
    assert re.findall(r"([\d,]+) (?:rows|texts|words) \|.* GB", output) == [
        "100", "1,000", "99", "990", "10", "100", "100", "1,000", "1,000",
    ]  # fmt: skip


def test_citations_at_toy_size(cora, capsys):
    citations.main(["--datasets", "cora-coauthorship", "--splits", "1", "--epochs", "12"])
    scores = dict(re.findall(r"\| (.+) \| ([\d.]+) \|", capsys.readouterr().out))
    assert scores.keys() == citations.METHODS.keys()
    assert float(scores["NodeHyperGAT"]) > float(scores["MLP"]) > 40
    for layer in ("AllSetConv", "EDHNNConv", "UniGCNIIConv"):
        assert float(scores[layer]) > 40
        assert scores[f"{layer}, self-trained"] != scores[layer]


def test_loader_cost_at_toy_size(capsys):
    loader_cost.main(["--entries", "2000", "--runs", "2"])
    assert len(re.findall(r"nodes \| [\d.]+ \|", capsys.readouterr().out)) == 4


def test_link_benchmarks_at_toy_size(data, tmp_path, capsys):
    table, labels = make_tickets(400)
    rows = zip(
        *table.values(), ["any"] * 400, labels, ["train"] * 300 + ["test"] * 100, strict=True
    )
    header = ["text", "speaker", "party", "label", "split"]
    write_table(tmp_path / "linked" / "liar.jsonl.gz", header, rows)
    flags = ["--data", data, "--corpora", "liar"]
    methods = ["--methods", "svm", "averages", "attention"]
    links.main([*flags, *methods, "--seeds", "1", "--rows", str(tmp_path / "rows.jsonl")])
    scores = re.findall(r"([\d.]+) \(1 of 5\)", capsys.readouterr().out)
    assert [float(score) > 70 for score in scores] == [True] * 4
    link_cost.main(["--data", data, "--corpora", "--counts", "1500"])
    assert re.search(r"\| 1,500 \| \d+ s, [\d.]+ GB", capsys.readouterr().out)

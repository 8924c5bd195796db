"""The parts of the experiments that need no pretrained model."""

from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import common
from benchmarks.baselines import linear
from benchmarks.baselines.hypergraph_conv import WeightedHypergraphConv
from benchmarks.few_labels.tables import TABLES
from benchmarks.links import __main__ as links
from benchmarks.reproduce import ablations, word_levels
from benchmarks.reproduce.__main__ import EXPERIMENTS
from benchmarks.reproduce.inputs import Inputs
from benchmarks.reproduce.runs import Results, Run
from benchmarks.reproduce.tables import Cell, Table, fill_page
from pyg_stc import HyperGATClassifier
from tests.corpus import make_corpus

ROOT = Path(__file__).parents[2]


def results_pages(*others):
    names = ("docs/results.md", *others, "benchmarks/results/ablations.md")
    return "".join((ROOT / name).read_text(encoding="utf-8") for name in names)


def test_results_page_shows_the_committed_rows():
    page = results_pages()
    tables = [table for group in EXPERIMENTS.values() for table in group]
    assert [table.name for table in tables if f"<!-- {table.name} -->" not in page] == []
    assert fill_page(page, tables, Results(ROOT / "benchmarks" / "results" / "runs.jsonl")) == page


def test_few_label_tables_show_their_committed_rows():
    page = results_pages("docs/no-labels.md")
    results = Results(ROOT / "benchmarks" / "results" / "few-labels.jsonl")
    assert all(table.markdown(results) in page for table in TABLES)


def test_link_tables_show_their_committed_rows():
    page = results_pages()
    results = Results(ROOT / "benchmarks" / "results" / "links.jsonl")
    assert all(table.markdown(results) in page for table in links.TABLES)


def test_table_shows_spread_and_what_is_missing(tmp_path):
    runs = [Run("svm", "r8", seed) for seed in range(4)]
    results = Results(tmp_path / "runs.jsonl", "these")
    for run, accuracy in zip(runs, (0.5, 0.6, 0.7), strict=False):
        results.add(run, {"accuracy": accuracy})
    Results(results.path, "others").add(runs[3], {"accuracy": 0.0})
    results.reload()
    table = Table("t", "Title", "abcd", {"SVM": ["1", Cell(runs[:1]), Cell(runs), Cell(runs[3:])]})
    assert fill_page("x\n<!-- t -->\nold\n<!-- end -->", [table], results).splitlines()[-2] == (
        "| SVM | 1 | 50.00 | 60.00 ± 10.00 (3 of 4) | not run |"
    )


def test_a_run_is_claimed_once(tmp_path):
    first, second = (Results(tmp_path / "runs.jsonl", "data") for _ in range(2))
    run = Run("svm", "r8", options={"graphs": ["tag"]})
    with first.claim(run) as ours, second.claim(run) as theirs:
        first.add(run, {})
    with second.claim(run) as later:
        assert (ours, theirs, later) == (True, False, False)


def test_damaged_row_is_named(tmp_path):
    (tmp_path / "runs.jsonl").write_text('\n{"run": {"meth')
    with pytest.raises(ValueError, match=r"Line 2 of .* Delete that line"):
        Results(tmp_path / "runs.jsonl")


@pytest.mark.parametrize(
    "size", [{}, {"share": 0.1}, {"shots": 20}], ids=["whole", "share", "shots"]
)
def test_methods_get_the_same_disjoint_split_of_the_embedded_corpus(size):
    inputs = Inputs(None)
    (task, test), (other, _) = (
        inputs.split(Run(name, "mr", 1, **size)) for name in ("svm", "hypergat")
    )
    assert (task.train.texts, task.validation.texts) == (other.train.texts, other.validation.texts)
    assert not set(task.train.texts) & set(task.validation.texts)
    assert not set(task.train.texts + task.validation.texts) & set(test.texts)
    expected = 80 if "shots" in size else round(7108 * size.get("share", 1))
    assert len(task.train.texts) + len(task.validation.texts) == expected


def test_character_features_equal_scikit_learns():
    texts, new = make_corpus(20)[0], ["Unseen rockets, again!", ""]
    theirs = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True).fit(texts)
    ours = linear._character_features(texts)(new)
    np.testing.assert_allclose(ours.toarray(), theirs.transform(new).toarray(), atol=1e-6)


def test_ablation_without_attention_takes_plain_means():
    classifier = (
        common.with_scorer(HyperGATClassifier, ablations.WithoutAttention)
        .from_preset("reference", epochs=1)
        .fit(*make_corpus(30))
    )
    graph, model = classifier.builder_.transform(make_corpus(3, 1)[0])[2], classifier.model_
    alpha, _ = model.convs[1].attention(model.embedding(graph.x), graph.hyperedge_index)
    hyperedge = graph.hyperedge_index[1]
    torch.testing.assert_close(alpha[:, 0], 1 / hyperedge.bincount()[hyperedge])


def test_longest_names_are_found():
    find = word_levels.name_finder({"new york", "new york times", "york", "paris"})
    assert find("The New York Times in York, not new Paris") == ["new york times", "york", "paris"]


def test_the_baseline_layer_weighs_nodes_as_our_prior_does():
    conv, x = WeightedHypergraphConv(3, 3), torch.randn(4, 3)
    index, weight = torch.tensor([[0, 1, 2, 2, 3], [0, 0, 0, 1, 1]]), torch.rand(4)
    member = torch.zeros(2, 4).index_put((index[1], index[0]), torch.tensor(1.0))
    up, down = (m / m.sum(1, keepdim=True) for m in (member * weight, member.t()))
    torch.testing.assert_close(conv(x, index, 2, weight), down @ up @ conv.lin(x) + conv.bias)

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyg_stc import TextClassifier, load
from pyg_stc.datasets.splits import holdout_split
from pyg_stc.io.writing import write_table
from tests.corpus import make_corpus, make_mixed_corpus

TEXTS, LABELS = make_corpus(60)
COLUMNS = ["--text-column", "note", "--label-column", "team"]


def write(name, **columns):
    write_table(Path(name), list(columns), zip(*columns.values(), strict=True))
    return name


@pytest.fixture
def model(run):
    data = write("train.csv", note=TEXTS, team=LABELS)
    result = run("train", data, "--out", "model", "--model", "simplestc", "--no-linear", *COLUMNS)
    assert (
        result.out
        == "Validation: accuracy 100.0%, macro-F1 100.0%, majority class 33.3% (57 texts)\n"
    )
    return "model"


def test_predict_keeps_the_columns_and_remembers_which_is_text(run, model):
    texts = ["=soup and cheese", "", "rocket orbit"]
    data = write("new.jsonl.gz", id=[7, 8, 9], note=texts, prediction=list("abc"))
    result = run("predict", model, data)
    header, *rows = csv.reader(io.StringIO(result.out))
    assert header == ["id", "note", "prediction", "prediction_2", "confidence"]
    assert rows[0][:4] == ["7", "'=soup and cheese", "a", "food"]
    assert (len(rows), rows[2][3]) == (3, "space")
    assert float(rows[2][4]) == round(load(model).predict_proba(texts[2:]).max(), 4)
    assert "warning: 1 of 3 texts are empty" in result.err

    assert run("predict", model, data, "--out", "out.csv").out == ""
    assert Path("out.csv").read_text() == result.out


def test_evaluate_scores_and_warns(run, model):
    texts = ["soup oven", "comet orbit", "goal medal", TEXTS[0].upper()]
    data = write("new.csv", text=texts, label=["Food", "space", "music", "food"])
    result = run("evaluate", model, data, "--json")
    scores = json.loads(result.out)
    assert scores.pop("confusions") == [{"true": "music", "predicted": "sport", "num_texts": 1}]
    assert scores.pop("classes")["food"] == {"precision": 1, "recall": 1, "f1": 1, "num_texts": 2}
    assert scores.items() >= {
        "accuracy": 0.75, "macro_f1": 0.5, "majority_share": 0.5, "num_texts": 4,
    }.items()  # fmt: skip
    assert "trained on 1 of these 4 texts" in result.err
    assert "1 rows have a label that the model never saw, such as 'music'" in result.err


def test_evaluate_lists_classes_and_confusions_and_writes_a_page(run, model):
    data = write(
        "new.csv", text=["soup", "orbit", "comet", "x"], label=["food", "food", "space", ""]
    )
    result = run("evaluate", model, data, "--out", "page.html")
    assert result.out.splitlines()[2:8] == [
        "Precision  Recall      F1    Texts  Label",
        "   100.0%   50.0%   66.7%        2  food",
        "    50.0%  100.0%   66.7%        1  space",
        "",
        "Commonest confusions",
        "        1  food taken for space",
    ]
    assert "1 rows have no label" in result.err
    assert Path("page.html").read_text().count("data:image/png") == 3


def test_explain_names_the_lines_of_the_nearest_texts(run, model):
    result = run("explain", model, f"{TEXTS[7]}\x1b[2J", "--out", "why.html")
    assert result.out.startswith("space (")
    assert "Nearest training texts: row 9 (space)" in result.out
    assert "\x1b" not in result.out + Path("why.html").read_text()
    assert run("explain", model, TEXTS[4], "--label", "FOOD").out.startswith("food (")


def test_the_default_says_what_it_chose_and_uses_rows_without_a_label(run):
    data = write("gaps.csv", text=[*TEXTS, "soup violin"], label=[*LABELS, ""])
    result = run("train", data, "--out", "m")
    assert "1 rows have no label, and are used as unlabelled text" in result.err
    assert "Chose SimpleSTC, as" in result.err
    assert "violin" in load("m").estimator_.vocabulary_.words


@pytest.mark.parametrize(("flags", "linear"), [([], True), (["--no-linear"], False)])
def test_a_named_model_is_the_one_that_python_trains(run, flags, linear):
    data = write("a.csv", text=TEXTS, label=LABELS)
    run("train", data, "--out", "m", "--model", "simplestc", *flags)
    expected = TextClassifier(model="simplestc", linear=linear).fit(TEXTS, LABELS)
    assert np.array_equal(load("m").predict_proba(TEXTS), expected.predict_proba(TEXTS))
    assert (load("m").weights_["linear"] > 0) == linear


def test_several_labels_in_a_column(run):
    texts, lists = make_mixed_corpus(150)
    data = write("all.csv", text=texts, label=[" | ".join(labels) for labels in lists])
    flags = ["--model", "simplestc", "--label-separator", "|", "--test-size", 0.1]
    assert "micro-F1" in run("train", data, "--out", "m", *flags).out
    assert json.loads(run("evaluate", "m", data, "--json").out)["micro_f1"] > 0.95
    new = write("new.csv", text=["soup oven bread salad orbit comet lunar probe"])
    assert ",food|space," in run("predict", "m", new).out
    run("predict", "m", new, "--out", "out.jsonl")
    assert json.loads(Path("out.jsonl").read_text())["prediction"] == ["food", "space"]


def test_predict_streams_in_order_and_a_late_fault_leaves_the_old_file(run, model, monkeypatch):
    whole = run("predict", model, "train.csv").out
    monkeypatch.setattr("pyg_stc.text.inputs._CHUNK_TEXTS", 7)
    run("predict", model, "train.csv", "--out", "out.csv")
    assert Path("out.csv").read_text() == whole
    Path("late.csv").write_text(Path("train.csv").read_text() + "a,b,c\n")
    assert "Line 62" in run("predict", model, "late.csv", "--out", "out.csv", status=1).err
    assert Path("out.csv").read_text() == whole
    assert not list(Path().glob(".*partial"))


def test_split_column_decides_the_rows(run):
    splits = ["train"] * 45 + ["Dev"] * 3 + ["test"] * 12
    data = write("all.jsonl", text=TEXTS, label=LABELS, split=splits)
    result = run("train", data, "--out", "m", "--model", "hypergat", "--preset", "reference")
    assert "45 training and 3 validation texts" in result.err
    assert "validation accuracy" not in result.err
    assert result.out == "Validation: too few labelled texts for a score\n"
    assert load("m").scoring == "gat"
    result = run("evaluate", "m", data)
    assert "(12 texts)" in result.out
    assert "trained on" not in result.err


def test_simplestc_from_a_pool_or_its_saved_graph(run):
    Path("pool.txt").write_text("\n".join(make_corpus(200, seed=1)[0]))
    assert "30 words" in run("word-graph", "pool.txt", "--out", "graph").out
    data, outputs = write("train.csv", text=TEXTS, label=LABELS), set()
    for pool in ("pool.txt", "graph"):
        result = run("train", data, "--out", "m", "--model", "simplestc", "--pool", pool)
        assert "The pool covers 30 (100%)" in result.err
        assert "accuracy 100.0%" in result.out
        outputs.add(run("predict", "m", data).out)
    assert len(outputs) == 1


def test_held_out_rows_influence_nothing(run):
    texts, labels = [f"{text} id{row}" for row, text in enumerate(TEXTS)] * 2, LABELS * 2
    data = write("all.csv", text=texts, label=labels)
    assert "Test: accuracy 100.0%" in run("train", data, "--out", "m", "--test-size", 0.2).out
    kept, held = holdout_split(texts, np.array(labels), 0.2, 0)
    alone = TextClassifier().fit(np.array(texts)[kept], np.array(labels)[kept])
    assert np.array_equal(load("m").predict_proba(texts), alone.predict_proba(texts))
    assert len(held) == 24
    assert "trained on 96 of these 120" in run("evaluate", "m", data).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing.csv --out m", "no file missing.csv"),
        ("train good.csv --out m --label-column nope", "no column 'nope'"),
        ("train unlabelled.csv --out m", "no obvious label column"),
        ("train gap.csv --out m", "None of the 2 rows of gap.csv to train on has a label"),
        ("train ids.csv --out m", "looks like an ID"),
        ("train good.csv --out m --sheet x", "is no workbook"),
        ("train good.csv --out m --format xml", "format 'xml' is unknown"),
        ("train good.csv --out m --batch-size 8", "Name it with --model"),
        ("train good.csv --out m --model linear --no-linear", "leave no model"),
        ("train good.csv --out m --model gcn", "--model gcn"),
        ("explain m text --out good.csv", "ends in .html"),
        ("train one.csv --out m", "only one class"),
        ("train good.csv --out .", "is not a readable saved model"),
        ("train good.csv --out m --preset paper", "Name it with --model"),
        ("train good.csv --out m --test-size 20", "--test-size 20.0 is not a share"),
        ("train good.csv --out m --vectors none.txt", "none.txt does not exist"),
        ("train good.csv --out m --language elvish", "--language elvish"),
        ("train good.csv --out m --device cuda:99", "--device cuda:99 is not available"),
        ("train good.csv --out m --model hypergat --pool good.csv", "Use --model simplestc"),
        ("train good.csv --out m --model simplestc --pool .", "is not a saved word graph"),
        ("word-graph none.txt --out m", "no file none.txt"),
        ("word-graph one.csv --out m --min-count 5", "The pool is empty"),
        ("predict nowhere good.csv", "no model at nowhere"),
        ("predict . good.csv --out good.csv", "is the input file"),
        ("evaluate . good.csv", "is not a saved model"),
    ],
)
def test_bad_input_gives_one_line(run, arguments, message):
    write("good.csv", text=TEXTS, label=LABELS)
    write("unlabelled.csv", text=TEXTS)
    write("gap.csv", text=["a", "b"], label=["", ""])
    write("ids.csv", text=TEXTS, label=range(10_001, 10_061))
    write("one.csv", text=["a", "b"], label=["x", "x"])
    result = run(*arguments.split(), status=1)
    *notes, line = result.err.splitlines()
    assert all(note.startswith(("Read ", "Rows left out")) for note in notes)
    assert line.startswith("error: ")
    assert message in line
    assert not Path("m").exists()


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("pyg_stc.cli", {"torch"}), ("pyg_stc.models, pyg_stc.data", {"sklearn", "gensim", "nltk"})],
)
@pytest.mark.slow
def test_imports_stay_light(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pyg_stc" in modules
    assert not unwanted & set(modules)


def test_a_label_like_a_formula_is_known_when_its_file_comes_back(run):
    signs = [{"food": "-ve", "space": "+ve"}.get(label, label) for label in LABELS]
    run("train", write("a.jsonl", text=TEXTS, label=signs), "--out", "m", "--model", "linear")
    run("predict", "m", "a.jsonl", "--out", "out.csv")
    assert ",'-ve," in Path("out.csv").read_text()
    result = run("evaluate", "m", "out.csv", "--label-column", "prediction", "--json")
    assert json.loads(result.out)["accuracy"] == 1


def test_the_advice_for_a_workbook_works(run):
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame({"by": ["me"]}).to_excel(book, sheet_name="About", index=False)
        pd.DataFrame({"note": TEXTS, "team": LABELS}).to_excel(book, sheet_name="Q1", index=False)
    train = ["train", "a.xlsx", "--out", "m", "--model", "linear"]
    assert "['About', 'Q1']. Name one with --sheet." in run(*train, status=1).err
    assert "Name one with --text-column." in run(*train, "--sheet", "Q1", status=1).err
    assert "Read 60 rows" in run(*train, *COLUMNS).err  # only one sheet has that column


def test_a_second_text_column_is_pointed_out(run):
    data = write("a.csv", subject=TEXTS[::-1], text=TEXTS, label=LABELS)
    error = run("train", data, "--out", "m", "--model", "linear").err
    assert "--text-column subject --text-column text" in error


def test_class_weight(run):
    train = ["train", write("a.csv", text=TEXTS, label=LABELS), "--out", "m", "--model", "linear"]
    for flag, expected in (("balanced", "balanced"), ("Food=3", {"food": 3})):
        run(*train, "--class-weight", flag)
        assert load("m").class_weight == expected
    assert "'food', 'space', 'sport'" in run(*train, "--class-weight", "fod=3", status=1).err

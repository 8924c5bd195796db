"""Test rows: drawn at random, kept out of train and suggest, and noticed by evaluate."""

import json
from pathlib import Path

import pytest

from pyg_stc import load
from pyg_stc.io import read_texts
from pyg_stc.io.writing import write_table
from tests.corpus import make_corpus, theme_vectors

TEXTS, LABELS = make_corpus(60)
LINEAR = ["--out", "m", "--model", "linear"]
FORMULA = "@shop the soup and the bread"


def write(name, **columns):
    write_table(Path(name), list(columns), zip(*columns.values(), strict=True))
    return name


@pytest.fixture(autouse=True)
def _files(run):
    write("all.jsonl", id=range(61), text=[*TEXTS, FORMULA])
    write("round.csv", text=TEXTS[:30], label=LABELS[:30])
    write("checked.csv", text=[*TEXTS[54:], FORMULA], label=[*LABELS[54:], "food"])


def test_a_draw_is_marked_as_test_and_follows_the_seed(run):
    draw = ["suggest", "all.jsonl", "--random", "-n", 5]
    error = run(*draw, "--out", "a.xlsx").err
    assert error == (
        "Wrote 5 texts to a.xlsx. Fill in its column 'label', and pass --test a.xlsx to train and "
        "suggest.\n"
    )
    table = read_texts("a.xlsx")
    assert table.columns == ["id", "text", "split", "label"]
    assert (table.splits, table.labels) == (["test"] * 5, [None] * 5)
    assert table.texts == [[*TEXTS, FORMULA][row[0]] for row in table.rows]
    assert run(*draw).out == run(*draw).out != run(*draw, "--seed", 1).out


def test_a_draw_skips_blank_labelled_and_test_rows_and_their_copies(run):
    texts = ["soup", "SOUP", " ", "orbit", "Orbit ", "goal", "Goal", "-oven", "medal", "probe"]
    labels, splits = ["food"] + [""] * 9, ["train"] * 5 + ["test"] + ["train"] * 4
    write("a.jsonl", text=texts, label=labels, split=splits)
    write("done.csv", text=["-oven", "medal"], label=["food", "sport"])
    result = run("suggest", "a.jsonl", "--random", "--labelled", "done.csv")
    header, *rows = result.out.lower().replace(" ", "").splitlines()
    assert (header, sorted(rows)) == ("text,split,label", ["orbit,test,", "probe,test,"])
    assert "only 2 distinct texts" in result.err


def test_a_second_draw_adds_to_the_first(run):
    run("suggest", "all.jsonl", "--random", "-n", 54, "--test", "checked.csv", "--out", "more.csv")
    table = read_texts("more.csv")
    assert sorted(table.texts[:54]) == sorted(TEXTS[:54])
    assert table.texts[54:] == read_texts("checked.csv").texts
    assert (table.labels, table.splits) == ([None] * 54 + LABELS[54:] + ["food"], ["test"] * 61)


@pytest.mark.parametrize("flag", ["--test", "--labelled"])
def test_test_rows_are_neither_suggested_nor_carried_into_training(run, flag):
    write("marked.csv", text=[*TEXTS[54:], FORMULA], label=["food"] * 7, split=["test"] * 7)
    run("suggest", "all.jsonl", "-n", 61, flag, "marked.csv", "--out", "next.csv")
    assert sorted(read_texts("next.csv").texts) == sorted(TEXTS[:54])


def test_evaluate_notices_unlabelled_texts_and_its_remedy_works(run):
    train = ["train", "round.csv", "--unlabeled", "all.jsonl", *LINEAR]
    run(*train)
    result = run("evaluate", "m", "checked.csv", "--json")
    assert "7 of these 7 texts were among the model's unlabelled texts" in result.err
    assert json.loads(result.out)["num_among_unlabeled"] == 7

    result = run(*train, "--test", "checked.csv")
    assert "Left out 7 unlabelled texts" in result.err
    assert result.out.startswith("Test: accuracy 100.0%")
    assert load("m").fitted_.count_unlabeled([*TEXTS[30:], FORMULA]) == 24
    result = run("evaluate", "m", "checked.csv", "--json")
    assert "unlabelled" not in result.err
    assert json.loads(result.out)["num_among_unlabeled"] == 0


@pytest.mark.parametrize(("extra", "is_noted"), [("", True), (", Other", False)])
def test_training_from_names_leaves_out_rows_that_have_no_label_yet(run, extra, is_noted):
    vectors = theme_vectors()
    vectors.add_vectors(["other"], [vectors["report"]])
    vectors.save_word2vec_format("v.txt")
    run("suggest", "all.jsonl", "--random", "-n", 10, "--out", "a.xlsx")
    flags = ["--classes", f"soup, rocket, tennis{extra}", "--vectors", "v.txt", "--out", "m"]
    result = run("train", "all.jsonl", *flags, "--test", "a.xlsx")
    assert "10 rows of a.xlsx have no label yet" in result.err
    assert ("add one named 'other'" in result.err) == is_noted
    count = load("m").fitted_.count_unlabeled
    assert (count(read_texts("a.xlsx").texts), count([*TEXTS, FORMULA])) == (0, 51)


def test_marked_rows_of_the_training_file_leave_the_unlabelled_texts(run):
    texts, labels = [*TEXTS[:30], TEXTS[59].upper(), FORMULA], [*LABELS[:30], "sport", ""]
    write("a.csv", text=texts, label=labels, split=["train"] * 30 + ["test"] * 2)
    assert "Left out 2 unlabelled" in run("train", "a.csv", "--unlabeled", "all.jsonl", *LINEAR).err
    assert load("m").fitted_.count_unlabeled([TEXTS[58], TEXTS[59], FORMULA]) == 1


def test_labelled_copies_leave_too_and_a_text_may_have_several_columns(run):
    write("a.jsonl", title=TEXTS, body=["- see above"] * 60, label=LABELS)
    write("b.csv", title=TEXTS[:6], body=["- see above"] * 6, label=LABELS[:6])
    columns = ["--text-column", "title", "--text-column", "body"]
    result = run("train", "a.jsonl", *columns, *LINEAR, "--test", "b.csv")
    assert "Left out 6 training rows" in result.err
    assert load("m").fitted_.row_numbers.tolist() == list(range(7, 61))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("suggest all.jsonl --random --encoder e5", "--encoder e5 has no use with --random"),
        ("suggest all.jsonl --random --model m", "pass --labelled FILE"),
        ("suggest round.csv --random", "only blank or labelled texts"),
        ("suggest all.jsonl --random --out round.csv", "may hold labels"),
        ("suggest all.jsonl --random --test body.csv", "texts are in other columns"),
        ("suggest all.jsonl --test round.csv --labelled round.csv", "Give it in one role"),
        ("suggest all.jsonl --test empty.csv", "--test empty.csv has no rows"),
        ("train round.csv --out m --test gone.csv", "gone.csv"),
        ("train round.csv --out m --test round.csv", "holds every text"),
        ("train round.csv --out m --test checked.csv --test-size 0.2", "Give one"),
        ("train round.csv --out m --test body.csv --report a.html", "body.csv has none"),
    ],
)
def test_bad_input_is_named(run, command, message):
    write("body.csv", body=["soup"])
    write("empty.csv", text=[], label=[])
    assert message in run(*command.split(), status=1).err


def test_test_texts_leave_the_pool(run):
    train = ["train", "round.csv", "--out", "m", "--model", "simplestc", "--no-linear"]
    write("pool.csv", text=[*TEXTS, "soup with quinoa and quinoa"])
    write("checked.csv", text=["Soup with quinoa and quinoa"], label=["food"])
    for flags, is_known in (([], True), (["--test", "checked.csv"], False)):
        run(*train, "--pool", "pool.csv", *flags)
        assert ("quinoa" in Path("m/manifest.json").read_text()) == is_known

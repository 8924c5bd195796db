"""The whole way on the command line: names, suggest, label, train, evaluate."""

import json
from pathlib import Path

import pytest

from pyg_stc import load
from pyg_stc.io import read_texts
from pyg_stc.io.writing import write_table
from tests.corpus import make_corpus, theme_vectors

TEXTS, LABELS = make_corpus(150)
VECTORS = ["--vectors", "v.txt"]


@pytest.fixture(autouse=True)
def _files(run):
    theme_vectors().save_word2vec_format("v.txt")
    write_table(Path("all.csv"), ["id", "text"], enumerate(TEXTS))
    write_table(Path("test.csv"), ["text", "label"], zip(*make_corpus(30, seed=1), strict=True))


@pytest.mark.parametrize(
    ("classes", "content"),
    [
        ("soup, rocket,tennis,", None),
        ("c.txt", "\ufeffsoup\r\nrocket\r\n\r\ntennis\r\nSoup\r\n"),
        ("c.txt", "soup: bread, cheese\nrocket: orbit\ntennis\n"),
        ("c.csv", "Label;Description\nsoup;bread\nsoup;salad\nrocket;\ntennis;goal\n"),
        ("c.csv", "soup\nrocket\ntennis\n"),
        ("c.json", '{"soup": "bread", "rocket": ["orbit", "comet"], "tennis": ""}'),
    ],
)
def test_training_from_names(run, classes, content):
    if content:
        Path(classes).write_text(content)
    run("train", "all.csv", "--out", "m", "--classes", classes, *VECTORS)
    assert load("m").predict(["oven", "planet", "medal"]).tolist() == ["soup", "rocket", "tennis"]


@pytest.mark.parametrize("name", ["one.csv", "one.xlsx"])
def test_a_suggested_sheet_is_read_back_and_the_next_round_is_new(run, name):
    run("suggest", "all.csv", "-n", 6, "--out", name, *VECTORS)
    table = read_texts(name)
    assert (table.columns, table.labels) == (["id", "text", "label"], [None] * 6)
    write_table(Path(name), table.columns, [[n, t, LABELS[int(n)]] for n, t, _ in table.rows])
    assert "may hold labels" in run("suggest", "all.csv", "--out", name, status=1).err
    error = run("train", name, "--unlabeled", "all.csv", "--out", "m", *VECTORS).err
    assert "have fewer than 5 training rows" in error
    assert json.loads(run("evaluate", "m", "test.csv", "--json").out)["accuracy"] == 1
    run("suggest", "all.csv", "-n", 140, "--model", "m", "--out", "two.csv")
    assert not set(read_texts("two.csv").texts) & set(table.texts)
    run("suggest", "all.csv", "-n", 3, "--model", "m", "--labelled", name, "--out", "both.csv")
    both = read_texts("both.csv")
    assert (both.texts[3:], both.labels) == (table.texts, [None] * 3 + read_texts(name).labels)


def test_a_file_without_labels_is_told_what_to_do(run):
    assert "--classes" in run("train", "all.csv", "--out", "m", status=1).err
    assert "--encoder" in run("train", "all.csv", "--out", "m", "--classes", "a,b", status=1).err


def test_unfamiliar_rows_get_no_label(run):
    run("train", "test.csv", "--out", "m", "--model", "linear")
    write_table(Path("new.csv"), ["text"], [[TEXTS[0]], ["A violin and a cello."]])
    run("predict", "m", "new.csv", "--min-familiarity", 0.01, "--out", "out.csv")
    table = read_texts("out.csv", label_column="prediction")
    assert (table.columns[-1], table.labels) == ("familiarity", ["food", None])


def test_the_evaluation_names_rows_by_their_lines(run):
    write_table(Path("a.csv"), ["text", "label"], zip(TEXTS, ["sport", *LABELS[1:]], strict=True))
    train = ["train", "a.csv", "--out", "m", "--model", "linear"]
    run(*train, "--test-size", 0.2, "--report", "page.html")
    assert TEXTS[0] in Path("page.html").read_text()
    write_table(Path("b.csv"), ["text", "label"], [["soup", "food"], ["comet orbit", "food"]])
    result = run("evaluate", "m", "b.csv", "--train", "a.csv", "--json")
    facts = json.loads(result.out)
    assert [(row["line"], row["predicted"]) for row in facts["mistakes"]] == [(3, "space")]
    assert [(row["line"], row["suggested"]) for row in facts["label_issues"]] == [(2, "food")]
    assert "'space' (0)" in result.err


def test_train_and_its_page_show_each_class_with_its_share_and_typical_texts(run):
    rows = [(f"<b>\x9b{text}", label) for text, label in zip(TEXTS, LABELS, strict=True)]
    write_table(Path("some.csv"), ["text", "label"], rows[:12] + [(t, "") for t, _ in rows[12:]])
    out = run("train", "some.csv", "--out", "m", "--report", "r.html", *VECTORS).out
    lines, page = out.splitlines(), Path("r.html").read_text()
    label_of = {f"<b>\\x9b{text}"[:60]: label for text, label in zip(TEXTS, LABELS, strict=True)}
    for start in (3, 7, 11):
        share, label = lines[start].split()
        assert float(share.rstrip("%")) == pytest.approx(100 / 3, abs=2)
        assert [label_of[line.strip()[:60]] for line in lines[start + 1 : start + 4]] == [label] * 3
        assert f"<bdi>{label}</bdi></td><td><bdi>{share}</bdi>" in page
    assert lines[0] == "Validation: too few labelled texts for a score"
    assert (page.count("&lt;b&gt;"), "<b>" in page, "\x9b" in page + out) == (9, False, False)


def test_a_fit_from_names_alone_writes_its_page_with_the_test_scores(run):
    names = ["--classes", "soup,rocket,tennis", *VECTORS]
    run("train", "all.csv", "--out", "m", "--test", "test.csv", "--report", "r.html", *names)
    page = Path("r.html").read_text()
    assert page.index("accuracy") < page.index("Most typical texts") < page.index("Precision")

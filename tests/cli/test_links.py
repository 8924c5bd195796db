"""``--link-column`` in each command."""

import json
from pathlib import Path

import pandas as pd
import pytest

from pyg_stc import TextClassifier, load
from pyg_stc.io import read_texts
from pyg_stc.io.writing import write_table
from tests.linked import make_tickets

TABLE, LABELS = make_tickets(300)
NEW, TRUE = make_tickets(100, seed=1, customers=36)
LINEAR = ["--out", "m", "--model", "linear"]
LINKED = [*LINEAR, "--link-column", "customer"]


def write(name, **columns):
    write_table(Path(name), list(columns), zip(*columns.values(), strict=True))
    return name


def predictions(run, *arguments):
    return [line.split(",")[-2:] for line in run("predict", "m", *arguments).out.splitlines()[1:]]


@pytest.fixture(autouse=True)
def _files(run):
    write("train.csv", **TABLE, label=LABELS)
    write("new.csv", **NEW, label=TRUE)


def test_a_model_remembers_its_links(run):
    assert "With links  Text alone" in run("train", "train.csv", *LINKED).out
    found = predictions(run, "new.csv")
    assert [label for label, _ in found] == load("m").predict(NEW).tolist()
    write("renamed.jsonl", text=NEW["text"], client=NEW["customer"])
    assert predictions(run, "renamed.jsonl", "--link-column", "client") == found
    assert "no column 'customer'" in run("predict", "m", "renamed.jsonl", status=1).err
    TextClassifier(model="linear", links="customer").fit(TABLE, LABELS).save("m")
    assert predictions(run, "new.csv") == found


def test_the_report_splits_known_from_unknown_values(run):
    run("train", "train.csv", *LINKED)
    scores = json.loads(run("evaluate", "m", "new.csv", "--json", "--out", "page.html").out)[
        "links"
    ]
    known = [customer in TABLE["customer"] for customer in NEW["customer"]]
    alone = TextClassifier(model="linear").fit(TABLE["text"], LABELS)
    assert scores["known"] == {
        "num_texts": sum(known),
        "with_links": pytest.approx(load("m").score(NEW, TRUE, known)),
        "without_links": pytest.approx(alone.score(NEW["text"], TRUE, known)),
    }
    assert scores["unknown"]["with_links"] == scores["unknown"]["without_links"]
    assert "with no known value" in Path("page.html").read_text()


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_lists_and_numbers_in_each_format(run, suffix):
    run("train", "train.csv", *LINKED)
    expected = predictions(run, "new.csv")
    numbers = [[float(c.split("-")[1])] for c in TABLE["customer"]]
    columns = TABLE | {"customer": numbers, "label": LABELS}
    if suffix == "parquet":
        pd.DataFrame(columns).to_parquet("other.parquet")
    else:
        write(f"other.{suffix}", **columns)
    run("train", f"other.{suffix}", *LINKED)
    write(
        "numbers.csv", text=NEW["text"], customer=[f" {c.split('-')[1]}" for c in NEW["customer"]]
    )
    assert predictions(run, "numbers.csv") == expected


def test_handles_survive_the_apostrophe_of_our_csv(run):
    write("handles.csv", **TABLE | {"customer": [f"@{c}" for c in TABLE["customer"]]}, label=LABELS)
    run("train", "handles.csv", *LINKED)
    assert load("m").explain({"text": "soup", "customer": "@customer-1"}).links


def test_explain_takes_the_rows_values(run):
    run("train", "train.csv", *LINKED)
    count = TABLE["customer"].count("customer-1")
    assert (
        f"of {count} rows are space"
        in run("explain", "m", "soup", "--link-column", "customer=customer-1").out
    )
    assert "the text alone" in run("explain", "m", "soup").err
    assert "['customer']" in run("explain", "m", "soup", "--link-column", "a=b", status=1).err


def test_unlabelled_test_and_suggested_rows_keep_their_links(run):
    write("more.csv", **make_tickets(200, seed=2)[0])
    out = run("train", "train.csv", *LINKED, "--unlabeled", "more.csv", "--test", "new.csv").out
    assert out.count("with a known value") == 2
    assert load("m").explain({"text": "soup", "customer": "customer-1"}).links[0].num_unlabeled
    run("suggest", "more.csv", "--model", "m", "-n", "4", "--out", "next.csv")
    assert read_texts("next.csv").columns == ["text", "customer", "label"]
    Path("lines.txt").write_text("\n".join(NEW["text"]))
    run("train", "train.csv", *LINKED, "--unlabeled", "lines.txt")


def test_train_points_out_columns_that_look_like_links(run):
    rows = range(300)
    further = {
        "id": [f"p{k}" for k in rows],
        "cites": [[f"p{k // 2}"] for k in rows],
        "tags": [f"t{k % 7}; u{k}" for k in rows],
        "day": [f"2020-01-{1 + k % 9:02}" for k in rows],
        "price": [k % 5 + 0.25 for k in rows],
        "annotator": [k % 2 for k in rows],
    }
    err = run("train", write("wide.jsonl", **TABLE, **further, label=LABELS), *LINEAR).err
    flags = "--link-column customer --link-column id+cites --link-column tags --link-separator ';'"
    assert f"To learn from them: {flags}\n" in err
    assert "link rows" not in run("train", "train.csv", *LINKED).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--link-column", "client"], "no column 'client'"),
        (["--link-column", "label", "--label-column", "label"], "both link and label"),
        (["--link-separator", ";"], "no link to split"),
    ],
)
def test_faulty_flags_are_named(run, flags, message):
    assert message in run("train", "train.csv", *LINEAR, *flags, status=1).err


def test_a_model_without_links_takes_none(run):
    run("train", "train.csv", *LINEAR)
    assert (
        "trained with the links []"
        in run("predict", "m", "new.csv", "--link-column", "customer", status=1).err
    )

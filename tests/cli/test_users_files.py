"""Folders, lists of labels, hints and warnings, through the commands."""

import json
from pathlib import Path

import openpyxl
import pytest

from pyg_stc import load
from pyg_stc.cli.descriptions import read_classes
from pyg_stc.io import read_texts
from pyg_stc.io.writing import write_table
from tests.corpus import make_corpus

TEXTS, LABELS = make_corpus(60)
LINEAR = ["--out", "m", "--model", "linear"]
DATES = [f"2026-01-{row % 2 + 10}" for row in range(60)]


def write(name, **columns):
    write_table(Path(name), list(columns), zip(*columns.values(), strict=True))
    return name


def test_each_command_takes_its_parts_of_a_folder(run):
    Path("data").mkdir()
    write("data/train.csv", text=TEXTS[:45], label=LABELS[:45])
    write("data/test.csv", text=TEXTS[45:], label=LABELS[45:])
    write("data/unsupervised.csv", text=["soup violin"], label=["other"])
    assert "1 rows have no label" in run("train", "data", *LINEAR).err
    assert load("m").classes_.tolist() == ["food", "space", "sport"]
    result = run("evaluate", "m", "data", "--json")
    assert json.loads(result.out)["num_texts"] == 15
    assert "trained on" not in result.err
    assert run("predict", "m", "data").out.count(",test,") == 15


def test_lists_of_one_label_give_a_model_of_one_label(run):
    run("train", write("a.csv", text=TEXTS, label=[str([one]) for one in LABELS]), *LINEAR)
    assert list(load("m").predict(["soup oven"])) == ["food"]


def test_errors_name_flags_here_and_arguments_in_python(run):
    write("a.csv", note=TEXTS, **{"sheet= x": LABELS})
    error = run("train", "a.csv", *LINEAR, status=1).err
    assert (
        "'sheet= x'. Name one with --text-column. If the first row is data, pass --no-header."
        in error
    )
    with pytest.raises(ValueError, match=r"with text_column=\. If .* pass header=False\.$"):
        read_texts("a.csv")


def test_train_says_what_it_read_and_left_out(run):
    texts, labels = [*TEXTS, " ", TEXTS[0], TEXTS[1]], [*LABELS, "food", LABELS[0], "food"]
    error = run("train", write("a.csv", review=texts, topic=labels), *LINEAR).err
    assert "Read 63 rows of a.csv, with texts from 'review' and labels from 'topic'." in error
    assert (
        "Rows left out: 1 with a blank text, 1 with the text and label of an earlier row." in error
    )
    assert "1 texts stand under different labels" in error
    write("b.csv", text=texts, label=labels, annotator=[1] * 61 + [2, 2])
    error = run("train", "b.csv", *LINEAR).err
    assert (
        "Rows left out: 2 with a further answer about the same text, 1 with a blank text." in error
    )
    assert json.loads(run("evaluate", "m", "b.csv", "--json").out)["num_texts"] == 60


def test_the_sheet_to_label_has_a_drop_down(run):
    write("a.csv", text=TEXTS, label=["=old"] + [""] * 59)
    run("suggest", "a.csv", "--random", "-n", 5, "--classes", "text, sport", "--out", "next.xlsx")
    book = openpyxl.load_workbook("next.xlsx")
    sheet, (choices,) = book["texts"], book["texts"].data_validations.dataValidation
    assert (sheet.freeze_panes, choices.sqref, choices.formula1) == (
        "A2",
        "C2:C6",
        "classes!$A$1:$A$3",
    )
    assert [(c.value, c.data_type) for (c,) in book["classes"]] == [
        (x, "s") for x in ("=old", "sport", "text")
    ]
    assert sheet.column_dimensions["A"].width > 40
    assert len(read_texts("next.xlsx").texts) == 5


def test_json_gets_no_hint_for_csv_and_no_date_as_its_label(run):
    error = run("train", write("a.jsonl", opened=DATES, text=TEXTS), *LINEAR, status=1).err
    assert "--classes" in error
    assert not [hint for hint in ("--no-header", "--delimiter", "likely") if hint in error]


def test_a_second_file_is_not_mended_by_flags(run):
    data, other = write("a.csv", text=TEXTS, label=LABELS), write("b.csv", note=TEXTS)
    assert "describe a.csv" in run("train", data, *LINEAR, "--unlabeled", other, status=1).err


def test_a_model_no_better_than_guessing_gets_a_warning(run):
    data = write("a.csv", text=TEXTS, label=LABELS, opened=DATES)
    assert "guessing" not in run("train", data, *LINEAR).err
    error = run("train", data, *LINEAR, "--label-column", "opened", "--test-size", 0.3).err
    assert "no better than guessing" in error
    assert "Check that 'opened'" in error


def test_familiarity_scores_each_text_once(run, monkeypatch):
    run("train", write("a.csv", text=TEXTS, label=LABELS), *LINEAR)
    kind = type(load("m").fitted_.ensemble.scorers["linear"])
    scored, read = [], kind.read
    monkeypatch.setattr(kind, "read", lambda own, texts: scored.extend(texts) or read(own, texts))
    run("predict", "m", "a.csv", "--min-familiarity", 0.05, "--out", "out.jsonl")
    assert scored == TEXTS
    written = [row[-1] for row in read_texts("out.jsonl").rows]
    assert written == pytest.approx(load("m").predict_with_familiarity(TEXTS)[1], abs=1e-4)


@pytest.mark.parametrize("colon", [": ", ":\xa0", "\xa0: ", ":\t"])
def test_any_space_parts_a_class_from_its_description(colon, tmp_path):
    (tmp_path / "classes.txt").write_text(f"food{colon}soup\nc:d\n", encoding="utf-8")
    assert read_classes(str(tmp_path / "classes.txt"), None, []) == {"food": ["soup"], "c:d": [""]}


def test_the_id_that_answers_about_one_text_share_is_no_link(run):
    columns = {"id": [*range(100, 160)] * 2, "text": TEXTS * 2, "label": LABELS * 2}
    assert "--link-column id" in run("train", write("a.csv", **columns), *LINEAR).err
    write("b.csv", **columns, annotator=[1] * 60 + [2] * 60)
    assert "--link-column" not in run("train", "b.csv", *LINEAR).err

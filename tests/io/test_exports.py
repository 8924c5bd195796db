"""Labelling tools' exports, in the forms that each tool's source writes."""

import csv
import json
import zipfile

import pandas as pd
import pytest

from pyg_stc.io import read_texts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(params=["jsonl", "json", "csv"])
def read(request, tmp_path):
    def read(records, **options):
        path, frame = tmp_path / f"export.{request.param}", pd.DataFrame(records)
        if request.param == "csv":
            frame.to_csv(path, index=False)
        else:
            frame.to_json(path, orient="records", lines=request.param == "jsonl")
        return read_texts(path, **options)

    return read


def read_json(tmp_path, records, **options):
    (tmp_path / "export.json").write_text(json.dumps(records))
    return read_texts(tmp_path / "export.json", **options)


def label_studio(*answers, **imported):
    return [
        {"text": text, **imported, "id": ord(text), "choice": choice, "annotator": n % 2}
        | {"annotation_id": n, "created_at": "2024-01-01T10:00:00Z", "lead_time": 1.5}
        for n, (text, choice) in enumerate(answers)
    ]


def test_label_studio_texts_have_the_label_that_their_answers_agree_on(read):
    rows = label_studio("ax", "ay", "bx", "bX", ("c", None), "cy", ("d", None))
    with pytest.warns(UserWarning, match="1 texts .* disagree"):
        table = read(rows)
    assert (table.label_column, table.repeated) == ("choice", [1, 3, 5])
    assert table.labels == [None, None, "x", "x", "y", "y", None]


def test_several_choices_agree_in_any_order(read):
    both = [json.dumps({"choices": own}) for own in (["x", "y"], ["y", "x"])]
    rows = label_studio(("a", both[0]), ("a", both[1]), ("b", both[0]), "bx", "cx")
    assert read(rows).labels == [["x", "y"], ["x", "y"], None, None, ["x"]]


def test_an_imported_label_beside_the_annotators_is_asked_about(read):
    rows = label_studio("ax", "by", label="old")
    with pytest.raises(ValueError, match=r"\['label', 'choice'\]. Name one with label_column="):
        read(rows)
    assert read(rows, label_column="choice").labels == ["x", "y"]


def test_an_imported_id_is_no_candidate(read):
    rows = label_studio(*[(chr(97 + n), "xy"[n % 2]) for n in range(26)])
    assert read([row | {"url": f"page{n}"} for n, row in enumerate(rows)]).label_column == "choice"


def test_label_studios_full_json(tmp_path):
    def task(text, *answers):
        annotations = [
            {
                "was_cancelled": one.isupper(),
                "result": [{"from_name": "topic", "value": {"choices": [one]}}],
            }
            for one in answers
        ]
        return {"id": 1, "data": {"text": text, "label": "old"}, "annotations": annotations}

    table = read_json(
        tmp_path, [task("a", "x", "Y"), task("b", "x", "y"), task("c"), task("d", "y")]
    )
    assert (table.texts, table.labels) == (list("abcd"), ["x", None, None, "y"])


def test_prodigys_choices_win_over_an_imported_label(read):
    answers = ["accept", "reject", "ignore", None]
    rows = [
        {"text": str(one), "label": "old", "accept": ["x", "y"], "answer": one} for one in answers
    ]
    assert read(rows).labels == [["x", "y"], None, None, ["x", "y"]]


def test_prodigys_no_is_a_class(read):
    answers = zip("abcdd", ["accept", "reject", "ignore", "accept", "reject"], strict=True)
    rows = [{"text": text, "label": "URGENT", "answer": answer} for text, answer in answers]
    assert read(rows).labels == ["URGENT", "not URGENT", None, None, None]
    assert read(rows, label_column="answer").labels == ["accept", "reject", None, None, None]


def test_prodigy_may_ask_of_several_labels(read):
    def rows(*asked):
        return [
            {"text": t, "label": y.lower(), "answer": "accept" if y.isupper() else "reject"}
            for t, y in asked
        ]

    assert read(rows("aX", "ay", "bx", "cY")).labels == ["x", "x", None, "y"]
    found = read(rows("aX", "aY", "bx", "by", "cx", "dY")).labels
    assert found == [["x", "y"], ["x", "y"], [], [], None, ["y"]]


def test_only_argillas_submitted_responses_count(read):
    cases = [
        (["x", "y"], ["submitted", "discarded"]),
        (["x"], ["draft"]),
        (["x", "y"], ["submitted"] * 2),
        (["y", "y"], ["submitted"] * 2),
        (None, None),
    ]
    rows = [
        {
            "text": f"t{n}",
            "label": "old",
            "topic.responses": own,
            "topic.responses.status": statuses,
        }
        for n, (own, statuses) in enumerate(cases)
    ]
    with pytest.warns(UserWarning, match="2 answers .* discarded or drafts"):
        assert read(rows).labels == ["x", None, None, "y", None]
    assert read(rows, label_column="topic").label_column == "topic.responses"


def test_argillas_nested_records(tmp_path):
    def record(text, *values):
        responses = {"label": [{"value": one, "user_id": "u"} for one in values]} if values else {}
        return {
            "id": "1",
            "fields": {"review": text},
            "metadata": {"shop": 3},
            "responses": responses,
        }

    records = [record("a", ["x", "y"], ["y", "x"]), record("b", ["x"], ["y"]), record("c")]
    with pytest.warns(UserWarning, match="flatten=True"):
        table = read_json(tmp_path, records)
    assert (table.texts, table.labels) == (list("abc"), [["x", "y"], None, None])
    with pytest.raises(ValueError, match=r"Row 1 .* unknown form"):
        read_json(tmp_path, [records[0] | {"responses": {"label": [1]}}])


def test_doccanos_zip_has_a_file_for_each_member(tmp_path):
    members = {"admin": [["x"], ["x"], [], []], "test": [["x"], ["y"], ["y"], []]}
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for name, labels in members.items():
            rows = ({"id": n, "text": "abcd"[n], "label": own} for n, own in enumerate(labels))
            archive.writestr(f"{name}.jsonl", "\n".join(map(json.dumps, rows)))
    table = read_texts(tmp_path / "export.zip")
    assert (table.labels, table.splits) == ([["x"], None, ["y"], None] * 2, None)


def test_another_zip_is_read_as_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("train.csv", "text,label\na,x\n")
        archive.writestr("test.csv", "text,label\na,y\n")
    table = read_texts(tmp_path / "a.zip")
    assert (table.labels, table.splits) == (["y", "x"], ["test", "train"])
    (tmp_path / "a.zip").write_text("not one")
    with pytest.raises(ValueError, match="not a whole zip file"):
        read_texts(tmp_path / "a.zip")


def test_doccanos_csv_joins_labels(tmp_path):
    (tmp_path / "all.csv").write_text("id,text,label,Comments\n1,a,x#y,\n2,b,C#,\n3,c,C##x,\n")
    assert read_texts(tmp_path / "all.csv").labels == [["x", "y"], ["C#"], ["C#", "x"]]


def test_doccanos_fasttext_lines_are_csv(tmp_path):
    lines = [
        " no label, yet ",
        '__label__x say "hi",\nthen go ',
        "__label__y b __comment__not sure",
    ]
    with (tmp_path / "all.txt").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([line] for line in lines)
    table = read_texts(tmp_path / "all.txt")
    assert table.texts == ["no label, yet", 'say "hi",\nthen go', "b"]
    assert table.labels == [None, "x", "y"]


def test_a_plain_table_keeps_each_rows_label(read):
    assert read({"text": ["a", "a"], "label": ["x", "y"], "answer": ["yes", "no"]}).labels == [
        "x",
        "y",
    ]


def test_reading_leaves_the_limit_of_csv_alone(tmp_path):
    limit = csv.field_size_limit()
    (tmp_path / "a.csv").write_text(f"text,label\n{'a' * 200_000},x\n")
    assert len(read_texts(tmp_path / "a.csv").texts[0]) == 200_000
    assert csv.field_size_limit() == limit < 200_000


def test_spacing_and_case_hide_neither_a_dispute_nor_a_rejection(read):
    asked = [("a b", "accept"), ("A\xa0b ", "reject"), ("c", " Reject"), ("d", "ACCEPT")]
    table = read([{"text": text, "label": "spam", "answer": answer} for text, answer in asked])
    assert table.labels == [None, None, "not spam", "spam"]

import datetime
import gzip
import io
import json
import random
import unicodedata
import warnings
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pytest

from pyg_stc.io import limits, read_texts
from pyg_stc.io.pool import read_pool
from pyg_stc.io.writing import write_table

ROWS = [["Café au lait", "NA"], ["null", "007"], ["one, two", "1"]]
OBJECTS = [{"text": text, "label": label} for text, label in ROWS]
TEXTS = {
    "a.json": json.dumps(OBJECTS, indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": OBJECTS}),
    "lines.json": "\n".join(map(json.dumps, OBJECTS)),
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "tabs.txt": "".join(f"{text}\t{label}\n" for text, label in [["Text", "Label"], *ROWS]),
    "decomposed.tsv": unicodedata.normalize(
        "NFD", "".join(f"{text}\t{label}\n" for text, label in [["text", "label"], *ROWS])
    ),
}


def pairs(table):
    return [list(pair) for pair in zip(table.texts, table.labels, strict=True)]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("name", TEXTS)
def test_text_formats_plain_gzipped_and_piped(name, tmp_path, monkeypatch):
    data = TEXTS[name].encode()
    (tmp_path / name).write_bytes(data)
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(data))
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=io.BytesIO(gzip.compress(data))))
    piped = read_texts("-", format="json" if name == "wrapped.json" else None)
    tables = read_texts(tmp_path / name), read_texts(tmp_path / f"{name}.gz"), piped
    assert [pairs(table) for table in tables] == [ROWS] * 3


def test_one_text_a_line(tmp_path):
    (tmp_path / "a.txt").write_text('Review, and "share"\r\n\r\ntext\r\n\r\n')
    with pytest.warns(UserWarning, match="Skipped 1 blank lines"):
        table = read_texts(tmp_path / "a.txt")
    assert (table.texts, table.labels, table.lines) == (
        ['Review, and "share"', "text"],
        None,
        [1, 3],
    )


def test_workbook_cells_read_as_a_csvs(tmp_path):
    rows = [["Export"], [], [" Text", "LABEL", None], *ROWS[:2], [], ["one, two", 1]]
    path = workbook(tmp_path / "a.xlsx", tickets=[*rows, [datetime.date(2024, 5, 3), 1.0]])
    table = read_texts(path)
    assert pairs(table) == [*ROWS, ["2024-05-03", "1"]]
    assert table.lines == [4, 5, 7, 8]


def test_several_filled_sheets_need_a_name(tmp_path):
    path = workbook(tmp_path / "a.xlsx", old=[["text"], ["a"]], new=[["text"], ["b"]])
    with pytest.raises(ValueError, match=r"2 filled sheets.*'old', 'new'.*sheet="):
        read_texts(path)
    assert read_texts(path, sheet="New").texts == ["b"]


def test_parquet(tmp_path):
    pd.DataFrame(OBJECTS * 200).to_parquet(tmp_path / "a.parquet", row_group_size=250)
    assert pairs(read_texts(tmp_path / "a.parquet")) == ROWS * 200


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_a_damaged_binary_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("text,label\n")
    with pytest.raises(ValueError, match=f"{name} is not a whole"):
        read_texts(tmp_path / name)


@pytest.mark.parametrize("top", ["", "train/"])
def test_class_folders(tmp_path, top):
    for name, text in [*((f"{top}{label}/1.txt", text) for text, label in ROWS), (".git/x", "")]:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"{text}\n", encoding="utf-16")
    (tmp_path / "README").write_text("About")
    with pytest.warns(UserWarning, match="1 files that are in no class folder"):
        table = read_texts(tmp_path)
    assert sorted(pairs(table)) == sorted(ROWS)
    assert table.splits == (["train"] * 3 if top else None)


def test_several_labels(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\na,x; y;x;\nb,\nc,y\n")
    (tmp_path / "a.txt").write_text("__label__x __label__y a\nb\nc __label__y\n")
    for table in (
        read_texts(tmp_path / "a.csv", label_separator=";"),
        read_texts(tmp_path / "a.txt"),
    ):
        assert pairs(table) == [["a", ["x", "y"]], ["b", None], ["c", ["y"]]]


def test_a_pool_leaves_out_test_rows(tmp_path):
    (tmp_path / "a.csv").write_text("text,split\na,train\nb,Test\n")
    with pytest.warns(UserWarning, match="1 test rows"):
        assert list(read_pool(tmp_path / "a.csv")) == ["a"]


@pytest.mark.parametrize(
    ("name", "start", "filling", "message"),
    [
        ("a.txt.gz", b"", b"x", "Line 1 .* 20,000,000 characters"),
        (
            "a.csv.gz",
            b'text\n"',
            b"x" * 999 + b"\n",
            "line 2 .* 10,000,000 characters for one text",
        ),
    ],
    ids=["line", "text"],
)
def test_a_limit_is_met_early_inside_a_huge_compressed_file(
    tmp_path, name, start, filling, message
):
    member = gzip.compress(filling * (10_000_000 // len(filling)))
    (tmp_path / name).write_bytes(gzip.compress(start) + member * 1000)  # 10 GB
    with pytest.raises(ValueError, match=message):
        read_texts(tmp_path / name)


@pytest.mark.parametrize(
    ("limit", "name"),
    [("UNPACKED", "a.xlsx"), ("UNPACKED", "a.parquet"), ("JSON", "a.json"), ("TEXT", "a.parquet"),
     ("TEXT", "a.json")],
)  # fmt: skip
def test_other_limits_are_named(tmp_path, monkeypatch, limit, name):
    workbook(tmp_path / "a.xlsx", only=[["text", "label"], *ROWS])
    pd.DataFrame(OBJECTS).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.json").write_text(TEXTS["a.json"])
    monkeypatch.setattr(limits, limit, getattr(limits, limit)._replace(most=9))
    with pytest.raises(ValueError, match="over the limit of 9 "):
        read_texts(tmp_path / name)


def test_workbook_output_keeps_text_as_text(tmp_path):
    cells = ["=1+1", "007", "bell\x07", "_x0041_", 0.5]
    write_table(tmp_path / "a.xlsx", ["text", *"bcde"], [cells])
    assert read_texts(tmp_path / "a.xlsx").rows == [cells]
    assert openpyxl.load_workbook(tmp_path / "a.xlsx").active["A2"].data_type == "s"
    with pytest.raises(ValueError, match="32,767 characters"):
        write_table(tmp_path / "a.xlsx", ["text"], [["x" * 40_000]])
    assert read_texts(tmp_path / "a.xlsx").rows == [cells]


def test_columns_of_one_name_both_reach_json_lines(tmp_path):
    write_table(tmp_path / "a.jsonl", ["Note", "Note", "Note_2"], [[1, 2, float("nan")]])
    assert json.loads((tmp_path / "a.jsonl").read_text()) == {
        "Note": 1,
        "Note_3": 2,
        "Note_2": None,
    }


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_survive_any_way_of_saving(seed, tmp_path):
    rng = random.Random(seed)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    pieces = ["café ", "größer ", "word", "NA", ",", ";", "\t", '"', "'", "\n", " ", "007"]
    pieces += [] if encoding == "cp1252" else ["日本", "🙂", "\u2028"]
    rows = [
        ["é" + "".join(rng.choices(pieces, k=rng.randrange(12))), rng.choice(["NA", "None", "007"])]
        for _ in range(rng.randint(5, 30))
    ]
    text = pd.DataFrame(rows, columns=[rng.choice(["text", " TEXT "]), "Label"]).to_csv(
        index=False, sep=rng.choice(",;\t"), lineterminator="\n"
    )
    text = rng.choice(["", "Export, 3 May\n\n", "\n"]) + text + rng.choice(["", "\n\n"])
    data = text.replace("\n", rng.choice(["\n", "\r\n", "\r"])).encode(encoding)
    (tmp_path / "a.csv").write_bytes(rng.choice([data, gzip.compress(data)]))
    with warnings.catch_warnings(action="ignore"):
        named = encoding if encoding == "cp1252" else None  # no detector can tell it from nonsense
    in_doubt = any("\t" in cell and "\n" in cell for cell, _ in rows)  # it may look like two rows
    table = read_texts(tmp_path / "a.csv", encoding=named, quote='"' if in_doubt else None)
    assert pairs(table) == rows

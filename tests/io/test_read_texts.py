import csv
import gzip
import io
import json

import pytest

from pyg_stc.io import read_texts
from pyg_stc.io.writing import csv_lines, printable, write_table

ROWS = [['Café, "crème" à côté; très bon\nsecond line', "NA"], ["null", "007"], ["", "NA"]]


def as_csv(rows=ROWS, header=("text", "label"), **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return out.getvalue()


JSON_LINES = "\n".join(json.dumps({"text": text, "label": label}) for text, label in ROWS)
FILES = {
    "plain.csv": as_csv().encode(),
    "zipped.CSV.gz": gzip.compress(as_csv().encode()),
    "semicolons.csv": as_csv(delimiter=";").encode(),
    "tabs.tsv": as_csv(delimiter="\t").encode(),
    "bom.csv": as_csv().encode("utf-8-sig"),
    "utf16.csv": as_csv().encode("utf-16"),
    "crlf.csv": as_csv().replace("\n", "\r\n").encode(),
    "cr.csv": as_csv().replace("\n", "\r").encode(),
    "title.csv": ("Export of 3 May,\n\n" + as_csv()).encode(),
    "padded.csv": as_csv(
        [*([*row, ""] for row in ROWS), ["", "", ""]], (" Text", "LABEL ", "")
    ).encode(),
    "lines.jsonl": JSON_LINES.encode(),
    "lines.jsonl.gz": gzip.compress(f"\ufeff{JSON_LINES}\n\n".encode()),
}


def read(tmp_path, name, data, **options):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_texts(tmp_path / name, **options)


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(tmp_path, name):
    table = read(tmp_path, name, FILES[name])
    assert list(map(list, zip(table.texts, table.labels, strict=True))) == ROWS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Этот фильм мне очень понравился, актёры играют просто замечательно."),
        ("gbk", "这部电影非常好看，演员的表演也很出色，我推荐大家去看。"),
        ("mac_roman", "Le café était très bon, mais la crème brûlée a déçu les élèves."),
    ],
)
def test_other_encodings_are_read_and_named(tmp_path, encoding, text):
    with pytest.warns(UserWarning, match=r"not Unicode and was read as \w"):
        table = read(tmp_path, "old.csv", f'text,label\n"{text}",a\n"{text}",b\n'.encode(encoding))
    assert table.texts == [text] * 2


def test_windows_1252_is_announced(tmp_path):
    with pytest.warns(UserWarning, match="read as Windows-1252.*encoding="):
        assert read(tmp_path, "old.csv", as_csv().encode("cp1252")).texts[0] == ROWS[0][0]


def test_columns_are_joined_and_label_spellings_merged(tmp_path):
    text = "subject,body,team\nHi,there,Sales\n,solo,sales \nx,,Sales\n"
    with pytest.warns(UserWarning, match="'sales ' as 'Sales'"):
        table = read(tmp_path, "a.csv", text, text_column=["subject", "body"], label_column="Team")
    assert (table.texts, table.labels) == (["Hi\n\nthere", "solo", "x"], ["Sales"] * 3)


def test_json_values_read_as_their_csv_spelling(tmp_path):
    lines = '{"text": 5, "label": 1}\n{"text": null, "label": 1.0}\n{"text": "a\u2028b"}'
    table = read(tmp_path, "a.jsonl", lines)
    assert (table.texts, table.labels) == (["5", "", "a\u2028b"], ["1", "1", None])


def test_long_text_is_whole(tmp_path):
    assert read(tmp_path, "a.csv", "text\n" + "word " * 100_000).texts == ["word " * 100_000]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        (
            "a.csv",
            "foo,bar\nx,comment\ny,z\n",
            "no obvious text column.*'foo', 'bar'.*text_column=",
        ),
        ("a.csv", 'text,label\n"a\nb",x\nc,d,e\n', "Line 4 .* has 3 cells"),
        ("a.csv", 'text,label\nfine,x\n"open,x\nb,y\n', "line 3 .* unbalanced quotes"),
        ("a.csv", "text,text\na,b\n", "2 columns named 'text'"),
        ("a.csv", "", "is empty"),
        ("a.csv.gz", gzip.compress(b"text\na", mtime=0)[:-4], "not a whole gzip file"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "Line 2 .* not valid JSON.* column 9"),
        ("a.jsonl", '["a"]', "Line 1 .* not a JSON object"),
        ("a.jsonl", '{"text": ["a"]}', r"Line 1 .* has \['a'\] as 'text'"),
        ("a.docx", "text", "a .docx file. Save it as"),
    ],
)
def test_faults_are_named(tmp_path, name, data, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, name, data)


def test_text_stays_text_on_output(tmp_path):
    cells = ["=1+1", "@cmd", "-x", "-1.5", "a\rb"]
    (row,) = csv.reader(csv_lines([cells]))
    assert row == ["'=1+1", "'@cmd", "'-x", "-1.5", "a\rb"]
    write_table(tmp_path / "out.jsonl", "abcde", [cells])
    assert list(json.loads((tmp_path / "out.jsonl").read_text()).values()) == cells
    assert printable("\x1b[2Jé\x9b\n") == "\\x1b[2Jé\\x9b\n"

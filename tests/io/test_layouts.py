"""Tables as people have them: without a header, with odd quotes, spilled cells or errors."""

import json

import pandas as pd
import pytest

from pyg_stc.io import read_texts

SPAM = "v1,v2,,,\nham,Fine then,,,\nspam,Win now, or never, call,\nham,See you,,,\n"
NUMBERED = {"header": False, "text_column": "2", "label_column": "1"}


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **options):
        (tmp_path / name).write_text(content)
        table = read_texts(tmp_path / name, **options)
        return list(zip(table.texts, table.labels, strict=True))

    return read


def test_spilled_cells_are_named_and_can_be_joined(read):
    columns = {"text_column": "v2", "label_column": "v1"}
    with pytest.raises(ValueError, match=r"Line 3 .* 4 cells, but only 2 .*join_surplus=True"):
        read(SPAM, **columns)
    text, label = read(SPAM, **columns, join_surplus=True)[1]
    assert (text.replace(", ", ","), label) == ("Win now,or never,call", "spam")


def test_a_text_that_spills_before_its_label_keeps_both(read):
    assert read("text,label\none,two,x\n", join_surplus=True) == [("one,two", "x")]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("x,a b\ny,c\n", NUMBERED),
        ("x\ta b\ny\tc\n", NUMBERED),
        ("label^text\nx^a b\ny^c\n", {"delimiter": "^"}),
        ("```csv\ntext,label\na b,x\nc,y\n```\n", {}),
        ("label,text\n'x','a b'\n'y','c'\n", {"quote": "'"}),
        ("label\ttext\nx\ta b\ny\tc\n", {"delimiter": "tab"}),
    ],
)
def test_flags_describe_the_layout(read, content, options):
    assert read(content, **options) == [("a b", "x"), ("c", "y")]


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("label^text\nx^a b\n", "delimiter="),
        (
            "".join(f"{'xy'[n % 2]},a text with number {n}\n" for n in range(9)),
            "header=False",
        ),
        ('text,label\n"a b,x\nc,y\n', "quote='none'"),
    ],
)
def test_the_error_names_the_argument_that_helps(read, content, advice):
    with pytest.raises(ValueError, match=advice):
        read(content)


def test_tsv_is_cut_only_at_tabs(read):
    found = read(
        "a,b,c\tx\nd,e,f\ty\n", format="tsv", header=False, text_column="1", label_column="2"
    )
    assert found == [("a,b,c", "x"), ("d,e,f", "y")]


def test_a_quote_in_tsv_swallows_no_row(read):
    content = 'text\tlabel\n"Open\tx\nplain\ty\nshut"\tz\n'
    with pytest.raises(ValueError, match=r"line 2 .* up to line 4.*quote='none'"):
        read(content, "a.tsv")
    assert read(content, "a.tsv", quote="none") == [('"Open', "x"), ("plain", "y"), ('shut"', "z")]
    assert read('text\tlabel\n"two\nlines"\tx\n', "a.tsv") == [("two\nlines", "x")]


def test_a_repeated_header_is_reported(read):
    with pytest.warns(UserWarning, match="Skipped 1 rows .* at line 3"):
        assert read("text,label\na,x\ntext,label\n") == [("a", "x")]


def test_a_spreadsheets_error_is_no_class(read):
    with pytest.warns(UserWarning, match=r"2 rows .* #N/A in line 2"):
        found = read("text,label\na,#N/A\nb,#REF!\nc,#news\nd,N/A\n")
    assert [label for _, label in found] == [None, None, "#news", "N/A"]


def test_an_array_in_a_jsonl_file(read):
    assert read(json.dumps([{"text": "a", "label": "x"}], indent=1), "a.jsonl") == [("a", "x")]


@pytest.mark.parametrize("partitioned", [False, True])
def test_a_parquet_folder_is_one_table(tmp_path, partitioned):
    frame = pd.DataFrame({"text": ["a", "b"], "label": ["x y", "z"]})
    if partitioned:
        frame.to_parquet(tmp_path, partition_cols=["label"])
    else:
        for row in range(2):
            frame[row : row + 1].to_parquet(tmp_path / f"part-0000{row}.snappy.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = read_texts(tmp_path)
    assert (table.texts, table.labels) == (["a", "b"], ["x y", "z"])

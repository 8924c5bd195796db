"""Labels as pandas, Polars, Hugging Face and the labelling tools write them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pyg_stc.io import read_texts

CLASS_LABEL = {"names": ["neg", "pos"], "_type": "ClassLabel"}


@pytest.fixture
def read(tmp_path):
    def read(cells, name="a.csv", column="label", more=None, **options):
        frame = pd.DataFrame({"text": "a text", column: pd.Series(cells, dtype=object)})
        frame, path = frame.assign(**more or {}), tmp_path / name
        if name == "a.csv":
            frame.to_csv(path)
        else:
            frame.to_json(path, orient="records", lines=True)
        return read_texts(path, label_column=column, **options).labels

    return read


@pytest.mark.parametrize("separator", [None, ","])
@pytest.mark.parametrize(
    "write",
    [
        list,
        tuple,
        np.array,
        json.dumps,
        lambda row: f"{{{repr(row)[1:-1]}}}",
        lambda row: list(np.array(row)),
        lambda row: json.dumps({"choices": row}) if row[1:] else row[0],
        lambda row: {"other": 0.0, **dict.fromkeys(row, 1.0)},
    ],
)
def test_lists_in_a_cell(read, write, separator):
    lists = [["it's, é", "b c"], ["b c"]]
    assert read([*map(write, lists), None], label_separator=separator) == [*lists, None]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["[ 1 12]", "[2.]", "[3, 1]"], [["1", "12"], ["2"], ["3", "1"]]),
        (["[a b, c]", "[c]"], [["a b", "c"], ["c"]]),
        (["['a']", "['b']", "[]"], [["a"], ["b"], None]),
        (["[URGENT]", "(none)", "(1)"], ["[URGENT]", "(none)", "(1)"]),
        (["[0, 5]", "(5, 10]"], ["[0, 5]", "(5, 10]"]),
        (["1.0", "0.0", "1", "2.5"], ["1", "0", "1", "2.5"]),
        (["1.000e+00", "1.2E+01"], ["1", "12"]),
        (["1.0", "beta", "007"], ["1.0", "beta", "007"]),
        ([-1, 1], ["-1", "1"]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_plain_cases(read, cells, expected):
    assert read(cells) == expected


@pytest.mark.parametrize(
    ("cells", "expected", "warning"),
    [
        (["a", "b", "NaN", "<NA>"], ["a", "b", None, None], "2 rows .* NaN in line 4"),
        ([0, 1, "None", "NA"], ["0", "1", None, None], "no label"),
        ([True, False, "null"], ["True", "False", None], "no label"),
        ([("a",), ("a", "b"), "None"], [["a"], ["a", "b"], None], "no label"),
        (["EU", "NA"], ["EU", "NA"], "'NA', which is read as a class"),
        ([0, 1, -1], ["0", "1", "-1"], "'-1', which is read as a class"),
        (["a", "b", "a#b"], ["a", "b", "a#b"], "label_separator='#'"),
        ([["a", "b"], []], [["a", "b"], []], "none of the labels applies"),
    ],
)
def test_what_may_be_missing_is_named(read, cells, expected, warning):
    with pytest.warns(UserWarning, match=warning):
        assert read(cells) == expected


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[[0, 4, "PLACE"]], []], "no list of labels"),
        ([{"a": 0.7, "b": 0.3}] * 2, "no list of labels"),
        ([[0, 1, 0], [1, 0, 0]], "a 0 or 1 for each class"),
    ],
)
def test_spans_scores_and_indicators_are_refused(read, name, cells, message):
    with pytest.raises(ValueError, match=message):
        read(cells, name)


@pytest.mark.parametrize(
    ("feature", "cells", "expected"),
    [
        (CLASS_LABEL, [1, -1, 0], ["pos", None, "neg"]),
        ({"feature": CLASS_LABEL, "_type": "List"}, [[1, 0], None], [["pos", "neg"], None]),
        ([CLASS_LABEL], [[1], [0], [-1]], [["pos"], ["neg"], None]),
        ({"dtype": "int64", "_type": "Value"}, [1, -1], ["1", "-1"]),
    ],
)
def test_class_labels_have_their_names(tmp_path, feature, cells, expected):
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    table = pa.table({"text": ["a"] * len(cells), "label": cells}, metadata=metadata)
    pq.write_table(table, tmp_path / "a.parquet")
    assert read_texts(tmp_path / "a.parquet").labels == expected


def test_a_stray_full_stop_makes_no_class(read):
    with pytest.warns(UserWarning, match=r"read 'billing\.' as 'billing'"):
        labels = read(["billing", "billing.", "billing", "misc.", ".", "..."])
    assert labels == ["billing", "billing", "billing", "misc.", ".", "..."]

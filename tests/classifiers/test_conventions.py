"""What users of scikit-learn, Arrow and Polars expect."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.pipeline import make_pipeline

from pyg_stc import HyperGATClassifier, SimpleSTCClassifier, TextClassifier, load
from tests.corpus import THEMES, make_corpus, theme_vectors

pl = pytest.importorskip("polars")

TEXTS, LABELS = make_corpus(30)
KINDS = {
    "hypergat": partial(HyperGATClassifier, embedding_dim=16, epochs=20, learning_rate=0.03),
    "simplestc": partial(SimpleSTCClassifier, embedding_dim=8, epochs=20),
    "linear": partial(TextClassifier, model="linear"),
}
COLUMNS = {
    "generator": lambda values: (value for value in values),
    "arrow": pa.array,
    "chunked": lambda values: pa.chunked_array([values[:7], values[7:]]),
    "polars": pl.Series,
    "polars frame": lambda values: pl.DataFrame({"only": values}),
    "pandas": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "objects": lambda values: np.array(values, dtype=object),
}


@pytest.mark.parametrize("labels", [LABELS, [row % 3 for row in range(30)]], ids=["str", "int"])
@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_every_method_takes_what_fit_takes(column, labels):
    weights = [1.0, 2.0] * 15
    plain = KINDS["linear"]().fit(TEXTS, labels, sample_weight=weights)
    given = KINDS["linear"]().fit(column(TEXTS), column(labels), sample_weight=column(weights))
    for method in ("predict", "predict_proba", "transform"):
        assert np.array_equal(getattr(given, method)(column(TEXTS)), getattr(plain, method)(TEXTS))
    wrong = [labels[1], *labels[1:]]
    assert given.score(column(TEXTS), column(wrong), column(weights)) == pytest.approx(44 / 45)


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_sample_weight_decides_between_texts_that_disagree(make):
    texts, labels = [*TEXTS, *["zebra zebra"] * 8], [*LABELS, *["food", "sport"] * 4]
    for pair, winner in (([9, 1], "food"), ([1, 9], "sport")):
        weight = [3] * len(TEXTS) + pair * 4
        classifier = make().fit(texts, labels, sample_weight=weight, validation=([], []))
        assert classifier.predict(["zebra zebra"]).tolist() == [winner]


def test_a_text_of_no_weight_is_left_out():
    weighted = KINDS["linear"]().fit(
        [*TEXTS, "soup"], [*LABELS, "sport"], sample_weight=[2] * 30 + [0]
    )
    expected = KINDS["linear"]().fit(TEXTS, LABELS).predict_proba(TEXTS)
    np.testing.assert_allclose(weighted.predict_proba(TEXTS), expected)


@pytest.mark.parametrize("weight", [[1], [-1] * 30, [0] * 30, [np.nan] * 30, "heavy"])
def test_unusable_weights_are_named(weight):
    with pytest.raises(ValueError, match=r"sample_weight=.* each of the 30 texts"):
        TextClassifier().fit(TEXTS, LABELS, sample_weight=weight)


def test_set_output_names_the_columns_and_keeps_the_index():
    texts = COLUMNS["pandas"](TEXTS)
    pipeline = make_pipeline(KINDS["simplestc"]()).set_output(transform="pandas")
    frame = pipeline.fit_transform(texts, LABELS)
    assert frame.columns.tolist() == pipeline.get_feature_names_out().tolist()
    assert (frame.columns[1], frame.index[0]) == ("simplestcclassifier1", 30)
    assert np.array_equal(frame, KINDS["simplestc"]().fit(TEXTS, LABELS).transform(TEXTS))


def test_one_example_a_class_is_learned():
    names = [f"{first}{second}" for first in THEMES["food"] for second in THEMES["space"]]
    with pytest.warns(UserWarning, match="64 different labels"):
        classifier = KINDS["linear"]().fit([f"about {name}" for name in names], names)
    assert classifier.predict(names).tolist() == names


def test_hypergat_knows_a_word_that_only_its_vectors_have(tmp_path):
    vectors = theme_vectors()
    vectors.add_vectors(["pizza", "asteroid"], vectors[["cheese", "comet"]])
    KINDS["hypergat"](vectors=vectors).fit(TEXTS, LABELS).save(tmp_path)
    assert load(tmp_path).predict(["pizza", "asteroids"]).tolist() == ["food", "space"]

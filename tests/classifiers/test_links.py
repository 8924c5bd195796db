"""Rows that share values: what the links add, and what they must never do."""

import math
import pickle
import random
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from pyg_stc import TextClassifier, load, suggest
from tests.corpus import theme_vectors
from tests.encoders import save_encoder
from tests.linked import CLASSES, make_tickets, rows_of

TABLE, LABELS = make_tickets(400)
NEW, TRUE = make_tickets(300, seed=1)


def linked(links=("customer",), **settings):
    return TextClassifier(**{"model": "linear", "links": links} | settings)


@pytest.fixture(scope="module")
def model():
    return linked().fit(TABLE, LABELS)


@pytest.fixture(scope="module")
def alone():
    return TextClassifier(model="linear").fit(TABLE["text"], LABELS)


def test_links_add_what_the_text_lacks(model, alone):
    assert alone.score(NEW["text"], TRUE) < 0.7 < 0.88 < model.score(NEW, TRUE)
    scores = model.link_scores_["all"]
    assert scores["with_links"] == model.validation_scores_["accuracy"]
    assert scores["without_links"] == alone.validation_scores_["accuracy"]
    assert model.predict_proba(NEW).max(1).mean() == pytest.approx(0.9 + 0.1 / 3, abs=0.05)


def test_a_message_is_the_log_ratio_of_pulled_shares():
    model = linked().fit(TABLE, LABELS, validation=make_tickets(150, seed=2))
    customers, ensemble = ["customer-3", "customer-6", "customer-1"], model.fitted_.ensemble
    why = model.explain({"text": "the report", "customer": [*customers, "new"]})
    pull, usual = (
        ensemble.links.links[0].pull,
        {k: (n + 1) / 403 for k, n in Counter(LABELS).items()},
    )
    expected = {}
    for customer in customers:
        own = [y for y, c in zip(LABELS, TABLE["customer"], strict=True) if c == customer]
        ratio = {k: (own.count(k) + pull * p) / (len(own) + pull) / p for k, p in usual.items()}
        (label, count), *_ = Counter(own).most_common()
        summary = f"{count} of {len(own)} rows are {label}"
        expected[customer] = math.log(ratio[why.label] / ratio[why.rival]), summary
        assert f"customer '{customer}': {summary}" in repr(why)
        assert summary in why.to_html()
    factor = model.link_weights_["customer"] / 3**0.75
    assert {link.value: link.contribution for link in why.links} == pytest.approx(
        {customer: factor * log for customer, (log, _) in expected.items()}
    )
    parts = sum(word.contribution for word in why.words) + sum(why.others.values())
    assert parts == pytest.approx(why.margin, abs=1e-4)


@pytest.mark.parametrize("cell", [None, "", " ", [], float("nan"), "a new customer"])
def test_a_row_without_a_known_value_is_labelled_by_its_text(model, alone, cell):
    found = model.predict_proba(NEW | {"customer": [cell] * 300})
    assert found == pytest.approx(alone.predict_proba(NEW["text"]), abs=1e-9)


def test_a_row_does_not_depend_on_the_other_new_rows(model):
    one_by_one = [model.predict_proba(rows_of(NEW, slice(k, k + 1)))[0] for k in range(20)]
    assert model.predict_proba(NEW)[:20] == pytest.approx(np.array(one_by_one), abs=1e-6)


def test_familiarity_is_that_of_the_text(model, alone):
    assert model.familiarity(NEW) == pytest.approx(alone.familiarity(NEW["text"]))


@pytest.mark.parametrize(
    "cells",
    [range(400), ["same"] * 400, random.Random(0).choices(range(40), k=400), [None] * 400],
    ids=["own id", "constant", "random", "empty"],
)
def test_a_useless_column_changes_nothing(alone, cells):
    table = TABLE | {"customer": list(cells)}
    model = linked().fit(table, LABELS)
    assert (model.link_weights_, model.link_scores_) == ({"customer": 0}, None)
    assert "Left out 'customer'" in model.reason_
    assert model.validation_scores_ == alone.validation_scores_
    assert np.array_equal(model.predict_proba(table), alone.predict_proba(TABLE["text"]))


@pytest.mark.parametrize("unlabeled", [False, True])
def test_no_label_comes_back_through_a_copy_or_an_unlabelled_row(unlabeled):
    """The labels are random, so anything above chance has leaked."""
    labels = random.Random(1).choices(CLASSES, k=400)
    table = {"text": TABLE["text"] * 2, "id": [*range(400)] * 2, "other": [*range(800)]}
    further = {"text": NEW["text"], "id": [[k, k + 1] for k in range(300)], "other": [0] * 300}
    model = linked(["id", "other"]).fit(table, labels * 2, unlabeled=further if unlabeled else None)
    assert not any(model.link_weights_.values())
    assert model.validation_scores_["accuracy"] < 0.4


def test_a_column_that_gives_the_label_away_is_named():
    table = TABLE | {"queue": [f"{label} desk" for label in LABELS]}
    with pytest.warns(UserWarning, match="link 'queue' alone gives the label of 100%") as found:
        linked(["customer", "queue"]).fit(table, LABELS)
    assert not any("customer" in str(warning.message) for warning in found)


def test_the_columns_of_a_tuple_share_their_values():
    def papers(table, labels, start):
        cites = [
            [k for k in range(row % 100, 400) if LABELS[k] == y][:2] for row, y in enumerate(labels)
        ]
        return table | {"id": [*range(start, start + len(labels))], "cites": cites}

    model = linked([("id", "cites")]).fit(papers(TABLE, LABELS, 0), LABELS)
    only_by_id = NEW | {"id": [None] * 300, "cites": [399 - LABELS[::-1].index(y) for y in TRUE]}
    assert model.score(only_by_id, TRUE) > 0.85
    assert list(model.link_weights_) == ["id+cites"]


def test_unlabelled_rows_stand_in_for_missing_labels():
    table, labels = make_tickets(1500, customers=60)
    few, further = rows_of(table, slice(90)), rows_of(table, slice(90, None))
    new, true = make_tickets(500, seed=1, customers=60)
    model = linked().fit(few, labels[:90], unlabeled=further)
    assert model.score(new, true) > linked().fit(few, labels[:90]).score(new, true) + 0.08
    assert "unlabelled rows" in repr(model.explain(rows_of(new, slice(1))))


def test_links_join_the_prototypes_and_survive_a_footer():
    table, labels = make_tickets(600, customers=9)
    table["text"] = [f"{text}\n\nKind regards from the help desk" for text in table["text"]]
    model = TextClassifier(links="customer", vectors=theme_vectors())
    model.fit(rows_of(table, slice(60)), labels[:60], unlabeled=rows_of(table, slice(60, 400)))
    assert model.score(rows_of(table, slice(400, None)), labels[400:]) > 0.85
    assert model.estimator_.score(table["text"][400:], labels[400:]) < 0.72


def test_links_join_an_encoder(tmp_path):
    save_encoder(tmp_path / "encoder")
    model = TextClassifier(model="linear", links="customer", encoder=str(tmp_path / "encoder"))
    model.fit(TABLE, LABELS).save(tmp_path / "model")
    unlinked = NEW | {"customer": [None] * len(TRUE)}
    assert load(tmp_path / "model").score(NEW, TRUE) > model.score(unlinked, TRUE) + 0.1


def test_without_labels_the_links_are_left_out():
    model = TextClassifier(links="customer", vectors=theme_vectors())
    model.fit(
        [], [], unlabeled=TABLE, descriptions={"food": "soup", "space": "comet", "sport": "goal"}
    )
    assert "they are left out" in model.reason_
    assert model.score(NEW, TRUE) > 0.5


@pytest.mark.parametrize("linear", [True, False])
def test_links_join_a_graph_model(linear, tmp_path):
    model = linked(model="hypergat", linear=linear, graph_params={"epochs": 3})
    model.fit(TABLE, LABELS, validation=make_tickets(150, seed=2)).save(tmp_path)
    assert model.score(NEW, TRUE) > 0.85
    assert np.array_equal(load(tmp_path).predict_proba(NEW), model.predict_proba(NEW))
    assert np.array_equal(model.transform(NEW), model.estimator_.transform(NEW["text"]))
    why = model.explain(pd.DataFrame(NEW).iloc[0])
    parts = sum(word.contribution for word in why.words) + sum(why.others.values())
    assert parts == pytest.approx(why.margin, abs=1e-3)


def test_several_labels_a_text():
    def tags(table, labels):
        return [
            [y, "vip"][: 1 + c.endswith("1")]
            for y, c in zip(labels, table["customer"], strict=True)
        ]

    model = linked().fit(TABLE, tags(TABLE, LABELS))
    assert (
        model.score(NEW, tags(NEW, TRUE)) > 0.8 > 0.6 > model.link_scores_["all"]["without_links"]
    )
    (link,) = model.explain({"text": "soup", "customer": "customer-1"}, "vip").links
    assert link.count == link.num_labelled == TABLE["customer"].count("customer-1")


def test_one_text_from_many_customers_keeps_each_customer():
    table = {
        "text": TABLE["text"] + ["Thanks"] * 9 + [""],
        "customer": TABLE["customer"] + [*"abcdefghij"],
    }
    model = linked().fit(table, LABELS + ["food"] * 10)
    (found,) = zip(*(model.explain({"text": "", "customer": c}).links for c in "aij"), strict=True)
    assert [link.summary for link in found] == ["1 of 1 row is food"] * 3


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pa.table, lambda t: pa.table(t).to_pylist()]
)
def test_any_table_gives_the_same_model(model, make):
    other = linked().fit(make(TABLE), LABELS)
    assert np.array_equal(other.predict_proba(make(NEW)), model.predict_proba(NEW))
    assert other.explain(make(NEW)[:1]) == model.explain(rows_of(NEW, slice(1)))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_scikit_learn_searches_and_cross_validates(make):
    if make is pa.table:
        pytest.importorskip("sklearn", minversion="1.7")
    table = make(TABLE)
    assert cross_val_score(make_pipeline(clone(linked())), table, LABELS, cv=2).min() > 0.85
    search = GridSearchCV(linked(), {"links": [[], ["customer"]]}, cv=2).fit(table, LABELS)
    assert search.best_params_ == {"links": ["customer"]}


def test_a_saved_model_holds_no_link_value(model, tmp_path):
    model.save(tmp_path)
    assert not any(b"customer-" in file.read_bytes() for file in tmp_path.iterdir())
    assert b"customer-" not in pickle.dumps(model)
    loaded = load(tmp_path)
    assert np.array_equal(loaded.predict_proba(NEW), model.predict_proba(NEW))
    assert (loaded.link_weights_, loaded.link_scores_) == (model.link_weights_, model.link_scores_)


def test_suggest_reads_the_models_table(model):
    assert len({*suggest(NEW, 5, classifier=model).tolist()}) == 5


def test_several_text_columns_are_joined(alone):
    halves = zip(*(text.split(" ", 1) for text in TABLE["text"]), strict=True)
    table = dict(zip(("subject", "body"), halves, strict=True))
    model = TextClassifier(model="linear", text_column=["subject", "body"]).fit(table, LABELS)
    assert model.explain({"subject": "soup", "body": "comet"}).text == "soup\n\ncomet"


def test_lists_in_one_string_need_their_separator():
    table = TABLE | {"customer": [f"{c}; agent {k}" for k, c in enumerate(TABLE["customer"])]}
    with pytest.warns(UserWarning, match="link_separator=';'"):
        linked().fit(table, LABELS)
    assert linked(link_separator=";").fit(table, LABELS).score(NEW, TRUE) > 0.88


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"text": ["a"]}, r"no column 'customer'. Its columns are \['text'\]"),
        ({"words": ["a"], "customer": [1]}, "no obvious text column.*text_column="),
        (["a"], "list, which has no column 'customer'"),
        ({"text": ["a"], "customer": [1, 2]}, "differ in length"),
        ({"text": "a", "customer": 1}, "column 'text' of X is 'a'"),
        ({"text": [None], "customer": [1]}, r"X\['text'\]\[0\] is None"),
    ],
)
def test_a_faulty_table_is_named(model, given, message):
    with pytest.raises(ValueError, match=message):
        model.predict(given)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"links": [[]]}, "not usable"),
        ({"links": ["a", "a"]}, "twice"),
        ({"link_separator": ""}, "separator"),
    ],
)
def test_faulty_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        linked(**settings).fit(TABLE, LABELS)


def test_a_rare_class_does_not_make_a_link_look_perfect(recwarn):
    labels = ["rare" if row % 70 == 0 else "usual" for row in range(400)]
    linked().fit(TABLE | {"customer": [row // 2 for row in range(400)]}, labels)
    assert not any("alone gives" in str(warning.message) for warning in recwarn)

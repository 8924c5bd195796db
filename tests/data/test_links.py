"""From a table's link columns to a hypergraph."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from pyg_stc._utils.links import link_values
from pyg_stc.data import Hypergraph, HypergraphLoader
from pyg_stc.nn import HypergraphConv

PAPERS = {"id": [1, 2, 3], "cites": [[], [1.0], ["1", 2, 2]], "authors": ["a; b", None, " b "]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            [
                17,
                17.0,
                "\uff11\uff17",
                " 17.0 ",
                np.float32(17),
                np.int8(17),
                Decimal("17.00"),
                b"17",
            ],
            ["17"],
        ),
        ([None, "", " ", np.nan, pd.NA, pd.NaT, "null", [], "[]", [None], {}, np.array([])], []),
        (
            ["a; b", ["a", " b"], "['a', 'b']", '["a","b"]', "['a' 'b']", "[a, b]", "a;;b;"],
            ["a", "b"],
        ),
        (["[1, 2]", "[1 2]", "[1. 2.]", np.array([1, 2]), (1, [2]), pa.array([1, 2])], ["1", "2"]),
        (["Zoe\u0308  Q", "Zo\u00eb\u00a0Q", np.str_("Zo\u00eb Q")], ["Zo\u00eb Q"]),
        ([True, "TRUE", "true", np.True_], ["true"]),
        ([datetime.date(2020, 1, 2), pd.Timestamp("2020-01-02"), "2020-01-02"], ["2020-01-02"]),
        ([2**62 + 1, str(2**62 + 1)], [str(2**62 + 1)]),
    ],
)
def test_spellings_of_one_cell(cells, expected):
    assert [link_values(cell, ";") for cell in cells] == [expected] * len(cells)


@pytest.mark.parametrize(
    "value", ["017", "17.5", "1.10", "Ab", "none", "NA", "[x] y [z]", "(a, b)"]
)
def test_other_values_stay_as_they_are(value):
    assert link_values(value) == [value]


@pytest.mark.parametrize("make", [dict, pd.DataFrame])
def test_a_hyperedge_for_each_value_of_each_link(make):
    graph = Hypergraph.from_links(make(PAPERS), ["authors", ("id", "cites")], separator=";")
    nodes, hyperedges = graph.hyperedge_index
    found = {
        (graph.hyperedge_kinds[graph.hyperedge_type[k]], value): nodes[hyperedges == k].tolist()
        for k, value in enumerate(graph.hyperedge_value)
    }
    assert found == {
        ("authors", "a"): [0],
        ("authors", "b"): [0, 2],
        ("id+cites", "1"): [0, 1, 2],
        ("id+cites", "2"): [1, 2],
        ("id+cites", "3"): [2],
    }


def test_rows_without_values_stay_nodes():
    graph = Hypergraph.from_links({"a": [None, None]}, "a")
    assert (graph.num_nodes, graph.num_hyperedges) == (2, 0)


def test_layers_and_the_loader_take_it():
    graph = Hypergraph.from_links(PAPERS, [("id", "cites")], torch.eye(3))
    conv = HypergraphConv(3, 2)
    member = torch.tensor([[1.0, 0, 0], [1, 1, 0], [1, 1, 1]])
    spread = member / member.sum(1, keepdim=True) @ (member / member.sum(0)).T
    assert torch.allclose(
        conv(graph.x, graph.hyperedge_index), spread @ conv.lin(graph.x), atol=1e-6
    )
    (batch,) = HypergraphLoader(graph, [(-1, -1)], input_nodes=torch.tensor([0]))
    assert (batch.num_nodes, batch.hyperedge_value) == (3, ["1"])


def test_a_missing_column_is_named():
    with pytest.raises(ValueError, match="no column 'author'"):
        Hypergraph.from_links(PAPERS, ["author"])

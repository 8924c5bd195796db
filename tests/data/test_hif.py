"""Reading and writing the Hypergraph Interchange Format."""

import gzip
import json

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch

from pyg_stc.data import AddSelfLoops, Hypergraph, HypergraphLoader

DOCUMENT = {
    "network-type": "undirected",
    "metadata": {"title": "Café", "years": [1999, 2000]},
    "nodes": [
        {"node": "zoë", "weight": 0.1, "attrs": {"age": 31, "x": None, "tags": {"a": [1]}}},
        {"node": "7", "attrs": {"num_nodes": "many"}},
        {"node": "isolated"},
    ],
    "edges": [{"edge": "empty", "attrs": {"type": "draft"}}, {"edge": -3, "weight": 2}],
    "incidences": [
        {"edge": -3, "node": 7, "weight": 0.5, "attrs": {"role": "chair"}},
        {"edge": "unlisted", "node": "zoë"},
        {"edge": -3, "node": "7"},
    ],
}
ONE = {"edge": 0, "node": 0}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.json"


@pytest.fixture
def read(path):
    def read(document, encoding="utf-8"):
        path.write_text(json.dumps(document, ensure_ascii=False), encoding)
        return Hypergraph.from_hif(path)

    return read


def written_and_read(graph, path):
    graph.to_hif(str(path))
    return Hypergraph.from_hif(str(path))


def assert_keeps(got, graph):
    for key, value in graph.items():
        if torch.is_tensor(value):
            assert_close(got[key], value, rtol=0, atol=0)
        else:
            assert got[key] == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_everything_in_a_file_is_kept(read, encoding):
    graph = read(DOCUMENT, encoding)
    assert graph.node_name == ["zoë", "7", "isolated", 7]
    assert graph.hyperedge_name == ["empty", -3, "unlisted"]
    assert (graph.num_nodes, graph.num_hyperedges) == (4, 3)
    assert graph.hyperedge_index.tolist() == [[3, 0, 1], [1, 2, 1]]
    assert graph.node_weight.tolist() == [0.1, 1, 1, 1]
    assert_close(graph.hyperedge_weight, torch.tensor([1.0, 2, 1]))
    assert_close(graph.entry_weight, torch.tensor([0.5, 1, 1]))
    assert graph.node_properties == [DOCUMENT["nodes"][0]["attrs"], {"num_nodes": "many"}, {}, {}]
    assert graph.hyperedge_properties == [{"type": "draft"}, {}, {}]
    assert graph.entry_properties == [{"role": "chair"}, {}, {}]
    assert graph.metadata == DOCUMENT["metadata"]


def test_a_file_survives_being_written_again(read, path):
    graph = read(DOCUMENT)
    again = written_and_read(graph, path)
    assert set(again.keys()) == set(graph.keys())
    assert_keeps(again, graph)
    assert_keeps(read(DOCUMENT), graph)  # writing changed nothing in it


def test_a_graphs_own_attributes_come_back(path):
    graph = Hypergraph.from_node_sets(
        [[0, 2], [], [1, 2]],
        torch.randn(4, 2),
        y=torch.tensor([1]),
        hyperedge_type=torch.tensor([1, 0, 1]),
        hyperedge_kinds=("sentence", "topic"),
        train_mask=torch.tensor([True, False, True, True]),
        cell_index=torch.arange(8).view(2, 4),
        weight=torch.rand(4),
        word=["a", "b", None, "d"],
        hyperedge_attr=torch.randn(3, 2, 2).bfloat16(),
        hyperedge_weight=torch.rand(3),
        entry_count=torch.arange(4, dtype=torch.int16),
        score=torch.tensor(0.3, dtype=torch.float64),
        source="tickets",
    )
    got = written_and_read(graph, path)
    assert_keeps(got, graph)
    assert set(got.keys()) - set(graph.keys()) == {"node_name", "hyperedge_name"}


@pytest.mark.parametrize("x", [None, torch.zeros(0, 3), torch.zeros(1, 3), torch.zeros(2, 0)])
def test_graphs_without_entries(x, path):
    assert_keeps(written_and_read(Hypergraph(x), path), Hypergraph(x))


def test_numpy_values_come_back_as_lists(path):
    graph = Hypergraph(num_nodes=2, node_name=np.array([5, 9]), size_=np.array([0.5, 1.5]))
    got = written_and_read(graph, path)
    assert (got.node_name, got.size_) == ([5, 9], [0.5, 1.5])


def test_ids_that_count_from_zero_are_the_numbers(read):
    graph = read({"nodes": [{"node": 2.0}], "incidences": [{"edge": 1, "node": 1}, ONE]})
    assert graph.node_name == [0, 1, 2]
    assert graph.hyperedge_index.tolist() == [[1, 0], [1, 0]]


def test_repeated_records(read):
    nodes = [{"node": 0, "attrs": {"a": 1}}, {"node": 0, "weight": 2, "attrs": {"a": 1, "b": 2}}]
    graph = read({"nodes": nodes, "incidences": [ONE, ONE]})
    assert graph.node_properties == [{"a": 1, "b": 2}]
    assert (graph.node_weight.tolist(), graph.num_edges) == ([2], 2)


def test_two_different_weights_are_both_kept(read, path):
    graph = read({"incidences": [], "edges": [{"edge": 0, "weight": 2, "attrs": {"weight": 3}}]})
    again = written_and_read(graph, path)
    assert (again.hyperedge_weight.tolist(), again.hyperedge_properties) == ([2], [{"weight": 3}])


def test_parts_and_transforms_keep_the_names(read, path):
    graph = read(DOCUMENT)
    part = written_and_read(graph.subgraph([3, 1]), path)
    assert (part.node_name, part.hyperedge_name) == ([7, "7"], [-3])
    assert part.entry_properties == [{"role": "chair"}, {}]
    looped = written_and_read(AddSelfLoops()(graph), path)
    assert looped.hyperedge_name == ["empty", -3, "unlisted", 0, 1, 2, 3]
    (sampled,) = HypergraphLoader(graph, [-1], input_nodes=[0])
    assert (sampled.node_name, sampled.hyperedge_name) == (["zoë"], ["unlisted"])
    assert Batch.from_data_list([graph, graph]).hyperedge_index[:, 3].tolist() == [7, 4]


@pytest.mark.parametrize("edited", [{}, {"y": "two"}, {"y": 2.5}, {"y": [1, 2]}])
def test_a_tensor_that_was_edited_elsewhere_stays_among_the_properties(edited, read, path):
    Hypergraph(num_nodes=2, y=torch.tensor([0, 1])).to_hif(path)
    document = json.loads(path.read_text())
    document["nodes"][1]["attrs"] = edited
    graph = read(document)
    assert (graph.y, graph.node_properties) == (None, [{"y": 0}, edited])


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], r"the file is \[\], not an object"),
        ({"nodes": []}, "the file lacks 'incidences'"),
        ({"incidences": {}}, "the incidences {}.* Make it a list"),
        ({"incidences": [], "title": 1}, "'title'.* Move it into 'metadata'"),
        ({"incidences": [], "metadata": [1]}, r"the metadata \[1\].* Make it an object"),
        ({"incidences": [], "metadata": {"pyg_stc": 3}}, "'pyg_stc': 3.* Rename"),
        ({"incidences": [], "network-type": "mixed"}, "'mixed'.* 'undirected', 'directed' or"),
        ({"incidences": [ONE, [0, 1]]}, r"incidences\[1\] is \[0, 1\], not an object"),
        ({"incidences": [{"edge": 0}]}, r"incidences\[0\] lacks 'node'"),
        ({"incidences": [ONE | {"node": 1.5}]}, "the node 1.5.* a string or an integer"),
        ({"incidences": [ONE | {"edge": True}]}, "the edge True"),
        ({"incidences": [ONE | {"weight": "2"}]}, "the weight '2'.* Make it a number"),
        ({"incidences": [ONE | {"weight": 2**53 + 1}]}, "more digits than float64"),
        ({"incidences": [ONE | {"direction": "up"}]}, "'up'.* 'head' or 'tail'"),
        ({"incidences": [], "nodes": [{"node": 0, "age": 3}]}, "'age'.* Move it into 'attrs'"),
        (
            {"incidences": [], "edges": [{"edge": "e", "weight": 1}, {"edge": "e", "weight": 2}]},
            "edge 'e' is listed with the weight 1 and again with 2",
        ),
    ],
)
def test_files_that_break_the_schema(read, document, message):
    with pytest.raises(ValueError, match=f"Cannot read .*graph.json as HIF: .*{message}"):
        read(document)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not readable JSON"),
        (b'{"incidences": [', "not readable JSON.*line 1"),
        (gzip.compress(b"{}", mtime=0), "Unpack it"),
        (b'{"incidences": [], "incidences": []}', "'incidences' twice"),
    ],
)
def test_files_that_are_not_sound_json(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        Hypergraph.from_hif(path)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"edge_index": torch.tensor([[0], [1]])}, "has an edge_index"),
        ({"x": torch.tensor([[0.0], [torch.nan]])}, "x holds nan.* del graph.x"),
        ({"x": torch.eye(2).to_sparse()}, "x is sparse"),
        ({"tags": [{1}, {2}]}, "tags holds {1}"),
        ({"metadata": {1: "one"}}, "metadata holds {1: 'one'}"),
        ({"metadata": {"pyg_stc": {}}}, "a name that is taken"),
        ({"node_name": ["a", "a"]}, "node_name has 'a' 2 times"),
        ({"node_name": ["a"]}, "does not have 2 items"),
        ({"node_name": [("a", 1), "b"]}, "a string or an integer"),
        ({"node_weight": torch.ones(2, 2)}, "Make it a number"),
        ({"y": torch.ones(2), "node_properties": [{"y": 1}, {}]}, "'y' is both"),
    ],
)
def test_what_cannot_be_written_leaves_the_old_file(path, attributes, message):
    path.write_text("old")
    with pytest.raises(ValueError, match=f"Cannot write .*graph.json as HIF: .*{message}"):
        Hypergraph.from_node_sets([[0, 1]], **attributes).to_hif(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_batch_is_refused(path):
    with pytest.raises(ValueError, match="to_data_list"):
        Batch.from_data_list([Hypergraph.from_node_sets([[0]])]).to_hif(path)


def with_graph_attribute(tmp_path, name, description):
    metadata = {"pyg_stc": {"graph": {name: description}}}
    document = {"incidences": [{"edge": 0, "node": 0}], "metadata": metadata}
    (tmp_path / "a.json").write_text(json.dumps(document))
    return Hypergraph.from_hif(tmp_path / "a.json")


def test_a_shape_cannot_add_rows_that_the_file_lacks(tmp_path):
    empty = {"value": [], "dtype": "float32"}
    assert with_graph_attribute(tmp_path, "y", empty | {"shape": [10**10, 0]}).y == []
    assert with_graph_attribute(tmp_path, "y", empty | {"shape": [0, 7]}).y.shape == (0, 7)


@pytest.mark.parametrize("name", ["num_hyperedges", "to_hif", "_store", "self", "edge_index", "x"])
def test_metadata_cannot_take_a_name_that_the_graph_needs(tmp_path, name):
    with pytest.raises(ValueError, match="Rename or remove it"):
        with_graph_attribute(tmp_path, name, {"value": 10**10})

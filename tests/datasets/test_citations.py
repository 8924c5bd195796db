import hashlib
import pickle

import pytest
import torch_geometric.transforms as T

from pyg_stc.datasets import CitationHypergraph, citations


@pytest.mark.parametrize(
    ("name", "hyperedges", "entries"),
    [("cora-cocitation", 1579, 4786), ("cora-coauthorship", 1072, 4585)],
)
def test_cora_has_its_published_counts(cora, name, hyperedges, entries):
    dataset = CitationHypergraph(name=name, transform=T.RandomNodeSplit(num_val=9, num_test=9))
    (graph,) = dataset
    assert (dataset.num_features, dataset.num_classes, graph.num_nodes) == (1433, 7, 2708)
    assert (graph.num_hyperedges, graph.hyperedge_index.size(1)) == (hyperedges, entries)
    assert graph.x.sum() == 49_216
    assert graph.train_mask.sum() == 2690


def test_a_changed_file_is_not_unpickled(cora, monkeypatch):
    (cora / "cora-cocitation" / "raw" / "features.pickle").write_bytes(pickle.dumps([]))
    monkeypatch.setattr(citations, "_ArrayUnpickler", None)
    with pytest.raises(ValueError, match=r"features\.pickle does not have the published checksum"):
        CitationHypergraph()


def test_a_pickle_may_name_only_arrays(tmp_path, capsys):
    class Printing:
        def __reduce__(self):
            return print, ("it ran",)

    (tmp_path / "file").write_bytes(content := pickle.dumps(Printing()))
    with pytest.raises(ValueError, match=r"names builtins\.print"):
        citations._read(tmp_path / "file", hashlib.sha256(content).hexdigest())
    assert capsys.readouterr().out == ""


def test_an_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match="cora-coauthorship"):
        CitationHypergraph(name="cora")

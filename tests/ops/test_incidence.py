import pickle

import pytest
import torch

from pyg_stc.ops import Incidence, attend, sorting
from pyg_stc.ops.incidence import layout
from pyg_stc.ops.segments import empty_segments, sort_with_torch
from tests.ops.structures import LENGTHS, structure


@pytest.mark.parametrize(
    ("edge_index", "message"),
    [
        ([[0, 3], [0, 1]], "Entry 1 has source index 3, .* 3 sources"),
        ([[0, 1], [2, 1]], "Entry 0 has target index 2, .* 2 targets"),
        ([[0, -1], [0, 1]], "source index -1"),
        ([[2**32, 0], [0, 1]], f"source index {2**32}"),
        ([[0, 1], [0, 1], [0, 1]], r"shape \[3, 2\]"),
        ([[0.0], [1.0]], "dtype torch.float32"),
    ],
)
@pytest.mark.parametrize("sorter", ["numba", "torch"])
def test_bad_entries_are_named(edge_index, message, sorter, monkeypatch):
    monkeypatch.setattr(sorting, "resolve_backend", lambda *_: sorter)
    device = "cuda" if sorter == "torch" and torch.cuda.is_available() else "cpu"
    with pytest.raises(ValueError, match=message):
        Incidence(torch.tensor(edge_index, device=device), (3, 2))


def test_later_edits_do_not_reach_it(backend, device):
    edge_index = torch.tensor([[0, 1, 2], [1, 1, 0]], device=device)
    inc, value = Incidence(edge_index, (3, 2)), torch.tensor([[1.0], [3.0], [5.0]], device=device)
    edge_index.zero_()
    inc.edge_index.zero_()
    assert inc.edge_index.tolist() == [[0, 1, 2], [1, 1, 0]]
    assert attend(value, None, inc, backend=backend).tolist() == [[5], [2]]


@pytest.mark.parametrize("name", LENGTHS)
def test_both_sorts_match_pythons(name):
    (source, target), (num_sources, num_targets) = structure(name)
    order = sorted(range(len(target)), key=target.tolist().__getitem__)
    counted = layout(Incidence(torch.stack([source, target]), (num_sources, num_targets)))[0]
    compared = empty_segments(target, num_targets, num_sources)
    sort_with_torch(target, source, compared)
    assert counted.may_have_hubs == (name == "hubs")
    for ptr, table, _ in (counted, compared):
        assert table.dtype == torch.int32
        assert ptr.tolist() == [0, *torch.tensor(LENGTHS[name]).cumsum(0).tolist()]
        assert table.tolist() == [source[order].tolist(), target[order].tolist(), order]


def test_transposing_moving_and_pickling_keep_the_entry_order():
    edge_index, size = structure("mixed")
    inc = Incidence(edge_index.int(), size)
    assert inc.t().size == size[::-1]
    assert inc.t().edge_index.equal(edge_index.flip(0))
    assert inc.to("cpu").edge_index.equal(edge_index)
    assert inc.to("meta").device.type == "meta"
    assert pickle.loads(pickle.dumps(inc.t())).t().edge_index.equal(edge_index)

import pickle

import pytest
import torch

from pyg_stc.ops import Incidence
from pyg_stc.ops.segments import group, sort_with_torch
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
def test_bad_entries_are_named(edge_index, message):
    with pytest.raises(ValueError, match=message):
        Incidence(torch.tensor(edge_index), (3, 2))


@pytest.mark.parametrize("name", LENGTHS)
def test_both_sorts_match_pythons(name):
    (source, target), (num_sources, num_targets) = structure(name)
    order = sorted(range(len(target)), key=target.tolist().__getitem__)
    counted = group(target, source, num_targets, num_sources, "target")
    compared = [torch.empty_like(part) for part in counted]
    sort_with_torch(target, source, *compared)
    for ptr, table in (counted, compared):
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

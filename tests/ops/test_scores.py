import pytest
import torch
import torch.nn.functional as F

from pyg_stc.ops import Incidence, dot_scores, gatv2_scores
from tests import dense
from tests.ops.structures import LENGTHS, leaves, present, structure


def check(kind, name, row, with_edge, backend, device, dtype=torch.float64, tolerance=1e-10):
    edge_index, size = structure(name)
    tensors = [torch.randn(rows, *row) for rows in (*size, edge_index.size(1))]
    tensors = [*tensors[:2], tensors[2] if with_edge else None]
    ours, oracle = leaves([*tensors, torch.randn(row) if kind == "gatv2" else None], dtype, device)
    inc, options = Incidence(edge_index.to(device), size), {"edge": ours[2], "backend": backend}
    source, target = (
        torch.einsum("ne,n...->e...", dense.one_hot(index, len(x)), x)
        for index, x in zip(edge_index, oracle, strict=False)
    )
    source = source + oracle[2] if with_edge else source
    if kind == "dot":
        out = dot_scores(ours[1], ours[0], inc, scale=0.3, **options)
        expected = 0.3 * torch.einsum("...c,...c->...", source, target)
    else:
        out = gatv2_scores(*ours[:2], ours[3], inc, negative_slope=0.1, **options)
        expected = (F.leaky_relu(source + target, 0.1) * oracle[3]).sum(-1)
    assert out.dtype == torch.promote_types(dtype, torch.float32)
    dense.assert_same_with_gradients(out, expected, present(ours), present(oracle), tolerance)


both_kinds = pytest.mark.parametrize("kind", ["dot", "gatv2"])


@both_kinds
@pytest.mark.parametrize("name", LENGTHS)
@pytest.mark.parametrize("with_edge", [False, True])
def test_matches_dense_formula(kind, name, with_edge, backend, device):
    check(kind, name, (2, 5), with_edge, backend, device)


@both_kinds
@pytest.mark.parametrize("row", [(7,), (1, 1), (11, 1), (3, 16), (2, 75), (1, 1100), (2, 0)])
def test_widths(kind, row, backend, device):
    check(kind, "mixed", row, True, backend, device)


@both_kinds
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 4e-2)])
def test_float_types(kind, dtype, tolerance, backend, device):
    check(kind, "mixed", (2, 8), False, backend, device, dtype, tolerance)


def test_half_precision_accumulates_wide(backend, device):
    inc = Incidence(torch.zeros(2, 1, dtype=torch.long, device=device), (1, 1))
    x = torch.full((1, 1000), 16.0, dtype=torch.float16, device=device)
    assert dot_scores(x, x, inc, backend=backend).item() == 256_000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": torch.ones(2, 4)}, r"source has shape \[2, 4\]. Pass \[3, 4\].* each source"),
        ({"target": torch.ones(2, 5)}, r"target has shape \[2, 5\]. Pass \[2, 4\]"),
        ({"edge": torch.ones(3, 4)}, r"edge has shape \[3, 4\]. Pass \[2, 4\]"),
        ({"att": torch.ones(1, 4)}, r"att has shape \[1, 4\]. Pass \[4\]"),
        ({"att": torch.ones(4).long()}, "att has dtype torch.int64"),
    ],
)
def test_bad_arguments_are_named(change, message):
    good = {"source": torch.ones(3, 4), "target": torch.ones(2, 4), "att": torch.ones(4)}
    with pytest.raises(ValueError, match=message):
        gatv2_scores(inc=Incidence(torch.tensor([[0, 2], [1, 1]]), (3, 2)), **good | change)

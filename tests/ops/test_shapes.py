"""No tensor with the wrong number of rows reaches a kernel, by way of any operation or layer."""

import pytest
import torch
from torch.testing import assert_close

from pyg_stc import nn, ops
from pyg_stc.ops.incidence import layout
from pyg_stc.ops.kernels import Attend, Scoring, Softmax, Spmm
from pyg_stc.ops.operators import attend, scores, softmax, spmm
from pyg_stc.ops.scores import additive_scores
from pyg_stc.ops.segments import Unsorted

S, T, E = 7, 5, 20
EDGES = torch.stack([torch.arange(E) % S, torch.arange(E) % T])
INC = ops.Incidence(EDGES, (S, T))
SIDES = layout(INC)
VALUE, SCORES, PAIR = (S, 2, 3), [(S, 2), (T, 2), (E, 2)], [(S, 2, 3), (T, 2, 3), (E, 2, 3)]
PUBLIC = {
    "attend": (
        [VALUE, *SCORES],
        lambda v, s, t, e, **b: ops.attend(v, s, INC, target_score=t, edge_score=e, **b),
    ),
    "attention_weights": (
        SCORES,
        lambda s, t, e, **b: ops.attention_weights(s, INC, target_score=t, edge_score=e, **b),
    ),
    "spmm": ([VALUE, (E, 2)], lambda v, w, **b: ops.spmm(v, w, INC, **b)),
    "dot_scores": (PAIR, lambda s, t, e, **b: ops.dot_scores(t, s, INC, edge=e, **b)),
    "gatv2_scores": (
        [*PAIR, (2, 3)],
        lambda s, t, e, att, **b: ops.gatv2_scores(s, t, att, INC, edge=e, **b),
    ),
    "additive_scores": (SCORES, lambda s, t, e, backend: additive_scores(s, t, e, INC, 1, backend)),
    "softmax": ([(E, 2)], lambda x, **b: ops.scatter_softmax(x, INC, 0, **b)),
    "log-softmax": ([(E, 2)], lambda x, **b: ops.scatter_log_softmax(x, EDGES[1], 0, **b)),
}
OPERATORS = {
    "attend": ([VALUE, *SCORES], lambda *x: attend.attend(*x, None, *SIDES, Attend("numba"))),
    "spmm": ([VALUE, (E, 2)], lambda *x: spmm.spmm(*x, *SIDES, Spmm("numba"))),
    "scores": ([*PAIR, (2, 3)], lambda *x: scores.scores(*x, *SIDES, Scoring("numba"))),
    "softmax": ([(E, 2)], lambda x: softmax.softmax(x, SIDES[0], Softmax("numba"))),
    "unsorted": (
        [(E, 2)],
        lambda x: softmax.unsorted_softmax(x, Unsorted(EDGES[1], T), Softmax("numba")),
    ),
}
NO_LOOPS = {"edge_dim": 2, "add_self_loops": False}
X, TARGETS = torch.ones(S, 3), torch.ones(T, 3)
LAYERS = {
    "GATConv": ([(E, 2)], lambda e: nn.GATConv(3, 4, **NO_LOOPS)(X, EDGES, e)),
    "GATConv with loops": ([(E, 2)], lambda e: nn.GATConv(3, 4, edge_dim=2)(X, EDGES, e)),
    "GATv2Conv": ([(E, 2)], lambda e: nn.GATv2Conv(3, 4, **NO_LOOPS)(X, EDGES, e)),
    "TransformerConv": ([(E, 2)], lambda e: nn.TransformerConv(3, 4, edge_dim=2)(X, EDGES, e)),
    "HyperGATConv": (
        [(T, 2), (E,), (T,)],
        lambda *x: nn.HyperGATConv(3, 4, hyperedge_dim=2)(X, EDGES, T, *x),
    ),
    "HyperGATConv with loops": (
        [(T, 2), (E,), (T,)],
        lambda *x: nn.HyperGATConv(3, 4, hyperedge_dim=2, add_self_loops=True, logit_dropout=0.1)(
            X, EDGES, T, *x
        ),
    ),
    "NodeAttention": ([(E,)], lambda p: nn.NodeAttention(3, 4)((X, None), EDGES, (S, T), p)),
    "HyperedgeAttention": (
        [(T, 3), (E,)],
        lambda x, p: nn.HyperedgeAttention(3, 4, scoring="gat")((X, x), EDGES, (S, T), p),
    ),
    "WordGraphConv": ([(E,)], lambda w: nn.WordGraphConv(3, 4)(X, EDGES, w)),
    "TextGraphConv": ([(E,)], lambda w: nn.TextGraphConv(3, 4)((X, TARGETS), EDGES, w)),
    "TfidfPooling": ([(E,)], lambda w: nn.TfidfPooling()((X, None), EDGES, w, (S, T))),
}


def check_refusals(shapes, call, single_row=True):
    call(*map(torch.ones, shapes))
    for position, (rows, *rest) in enumerate(shapes):
        for wrong in {rows - 1, rows + 1, 50 * rows, *[1] * single_row}:
            inputs = [torch.ones(shape) for shape in shapes]
            inputs[position] = torch.ones(wrong, *rest)
            with pytest.raises(ValueError, match=r"has shape|entries"):
                call(*inputs)


@pytest.mark.parametrize("name", PUBLIC)
@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_public_operations(name, backend):
    shapes, call = PUBLIC[name]
    check_refusals(shapes, lambda *inputs: call(*inputs, backend=backend))


@pytest.mark.parametrize("name", OPERATORS)
def test_the_operators_behind_them(name):
    check_refusals(*OPERATORS[name])


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    """One row of ``edge_attr`` goes to PyG, which may broadcast it."""
    check_refusals(*LAYERS[name], single_row=not name.startswith(("GAT", "Transformer")))


def test_a_learned_scale_gets_its_gradient_and_a_learned_slope_is_refused():
    key, query, _ = (torch.randn(shape) for shape in PAIR)
    scale = torch.tensor([0.5, 2.0], requires_grad=True)
    ops.dot_scores(query, key, INC, scale=scale).sum().backward()
    assert_close(scale.grad, (query[EDGES[1]] * key[EDGES[0]]).sum((0, 2)))
    with pytest.raises(TypeError, match="negative_slope is a tensor that requires a gradient"):
        ops.gatv2_scores(key, query, key[0], INC, negative_slope=scale[0])
    with pytest.raises(TypeError, match="negative_slope is a tensor that requires a gradient"):
        ops.attend(key, key[..., 0], INC, negative_slope=scale[0])

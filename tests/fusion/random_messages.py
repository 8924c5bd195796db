"""Seeded random messages against PyG, with operands of every type, and under autocast.

The tests try a few. ``python -m tests.fusion.random_messages 5000`` tries so many, and a second
number is the first seed. They run on a GPU if there is one.
"""

import random
import sys
import warnings
from collections import Counter
from contextlib import nullcontext, suppress
from types import SimpleNamespace
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import scatter, softmax

from tests.fusion.exactness import assert_like_pyg
from tests.fusion.helpers import DEVICE, EDGES, NODES, WIDTH, graph

FLOATS = [torch.float32, torch.float32, torch.float64, torch.bfloat16, torch.float16]
OTHERS = [torch.int64, torch.int32, torch.bool]


def heads(x):
    return x.view(len(x), 2, -1)


def weights(shared, logit, index):
    """Of integers they are float32, whose rounding shows in a wider result."""
    result = softmax(logit, index, num_nodes=NODES)
    shared.hidden.add(result.dtype)
    return result


UNARY = [
    torch.relu, torch.sigmoid, torch.tanh, torch.abs, torch.neg, torch.sin, F.gelu, F.silu, F.elu,
    F.softplus, F.leaky_relu, F.mish, F.logsigmoid, torch.sign, torch.detach, torch.Tensor.float,
    torch.Tensor.double, lambda x: x.clamp(-0.5, 1), lambda x: (x * x + 1).log(),
    lambda x: 2 - x / 3, lambda x: x**3, lambda x: 1 / (1 + x * x), lambda x: x > 0.1,
    lambda x: F.normalize(x + 3, dim=-1), lambda x: heads(x).softmax(1).flatten(1),
    lambda x: x - x.mean(0), lambda x: (x + 1).relu_(), lambda x: F.layer_norm(x, [WIDTH]),
    lambda x: torch.cat([x[:, 2:], x[:, :2]], 1), lambda x: x[:, :1].expand(-1, WIDTH),
]  # fmt: skip
BINARY = [
    torch.add, torch.sub, torch.sub, torch.mul, torch.maximum, lambda x, y: x / (y * y + 1),
    lambda x, y: x * y.sum(-1, keepdim=True), lambda x, y: torch.where(y > 0.3, x, y),
    lambda x, y: (heads(x) * (heads(x) * heads(y)).sum(-1, keepdim=True)).view(-1, WIDTH),
    lambda x, y: (heads(x) + heads(y)[:, :1]).flatten(1), lambda x, y: x * (x >= y),
    lambda x, y: torch.lerp(x, y, 0.7), lambda x, y: torch.add(x, y, alpha=-2),
    lambda x, y: torch.stack([x, y], 1).mean(1), lambda x, y: x * (x - y).norm(dim=1, keepdim=True),
]  # fmt: skip
WITH_WEIGHTS = [
    lambda s, i, x, y: s.lin(x),
    lambda s, i, x, y: s.lin(x - y),
    lambda s, i, x, y: x + s.lin(x),
    lambda s, i, x, y: s.pair(torch.cat([x, y], -1)),
    lambda s, i, x, y: s.pair(torch.cat([x, y - x], -1)),
    lambda s, i, x, y: x * s.weight,
    lambda s, i, x, y: x @ s.lin.weight,
    lambda s, i, x, y: F.prelu(x, s.weight),
    lambda s, i, x, y: x.masked_fill(y > 0.2, s.weight[0]),
    lambda s, i, x, y: x * s.lin.weight[i % WIDTH],
    lambda s, i, x, y: x * s.lin.weight[s.kind],
    lambda s, i, x, y: s.pair(torch.cat([x, s.lin.weight[s.kind]], -1)),
    lambda s, i, x, y: s.lin(x - s.lin.weight[s.kind]),
    lambda s, i, x, y: (x[:, None] @ s.pair.weight.view(2, WIDTH, WIDTH)[s.kind % 2])[:, 0],
    lambda s, i, x, y: s.lin(x) * y[:, :1],
    lambda s, i, x, y: s.pair(torch.cat([x, y], -1)) / (1 + y[:, :1].abs()) + 2 * s.lin(y),
    lambda s, i, x, y: F.linear(torch.cat([x, y[:, :1]], -1), s.pair.weight[:, : WIDTH + 1]),
    lambda s, i, x, y: weights(s, y[:, :1], i) * x,
    lambda s, i, x, y: weights(s, x, i) * y,
]


class RandomLayer(MessagePassing):
    def __init__(self, seed, is_by_hand, **options):
        super().__init__(**options)
        self.seed, self.is_by_hand = seed, is_by_hand
        self.lin, self.pair = torch.nn.Linear(WIDTH, WIDTH), torch.nn.Linear(2 * WIDTH, WIDTH)
        self.weight = torch.nn.Parameter(torch.randn(WIDTH))

    def forward(self, edge_index, x, y, e):
        kind = torch.arange(EDGES, device=x.device) * 3 % 5
        if not self.is_by_hand:
            return self.propagate(edge_index, x=x, y=y, e=e, kind=kind)
        j, i = edge_index
        messages = self.message(x[i], x[j], y.index_select(0, i), y[j, :], e, i, kind)
        return scatter(messages, i, 0, NODES, self.aggr)

    def message(self, x_i, x_j, y_i, y_j, e, index, kind):
        draw, shared = random.Random(self.seed), SimpleNamespace(kind=kind, weight=self.weight)
        shared.lin, shared.pair, shared.hidden = self.lin, self.pair, set()
        given = [x_i, x_j, x_i, x_j, y_i, y_j, e]
        values = [draw.choice(given)]
        for _ in range(draw.randint(1, 7)):
            pair = draw.sample([values[-1], draw.choice(given + values)], 2)
            group = draw.choice([UNARY, BINARY, WITH_WEIGHTS])
            arguments = pair[:1] if group is UNARY else pair
            function, first = draw.choice(group), [shared, index] * (group is WITH_WEIGHTS)
            with suppress(RuntimeError, TypeError):  # torch refuses the types, and so must we
                values.append(function(*first, *arguments))
        self.float_types = {x.dtype for x in values if x.is_floating_point()} | shared.hidden
        return values[-1]


def check_random_message(seed):
    """Returns what the report says, or ``None`` if PyG raised and so did we."""
    draw = random.Random(-seed - 1)
    torch.manual_seed(seed)
    dtype = draw.choice(FLOATS)

    def numbers(rows, kind):
        if not kind.is_floating_point:
            return torch.randint(-3, 4, (rows, WIDTH)).to(DEVICE, kind)
        offset = draw.choice([0, 0, 0, 1000]) if kind.itemsize > 2 else 0
        return (
            (offset + torch.randn(rows, WIDTH).double())
            .to(DEVICE, kind)
            .requires_grad_(draw.random() < 0.8)
        )

    kinds = [dtype, *(draw.choice([dtype] * 6 + FLOATS + OTHERS) for _ in range(2))]
    inputs = dict(zip("xye", map(numbers, (NODES, NODES, EDGES), kinds), strict=True))
    aggr = draw.choice(["sum", "sum", "mean", "max", "min"])
    flow = draw.choice(["source_to_target"] * 3 + ["target_to_source"])
    autocast = (
        draw.choice([None, torch.bfloat16, torch.float16]) if dtype == torch.float32 else None
    )
    layer = RandomLayer(seed, draw.random() < 0.3, aggr=aggr, flow=flow).to(DEVICE, dtype)
    without_blocks = patch("pyg_stc.fusion.evaluation.reason_for_blocks", return_value="")
    grad_mode = torch.set_grad_enabled(draw.random() < 0.85)
    with grad_mode, without_blocks if draw.random() < 0.5 else nullcontext():
        return assert_like_pyg(layer, inputs | {"edge_index": graph().to(DEVICE)}, autocast)


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    count, first = map(int, [*sys.argv[1:], 0][:2])
    tally = Counter()
    for seed in range(first, first + count):
        try:
            row = check_random_message(seed)
            tally["both raised" if row is None else "fused" if row.fused else "not all fused"] += 1
        except Exception as error:
            tally["different"] += 1
            print(f"Seed {seed}: {' '.join(repr(error).split()):.150}", flush=True)
    print(dict(tally))
    sys.exit(tally["different"] > 0)

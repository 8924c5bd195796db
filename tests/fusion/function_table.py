"""A row for each torch function that a trace knows: the calls that are tried against PyG.

A row's calls are made with every function and method of that name, whether or not torch accepts
them. In a call, ``f`` is the function and ``v`` holds the operands:

    a, b     [edges, 4], a product of both ends and a gather, of the first and the second type
    e        [edges, 4], given for each edge, of the second type
    w, p     [edges, 1] and [edges]
    h        ``a`` as [edges, 2, 2]
    mask     [edges, 4] booleans
    kind     [edges] numbers below 3
    i        the targets
    vector, matrix, scalar   parameters of the second type, or plain tensors if that is no float
"""

from math import inf, nan

import torch

NODES = 9
NUMBERS = [0, 2, -0.1, True, 1e30, 1e-30, 10**20, inf, -inf, nan]
TABLE = {}
OTHER = torch.arange(24) * 5 % 7  # an index that is no row of edge_index


def row(names, *calls):
    for name in names.split():
        TABLE.setdefault(name, []).extend(calls)


def each(call, values=NUMBERS):
    return [lambda f, v, value=value: call(f, v, value) for value in values]


def zeros(v, like):
    return like.new_zeros(NODES, *like.shape[1:])


def spread(v):
    return v.i[:, None].expand_as(v.a)


def back(v, by_node):
    """A scatter's result, gathered again."""
    return by_node.index_select(0, v.i)


UNARY = [lambda f, v: f(v.a), lambda f, v: f(v.b), lambda f, v: f(v.e) * v.a, lambda f, v: f(v.w)]
IN_PLACE = lambda f, v: f(v.a, inplace=True) + v.a  # noqa: E731
BINARY = [
    lambda f, v: f(v.a, v.b), lambda f, v: f(v.e, v.a), lambda f, v: f(v.a, v.w),
    lambda f, v: f(v.a, v.a), lambda f, v: f(v.a, v.vector), lambda f, v: f(v.vector, v.a),
    lambda f, v: f(v.a, v.scalar), lambda f, v: f(v.a, torch.tensor(0.1, dtype=torch.float64)),
    lambda f, v: f(v.a, other=v.b), lambda f, v: f(v.a, v.p), lambda f, v: f(2, v.a),
    *each(lambda f, v, n: f(v.a, n)), lambda f, v: f(v.e, 0.1) * v.a, lambda f, v: f(v.a, 1j),
]  # fmt: skip
DIMS = [1, -1, 0, -2, 2, (1,), (), None]

row(
    "neg __neg__ negative abs __abs__ absolute sign square sqrt rsqrt reciprocal exp expm1 log "
    "log1p erf sigmoid expit tanh relu silu detach selu logsigmoid mish softsign relu6 gelu "
    "leaky_relu elu celu softplus hardtanh sin cos tan asin acos atan sinh cosh log2 log10 exp2 "
    "floor ceil round hardswish hardsigmoid tanhshrink nan_to_num isnan isfinite "
    "logical_not __invert__ zeros_like ones_like clone contiguous float double half bfloat16 long "
    "bool",
    *UNARY,
)
row("relu silu selu mish relu6 leaky_relu elu celu hardtanh hardswish hardsigmoid", IN_PLACE)
row("exp", lambda f, v: f(v.a, out=torch.empty(0)))
row("leaky_relu elu celu softplus nan_to_num full_like", *each(lambda f, v, n: f(v.a, n)))
row("leaky_relu elu softplus full_like", lambda f, v: f(v.a, v.scalar))
row("softplus", *each(lambda f, v, n: f(v.a, 3, n)), lambda f, v: f(v.a, beta=2, threshold=1))
row("gelu", *each(lambda f, v, kind: f(v.a, approximate=kind), ["tanh", "none", "other"]))
row("round", lambda f, v: f(v.a, decimals=1))
row("zeros_like ones_like", lambda f, v: f(v.a, dtype=torch.float32) * v.a)
row(
    "zeros_like",
    lambda f, v: f(v.a, requires_grad=True),
    lambda f, v: f(v.a, device="meta").dim() * v.a,
)
row(
    "add __add__ __radd__ sub __sub__ __rsub__ subtract mul __mul__ __rmul__ multiply div __div__ "
    "__truediv__ __rtruediv__ divide true_divide maximum minimum max min gt __gt__ ge __ge__ lt "
    "__lt__ le __le__ eq __eq__ ne __ne__ clamp_min clamp_max pow __pow__ __rpow__ atan2 "
    "logical_and logical_or __and__ __or__",
    *BINARY,
)
row("eq ge", lambda f, v: f(v.a * 0.3, (v.a * 0.3).amax(1, keepdim=True)))
row("add sub", *each(lambda f, v, n: f(v.a, v.b, alpha=n)), lambda f, v: f(v.a, 3, alpha=2))
row("div", *each(lambda f, v, mode: f(v.a, v.b, rounding_mode=mode), ["floor", "trunc", None]))
row("pow __pow__", *each(lambda f, v, n: f(v.a, n), [3, 4, 0.5, -0.5, -1, 1, 2.0, -2]))
row(
    "clamp clip hardtanh",
    *each(lambda f, v, ends: f(v.a, *ends), [(-1, 0.1), (1, -1), (0, 0), (None, 2), (None, None)]),
    *each(lambda f, v, n: f(v.a, n), NUMBERS[:-1]),
    *each(lambda f, v, n: f(v.a, -1, n), NUMBERS[:-1]),
    lambda f, v: f(v.a, v.b, v.e), lambda f, v: f(v.a, max=v.scalar),
    lambda f, v: f(v.e, max=0.1) == 0.1,
)  # fmt: skip
row("clamp clip", lambda f, v: f(v.a, nan))  # torch's hardtanh has no fixed gradient for it
row(
    "prelu",
    lambda f, v: f(v.a, v.vector), lambda f, v: f(v.h, v.vector[:2]),
    lambda f, v: f(v.a, v.vector[:1]),
    lambda f, v: f(v.a, v.vector[:3]), lambda f, v: f(v.a, v.scalar),
    lambda f, v: f(v.p, v.vector[:1]),
    lambda f, v: f(v.a, v.matrix),
)  # fmt: skip
row(
    "lerp addcmul",
    lambda f, v: f(v.a, v.b, v.e), lambda f, v: f(v.a, v.b, v.w),
    lambda f, v: f(v.a, v.vector, v.scalar),
    *each(lambda f, v, n: f(v.a, v.b, n), [*NUMBERS, 1, 0.7]),
    lambda f, v: f(v.a, v.b, v.e, value=3),
)  # fmt: skip
row(
    "masked_fill",
    *each(lambda f, v, n: f(v.a, v.mask, n), [*NUMBERS, 0.5, -1e9]),
    lambda f, v: f(v.a, v.mask, v.scalar),
    lambda f, v: f(v.w, v.mask, 1), lambda f, v: f(v.a, v.a > 0, 1), lambda f, v: f(v.a, v.e, 1),
    lambda f, v: f(v.a, v.mask, v.vector), lambda f, v: f(v.a, v.mask, 0.1) == 0.1,
)  # fmt: skip
row(
    "where",
    lambda f, v: f(v.mask, v.a, v.b), lambda f, v: f(v.a, v.mask, v.b),
    lambda f, v: f(v.e, v.a, v.b),
    *each(lambda f, v, n: f(v.mask, v.a, n)), lambda f, v: f(v.a > 0, 1, 0.5),
    lambda f, v: f(v.a, v.mask, 2),
    lambda f, v: f(v.mask, v.scalar, v.a), lambda f, v: f(v.mask[:, :1], v.vector, v.a),
    lambda f, v: f(v.mask)[0].sum() * v.a,
)  # fmt: skip

# Copies and casts.
row(
    "to",
    *each(
        lambda f, v, kind: f(v.a, kind) * v.b, [torch.float16, torch.float64, torch.int32, "cpu"]
    ),
)
row("to", lambda f, v: f(v.a, copy=True).mul_(2) + v.a, lambda f, v: f(v.a, "nowhere"))
row("to type_as", lambda f, v: f(v.a, v.e), lambda f, v: f(v.vector, v.a) * v.a)
row("contiguous", lambda f, v: f(v.h.transpose(1, 2)).view(-1, 4))
row("dropout alpha_dropout", *each(lambda f, v, p: f(v.a, p, False), [0, 0.5, 1, 2, -1]))
row("dropout alpha_dropout", lambda f, v: f(v.a, 0.0, True), lambda f, v: f(v.a, 1.0, True))
row("new_zeros new_ones", lambda f, v: f(v.a, 4) + v.a, lambda f, v: f(v.a, (len(v.a), 4)) + v.a)
row("new_zeros new_ones", lambda f, v: f(v.a, len(v.a))[:, None] + v.a, lambda f, v: f(v.a, -1))
row("new_empty", lambda f, v: f(v.a, 4).zero_() + v.a)
row("new_full", *each(lambda f, v, n: f(v.a, (4,), n) + v.a))
row("new_tensor", lambda f, v: f(v.a, [1, 2, 3, 4.5]) + v.a, lambda f, v: f(v.a, "text"))

# Shapes.
row(
    "view reshape",
    *each(lambda f, v, shape: f(v.a, shape), [(-1, 2, 2), (-1, 2), (-1, 3), (-1,), torch.int8]),
    lambda f, v: f(v.h.transpose(1, 2), (-1, 4)), lambda f, v: f(v.w.expand(-1, 4), (-1, 2, 2)),
)  # fmt: skip
row("view_as reshape_as expand_as", lambda f, v: f(v.a, v.h), lambda f, v: f(v.w, v.a))
row("view_as reshape_as expand_as", lambda f, v: f(v.vector, v.a) * v.a)
row("flatten squeeze unsqueeze unbind", lambda f, v: f(v.w), *each(lambda f, v, d: f(v.h, d), DIMS))
row("unflatten", *each(lambda f, v, d: f(v.a, d, (2, -1)), DIMS))
row(
    "expand broadcast_to repeat",
    *each(lambda f, v, n: f(v.w, n), [(-1, 4), (1, 4), (1, 0), (1, -1), (2, 1, 1)]),
)
row("repeat", lambda f, v: f(v.a, 1, 2), lambda f, v: f(v.a, 2, 1), lambda f, v: f(v.a))
row("permute", *each(lambda f, v, order: f(v.h, order), [(0, 2, 1), (1, 0, 2), (0, 1), (0, 1, 1)]))
row("transpose swapaxes movedim", *each(lambda f, v, d: f(v.h, d, -1), DIMS))
row(
    "narrow",
    *each(lambda f, v, n: f(v.a, *n), [(1, 1, 2), (-1, -3, 3), (1, 3, 2), (0, 0, 2), (1, 0, 0)]),
)
row("chunk split tensor_split", *each(lambda f, v, n: f(v.a, n, 1), [2, 3, 9, 0, [1, 3], [5]]))
row("chunk split tensor_split", lambda f, v: f(v.a, 2, dim=-1), lambda f, v: f(v.a, 1)[0])
row(
    "cat concat concatenate stack",
    *each(lambda f, v, d: f([v.a, v.b, v.e], d), DIMS), lambda f, v: f([v.a, v.w], dim=-1),
    lambda f, v: f((v.a, torch.ones(len(v.a), 4)), 1), lambda f, v: f([v.a, v.h], 1),
    lambda f, v: f([v.a, torch.empty(0)], 1),
)  # fmt: skip
KEYS = [
    (slice(None), 1), (slice(None), -1), (slice(None), 5), (..., slice(1, None)),
    (slice(None), None), (slice(None), slice(None, None, -1)), (slice(None), slice(0)),
    (..., 0, 0, 0), (slice(None), [1, 0]),
    (slice(None), True), (), ..., None, 0, (slice(None),) * 4,
]  # fmt: skip
row(
    "__getitem__",
    *each(lambda f, v, key: f(v.h, key), KEYS),
    lambda f, v: f(v.a, v.mask).sum() * v.a,
)
INDICES = [lambda v: v.kind, lambda v: v.kind - 2, lambda v: v.kind + 2, lambda v: v.kind.int()]
INDICES += [lambda v: v.i, lambda v: v.i % 4, lambda v: v.kind[:, None], lambda v: v.p]
row("__getitem__", *each(lambda f, v, index: f(v.matrix, index(v)), INDICES))
row(
    "__getitem__",
    lambda f, v: f(v.table, (v.i, ...)),
    lambda f, v: f(v.table[:, 0], (v.i, slice(None))),
)
row("index_select", *each(lambda f, v, index: f(v.matrix, 0, index(v)), INDICES))
row("index_select", *each(lambda f, v, d: f(v.table, d, v.i), DIMS), lambda f, v: f(v.e, 0, v.i))
row(
    "embedding",
    *each(lambda f, v, index: f(index(v), v.matrix), INDICES),
    lambda f, v: f(v.i, v.table),
)
row("embedding", *each(lambda f, v, n: f(v.kind, v.matrix, padding_idx=n), [0, -1, 7]))
row(
    "embedding",
    lambda f, v: f(v.i, v.table[:, 0]),
    lambda f, v: f(v.kind, v.matrix, scale_grad_by_freq=True),
)

# Within rows.
row(
    "sum mean amax amin logsumexp softmax log_softmax cumsum std var max min glu",
    *each(lambda f, v, d: f(v.a, d), DIMS), lambda f, v: f(v.h, dim=-1, keepdim=True),
    lambda f, v: f(v.a, 1, dtype=torch.float64), lambda f, v: f(v.b - v.source, 1),
    lambda f, v: f(v.a, True),
)  # fmt: skip
row(
    "norm vector_norm normalize repeat_interleave",
    *each(lambda f, v, d: f(v.a, 2, d), DIMS),
    *each(lambda f, v, p: f(v.a, p, dim=1), [1, 0, inf, -1]),
)  # fmt: skip
row(
    "cosine_similarity",
    lambda f, v: f(v.a, v.b),
    lambda f, v: f(v.a, v.vector, -1),
    lambda f, v: f(v.a, v.e, 0),
)
row(
    "cross",
    lambda f, v: f(v.a[:, 1:], v.b[:, 1:]),
    *each(lambda f, v, d: f(v.a[:, 1:], v.e[:, 1:], dim=d), DIMS),
)
row(
    "layer_norm rms_norm",
    lambda f, v: f(v.a, [4], v.vector),
    *each(lambda f, v, n: f(v.a, n), [(4,), 4, (3,)]),
)
row("layer_norm", lambda f, v: f(v.a, v.a.shape), lambda f, v: f(v.a, [4], v.vector, v.vector, 0.1))
row("group_norm", lambda f, v: f(v.a, 1, v.vector), *each(lambda f, v, n: f(v.a, n), [1, 3]))
row(
    "batch_norm",
    *each(
        lambda f, v, mode: f(
            v.a, torch.ones(4).to(v.a), torch.ones(4).to(v.a), v.vector, None, mode
        ),
        [False, True],
    ),
)
row(
    "linear",
    lambda f, v: f(v.a, v.matrix, v.vector), lambda f, v: f(v.b, v.matrix),
    lambda f, v: f(v.a, v.vector),
    lambda f, v: f(v.b - v.source, v.matrix, bias=v.vector).abs(),
    lambda f, v: f(v.a, v.matrix, v.scalar),
    lambda f, v: f(torch.cat([v.source[:, 2:], v.b[:, :1], v.w], 1), v.matrix, v.vector),
    lambda f, v: f(
        torch.cat([v.source, v.b - v.source], 1), torch.cat([v.matrix, v.matrix.t()], 1)
    ).abs(),
    lambda f, v: f(v.a, v.matrix[:, :3]), lambda f, v: f(v.a, v.e), lambda f, v: f(v.p, v.matrix),
)  # fmt: skip
row(
    "matmul __matmul__ mm bmm",
    lambda f, v: f(v.a, v.matrix), lambda f, v: f(v.a, v.vector),
    lambda f, v: f(v.h, v.e.view(-1, 2, 2)),
    lambda f, v: f(v.h, v.matrix[:2]), lambda f, v: f(v.matrix[:, :2], v.h),
    lambda f, v: f(v.a, v.scalar),
    lambda f, v: f(v.p, v.e) * v.a, lambda f, v: f(v.a, v.matrix[:3]),
)  # fmt: skip
row(
    "einsum",
    *each(
        lambda f, v, text: f(text, v.a, v.e),
        ["ec,ec->e", "ec,ed->ecd", "ec,ec", "...c,...c->...", "ec->e"],
    ),
    lambda f, v: f("ec,dc->ed", [v.a, v.matrix]), lambda f, v: f("ec,fc->ef", v.a, v.e),
    lambda f, v: f("ec,ec->c", v.a, v.e) * v.a, lambda f, v: f(v.a, [0, 1], [0]),
)  # fmt: skip


# With the edges in the second dimension, as for a batch of signals.
def batch(v):
    return v.table.view(NODES, 2, 2).transpose(0, 1).contiguous().index_select(1, v.i) * v.w


def unbatch(v, x):
    return x.transpose(0, 1) if x.shape[1:2] == v.i.shape else x


def in_batch(names, *calls):
    row(names, *[lambda f, v, call=call: unbatch(v, call(f, v, batch(v))) for call in calls])


SELECTIONS = [
    lambda i: (slice(None), i), lambda i: (..., i), lambda i: (..., i, slice(None)),
    lambda i: (slice(None), i, ...), lambda i: (0, i), lambda i: (None, i), lambda i: (i, i),
]  # fmt: skip
row("__getitem__", *each(lambda f, v, key: f(v.matrix[:, :, None], key(v.kind)), SELECTIONS))
row("index_select", *each(lambda f, v, d: f(v.matrix.view(1, 4, 4), d, v.kind), [1, 2, -2, 3]))
in_batch("__getitem__", *[lambda f, v, x, key=key: f(x, key) for key in KEYS])
in_batch("relu tanh clone contiguous double float neg", lambda f, v, x: f(x))
in_batch(
    "mul add sub __truediv__ maximum",
    lambda f, v, x: f(x, x), lambda f, v, x: f(v.w, x), lambda f, v, x: f(x, v.vector[:2]),
    lambda f, v, x: f(x, v.e[:, :2]), lambda f, v, x: f(x, v.p), lambda f, v, x: f(x, v.scalar),
    lambda f, v, x: f(x, v.vector[:2, None, None]), lambda f, v, x: f(x, v.h),
    lambda f, v, x: f(x, torch.ones(3, 1, len(v.i), 1)),
    lambda f, v, x: f(v.w, torch.ones(2, 1, 3)),
)  # fmt: skip
for dim in (0, 1, 2, -1, -2, -3, (0, 2), None):
    in_batch("sum mean amax amin softmax", lambda f, v, x, dim=dim: f(x, dim))
    in_batch("norm normalize", lambda f, v, x, dim=dim: f(x, 2, dim))
    in_batch("cat concat", lambda f, v, x, dim=dim: f([x, x * x], dim))
    in_batch("cat", lambda f, v, x, dim=dim: f([x, v.w], dim))
    in_batch("unsqueeze squeeze flatten", lambda f, v, x, dim=dim: f(x, dim))
for shape in [(2, -1, 2, 1), (2, 1, -1, 2), (-1, 4), (2, -1), (1, 2, -1, 2), (-1, 2, 2)]:
    in_batch("view reshape", lambda f, v, x, shape=shape: f(x.contiguous(), shape))
in_batch("expand", lambda f, v, x: f(x, 3, 2, -1, 2), lambda f, v, x: f(v.w, 2, -1, 3))
in_batch("expand_as", lambda f, v, x: f(v.w, x) * x, lambda f, v, x: f(v.p, x))
in_batch("linear", lambda f, v, x: f(x, v.matrix[:, :2], v.vector))
in_batch(
    "matmul __matmul__",
    lambda f, v, x: f(x, v.matrix[:2]), lambda f, v, x: f(x, v.vector[:2]),
    lambda f, v, x: f(x, v.matrix.view(2, 2, 4)), lambda f, v, x: f(x.sum(2), v.e),
)  # fmt: skip
for dim in (0, 1, -2, 2):
    in_batch(
        "scatter_add scatter_add_",
        lambda f, v, x, dim=dim: f(
            x.new_zeros(2, NODES, 2), dim, v.i.view(1, -1, 1).expand_as(x), x
        ).index_select(1, v.i),
    )
    in_batch(
        "index_add index_add_",
        lambda f, v, x, dim=dim: f(x.new_zeros(2, NODES, 2), dim, v.i, x).index_select(1, v.i),
    )

# A matrix for each type, and a number for each edge on either side of a product.
row("bmm matmul", lambda f, v: f(v.h, v.matrix.view(4, 2, 2)[v.kind]))
for scale in (lambda x, v: x * v.w, lambda x, v: 0.5 * x, lambda x, v: x / (2 + v.w * v.w)):
    row("mm matmul", lambda f, v, s=scale: s(f(v.a, v.matrix), v) + f(s(v.e, v), v.matrix))
    row("linear", lambda f, v, s=scale: s(s(f(v.a, v.matrix, v.vector) - v.b, v), v))

# Scatters.
row("scatter_add", lambda f, v: back(v, f(zeros(v, v.a), 0, OTHER[:, None].expand(-1, 4), v.a)))
row("scatter_add", lambda f, v: back(v, f(zeros(v, v.a), 0, OTHER.repeat(4).view(-1, 4), v.a)))
row("index_add", *each(lambda f, v, n: back(v, f(zeros(v, v.a), 0, OTHER + n, v.a)), [0, -1, 5]))
row(
    "scatter_add scatter_add_",
    *each(lambda f, v, d: back(v, f(zeros(v, v.a), d, spread(v), v.a)), [0, -2, 1]),
    lambda f, v: back(v, f(v.table.clone(), 0, spread(v), v.e)),
    lambda f, v: back(v, f(zeros(v, v.e), 0, spread(v), v.a)),
    lambda f, v: back(v, f(v.a.new_zeros(3, 4), 0, spread(v), v.a)),
    lambda f, v: back(v, f(zeros(v, v.a), 0, v.i[:, None], v.a)),
)  # fmt: skip
row(
    "scatter_reduce scatter_reduce_",
    *(
        lambda f, v, how=how, own=own: back(
            v, f(zeros(v, v.a), 0, spread(v), v.a, how, include_self=own)
        )
        for how in ("sum", "amax", "amin", "mean", "other")
        for own in (False, True)
    ),
)
row(
    "index_add index_add_",
    *each(lambda f, v, index: back(v, f(zeros(v, v.a), 0, index(v), v.a)), INDICES),
    lambda f, v: back(v, f(zeros(v, v.a), 0, v.i, v.a, alpha=2)),
    lambda f, v: back(v, f(v.table.clone(), 0, v.i, v.e)),
    lambda f, v: back(v, f(v.table, 0, v.i, v.e)),
)  # fmt: skip

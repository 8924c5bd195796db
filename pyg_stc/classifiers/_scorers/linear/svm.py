"""One-against-rest linear SVMs in which each class weighs the features in its own way.

Libraries would need a scaled copy of the matrix and a pass over it for every class. Here all
classes share each pass of dual coordinate descent (Hsieh et al., ICML 2008).
"""

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from pyg_stc.data.ragged import Ints
from pyg_stc.ops.cpu.lanes import prefetch
from pyg_stc.ops.threads import cached
from pyg_stc.text.vectors import Floats

_TOLERANCE = 0.01
_AHEAD = 12  # entries between a prefetch and its use


def class_ratios(x: csr_matrix, member: NDArray[np.bool_]) -> Floats:
    """``[features, classes]``: how far a feature's frequency in a class is from that in the rest.

    It is the size of naive Bayes's log-count ratio (Wang and Manning, ACL 2012).
    """
    present = csr_matrix((np.ones_like(x.data), x.indices, x.indptr), x.shape)
    inside = (csr_matrix(member.T, dtype=np.float32) @ present).T.toarray(order="C") + 1
    outside = present.getnnz(axis=0).astype(np.float32)[:, None] + 2 - inside
    inside /= inside.sum(0, dtype=np.float64).astype(np.float32)
    outside /= outside.sum(0, dtype=np.float64).astype(np.float32)
    inside /= outside
    ratios: Floats = np.abs(np.log(inside, out=inside), out=inside)
    return ratios


def fit_svms(
    x: csr_matrix,
    member: NDArray[np.bool_],
    variance: Floats,
    cost: Floats,
    dual: Floats,
    passes: int,
    seed: int,
) -> tuple[Floats, Floats]:
    """Weights ``[features, classes]`` and biases, under the squared hinge loss.

    Args:
        member: ``[texts, classes]``, whether a text is in a class.
        variance: ``[features, classes]``. A weight's penalty is its square divided by this.
        cost: ``C`` for each text.
        dual: ``[texts, classes]`` dual variables to start from. They are updated in place.
    """
    sign = np.where(member, np.float32(1), np.float32(-1))
    ridge = 0.5 / np.maximum(cost, 1e-12)
    curvature = (
        csr_matrix((x.data**2, x.indices, x.indptr), x.shape) @ variance + 1 + ridge[:, None]
    )
    weight, bias = np.zeros_like(variance), np.zeros(member.shape[1], np.float32)
    if dual.any():
        weight, bias = x.T @ (dual * sign) * variance, (dual * sign).sum(0)
    rng = np.random.default_rng(seed)
    for _ in range(passes):
        order = rng.permutation(len(sign))
        problem = x.indptr, x.indices, x.data, sign, variance, ridge, curvature
        if _descend(*problem, order, dual, weight, bias) < _TOLERANCE:
            break
    return weight, bias


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def _prefetch_row(table: Floats, row: int) -> None:
    for place in range(0, min(table.shape[1], 64) + 15, 16):  # a cache line holds 16
        prefetch(table, row * table.shape[1] + place)


@cached
@numba.njit(nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _add_rows(total: Floats, table: Floats, rows: Ints, factors: Floats) -> None:
    """Four at a time, so that their cache misses overlap."""
    whole = len(rows) // 4 * 4
    for i in range(0, whole, 4):
        for ahead in range(i + _AHEAD, min(i + _AHEAD + 4, len(rows))):
            _prefetch_row(table, rows[ahead])
        a, b, c, d = table[rows[i]], table[rows[i + 1]], table[rows[i + 2]], table[rows[i + 3]]
        p, q, r, s = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for k in range(len(total)):
            total[k] += p * a[k] + q * b[k] + r * c[k] + s * d[k]
    for i in range(whole, len(rows)):
        for k in range(len(total)):
            total[k] += factors[i] * table[rows[i], k]


@cached
@numba.njit(nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _descend(
    ptr: Ints, columns: Ints, values: Floats, sign: Floats, variance: Floats, ridge: Floats,
    curvature: Floats, order: Ints, dual: Floats, weight: Floats, bias: Floats,
) -> float:  # fmt: skip
    """One pass over the texts. Returns the largest gradient that moved a dual variable."""
    worst, score, step = 0.0, np.empty_like(bias), np.empty_like(bias)
    moved = np.empty(len(bias), np.int64)
    for text in order:
        start, stop = ptr[text], ptr[text + 1]
        score[:] = bias
        _add_rows(score, weight, columns[start:stop], values[start:stop])
        count = 0
        for label in range(len(score)):
            old = dual[text, label]
            gradient = sign[text, label] * score[label] - 1 + ridge[text] * old
            new = max(old - gradient / curvature[text, label], 0)
            if new != old:
                worst = max(worst, abs(gradient))
                dual[text, label] = new
                moved[count], step[count] = label, (new - old) * sign[text, label]
                bias[label] += step[count]
                count += 1
        for entry in range(start, stop if count else 0):
            _prefetch_row(variance, columns[min(entry + _AHEAD, stop - 1)])
            column, value = columns[entry], values[entry]
            for place in range(count):
                label = moved[place]
                weight[column, label] += step[place] * value * variance[column, label]
    return worst

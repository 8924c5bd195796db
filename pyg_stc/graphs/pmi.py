"""Pointwise mutual information from sliding windows, in sparse matrices throughout."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_matrix

from pyg_stc.data.ragged import Ints, row_ids, spans, windows


def count_windows(
    word_ids: Ints, text_ptr: Ints, num_words: int, window: int, chunk_size: int
) -> tuple[csr_matrix, int]:
    """How many windows hold each pair of words, or on the diagonal each word; and all windows."""
    starts, lengths = windows(text_ptr, window)
    counts = csr_matrix((num_words, num_words), dtype=np.int32)
    for first, last in pairwise([*range(0, len(starts), chunk_size), len(starts)]):
        tokens, ptr = spans(starts[first:last], lengths[first:last])
        ones = np.ones(len(tokens), dtype=np.int32)
        member = csr_matrix((ones, word_ids[tokens], ptr), shape=(last - first, num_words))
        member.sum_duplicates()
        member.data[:] = 1
        counts += member.T.tocsr() @ member
    return counts.T.tocsr(), len(starts)  # transposing a symmetric matrix sorts it in linear time


def positive_pmi(counts: csr_matrix, num_windows: int, min_pmi: float) -> csr_matrix:
    """``log(p(a, b) / (p(a) p(b)))`` for distinct words, where it is above ``min_pmi``."""
    alone, row = counts.diagonal().astype(np.float64), row_ids(counts.indptr)
    pmi = counts.data * float(num_windows)
    pmi /= alone[row] * alone[counts.indices]
    np.log(pmi, out=pmi)
    pmi[(pmi <= min_pmi) | (row == counts.indices)] = 0
    matrix = csr_matrix(
        (pmi.astype(np.float32), counts.indices, counts.indptr), counts.shape, copy=True
    )
    matrix.eliminate_zeros()
    return matrix


def keep_strongest(matrix: csr_matrix, count: int) -> csr_matrix:
    """Each row's ``count`` largest entries."""
    matrix = matrix.copy()
    for start, stop in pairwise(matrix.indptr.tolist()):
        if stop - start > count:
            row = matrix.data[start:stop]
            row[np.argpartition(row, -count)[:-count]] = 0
    matrix.eliminate_zeros()
    return matrix


def normalize_symmetrically(matrix: csr_matrix) -> csr_matrix:
    """Divide each weight by the geometric mean of its row's and its column's sum."""
    rows, columns = (np.asarray(matrix.sum(axis=axis)).ravel() for axis in (1, 0))
    matrix = matrix.copy()
    matrix.data /= np.sqrt(rows[row_ids(matrix.indptr)] * columns[matrix.indices])
    return matrix

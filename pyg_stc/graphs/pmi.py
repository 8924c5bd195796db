"""Pointwise mutual information from sliding windows, in sparse matrices throughout."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_matrix

from pyg_stc.data.ragged import Ints, row_ids, spans, windows

_ENTRIES = 4_000_000  # turned into PMI at a time


def count_windows(
    parts: Iterable[tuple[Ints, Ints]], num_words: int, window: int, chunk_size: int
) -> tuple[csr_matrix, int]:
    """How many windows hold each pair of words, or on the diagonal each word; and all windows.

    Each of ``parts`` is word ids and pointers to their texts. Only the lower triangle is filled.
    """
    counts, total = csr_matrix((num_words, num_words), dtype=np.int32), 0
    for word_ids, text_ptr in parts:
        starts, lengths = windows(text_ptr, window)
        part = csr_matrix(counts.shape, dtype=np.int32)
        for first, last in pairwise([*range(0, len(starts), chunk_size), len(starts)]):
            tokens, ptr = spans(starts[first:last], lengths[first:last])
            ones = np.ones(len(tokens), dtype=np.int32)
            member = csr_matrix((ones, word_ids[tokens], ptr), shape=(last - first, num_words))
            member.sum_duplicates()
            member.data[:] = 1
            pairs = member.T.tocsr() @ member
            pairs.data[pairs.indices < row_ids(pairs.indptr)] = 0
            pairs.eliminate_zeros()
            part += pairs.T.tocsr()  # transposing sorts it in linear time
        counts += part
        total += len(starts)
    return counts, total


def positive_pmi(counts: csr_matrix, num_windows: int, min_pmi: float) -> csr_matrix:
    """``log(p(a, b) / (p(a) p(b)))`` for distinct words, where it is above ``min_pmi``.

    It takes over the memory of ``counts``, the lower triangle.
    """
    alone, weights = counts.diagonal().astype(np.float64), counts.data.view(np.float32)
    for start in range(0, counts.nnz, _ENTRIES):
        entries = np.arange(start, min(start + _ENTRIES, counts.nnz), dtype=counts.indptr.dtype)
        row, column = np.searchsorted(counts.indptr, entries, "right") - 1, counts.indices[entries]
        pmi = np.log(counts.data[entries] * float(num_windows) / (alone[row] * alone[column]))
        weights[entries] = np.where((pmi > min_pmi) & (row != column), pmi, 0)
    lower = csr_matrix((weights, counts.indices, counts.indptr), counts.shape)
    lower.eliminate_zeros()
    return lower + lower.T.tocsr()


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

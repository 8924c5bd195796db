"""Word-to-text edges, weighted by TF-IDF."""

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor

from pyg_stc.data.ragged import row_ids
from pyg_stc.text.vocabulary import Vocabulary

NORMS = {"l1": 1, "l2": 2, None: None}


def tfidf_matrix(
    texts: list[str], vocabulary: Vocabulary, idf_power: float, norm: str | None
) -> csr_matrix:
    """Texts by words: a word's count times its IDF to ``idf_power``, with rows normalised."""
    matrix = vocabulary.count_matrix(vocabulary.rules.tokenize(texts, sentences=False))
    matrix.data *= vocabulary.idf(matrix.indices) ** idf_power
    if power := NORMS[norm]:
        rows = row_ids(matrix.indptr)
        matrix.data /= np.bincount(rows, matrix.data**power)[rows] ** (1 / power)
    return matrix


def to_edges(matrix: csr_matrix) -> tuple[Tensor, Tensor]:
    """``edge_index`` from columns to rows, and ``edge_weight``."""
    edge_index = np.stack([matrix.indices, row_ids(matrix.indptr)])
    return torch.from_numpy(edge_index), torch.from_numpy(matrix.data)

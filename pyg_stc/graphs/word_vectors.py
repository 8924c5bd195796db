"""Word vectors learned from a word graph."""

import numpy as np
from scipy.sparse import csr_matrix, identity

from pyg_stc.text.vectors import Floats, standardize

_WIDTH = 100


def learn_vectors(pmi: csr_matrix, seed: int) -> Floats:
    """A unit vector per word, from gensim's truncated SVD of the PMI matrix.

    Unlike word2vec this needs no text, so a saved graph gives the same vectors as its pool.
    """
    from gensim.models.lsimodel import stochastic_svd

    size = pmi.shape[0]
    matrix = (pmi + identity(size, np.float32)).tocsc()
    directions, strengths = stochastic_svd(
        matrix, min(_WIDTH, size), size, extra_dims=10, power_iters=1, dtype=np.float32,
        random_seed=seed,
    )  # fmt: skip
    return standardize((directions * np.sqrt(strengths)).astype(np.float32), np.ones(size, bool))

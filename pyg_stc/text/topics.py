"""Topics as short lists of words."""

import numpy as np
from scipy.sparse import csr_matrix

from pyg_stc.data.ragged import Ints

# Only each topic's top words are used, and those settle on a sample of texts and common words.
_MAX_TEXTS = 2000
_MAX_WORDS = 3000


def fit_topics(
    counts: csr_matrix, candidates: Ints, num_topics: int, top_words: int, seed: int
) -> Ints:
    """Fit LDA on the columns ``candidates`` and return ``[num_topics, top_words]`` word ids."""
    from sklearn.decomposition import LatentDirichletAllocation  # slow to import

    frequency = counts.getnnz(axis=0)[candidates]
    words = candidates[np.argsort(-frequency, kind="stable")[:_MAX_WORDS]]
    if num_topics == 0 or len(words) == 0:
        return np.empty((0, 0), dtype=np.int64)
    counts = counts[:, words]
    filled = np.flatnonzero(counts.getnnz(axis=1))
    sample = np.random.default_rng(seed).permutation(filled)[:_MAX_TEXTS]
    lda = LatentDirichletAllocation(
        num_topics,
        learning_method="online",
        learning_offset=2.0,
        max_iter=2,
        max_doc_update_iter=25,
        random_state=seed,
    ).fit(counts[sample].astype(np.float64))
    top: Ints = words[np.argsort(-lda.components_, axis=1, kind="stable")[:, :top_words]]
    return top

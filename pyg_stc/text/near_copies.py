"""Finding texts that are nearly the same, in time that grows with their length alone."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix, vstack
from scipy.sparse.csgraph import connected_components
from sklearn.preprocessing import normalize

from pyg_stc.data.ragged import Ints
from pyg_stc.text.rules import TextRules, Tokens
from pyg_stc.text.texts import Texts

_LEAST_COSINE = 0.7  # of two texts' word pairs, which allows for one changed word in about eight
_SAMPLES = 12  # of a text's pairs
_LEAST_AGREEMENT = 4  # texts are compared only if so many of their samples are the same
_ROWS_AT_ONCE = 20_000


def first_near_copies(texts: Sequence[str]) -> Ints:
    """For each text, the first one of its group of near copies, which may be the text itself.

    Near copies have mostly the same pairs of words, where rare pairs count for more and rare
    numbers are all alike. A chain of near copies is one group.
    """
    if len(texts) < 2:
        return np.arange(len(texts))
    if isinstance(texts, Texts):  # several steps of a fit ask for the same ones
        return texts.store.once(("near copies", texts.rows.tobytes()), lambda: _first(texts))
    return _first(texts)


def _first(texts: Sequence[str]) -> Ints:
    x = _word_pairs(TextRules().tokenize(texts, sentences=False))
    frequency = np.bincount(x.indices, minlength=x.shape[1])
    weight = np.log((len(texts) + 1) / frequency.clip(min=1), dtype=np.float32)
    x.data = weight[x.indices]
    x = normalize(x, copy=False)
    pairs = _likely_copies(x, np.where(frequency > 1, weight, np.float32(1e-6)))
    parts = np.array_split(pairs, pairs.shape[1] // _ROWS_AT_ONCE + 1, axis=1)
    cosine = np.concatenate([np.ravel(x[one].multiply(x[other]).sum(1)) for one, other in parts])
    near = pairs[:, cosine >= _LEAST_COSINE]
    graph = csr_matrix((np.ones(near.shape[1]), tuple(near)), (len(texts), len(texts)))
    group = connected_components(graph, directed=False)[1]
    first: Ints = np.unique(group, return_index=True)[1][group]
    return first


def _word_pairs(tokens: Tokens) -> csr_matrix:
    """Texts by hashed pairs of words. A text's start and end count as words."""
    counts = np.bincount(tokens.ids, minlength=len(tokens.forms))
    has_digit = np.array([any(map(str.isdigit, form)) for form in tokens.forms], bool)
    word = np.where(has_digit & (counts <= 2), 1, 2 + np.arange(len(counts))).astype(np.uint64)
    bits, parts = min((16 * (len(tokens.ids) + len(tokens))).bit_length(), 22), []
    for part in tokens.in_parts():
        words, ptr = word[part.ids], part.text_ptr
        keys = np.insert(words, ptr[:-1], 0) << np.uint64(32) | np.insert(words, ptr[1:], 0)
        columns = (keys * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)).astype(np.int32)
        cells = np.ones(len(keys), np.float32), columns, ptr + np.arange(len(ptr))
        parts.append(csr_matrix(cells, (len(part), 1 << bits)))
        parts[-1].sum_duplicates()
    return csr_matrix(vstack(parts, "csr"))


def _likely_copies(x: csr_matrix, weight: np.ndarray) -> Ints:
    """``[2, pairs]`` rows worth comparing, by weighted MinHash (Broder, 1997)."""
    rng, scale = np.random.default_rng(0), weight**-2
    ranks = (rng.standard_exponential(len(scale), np.float32) * scale for _ in range(_SAMPLES))
    samples = np.stack([np.minimum.reduceat(rank[x.indices], x.indptr[:-1]) for rank in ranks])
    found = []
    for turn in range(_SAMPLES):  # rows that agree in the last samples come to stand side by side
        order = np.lexsort(np.roll(samples, turn, axis=0)[:_LEAST_AGREEMENT])
        pairs = np.stack([order[:-1], order[1:]])
        agreement = (samples[:, pairs[0]] == samples[:, pairs[1]]).sum(0)
        found.append(pairs[:, agreement >= _LEAST_AGREEMENT])
    return np.unique(np.hstack(found), axis=1)

"""Matching pretrained word vectors with a vocabulary."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pyg_stc.text.rules import TextRules
from pyg_stc.text.tokenizer import normalize
from pyg_stc.text.vocabulary import UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

Floats = NDArray[np.float32]

_MAX_VECTOR_WORDS = 200_000  # files list common words first, and each word adds to a saved model


def vector_words(vectors: "KeyedVectors", rules: TextRules) -> list[str]:
    """The first words of ``vectors`` that ``rules`` can find in a text."""
    keys = [str(key) for key in vectors.index_to_key[:_MAX_VECTOR_WORDS]]
    spellings = {*keys, *map(normalize, keys)}
    return [form for form in rules.tokenize(keys, sentences=False).forms if form in spellings]


def word_table(vectors: "KeyedVectors", vocabulary: Vocabulary) -> tuple[Floats, NDArray[np.bool_]]:
    """A vector for each word of ``vocabulary``, and which words have one.

    A stem gets the mean of its forms, weighted by their counts. A form that the vectors lack
    matches the first one that differs only in case.
    """
    folded = {normalize(str(key)): key for key in reversed(vectors.index_to_key)}
    forms = vocabulary.form_counts or dict.fromkeys(vocabulary.words, 1)
    table = np.zeros((len(vocabulary), vectors.vector_size), dtype=np.float32)
    total = np.zeros(len(vocabulary), dtype=np.float32)
    for (form, count), word in zip(forms.items(), vocabulary.lookup(list(forms)), strict=True):
        key = form if form in vectors.key_to_index else folded.get(normalize(form), form)
        if word != UNKNOWN and key in vectors:
            table[word] += count * vectors[key]
            total[word] += count
    return table / total.clip(min=1)[:, None], total > 0


def standardize(table: Floats, found: NDArray[np.bool_], each: bool = True) -> Floats:
    """Centre the rows that were found, and give ``each`` or their mean length 1. Others stay 0."""
    if not found.any():
        return table
    centred = (table - table[found].mean(axis=0)) * found[:, None]
    length = np.linalg.norm(centred, axis=1, keepdims=True)
    centred /= np.maximum(length if each else length[found].mean(), 1e-12)
    return np.asarray(centred, dtype=np.float32)

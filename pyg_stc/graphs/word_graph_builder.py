"""From a pool of texts to a word graph."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator

from pyg_stc.graphs import pmi
from pyg_stc.graphs.word_graph import WordGraph, from_matrix
from pyg_stc.io.pool import read_pool
from pyg_stc.text.inputs import as_texts, check_count, check_number, check_text
from pyg_stc.text.rules import TextRules, Tokenizer
from pyg_stc.text.vocabulary import Vocabulary

Pool = Iterable[str] | str | PathLike[str]
_TOKENS_PER_COUNT = 200_000


class EmptyPoolError(ValueError):
    """The pool has tokens, but none is kept."""


class WordGraphBuilder(BaseEstimator):  # type: ignore[misc]
    """Builds SimpleSTC's word graph (equation 1 of Zheng et al., EMNLP 2022).

    A window slides over each text's kept words, and a shorter text is one window. With ``p`` the
    share of windows that hold the given words, ``a`` and ``b`` are joined with the weight
    ``log(p(a, b) / (p(a) p(b)))`` where that is positive.

    Args:
        window: Words in a window.
        min_count: Drop words that occur less often. ``"auto"`` grows with the pool, from 1 to 10
            at two million tokens.
        min_pmi: Drop edges of this weight or less.
        max_neighbors: Keep only so many of the heaviest edges into each word.
        language: Chooses the stop words: a name, a code such as ``"de"``, or ``"none"``.
        tokenizer: Maps a text to a list of strings, in place of ``pyg_stc.text.tokenize``.
        stop_words: ``True`` drops the language's stop words, and a list drops those words.
        chunk_size: Windows counted at a time. It bounds memory and never changes the result.
    """

    def __init__(
        self,
        *,
        window: int = 5,
        min_count: int | str = "auto",
        min_pmi: float = 0.0,
        max_neighbors: int | None = None,
        language: str | None = "english",
        tokenizer: Tokenizer | None = None,
        stop_words: bool | Iterable[str] = True,
        chunk_size: int = 1_000_000,
    ) -> None:
        self.window = window
        self.min_count = min_count
        self.min_pmi = min_pmi
        self.max_neighbors = max_neighbors
        self.language = language
        self.tokenizer = tokenizer
        self.stop_words = stop_words
        self.chunk_size = chunk_size

    def build(self, pool: Pool) -> WordGraph:
        """Read ``pool`` once, keeping only word ids.

        It is any iterable of texts, or a file that ``pyg_stc.io.read_texts`` reads. The
        name ``"wikitext-103"`` downloads the paper's pool the first time.
        """
        return from_matrix(*pmi_matrix(self, pool))


def pmi_matrix(builder: WordGraphBuilder, pool: Pool) -> tuple[csr_matrix, Vocabulary]:
    """Return the word graph as a sparse matrix, which is its smaller form, and its words."""
    check_count(2, window=builder.window)
    check_count(1, chunk_size=builder.chunk_size)
    check_number(min_pmi=builder.min_pmi)
    if builder.min_count != "auto":
        check_count(1, min_count=builder.min_count)
    if builder.max_neighbors is not None:
        check_count(1, max_neighbors=builder.max_neighbors)
    rules = TextRules.for_language(
        builder.language, builder.tokenizer, builder.stop_words, stem=False
    )
    tokens = rules.tokenize(stream_pool(pool), sentences=False)
    if not len(tokens.ids):
        raise ValueError(
            f"The pool is empty: its {len(tokens)} texts hold no words. Give a pool of plain "
            "texts, or leave it out to use the training texts."
        )
    min_count = min(max(len(tokens.ids) // _TOKENS_PER_COUNT, 1), 10)
    min_count = min_count if builder.min_count == "auto" else int(builder.min_count)
    vocabulary = Vocabulary.fit(tokens, rules, min_count)
    if not len(vocabulary):
        raise EmptyPoolError(
            f"The pool is empty once stop words and words rarer than min_count={min_count} are "
            f"dropped from its {len(tokens.ids):,} tokens. Give a larger pool, or lower "
            "min_count."
        )
    parts = (vocabulary.encode(part)[::2] for part in tokens.in_parts())
    counts = pmi.count_windows(parts, len(vocabulary), builder.window, builder.chunk_size)
    del tokens
    matrix = pmi.positive_pmi(*counts, builder.min_pmi)
    if builder.max_neighbors is not None:
        matrix = pmi.keep_strongest(matrix, builder.max_neighbors)
    return matrix, vocabulary


def open_pool(pool: Pool | WordGraph, tokenizer: Tokenizer | None = None) -> Pool | WordGraph:
    """The word graph that a folder holds, or any other pool as it is."""
    if isinstance(pool, (str, PathLike)) and Path(pool).is_dir():
        return WordGraph.load(pool, tokenizer=tokenizer)
    return pool


def stream_pool(pool: Pool) -> Iterable[str]:
    if isinstance(pool, (str, PathLike)):
        return read_pool(Path(pool))
    if isinstance(pool, Iterator):
        return (check_text(text, "pool", position) for position, text in enumerate(pool))
    return as_texts(pool, "pool")

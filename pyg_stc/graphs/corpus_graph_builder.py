"""TextGCN's graph of a whole corpus."""

from collections.abc import Iterable
from typing import Any, Self

import torch
from sklearn.utils.validation import check_is_fitted
from torch_geometric.data import HeteroData

from pyg_stc._utils import storage
from pyg_stc.graphs import pmi
from pyg_stc.graphs.graph_builder import GraphBuilder
from pyg_stc.graphs.text_graph_builder import word_text_graph
from pyg_stc.graphs.tfidf import NORMS, tfidf_matrix, to_edges
from pyg_stc.text.inputs import check_choice, check_count, check_number
from pyg_stc.text.rules import Tokenizer
from pyg_stc.text.vocabulary import Vocabulary

_TOKENS_AT_ONCE = 5_000_000  # over all the windows that are counted together


class CorpusGraphBuilder(GraphBuilder[HeteroData]):
    """Joins texts and their words in the one ``HeteroData`` that ``TextGCN`` takes.

    The edge type ``("word", "cooccurs", "word")`` has the positive PMI of two words in the fitted
    texts as ``edge_weight``, and ``("word", "in", "text")`` has TF-IDF. ``data["word"].x`` holds
    the word ids. Every result of ``transform`` has all the words, and shares one copy of the edges
    between them.

    Args:
        window: Words in a window, for PMI. A shorter text is one window.
        min_pmi: Drop edges between words of this weight or less.
        max_neighbors: Keep only so many of the heaviest edges from words into each word.
        sublinear_tf: Count a word that a text has ``n`` times as ``1 + log(n)``.
        norm: Scale each text's weights to an ``"l1"`` or ``"l2"`` norm of 1, or ``None``.
        language: Chooses stop words and stemmer: a name, a code such as ``"de"``, or ``"none"``.
        tokenizer: Maps a text to a list of strings, in place of ``pyg_stc.text.tokenize``.
        stop_words: ``True`` drops the language's stop words, and a list drops those words.
        stem: Count all forms of a word as one, where the language has a Snowball stemmer.
        min_count: Drop words that occur less often in the fitted texts.

    Attributes:
        words_: The word that each node stands for.
    """

    _has_every_word = True

    def __init__(
        self,
        *,
        window: int = 20,
        min_pmi: float = 0.0,
        max_neighbors: int | None = None,
        sublinear_tf: bool = False,
        norm: str | None = None,
        language: str | None = "english",
        tokenizer: Tokenizer | None = None,
        stop_words: bool | Iterable[str] = False,
        stem: bool = False,
        min_count: int = 1,
    ) -> None:
        self.window = window
        self.min_pmi = min_pmi
        self.max_neighbors = max_neighbors
        self.sublinear_tf = sublinear_tf
        self.norm = norm
        self.language = language
        self.tokenizer = tokenizer
        self.stop_words = stop_words
        self.stem = stem
        self.min_count = min_count

    def fit(self, texts: Iterable[str], y: object = None) -> Self:
        """Learn the vocabulary, the IDF and the edges between words.

        Args:
            texts: Raw strings.
            y: Ignored; scikit-learn passes it.
        """
        self._check_settings()
        vocabulary, tokens = self._kept_words(texts, sentences=False)
        chunk_size = max(_TOKENS_AT_ONCE // self.window, 1)
        parts = (vocabulary.encode(part)[::2] for part in tokens.in_parts())
        counts = pmi.count_windows(parts, len(vocabulary), self.window, chunk_size)
        matrix = pmi.positive_pmi(*counts, self.min_pmi)
        if self.max_neighbors is not None:
            matrix = pmi.keep_strongest(matrix, self.max_neighbors)
        self._edge_index, self._edge_weight = to_edges(matrix)
        self.vocabulary_ = vocabulary
        return self

    def transform(self, texts: Iterable[str]) -> HeteroData:
        """The graph of these texts and all fitted words. Other words are left out.

        Args:
            texts: Raw strings.
        """
        tfidf = tfidf_matrix(
            self._checked(texts), self.vocabulary_, norm=self.norm, sublinear=self.sublinear_tf
        )
        word_ids = torch.arange(len(self.vocabulary_))
        return word_text_graph(word_ids, self._edge_index, self._edge_weight, tfidf)

    def state_dict(self) -> dict[str, Any]:
        """Return what ``fit`` learned, as plain data."""
        check_is_fitted(self)
        return {
            "vocabulary": self.vocabulary_.state(),
            "edge_index": self._edge_index.int().numpy(),
            "edge_weight": self._edge_weight.numpy(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Become fitted, from the ``state_dict`` of a builder with the same settings.

        Args:
            state: What that returned.
        """
        vocabulary = Vocabulary.from_state(state["vocabulary"], self.tokenizer)
        edge_index, edge_weight = state["edge_index"], state["edge_weight"]
        storage.check_array(edge_weight, "weights", (len(edge_weight),))
        storage.check_array(edge_index, "edges", (2, len(edge_weight)), below=len(vocabulary))
        self._edge_index = torch.from_numpy(edge_index).long()
        self._edge_weight = torch.from_numpy(edge_weight)
        self.vocabulary_ = vocabulary

    def _check_settings(self) -> None:
        check_count(2, window=self.window)
        check_number(min_pmi=self.min_pmi)
        check_choice(NORMS, norm=self.norm)
        if self.max_neighbors is not None:
            check_count(1, max_neighbors=self.max_neighbors)

"""A graph of words for each text."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch_geometric.data import Data

from pyg_stc._utils import storage
from pyg_stc.data.ragged import Ints
from pyg_stc.graphs.graph_builder import GraphBuilder
from pyg_stc.graphs.hyperedges import Nodes
from pyg_stc.graphs.window_edges import Edges, pair_keys, window_edges
from pyg_stc.text.inputs import as_texts, check_count
from pyg_stc.text.rules import Tokenizer, Tokens
from pyg_stc.text.vocabulary import Vocabulary

_TOKENS_AT_ONCE = 250_000


class WindowGraphBuilder(GraphBuilder[list[Data]]):
    """Turns each text into a ``Data`` over its distinct words, for ``TextING`` and others.

    A window slides over the text's kept words, and words that share a window are joined both
    ways. In each graph ``x`` holds word ids, and ``edge_weight`` how often the two words stand so
    near. Words that ``fit`` did not keep are left out, so a graph may be empty. No text is
    truncated.

    Args:
        window: Words in a window. With 2, a word is joined only to the words beside it.
        self_loops: Also join each word to itself, with its count as the weight.
        min_pair_count: Number the ordered pairs of words that are joined so often in the fitted
            texts, from 1. Each graph then has ``edge_pair``, with 0 for all other pairs.
            ``TextLevelGNN`` needs it.
        language: Chooses stop words and stemmer: a name, a code such as ``"de"``, or ``"none"``.
        tokenizer: Maps a sentence to a list of strings, in place of ``pyg_stc.text.tokenize``.
        stop_words: ``True`` drops the language's stop words, and a list drops those words.
        stem: Count all forms of a word as one, where the language has a Snowball stemmer.
        min_count: Drop words that occur less often in the fitted texts.

    Attributes:
        words_: The word that each id stands for.
        num_pairs_: How many values ``edge_pair`` can take.
    """

    def __init__(
        self,
        *,
        window: int = 3,
        self_loops: bool = False,
        min_pair_count: int | None = None,
        language: str | None = "english",
        tokenizer: Tokenizer | None = None,
        stop_words: bool | Iterable[str] = False,
        stem: bool = False,
        min_count: int = 1,
    ) -> None:
        self.window = window
        self.self_loops = self_loops
        self.min_pair_count = min_pair_count
        self.language = language
        self.tokenizer = tokenizer
        self.stop_words = stop_words
        self.stem = stem
        self.min_count = min_count

    def fit(self, texts: Iterable[str], y: object = None) -> Self:
        """Learn the vocabulary and the pairs.

        Args:
            texts: Raw strings.
            y: Ignored; scikit-learn passes it.
        """
        check_count(1, window=self.window)
        if self.min_pair_count is not None:
            check_count(1, min_pair_count=self.min_pair_count)
        self.vocabulary_, tokens = self._kept_words(texts, sentences=True)
        self._pairs = self._frequent_pairs(tokens)
        return self

    def add_words(self, words: Iterable[str]) -> Self:
        """Give ids to words that ``fit`` did not meet, such as those with a pretrained vector.

        Args:
            words: Tokens, as the tokenizer gives them. Their ids come last.
        """
        check_is_fitted(self)
        self.vocabulary_ = self.vocabulary_.with_unseen(as_texts(words, "words"))
        return self

    def transform(self, texts: Iterable[str]) -> list[Data]:
        """A list with one graph per text, ready for PyG's ``DataLoader``.

        Args:
            texts: Raw strings.
        """
        texts = self._checked(texts)
        tokens = self.vocabulary_.rules.tokenize(texts)
        return [graph for part in self._parts(tokens) for graph in self._graphs(*part)]

    def state_dict(self) -> dict[str, Any]:
        """Return what ``fit`` learned, as plain data."""
        check_is_fitted(self)
        return {"vocabulary": self.vocabulary_.state(), "pairs": self._pairs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Become fitted, from the ``state_dict`` of a builder with the same settings.

        Args:
            state: What that returned.
        """
        pairs = state["pairs"]
        is_sorted = pairs.ndim == 1 and pairs.dtype == np.int64 and (np.diff(pairs) > 0).all()
        storage.require(bool(is_sorted), "its pairs of words are out of order")
        self.vocabulary_ = Vocabulary.from_state(state["vocabulary"], self.tokenizer)
        self._pairs = pairs

    @property
    def num_pairs_(self) -> int:
        return len(self._pairs) + 1

    def _parts(self, tokens: Tokens) -> Iterator[tuple[Nodes, Edges]]:
        for part in tokens.in_parts(_TOKENS_AT_ONCE):
            word_ids, _, text_ptr = self.vocabulary_.encode(part)
            nodes = Nodes(word_ids, text_ptr, len(self.vocabulary_))
            yield nodes, window_edges(nodes, self.window, self.self_loops)

    def _frequent_pairs(self, tokens: Tokens) -> Ints:
        """Their keys, in ascending order."""
        pairs: Ints = np.zeros(0, np.int64)
        counts: Ints = np.zeros(0, np.int64)
        if self.min_pair_count is None:
            return pairs
        for nodes, edges in self._parts(tokens):
            keys = np.concatenate([pairs, pair_keys(nodes, edges)])
            pairs, place = np.unique(keys, return_inverse=True)
            counts = np.bincount(place, np.concatenate([counts, edges.weight])).astype(np.int64)
        return pairs[counts >= self.min_pair_count]

    def _pair_ids(self, keys: Ints) -> Ints:
        place = np.searchsorted(self._pairs, keys)
        is_known = np.append(self._pairs, -1)[place] == keys
        return np.where(is_known, place + 1, 0)

    def _graphs(self, nodes: Nodes, edges: Edges) -> Iterator[Data]:
        first_node = nodes.ptr[nodes.text[edges.target]]
        by_edge = {
            "edge_index": np.stack([edges.source, edges.target]) - first_node,
            "edge_weight": edges.weight.astype(np.float32),
        }
        if self.min_pair_count is not None:
            by_edge["edge_pair"] = self._pair_ids(pair_keys(nodes, edges))
        edge_ptr = np.searchsorted(edges.target, nodes.ptr)
        for text in range(len(nodes.ptr) - 1):
            own = slice(edge_ptr[text], edge_ptr[text + 1])
            arrays = {name: array[..., own] for name, array in by_edge.items()}
            arrays["x"] = nodes.word[nodes.ptr[text] : nodes.ptr[text + 1]]
            yield Data(**{name: torch.from_numpy(array.copy()) for name, array in arrays.items()})

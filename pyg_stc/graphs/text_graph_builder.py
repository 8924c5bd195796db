"""SimpleSTC's graph of words and texts."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch_geometric.data import HeteroData

from pyg_stc.graphs import pmi
from pyg_stc.graphs.graph_builder import GraphBuilder
from pyg_stc.graphs.tfidf import NORMS, tfidf_matrix, to_edges
from pyg_stc.graphs.word_graph import WordGraph, to_matrix, vocabulary_of
from pyg_stc.graphs.word_vectors import learn_vectors
from pyg_stc.ops.segments import move
from pyg_stc.text.inputs import as_texts, check_choice, check_count, check_number, seed_from
from pyg_stc.text.vector_files import VectorSource, load_vectors
from pyg_stc.text.vectors import standardize, vector_words, word_table
from pyg_stc.text.vocabulary import UNKNOWN, Vocabulary

_STOP_WORD_SHARE = 0.2  # of pool texts taken to hold a stop word, which the pool did not count


class TextGraphBuilder(GraphBuilder[HeteroData]):
    """Joins texts to a word graph, as the one ``HeteroData`` that ``SimpleSTC`` takes.

    It has the node types ``"word"`` and ``"text"``, and the edge types ``("word", "cooccurs",
    "word")`` with PMI and ``("word", "in", "text")`` with TF-IDF as ``edge_weight``. Do not batch
    it: all results of ``transform`` share one copy of the word graph.

    Args:
        word_graph: From ``WordGraphBuilder``. Its rules tokenise the texts.
        vectors: Fixed word features, stored as ``data["word"].x``: a file or ``KeyedVectors``.
        standardize_vectors: Centre them, and scale their mean length to 1.
        pool_vectors: Add vectors of this length to ``x``, learned from the word graph.
        extra_words: Also count words that the pool lacks, stop words included: those of the fitted
            texts, and then those that have a vector. They have no word-to-word edges.
        word_neighbors: Keep only so many of the heaviest edges into each word.
        normalize_words: Scale the word graph symmetrically by its degrees.
        idf: Count document frequencies in the ``"pool"`` or in the fitted ``"texts"``.
        idf_power: The exponent of the IDF.
        norm: Scale each text's weights to an ``"l1"`` or ``"l2"`` norm of 1, or ``None``.
        random_state: Seeds the learned vectors.

    Attributes:
        words_: The word that each id stands for.
        num_words_: How many of them are from the pool or the fitted texts: ``SimpleSTC``'s
            ``num_words``.
        coverage_: The number of distinct ``"words"`` in the fitted texts, and how many of those
            the ``"pool"`` and the ``"vectors"`` supply. Stop words are not counted, nor, without
            ``extra_words``, vectors for words outside the pool.
    """

    _has_every_word = True

    def __init__(
        self,
        word_graph: WordGraph,
        *,
        vectors: "VectorSource | None" = None,
        standardize_vectors: bool = True,
        pool_vectors: float = 0.0,
        extra_words: bool = False,
        word_neighbors: int | None = None,
        normalize_words: bool = False,
        idf: str = "pool",
        idf_power: float = 1.0,
        norm: str | None = "l1",
        random_state: int | None = 0,
    ) -> None:
        self.word_graph = word_graph
        self.vectors = vectors
        self.standardize_vectors = standardize_vectors
        self.pool_vectors = pool_vectors
        self.extra_words = extra_words
        self.word_neighbors = word_neighbors
        self.normalize_words = normalize_words
        self.idf = idf
        self.idf_power = idf_power
        self.norm = norm
        self.random_state = random_state

    def fit(self, texts: Iterable[str], y: object = None) -> Self:
        """Settle the vocabulary, the IDF and the word features.

        Args:
            texts: Raw strings.
            y: Ignored; scikit-learn passes it.
        """
        self._check_settings()
        vectors = None if self.vectors is None else load_vectors(self.vectors)
        pool = vocabulary_of(self.word_graph)
        rules = replace(pool.rules, stop_words=frozenset()) if self.extra_words else pool.rules
        tokens = rules.tokenize(as_texts(texts, "texts"), sentences=False)

        words = dict.fromkeys(pool.words + (sorted(tokens.forms) if self.extra_words else []))
        self.num_words_ = len(words)
        if self.extra_words and vectors is not None:
            words |= dict.fromkeys(vector_words(vectors, rules))
        common = np.array([word in pool.rules.stop_words for word in words])
        frequency = common * round(_STOP_WORD_SHARE * pool.num_texts)
        frequency[: len(pool)] = pool.document_frequency
        vocabulary = Vocabulary(rules, list(words), frequency, pool.num_texts)
        if self.idf == "texts":
            vocabulary.document_frequency = vocabulary.count_matrix(tokens).getnnz(axis=0)
            vocabulary.num_texts = len(tokens)

        matrix = to_matrix(self.word_graph)
        tables, found = [], np.zeros(len(vocabulary), dtype=bool)
        if vectors is not None:
            table, found = word_table(vectors, vocabulary)
            tables.append(standardize(table, found, False) if self.standardize_vectors else table)
        if self.pool_vectors:
            learned = self.pool_vectors * learn_vectors(matrix, seed_from(self.random_state))
            tables.append(np.pad(learned, [(0, len(vocabulary) - len(pool)), (0, 0)]))
        self._x = torch.from_numpy(np.hstack(tables, dtype=np.float32)) if tables else None
        ids = vocabulary.lookup(
            [form for form in tokens.forms if form not in pool.rules.stop_words]
        )
        known = ids[ids != UNKNOWN]
        self.coverage_ = {
            "words": len(ids),
            "pool": int(np.sum(known < len(pool))),
            "vectors": int(found[known].sum()),
        }
        self._word_edges = self._prepare_word_edges(matrix)
        self.vocabulary_ = vocabulary
        return self

    def transform(self, texts: Iterable[str]) -> HeteroData:
        """The graph of these texts. Unknown words are left out.

        Args:
            texts: Raw strings.
        """
        tfidf = tfidf_matrix(self._checked(texts), self.vocabulary_, self.idf_power, self.norm)
        return word_text_graph(self._x, *self._word_edges, tfidf)

    def _check_settings(self) -> None:
        if not isinstance(self.word_graph, WordGraph):
            raise ValueError(
                f"word_graph is {self.word_graph!r:.60}. Pass WordGraphBuilder().build(pool) or "
                "WordGraph.load(folder)."
            )
        check_choice(("pool", "texts"), idf=self.idf)
        check_choice(NORMS, norm=self.norm)
        check_number(idf_power=self.idf_power, pool_vectors=self.pool_vectors)
        if self.word_neighbors is not None:
            check_count(1, word_neighbors=self.word_neighbors)

    def _prepare_word_edges(self, matrix: csr_matrix) -> tuple[torch.Tensor, torch.Tensor]:
        if self.word_neighbors is None and not self.normalize_words:
            return self.word_graph.edge_index, self.word_graph.edge_weight
        if self.word_neighbors is not None:
            matrix = pmi.keep_strongest(matrix, self.word_neighbors)
        return to_edges(pmi.normalize_symmetrically(matrix) if self.normalize_words else matrix)


def word_text_graph(
    x: torch.Tensor | None, edge_index: torch.Tensor, edge_weight: torch.Tensor, tfidf: csr_matrix
) -> HeteroData:
    """Join the rows of ``tfidf`` to a word graph with the features ``x``, on its device."""
    data, device = HeteroData(), edge_index.device
    data["text"].num_nodes, data["word"].num_nodes = tfidf.shape
    data["word"].x = x
    words, texts = data["word", "cooccurs", "word"], data["word", "in", "text"]
    words.edge_index, words.edge_weight = edge_index, edge_weight
    texts.edge_index, texts.edge_weight = (move(part, device) for part in to_edges(tfidf))
    return data

"""A hypergraph per document."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from pyg_stc._utils import storage
from pyg_stc.data.packed import PackedHypergraphs
from pyg_stc.graphs import hyperedges as kinds
from pyg_stc.graphs.graph_builder import GraphBuilder
from pyg_stc.graphs.hyperedges import HyperedgeFunction
from pyg_stc.text import languages
from pyg_stc.text.inputs import callable_name, check_count, seed_from
from pyg_stc.text.rules import Tokenizer, Tokens
from pyg_stc.text.topics import fit_topics
from pyg_stc.text.vocabulary import Vocabulary, smoothed_idf

CustomHyperedges = HyperedgeFunction | Mapping[str, HyperedgeFunction]
_UNSEEN = "<unseen>"
_RESERVED = ("node", "sentence", "topic", "window")


class HypergraphBuilder(GraphBuilder[PackedHypergraphs]):
    """Turns each text into a ``Hypergraph`` over its distinct words.

    In each graph ``x`` holds word ids and ``word_count`` how often each word occurs.
    ``hyperedge_number`` tells which of the text's sentences, topics or groups a hyperedge is. By
    default, words that ``fit`` did not keep are left out, so a graph may be empty. No text is
    truncated.

    Args:
        language: Chooses stop words and stemmer: a name, a code such as ``"de"``, or ``"none"``.
        tokenizer: Maps a sentence to a list of strings, in place of ``pyg_stc.text.tokenize``.
        stop_words: ``True`` drops the language's stop words, and a list drops those words.
        stem: Count all forms of a word as one, where the language has a Snowball stemmer.
        min_count: Drop words that occur less often in the fitted texts.
        sentences: Make a hyperedge of each sentence.
        num_topics: LDA topics. Each gives a hyperedge over its top words in the text.
        topic_words: How many top words a topic has. They are never stop words.
        window: Make a hyperedge of every run of this many words.
        hyperedges: A function from a text to groups of its words, each group a hyperedge of the
            kind ``"custom"``; or a dict of such functions by kind.
        keep_unseen: Give a node also to each word that ``fit`` did not keep, unless it is a stop
            word. Their id is the last of ``words_``, which is then ``"<unseen>"``.
        random_state: Seeds the topics.

    Attributes:
        words_: The word that each id stands for.
        idf_: Each word's inverse document frequency in the fitted texts, as a tensor.
        topics_: The top words of each topic.
        topic_ids_: Their ids, ``[num_topics, topic_words]``.
        kinds_: The name of each ``hyperedge_type``.
    """

    def __init__(
        self,
        *,
        language: str | None = "english",
        tokenizer: Tokenizer | None = None,
        stop_words: bool | Iterable[str] = False,
        stem: bool = False,
        min_count: int = 1,
        sentences: bool = True,
        num_topics: int = 10,
        topic_words: int = 10,
        window: int | None = None,
        hyperedges: CustomHyperedges | None = None,
        keep_unseen: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.language = language
        self.tokenizer = tokenizer
        self.stop_words = stop_words
        self.stem = stem
        self.min_count = min_count
        self.sentences = sentences
        self.num_topics = num_topics
        self.topic_words = topic_words
        self.window = window
        self.hyperedges = hyperedges
        self.keep_unseen = keep_unseen
        self.random_state = random_state

    def fit(self, texts: Iterable[str], y: object = None) -> Self:
        """Learn the vocabulary and the topics.

        Args:
            texts: Raw strings.
            y: Ignored; scikit-learn passes it.
        """
        check_count(0, num_topics=self.num_topics)
        check_count(1, topic_words=self.topic_words)
        if self.window is not None:
            check_count(1, window=self.window)
        if not self.kinds_:
            raise ValueError(
                "Every kind of hyperedge is off. Set sentences, num_topics, window or hyperedges."
            )
        vocabulary, tokens = self._kept_words(texts, sentences=True)
        common = vocabulary.lookup([*languages.stop_words(self.language), "!", "?"])
        self.topic_ids_ = fit_topics(
            vocabulary.count_matrix(tokens),
            np.setdiff1d(np.arange(len(vocabulary)), common),
            self.num_topics,
            self.topic_words,
            seed_from(self.random_state),
        )
        self.vocabulary_ = vocabulary
        return self

    def transform(self, texts: Iterable[str]) -> PackedHypergraphs:
        """A sequence with one hypergraph per text, ready for PyG's ``DataLoader``.

        Args:
            texts: Raw strings.
        """
        texts = self._checked(texts)
        return self._build(texts, self.vocabulary_.rules.tokenize(texts))

    def state_dict(self) -> dict[str, Any]:
        """Return what ``fit`` learned, as plain data."""
        check_is_fitted(self)
        functions = by_kind(self.hyperedges).items()
        return {
            "vocabulary": self.vocabulary_.state(),
            "topics": self.topic_ids_,
            "functions": [[kind, callable_name(function)] for kind, function in functions],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Become fitted, from the ``state_dict`` of a builder with the same settings.

        Args:
            state: What that returned.
        """
        saved, given = dict(state["functions"]), by_kind(self.hyperedges)
        if saved.keys() != given.keys():
            raise ValueError(
                f"This was saved with the hyperedge functions {saved}, but is being loaded with "
                f"the kinds {list(given)}. Code is never saved, so pass the same again in Python: "
                "load(folder, hyperedges=...)."
            )
        if len(saved) > 1:  # their order numbers the kinds
            self.hyperedges = {kind: given[kind] for kind in saved}
        self.vocabulary_ = Vocabulary.from_state(state["vocabulary"], self.tokenizer)
        self.topic_ids_ = topics = state["topics"]
        shape = len(topics), topics.shape[1]
        storage.check_array(topics, "topics' words", shape, len(self.vocabulary_))

    @property
    def words_(self) -> list[str]:
        return [*self.vocabulary_.words, _UNSEEN] if self.keep_unseen else self.vocabulary_.words

    @property
    def idf_(self) -> Tensor:
        frequency = np.pad(self.vocabulary_.document_frequency, (0, int(self.keep_unseen)))
        return torch.from_numpy(smoothed_idf(frequency, self.vocabulary_.num_texts))

    @property
    def topics_(self) -> list[list[str]]:
        return [[self.vocabulary_.words[word] for word in topic] for topic in self.topic_ids_]

    @property
    def kinds_(self) -> tuple[str, ...]:
        wanted = {"sentence": self.sentences, "topic": self.num_topics, "window": self.window}
        return (*(kind for kind, on in wanted.items() if on), *by_kind(self.hyperedges))

    def _words(self, texts: list[str]) -> Vocabulary:
        """With ``keep_unseen``, each unseen word has an id of its own here."""
        known = self.vocabulary_
        return known.extended(known.rules.tokenize(texts).forms) if self.keep_unseen else known

    def _build(self, texts: list[str], tokens: Tokens) -> PackedHypergraphs:
        vocabulary = self._words(texts)
        word_ids, sentence_ptr, text_ptr = vocabulary.encode(tokens)
        nodes = kinds.Nodes(word_ids, text_ptr, len(vocabulary))
        members = {}
        if self.sentences:
            members["sentence"] = kinds.sentence_members(nodes, sentence_ptr, tokens.first_sentence)
        if self.num_topics:
            members["topic"] = kinds.topic_members(nodes, self.topic_ids_)
        if self.window:
            members["window"] = kinds.window_members(nodes, text_ptr, self.window)
        for kind, function in by_kind(self.hyperedges).items():
            members[kind] = kinds.custom_members(nodes, texts, function, vocabulary)
        graphs = kinds.pack(nodes, members)
        return replace(graphs, word=graphs.word.clip(max=len(self.vocabulary_)))  # unseen words


def with_new_vocabulary(builder: HypergraphBuilder, texts: list[str]) -> HypergraphBuilder:
    """Refit a copy's vocabulary and keep its topics. ``texts`` must include the earlier ones."""
    wider, rules = copy.copy(builder), builder.vocabulary_.rules
    wider.vocabulary_ = Vocabulary.fit(rules.tokenize(texts), rules, builder.min_count)
    new_ids = np.array(
        [wider.vocabulary_.index.get(word, -1) for word in builder.vocabulary_.words]
    )
    wider.topic_ids_ = new_ids[builder.topic_ids_]
    return wider


def by_kind(hyperedges: CustomHyperedges | None) -> dict[str, HyperedgeFunction]:
    if hyperedges is None:
        return {}
    functions = dict(hyperedges) if isinstance(hyperedges, Mapping) else {"custom": hyperedges}
    for kind, function in functions.items():
        if kind in _RESERVED or not isinstance(kind, str) or not callable(function):
            raise ValueError(
                f"hyperedges has {function!r:.60} as the kind {kind!r}. Pass a function, or a dict "
                f"of functions under names other than {_RESERVED}."
            )
    return functions

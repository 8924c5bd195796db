"""A hypergraph per document."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pyg_stc import storage
from pyg_stc.data.packed import PackedHypergraphs
from pyg_stc.graphs import hyperedges as kinds
from pyg_stc.graphs.hyperedges import HyperedgeFunction
from pyg_stc.text import languages
from pyg_stc.text.inputs import as_texts, callable_name, check_count, seed_from
from pyg_stc.text.rules import TextRules, Tokenizer, Tokens
from pyg_stc.text.topics import fit_topics
from pyg_stc.text.vocabulary import Vocabulary

CustomHyperedges = HyperedgeFunction | Mapping[str, HyperedgeFunction]
_RESERVED = ("node", "sentence", "topic", "window")


class HypergraphBuilder(BaseEstimator):  # type: ignore[misc]
    """Turns each text into a ``Hypergraph`` over its distinct words.

    In each graph ``x`` holds word ids and ``word_count`` how often each word occurs.
    ``hyperedge_number`` tells which of the text's sentences, topics or groups a hyperedge is. Words
    that ``fit`` did not keep are left out, so a graph may be empty. No text is truncated.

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
        random_state: Seeds the topics.

    Attributes:
        words_: The word that each id stands for.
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
        self.random_state = random_state

    def fit(self, texts: Iterable[str], y: object = None) -> Self:
        """Learn the vocabulary and the topics.

        Args:
            texts: Raw strings.
            y: Ignored; scikit-learn passes it.
        """
        self._fit(as_texts(texts, "texts"))
        return self

    def transform(self, texts: Iterable[str]) -> PackedHypergraphs:
        """A sequence with one hypergraph per text, ready for PyG's ``DataLoader``.

        Args:
            texts: Raw strings.
        """
        check_is_fitted(self)
        texts = as_texts(texts, "texts")
        return self._build(texts, self.vocabulary_.rules.tokenize(texts))

    def fit_transform(self, texts: Iterable[str], y: object = None) -> PackedHypergraphs:
        """``fit`` and ``transform``, tokenising once.

        Args:
            texts: Raw strings.
            y: Ignored; scikit-learn passes it.
        """
        texts = as_texts(texts, "texts")
        return self._build(texts, self._fit(texts))

    @property
    def words_(self) -> list[str]:
        return self.vocabulary_.words

    @property
    def topics_(self) -> list[list[str]]:
        return [[self.words_[word] for word in topic] for topic in self.topic_ids_]

    @property
    def kinds_(self) -> tuple[str, ...]:
        wanted = {"sentence": self.sentences, "topic": self.num_topics, "window": self.window}
        return (*(kind for kind, on in wanted.items() if on), *by_kind(self.hyperedges))

    def _fit(self, texts: list[str]) -> Tokens:
        check_count(0, num_topics=self.num_topics)
        check_count(1, min_count=self.min_count, topic_words=self.topic_words)
        if self.window is not None:
            check_count(1, window=self.window)
        if not self.kinds_:
            raise ValueError(
                "Every kind of hyperedge is off. Set sentences, num_topics, window or hyperedges."
            )
        rules = TextRules.for_language(self.language, self.tokenizer, self.stop_words, self.stem)
        tokens = rules.tokenize(texts)
        vocabulary = Vocabulary.fit(tokens, rules, self.min_count)
        if not len(vocabulary):
            raise ValueError(
                f"The {len(texts)} texts leave no word to learn from: they are empty, or hold only "
                f"stop words and words rarer than min_count={self.min_count}. Check the texts, or "
                "lower min_count."
            )
        common = vocabulary.lookup([*languages.stop_words(self.language), "!", "?"])
        self.topic_ids_ = fit_topics(
            vocabulary.count_matrix(tokens),
            np.setdiff1d(np.arange(len(vocabulary)), common),
            self.num_topics,
            self.topic_words,
            seed_from(self.random_state),
        )
        self.vocabulary_ = vocabulary
        return tokens

    def _build(self, texts: list[str], tokens: Tokens) -> PackedHypergraphs:
        word_ids, sentence_ptr, text_ptr = self.vocabulary_.encode(tokens)
        nodes = kinds.Nodes(word_ids, text_ptr, len(self.vocabulary_))
        members = {}
        if self.sentences:
            members["sentence"] = kinds.sentence_members(nodes, sentence_ptr, tokens.first_sentence)
        if self.num_topics:
            members["topic"] = kinds.topic_members(nodes, self.topic_ids_)
        if self.window:
            members["window"] = kinds.window_members(nodes, text_ptr, self.window)
        for kind, function in by_kind(self.hyperedges).items():
            members[kind] = kinds.custom_members(nodes, texts, function, self.vocabulary_)
        return kinds.pack(nodes, members)


def with_new_vocabulary(builder: HypergraphBuilder, texts: list[str]) -> HypergraphBuilder:
    """Refit a copy's vocabulary and keep its topics. ``texts`` must include the earlier ones."""
    wider, rules = copy.copy(builder), builder.vocabulary_.rules
    wider.vocabulary_ = Vocabulary.fit(rules.tokenize(texts), rules, builder.min_count)
    new_ids = np.array([wider.vocabulary_.index.get(word, -1) for word in builder.words_])
    wider.topic_ids_ = new_ids[builder.topic_ids_]
    return wider


def builder_state(builder: HypergraphBuilder) -> dict[str, Any]:
    """Return what ``fit`` learned, for saving."""
    functions = by_kind(builder.hyperedges).items()
    return {
        "vocabulary": builder.vocabulary_.state(),
        "topics": builder.topic_ids_,
        "functions": [[kind, callable_name(function)] for kind, function in functions],
    }


def restore_builder(builder: HypergraphBuilder, state: dict[str, Any]) -> HypergraphBuilder:
    """Make an unfitted ``builder`` fitted, from the result of ``builder_state``."""
    saved, given = dict(state["functions"]), by_kind(builder.hyperedges)
    if saved.keys() != given.keys():
        raise ValueError(
            f"This was saved with the hyperedge functions {saved}, but is being loaded with "
            f"the kinds {list(given)}. Code is never saved, so pass the same again in Python: "
            "load(folder, hyperedges=...)."
        )
    builder.hyperedges = {kind: given[kind] for kind in saved}
    builder.vocabulary_ = Vocabulary.from_state(state["vocabulary"], builder.tokenizer)
    builder.topic_ids_ = topics = state["topics"]
    storage.check_array(
        topics, "topics' words", (len(topics), topics.shape[1]), len(builder.words_)
    )
    return builder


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

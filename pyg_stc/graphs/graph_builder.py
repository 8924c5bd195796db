"""What the four builders from texts to graphs share."""

from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pyg_stc.graphs.token_nodes import TokenNodes, token_nodes, token_words
from pyg_stc.text.inputs import as_texts, check_count
from pyg_stc.text.rules import TextRules, Tokens
from pyg_stc.text.texts import Texts
from pyg_stc.text.vocabulary import Vocabulary

Graphs = TypeVar("Graphs")


class GraphBuilder(BaseEstimator, Generic[Graphs]):  # type: ignore[misc]
    """A subclass's ``fit`` sets ``vocabulary_``, and its ``transform`` gives the graphs."""

    _has_every_word: ClassVar[bool] = False  # or else a graph has only the words of its text
    vocabulary_: Vocabulary

    def fit_transform(self, texts: Iterable[str], y: object = None) -> Graphs:
        """``fit``, and then ``transform`` the same texts, tokenising them once.

        Args:
            texts: Raw strings.
            y: Ignored; scikit-learn passes it.
        """
        texts = as_texts(texts, "texts")
        texts = texts if isinstance(texts, Texts) else Texts.of(texts)
        graphs: Graphs = self.fit(texts).transform(texts)
        return graphs

    def tokens(self, texts: Iterable[str]) -> list[TokenNodes]:
        """For each text, every token's node among the words, and its start and end in the text.

        Args:
            texts: Raw strings.
        """
        texts = self._checked(texts)
        find, vocabulary = token_words if self._has_every_word else token_nodes, self._words(texts)
        return [find(text, vocabulary) for text in texts]

    @property
    def words_(self) -> list[str]:
        return self.vocabulary_.words

    def _words(self, texts: list[str]) -> Vocabulary:
        """The words that can be nodes of these texts' graphs."""
        return self.vocabulary_

    def _checked(self, texts: Iterable[str]) -> list[str]:
        check_is_fitted(self)
        return as_texts(texts, "texts")

    def _kept_words(self: Any, texts: Iterable[str], sentences: bool) -> tuple[Vocabulary, Tokens]:
        """Follow the settings from ``language`` to ``min_count``, and refuse to keep no word."""
        check_count(1, min_count=self.min_count)
        rules = TextRules.for_language(self.language, self.tokenizer, self.stop_words, self.stem)
        tokens = rules.tokenize(as_texts(texts, "texts"), sentences)
        vocabulary = Vocabulary.fit(tokens, rules, self.min_count)
        if not len(vocabulary):
            raise ValueError(
                f"The {len(tokens)} texts leave no word to learn from: they are empty, or hold "
                f"only stop words and words rarer than min_count={self.min_count}. Check the "
                "texts, or lower min_count."
            )
        return vocabulary, tokens

"""The rules that turn raw strings into words."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import regex

from pyg_stc.data.ragged import Ints
from pyg_stc.text import languages
from pyg_stc.text.inputs import callable_name
from pyg_stc.text.tokenizer import SENTENCE_PATTERN, TOKEN_PATTERN, normalize

Tokenizer = Callable[[str], list[str]]


@dataclass(frozen=True)
class Tokens:
    """Tokenised texts, end to end. Each token is a position in ``forms``, the distinct tokens."""

    forms: list[str]
    ids: Ints
    sentence_ptr: Ints  # into ids
    text_ptr: Ints  # into ids

    def __len__(self) -> int:
        return len(self.text_ptr) - 1


@dataclass(frozen=True, repr=False)
class TextRules:
    """Everything that decides a text's words. Saved whole, so that a model never drifts."""

    stop_words: frozenset[str] = frozenset()
    stemmer: str | None = None
    tokenizer: Tokenizer | None = None
    token_pattern: str = TOKEN_PATTERN
    sentence_pattern: str = SENTENCE_PATTERN

    def __repr__(self) -> str:
        return f"TextRules({len(self.stop_words)} stop words, stemmer={self.stemmer})"

    @classmethod
    def for_language(
        cls,
        language: str | None,
        tokenizer: Tokenizer | None,
        stop_words: bool | Iterable[str],
        stem: bool,
    ) -> "TextRules":
        if tokenizer is not None and not callable(tokenizer):
            raise ValueError(
                f"tokenizer={tokenizer!r} is not callable. Pass a function from a string to a list "
                "of strings."
            )
        if isinstance(stop_words, str):
            raise ValueError(
                f"stop_words={stop_words!r} is one string. Pass True for the stop words of "
                "`language`, False for none, or a list of words."
            )
        if isinstance(stop_words, Iterable):
            dropped = frozenset(map(str if tokenizer else normalize, stop_words))
        else:
            dropped = languages.stop_words(language) if stop_words else frozenset()
        stemmer = languages.stemmer_name(language)
        return cls(dropped, stemmer if stem else None, tokenizer)

    def tokenize(self, texts: Iterable[str], sentences: bool = True) -> Tokens:
        """Cut up ``texts``. Without ``sentences``, each text is one sentence."""
        find = regex.compile(self.token_pattern).findall
        split = regex.compile(self.sentence_pattern).split
        forms: dict[str, int] = defaultdict(count().__next__)
        ids, sentence_ptr, text_ptr = array("i"), array("q", [0]), array("q", [0])
        for text in texts:
            for sentence in split(text) if sentences else (text,):
                tokens = self._call(sentence) if self.tokenizer else find(normalize(sentence))
                if tokens:
                    ids.extend(map(forms.__getitem__, tokens))
                    sentence_ptr.append(len(ids))
            text_ptr.append(len(ids))
        return Tokens(list(forms), np.asarray(ids), np.asarray(sentence_ptr), np.asarray(text_ptr))

    def _call(self, sentence: str) -> list[str]:
        assert self.tokenizer is not None
        result: Any = self.tokenizer(sentence)
        if isinstance(result, Iterable) and not isinstance(result, str):
            result = list(result)
            if all(isinstance(token, str) for token in result):
                return [str(token) for token in result]
        raise ValueError(
            f"The tokenizer {callable_name(self.tokenizer)} returned {result!r:.60} for "
            f"{sentence!r:.60}. It must return a list of strings."
        )

    def words(self, forms: Iterable[str]) -> list[str | None]:
        """The word that each token counts as, or ``None`` for a stop word."""
        stem = languages.stemmer(self.stemmer) if self.stemmer else str
        return [None if form in self.stop_words else stem(form) for form in forms]

    def state(self) -> dict[str, Any]:
        return {
            "stop_words": sorted(self.stop_words),
            "stemmer": self.stemmer,
            "tokenizer": None if self.tokenizer is None else callable_name(self.tokenizer),
            "token_pattern": self.token_pattern,
            "sentence_pattern": self.sentence_pattern,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], tokenizer: Tokenizer | None) -> "TextRules":
        if state["tokenizer"] is not None and tokenizer is None:
            raise ValueError(
                f"This was saved with the tokenizer {state['tokenizer']!r}, and code is never "
                "saved. Pass it again in Python: load(folder, tokenizer=...)."
            )
        if state["tokenizer"] is None and tokenizer is not None:
            raise ValueError(
                f"This was saved with the built-in tokenizer, so {callable_name(tokenizer)} would "
                "give it other words. Load it without tokenizer=."
            )
        return cls(
            frozenset(state["stop_words"]),
            state["stemmer"],
            tokenizer,
            state["token_pattern"],
            state["sentence_pattern"],
        )

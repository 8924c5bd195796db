"""Passages that many texts share word for word: greetings, signatures, footers and templates."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray
from scipy.stats import hypergeom

from pyg_stc._utils import storage
from pyg_stc.data.ragged import Ints
from pyg_stc.text.texts import Texts, links_of
from pyg_stc.text.tokenizer import UNSPACED, normalize

COUNTED_TEXTS = 3000  # unlabelled ones; more would find the same passages
_LEAST_SHARE, _LEAST_TEXTS = 0.02, 10  # that make a passage a shared one
_RUN, _ENDING = 6, 4  # words; shorter runs that are no whole clause are often ordinary phrases
_WORDS_LEFT = 4  # a text that would have fewer keeps its least shared passages
_SIGNIFICANCE = 0.01
_WORD = regex.compile(rf"(?V1)[{UNSPACED}]\p{{M}}*|[\w--[{UNSPACED}]]+")
_CLAUSE_END = regex.compile(r"[\n\r\t|\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f]|[^\w\s]\s")


@dataclass(frozen=True)
class SharedText:
    """The number of texts that share each passage, by a hash of its words."""

    counts: dict[int, int] = field(default_factory=dict)

    @classmethod
    def find(
        cls, unlabeled: Sequence[str], labelled: Sequence[str] = (), member: Any = None
    ) -> "SharedText":
        """Count passages, and pass over those that tell a class by ``member[text, class]``."""
        keys = [{key for key, _ in _passages(text)[1]} for text in (*labelled, *unlabeled)]
        counts = Counter(key for own in keys for key in own)
        least = max(_LEAST_SHARE * len(keys), _LEAST_TEXTS)
        shared = {key: count for key, count in sorted(counts.items()) if count >= least}
        for key in [*shared] if labelled else []:
            if _tells_a_class(np.array([key in own for own in keys[: len(labelled)]]), member):
                del shared[key]
        return cls(shared)

    def removed_from(self, texts: list[str]) -> Texts:
        if not self.counts:
            return texts if isinstance(texts, Texts) else Texts.of(texts)
        left = ("".join(map(text.__getitem__, self.places_left(text))) for text in texts)
        return Texts.of(left, links_of(texts))

    def places_left(self, text: str) -> Ints:
        """The places of the characters that stay. A word goes with what follows it."""
        if not self.counts:
            return np.arange(len(text))
        starts, passages = _passages(text)
        sharing = np.zeros(len(starts), np.int64)
        for key, words in passages:
            if key in self.counts:
                sharing[words] = sharing[words].clip(min=self.counts[key])
        stays = sharing <= np.sort(sharing)[:_WORDS_LEFT].max(initial=0)
        if stays.all():
            return np.arange(len(text))
        places = np.flatnonzero(np.repeat(stays, np.diff([0, *starts[1:], len(text)])))
        return places[: len("".join(map(text.__getitem__, places)).rstrip())]

    def state(self) -> Ints:
        return np.array([*self.counts.items()], np.int64).reshape(-1, 2)

    @classmethod
    def restore(cls, state: Any) -> "SharedText":
        storage.require(state.dtype == np.int64 and state.shape[1:] == (2,), "it lacks passages")
        return cls(dict(state.tolist()))


def _passages(text: str) -> tuple[list[int], Iterator[tuple[int, slice]]]:
    """Where the words start, and each passage's key and words. The keys are saved with a model."""
    found = [*_WORD.finditer(text)]
    words, count = [normalize(word[0]) for word in found], len(found)
    gaps = enumerate(pairwise(found), 1)
    ends = [at for at, (a, b) in gaps if _CLAUSE_END.search(text, a.end(), b.start())]
    clauses = [slice(*ends) for ends in pairwise([0, *ends, count])]
    runs = [slice(at, at + _RUN) for at in range(count - _RUN + 1)]
    runs += [slice(count - _ENDING, count)] * (count >= _ENDING)
    # Numbers vary within a template's clause. In a run, such as of prices, they may be the text.
    masked = ["0" if word.isdigit() else word for word in words]
    kinds = (masked, clauses), (words, runs)
    passages = ((_key(forms[span]), span) for forms, spans in kinds for span in spans)
    return [word.start() for word in found], passages


def _key(words: list[str]) -> int:
    digest = hashlib.blake2b(" ".join(words).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _tells_a_class(has_passage: NDArray[np.bool_], member: NDArray[np.bool_]) -> bool:
    """Fisher's exact test of whether some class has the passage more often than the others."""
    both = member[has_passage].sum(0)
    chance = hypergeom.sf(both - 1, len(member), member.sum(0), has_passage.sum())
    return bool(chance.min() * member.shape[1] < _SIGNIFICANCE)

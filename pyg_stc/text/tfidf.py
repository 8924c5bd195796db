"""TF-IDF of words, word pairs and character n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import regex
from scipy.sparse import csr_matrix, hstack, vstack
from sklearn.preprocessing import normalize

from pyg_stc.text import ngrams
from pyg_stc.text.inputs import in_chunks
from pyg_stc.text.rules import TextRules, Tokenizer
from pyg_stc.text.vectors import Floats

_LENGTHS = {"words": 2 / 3, "pairs": 1 / 3, "characters": 2 / 3}  # their squares add up to 1
_LEAD_CHARACTERS = 200
_FEW_TEXTS = 1000  # from here on, a pair or n-gram needs a second text
_SAMPLED_TEXTS = 100_000  # that choose the features


def lead(text: str, rules: TextRules) -> str:
    """The first sentence, which is often a title, unless it is the only one."""
    gap = regex.search(rules.sentence_pattern, text := text.strip())
    return text[: min(gap.start(), _LEAD_CHARACTERS)] if gap and gap.end() < len(text) else ""


@dataclass(frozen=True)
class NgramTfidf:
    rules: TextRules
    keys: dict[str, ngrams.Keys]
    idf: dict[str, Floats]

    @classmethod
    def fit(cls, texts: Sequence[str], rules: TextRules, most_features: int) -> "NgramTfidf":
        """Keeps the features that are in the most texts."""
        texts = texts[:: -(-len(texts) // _SAMPLED_TEXTS)]
        keys, frequency = {}, {}
        for kind, units in ngrams.cut(texts, rules).items():
            keys[kind] = np.unique(units.keys)
            frequency[kind] = units.counts(keys[kind]).getnnz(axis=0)
        ranked = np.sort(np.concatenate(list(frequency.values())))[::-1]
        least = ranked[most_features] + 1 if len(ranked) > most_features else 1
        for kind in ngrams.KINDS:
            kept = frequency[kind] >= max(least, 1 + (kind != "words" and len(texts) >= _FEW_TEXTS))
            keys[kind], frequency[kind] = keys[kind][kept], frequency[kind][kept]
        idf = {
            kind: (1 + np.log((1 + len(texts)) / (1 + counts))).astype(np.float32)
            for kind, counts in frequency.items()
        }
        return cls(rules, keys, idf)

    def __len__(self) -> int:
        return sum(map(len, self.keys.values()))

    def transform(self, texts: Sequence[str], lead_weight: float) -> csr_matrix:
        """A feature of a text's lead has ``lead_weight`` added to its logarithmic count."""
        return vstack([self._transform(chunk, lead_weight) for chunk in in_chunks(texts)], "csr")

    def _transform(self, texts: Sequence[str], lead_weight: float) -> csr_matrix:
        leads = [lead(text, self.rules) for text in texts] if lead_weight else []
        blocks = []
        for kind, units in ngrams.cut([*texts, *leads], self.rules).items():
            counts = units.counts(self.keys[kind])
            block = counts[: len(texts)] if leads else counts
            block.data = 1 + np.log(block.data)
            if leads:
                block += counts[len(texts) :].sign() * lead_weight
            block.data *= self.idf[kind][block.indices]
            if block.nnz:
                block = normalize(block, copy=False)
            block.data *= _LENGTHS[kind]
            blocks.append(block)
        return hstack(blocks, "csr", np.float32)

    def state(self) -> dict[str, Any]:
        return {"rules": self.rules.state(), "keys": self.keys, "idf": self.idf}

    @classmethod
    def from_state(cls, state: dict[str, Any], tokenizer: Tokenizer | None) -> "NgramTfidf":
        return cls(TextRules.from_state(state["rules"], tokenizer), state["keys"], state["idf"])

"""Scoring a row by the classes of the training rows that it is linked to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.special import expit, softmax

from pyg_stc._utils import storage
from pyg_stc.classifiers._scorers.base import Doubles, Fitted, Output, Scorer
from pyg_stc.classifiers._scorers.links.hyperedges import (
    GUESS_WEIGHT,
    Entries,
    Hyperedges,
    Messages,
    counted,
    passed,
    shares_of,
)
from pyg_stc.classifiers._training.data import Context, TrainingData
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.targets import indicator
from pyg_stc.explain.evidence import Evidence, Link
from pyg_stc.text.rules import Located, TextRules
from pyg_stc.text.texts import Texts
from pyg_stc.text.vectors import Floats

_ROUNDS = 3  # in which unlabelled rows revise their guesses; more gained nothing


@dataclass(kw_only=True, eq=False)
class LinkScorer(Scorer):
    kind, title = "links", "the links"

    names: Sequence[str]
    trust: Sequence[float]  # a factor on each link's messages
    text_weight: float = 1.0  # a factor on the other scorers, for a row that gets a message

    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> "FittedLinks":
        several, numbers = data.labels.is_multi_label, range(len(self.names))
        labels = counted(indicator(data.targets, data.num_classes))
        further = [Entries.of(data.unlabeled, link) for link in numbers]
        links = [
            Hyperedges.fit(Entries.of(data.texts, link), labels, further[link], several)
            for link in numbers
        ]
        if (logits := data.unlabeled_logits) is not None:
            guesses, links = _with_guesses(links, further, labels, logits)
            for _ in range(_ROUNDS * any(self.trust)):
                parts = zip(self.trust, links, further, strict=True)
                told = sum(trust * one.messages(own, guesses).by_row() for trust, one, own in parts)
                guesses, links = _with_guesses(links, further, labels, logits + told)
        return FittedLinks(self, TextRules(), dict(enumerate(links)))

    def restore(self, state: dict[str, Any], context: Context, device: torch.device) -> Fitted:
        links = {int(number): Hyperedges.restore(one, context) for number, one in state.items()}
        storage.check_array(np.array(self.trust), "links' weights", (len(self.names),))
        storage.require(bool(links) and {*links} <= {*range(len(self.names))}, "it lacks links")
        return FittedLinks(self, TextRules(), links)


def _with_guesses(
    links: list[Hyperedges], further: list[Entries], labels: Floats, logits: Doubles
) -> tuple[Floats, list[Hyperedges]]:
    """Count the unlabelled rows in their hyperedges, by their probabilities."""
    several = links[0].several
    guesses = counted(expit(logits) if several else softmax(logits, axis=1))
    usual, changed = shares_of(np.vstack([labels, GUESS_WEIGHT * guesses]), several), []
    for link, own in zip(links, further, strict=True):
        guessed = passed(guesses, own.rows, np.searchsorted(link.keys, own.keys), len(link.keys))
        changed.append(replace(link, guessed=guessed, usual=usual))
    return guesses, changed


@dataclass(eq=False)
class FittedLinks(Fitted):
    scorer: LinkScorer
    links: dict[int, Hyperedges]  # by their places in the scorer's names

    def weighted(self, scorer: LinkScorer) -> "FittedLinks":
        """With the weights of ``scorer``, and without the links that count for nothing."""
        return replace(
            self, scorer=scorer, links={k: one for k, one in self.links.items() if scorer.trust[k]}
        )

    def messages(self, texts: Texts) -> Iterator[tuple[int, Messages]]:
        return ((k, link.messages(Entries.of(texts, k))) for k, link in self.links.items())

    def read(self, texts: Texts, embedding: bool = False) -> Output:
        parts, is_empty = [], np.ones(len(texts), bool)
        for number, messages in self.messages(texts):
            parts.append(self.scorer.trust[number] * messages.by_row())
            is_empty[messages.rows] = False
        return Output(np.sum(parts, axis=0), is_empty)

    def evidence(self, text: Texts, tokens: list[Located], direction: Doubles) -> Evidence:
        found = []
        for number, messages in self.messages(text):
            link, name = self.links[number], self.scorer.names[number]
            parts = self.scorer.trust[number] * messages.values @ direction
            for entry, at, part in zip(messages.entries, messages.hyperedges, parts, strict=True):
                counts, guessed = link.labelled[at], 0 if link.guessed is None else link.guessed[at]
                both = counts + GUESS_WEIGHT * guessed
                ranked = direction if link.several else counts[:-1] if counts[-1] else both[:-1]
                label, value = int(ranked.argmax()), text.links[0][number][entry]
                sizes = int(counts[label]), int(counts[-1]), int(np.ravel(guessed)[-1])
                found.append(Link(name, value, label, *sizes, float(part)))
        others = {"links": sum(link.contribution for link in found)} if found else {}
        return Evidence(np.zeros(len(tokens)), others, links=found)

    def state(self) -> dict[str, Any]:
        return {str(number): link.state() for number, link in self.links.items()}

"""Everything that a fit learns from, as one value."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pyg_stc.classifiers._settings import accepted, updated, values
from pyg_stc.classifiers._training.descriptions import read_descriptions
from pyg_stc.classifiers._training.targets import (
    ClassWeight,
    LabelSpace,
    Targets,
    class_weights,
    indicator,
    strata,
)
from pyg_stc.data.ragged import Ints
from pyg_stc.datasets.splits import fingerprints, holdout_split
from pyg_stc.graphs import WordGraph
from pyg_stc.graphs.word_graph_builder import Pool
from pyg_stc.text.encoder import Encoder
from pyg_stc.text.inputs import as_python, as_texts
from pyg_stc.text.near_copies import first_near_copies
from pyg_stc.text.rules import TextRules, Tokenizer
from pyg_stc.text.shared_text import COUNTED_TEXTS, SharedText
from pyg_stc.text.texts import Texts
from pyg_stc.text.vectors import Floats


@dataclass(frozen=True, kw_only=True)
class Context:
    """What all scorers of a classifier share, in a fit and after loading."""

    labels: LabelSpace
    language: str | None = "english"
    tokenizer: Tokenizer | None = None
    encoder: Encoder | None = None
    seed: int = 0
    shared_text: SharedText = field(default_factory=SharedText)  # which no scorer reads

    @property
    def num_classes(self) -> int:
        return len(self.labels.classes)


@dataclass(frozen=True, kw_only=True)
class TrainingData(Context):
    """Checked texts and labels, with the opened resources. All texts share one ``TextStore``."""

    texts: Texts  # their rows are their places in the ``X`` given to ``fit``
    targets: Targets
    labelled: Texts  # all of ``X``, of which a fold trains on only some
    validation_texts: Texts
    validation_targets: Targets
    is_split: bool  # whether the validation texts are settled, even if there are none
    unlabeled: Texts
    descriptions: Texts  # of classes, which may have several or none
    description_targets: Ints
    sample_weight: Floats  # for each row of the store: 1 on average in X, and 1 outside it
    class_weight: ClassWeight = None
    vectors: Any = None  # gensim's KeyedVectors
    pool: Pool | WordGraph | None = None
    num_pseudo_labels: int = 0  # the last texts, whose labels a model gave
    unlabeled_logits: Any = None  # what the unlabelled texts say of their classes, for the links

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        validation: Any = None,
        unlabeled: Any = None,
        sample_weight: Any = None,
        descriptions: Any = None,
    ) -> "TrainingData":
        """Check the arguments of a classifier's ``fit``."""
        texts = as_texts(X)
        y = as_python(y)
        described, phrases = ([], []) if descriptions is None else read_descriptions(descriptions)
        labels = LabelSpace.of(y, len(texts), described)
        if texts and not any(map(str.strip, texts)):
            raise ValueError(
                f"All {len(texts):,} training texts are empty. Check which column holds the texts."
            )
        if validation is not None and not (
            isinstance(validation, Sequence) and len(validation) == 2
        ):
            raise ValueError(
                f"validation is {validation!r:.60}. Pass a pair (texts, labels), or leave it out "
                "to hold out a share of X."
            )
        held, held_y = ([], []) if validation is None else validation
        held = as_texts(held, "validation texts")
        further = [] if unlabeled is None else as_texts(unlabeled, "unlabeled")
        every = Texts.of(texts + held + further + phrases)
        first, second, third = accumulate(map(len, (texts, held, further)))
        weight = np.ones(len(every), np.float32)
        if sample_weight is not None:
            weight[:first] = _checked_weights(sample_weight, first)
        counted = np.flatnonzero(weight[:first])
        return cls(
            labels=labels,
            sample_weight=weight,
            texts=every.take(counted),
            labelled=every.take(counted),
            targets=labels.encode(y, first)[counted],
            validation_texts=every.take(slice(first, second)),
            validation_targets=labels.encode(held_y, len(held), "validation labels"),
            is_split=validation is not None,
            unlabeled=every.take(slice(second, third)),
            descriptions=every.take(slice(third, None)),
            description_targets=labels.encode(described, len(described))
            if described
            else counted[:0],
        )

    @property
    def rules(self) -> TextRules:
        """The user's tokenizer and language, without stop words or stemming."""
        return TextRules.for_language(self.language, self.tokenizer, stop_words=False, stem=False)

    def context(self) -> Context:
        return Context(**accepted(Context, values(self)))

    def class_weights(self) -> Floats:
        return class_weights(self.class_weight, self.labels.classes, self.targets)

    def classes_without_labels(self) -> Ints:
        """Those that have only descriptions."""
        return np.setdiff1d(self.description_targets, self.targets)

    def weights_of(self, texts: Texts) -> Floats:
        return self.sample_weight[texts.rows]

    def split(self, kept: Ints, held: Ints) -> "TrainingData":
        return replace(
            self,
            texts=self.texts.take(kept),
            targets=self.targets[kept],
            validation_texts=self.texts.take(held),
            validation_targets=self.targets[held],
            is_split=True,
        )

    def adding(self, texts: Texts, targets: Targets, weight: float) -> "TrainingData":
        """Return a copy that also trains on ``texts``, each with that weight."""
        if not texts:
            return self
        sample_weight = self.sample_weight.copy()
        sample_weight[texts.rows] = weight
        texts, targets = self.texts.followed_by(texts), np.concatenate([self.targets, targets])
        return replace(self, texts=texts, targets=targets, sample_weight=sample_weight)

    def distinct(self) -> "TrainingData":
        """Drop blank texts, copies, and unlabelled or validation texts that nearly copy another.

        A text with several labels or links shares its weight among them.
        """
        weight = self.sample_weight.copy()
        own = _merge_copies(self.texts, self.targets, weight)
        held = _merge_copies(self.validation_texts, self.validation_targets, weight)
        texts = self.texts.take(own)
        filled = self.unlabeled.take(
            np.flatnonzero([text.strip() != "" for text in self.unlabeled])
        )
        first = _first_after(texts, filled)
        is_new = _first_after(texts, self.validation_texts.take(held)) >= 0
        held = held[is_new] if is_new.any() else held
        if texts:
            weight[texts.rows] /= weight[texts.rows].mean()
        return replace(
            self,
            sample_weight=weight,
            texts=texts,
            labelled=texts,
            targets=self.targets[own],
            validation_texts=self.validation_texts.take(held),
            validation_targets=self.validation_targets[held],
            unlabeled=filled.take(np.flatnonzero(first == np.arange(len(filled)))),
        )

    def without_shared_text(self) -> "TrainingData":
        """Find what many of the texts share, and take it out of all but the descriptions."""
        member = indicator(self.targets, self.num_classes)
        shared = SharedText.find(self.sample_unlabeled(COUNTED_TEXTS), self.texts, member)
        if not shared.counts:
            return self
        store, end = self.texts.store, len(self.sample_weight) - len(self.descriptions)
        every = Texts.of(
            shared.removed_from(store.strings[:end]) + store.strings[end:], store.links
        )
        parts = {k: every.take(own.rows) for k, own in values(self).items() if type(own) is Texts}
        return updated(self, parts | {"shared_text": shared}).distinct()

    def holding_out(self, fraction: float) -> "TrainingData":
        """Move that share of the texts to validation, unless validation texts were given."""
        if self.is_split:
            return self
        return self.split(*holdout_split(self.texts, strata(self.targets), fraction, self.seed))

    def sample_unlabeled(self, count: int) -> Texts:
        """Draw up to ``count`` unlabelled texts. Every fold of a fit gets the same ones."""
        drawn = np.random.default_rng(self.seed).permutation(len(self.unlabeled))
        return self.unlabeled.take(np.sort(drawn[:count]))

    def summary(self) -> str:
        return (
            f"{len(self.texts):,} training and {len(self.validation_texts):,} validation texts, "
            f"{self.num_classes:,} classes"
        )

    def fingerprint(self, settings: object) -> str:
        """Hash the data, the resources and ``settings``. The pool must not be an iterator."""
        digest = hashlib.sha256()
        parts = [settings, self.seed, self.texts, self.validation_texts, self.unlabeled]
        parts += [self.targets, self.validation_targets, self.sample_weight, self.descriptions]
        parts += _pool_contents(self.pool)
        if any(self.texts.store.links):
            parts.append(self.texts.store.links)
        if self.vectors is not None:
            parts += [self.vectors.index_to_key, self.vectors.vectors]
        if self.encoder is not None:
            parts += [self.encoder.name, self.encoder.revision, self.encoder.prompt]
        if self.tokenizer is not None:  # known by what it does, since code has no stable hash
            tokens = self.rules.tokenize(self.texts, sentences=False)
            parts += [tokens.forms, tokens.ids]
        for part in parts:
            if isinstance(part, np.ndarray):
                digest.update(part.tobytes())
            else:
                digest.update(json.dumps(part, default=str).encode())
        return digest.hexdigest()[:16]


def _first_after(texts: Texts, others: Texts) -> Ints:
    """The first near copy of each of ``others``, which is negative if it is one of ``texts``."""
    if not others:
        return others.rows
    return first_near_copies(texts.followed_by(others))[len(texts) :] - len(texts)


def _merge_copies(texts: Texts, targets: Targets, weight: Floats) -> Ints:
    """Return the first place of each text, label and links, and give it the text's mean weight."""
    _, text, copies = np.unique(fingerprints(texts), return_inverse=True, return_counts=True)
    label, links = np.unique(targets, axis=0, return_inverse=True)[1].ravel(), texts.links
    places: dict[Any, int] = {}
    rows = enumerate(zip(text.tolist(), label.tolist(), links, strict=True))
    first, group = np.unique([places.setdefault(row, at) for at, row in rows], return_inverse=True)
    weight[texts.rows[[*places.values()]]] = np.bincount(group, weight[texts.rows] / copies[text])
    return np.array([at for at in first if texts[at].strip() or any(links[at])], np.int64)


def _checked_weights(given: Any, num_texts: int) -> Floats:
    """Scaled so that those above zero have the mean 1."""
    try:
        weight = np.array(as_python(given), dtype=float)
    except (TypeError, ValueError):
        weight = np.array(np.nan)
    if (
        weight.shape != (num_texts,)
        or not np.isfinite(weight).all()
        or weight.min() < 0
        or not weight.any()
    ):
        raise ValueError(
            f"sample_weight={given!r:.60} is not usable. Pass a finite number from 0 up for each "
            f"of the {num_texts:,} texts, and not only zeros."
        )
    return np.asarray(weight / weight[weight > 0].mean(), np.float32)


def _pool_contents(pool: Pool | WordGraph | None) -> list[Any]:
    if isinstance(pool, WordGraph):
        return [pool.words, pool.edge_index.numpy(force=True), pool.edge_weight.numpy(force=True)]
    if isinstance(pool, (str, PathLike)) and Path(pool).is_file():
        with Path(pool).open("rb") as file:
            return [hashlib.file_digest(file, "sha256").hexdigest()]
    return [pool]

"""Seeded splits that keep copies of a text together."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyg_stc.data.ragged import Ints
from pyg_stc.datasets.labels import as_labels
from pyg_stc.text.inputs import as_texts, check_count, seed_from
from pyg_stc.text.near_copies import first_near_copies
from pyg_stc.text.tokenizer import normalize


def fingerprints(texts: Sequence[str]) -> NDArray[np.int64]:
    """A 64-bit hash of each text, the same for texts that differ only in case or spacing."""
    spelled = (" ".join(normalize(text).split()).encode("utf-8", "replace") for text in texts)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in spelled)
    return np.frombuffer(digests, dtype="<i8")


def _first_copies(texts: Sequence[str]) -> Ints:
    """For each row, the first row with the same text."""
    _, first, copy = np.unique(fingerprints(texts), return_index=True, return_inverse=True)
    return first[copy]


def _spare(first: Ints, classes: Ints, seed: int) -> Ints:
    """The first copies in random order, less one for each class."""
    order = np.random.default_rng(seed).permutation(len(first))
    anchors = first[order[np.unique(classes[order], return_index=True)[1]]]
    spare: Ints = order[(first[order] == order) & ~np.isin(order, anchors)]
    return spare


def fold_splits(
    texts: Sequence[str], y: NDArray[Any], count: int, seed: int
) -> list[tuple[Ints, Ints]]:
    """``count`` splits as from ``holdout_split``, no two of which hold out the same row."""
    first, classes = first_near_copies(texts), np.unique(y, return_inverse=True)[1]
    spare, fold = _spare(first, classes, seed), np.full(len(first), -1)
    fold[spare[np.argsort(classes[spare], kind="stable")]] = np.arange(len(spare)) % count
    return [
        (np.flatnonzero(fold[first] != k), np.flatnonzero(fold[first] == k)) for k in range(count)
    ]


def holdout_split(
    texts: Sequence[str], y: NDArray[Any], fraction: float, seed: int, near: bool = True
) -> tuple[Ints, Ints]:
    """Rows to keep and rows to hold out, stratified by class.

    A text stays on one side with its copies, or its ``near`` copies. Every class keeps a row.
    """
    first = first_near_copies(texts) if near else _first_copies(texts)
    classes = np.unique(y, return_inverse=True)[1]
    copies, candidates = np.bincount(first, minlength=len(first)), _spare(first, classes, seed)
    held = np.zeros(len(first), dtype=bool)
    owed = 0.0  # rounding carries over, so that small classes add up to their share
    for label, size in enumerate(np.bincount(classes)):
        owed += fraction * size
        groups = candidates[classes[candidates] == label]
        chosen = groups[np.cumsum(copies[groups]) - copies[groups] / 2 <= owed]
        held[chosen] = True
        owed = min(max(owed - copies[chosen].sum(), -0.5), 0.5)
    return np.flatnonzero(~held[first]), np.flatnonzero(held[first])


def k_shot_split(
    texts: Iterable[str], y: Iterable[Any], k: int, *, random_state: int | None
) -> tuple[Ints, Ints, Ints]:
    """Draw ``k`` training and ``k`` validation texts a class, and leave the rest for testing.

    Of texts that differ only in case or spacing, all but the first are left out.

    Args:
        texts: Raw strings.
        y: Their labels.
        k: Texts a class, for training and again for validation.
        random_state: Seeds the draw.

    Returns:
        The training, validation and test rows, each sorted.
    """
    check_count(1, k=k)
    texts = as_texts(texts, "texts")
    labels = as_labels(y, len(texts))
    rng = np.random.default_rng(seed_from(random_state))
    order = rng.permutation(np.unique(_first_copies(texts)))
    part = np.full(len(texts), -1)
    for label in np.unique(labels).tolist():
        rows = order[labels[order] == label]
        if len(rows) < 2 * k:
            raise ValueError(
                f"The class {label!r:.60} has {len(rows)} distinct texts, too few for k={k}: "
                f"training and validation need {2 * k}. Lower k, add texts, or drop the class."
            )
        part[rows] = np.minimum(np.arange(len(rows)) // k, 2)
    return np.flatnonzero(part == 0), np.flatnonzero(part == 1), np.flatnonzero(part == 2)

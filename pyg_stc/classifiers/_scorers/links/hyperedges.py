"""One link's hyperedges: the classes of the rows in each, and what that tells a row that joins it.

Class counts have a column for each class, and then one with the number of rows.
"""

import hashlib
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import logit

from pyg_stc._utils import storage
from pyg_stc.classifiers._scorers.base import Doubles
from pyg_stc.classifiers._training.data import Context
from pyg_stc.data.ragged import Ints, pointers, row_ids, select
from pyg_stc.nn.weighted_sum import WeightedSum
from pyg_stc.ops import Incidence
from pyg_stc.text.texts import Texts
from pyg_stc.text.vectors import Floats

GUESS_WEIGHT = 0.5  # of an unlabelled row, beside a labelled one
_DEGREE_POWER = 0.75  # 0 would add up a row's hyperedges as if independent, and 1 average them
_LOG_PULL, _LOG_PULL_SPREAD = 1.0, 2.0  # the prior of the pull, for links with few labels
_MAX_CELLS = 2**20  # entries times classes, on which the pull is fitted
_layer = cache(WeightedSum)  # it has no weights, so one serves all


class Entries(NamedTuple):
    """The memberships of some rows, row after row."""

    rows: Ints
    keys: Ints  # the hashes of their values
    num_rows: int

    @classmethod
    def of(cls, texts: Texts, link: int) -> "Entries":
        def hashed() -> tuple[Ints, Ints]:
            values = [row[link] if row else () for row in texts.store.links]
            spelled = (value.encode(errors="surrogatepass") for row in values for value in row)
            digests = b"".join(hashlib.blake2b(one, digest_size=8).digest() for one in spelled)
            return pointers([*map(len, values)]), np.frombuffer(digests, "<i8")

        ptr, keys = texts.store.once(("link", link), hashed)
        places, own = select(ptr, texts.rows)
        return cls(row_ids(own), keys[places], len(texts))


class Messages(NamedTuple):
    """What each entry that has a known hyperedge adds to its row's logits."""

    entries: Ints  # their places among all entries
    rows: Ints
    hyperedges: Ints
    values: Doubles
    num_rows: int

    def by_row(self) -> Floats:
        return passed(self.values, np.arange(len(self.rows)), self.rows, self.num_rows)


def passed(x: NDArray[Any], sources: Ints, targets: Ints, num_targets: int) -> Floats:
    """Each target's sum of its sources' rows of ``x``."""
    entries = Incidence(torch.from_numpy(np.stack([sources, targets])), (len(x), num_targets))
    values = torch.from_numpy(np.ascontiguousarray(x, np.float32))
    return _layer().sum_neighbors(values, entries, None, num_targets).numpy()


def counted(member: NDArray[Any]) -> Floats:
    """Rows' labels or probabilities, as class counts."""
    return np.pad(member.astype(np.float32), [(0, 0), (0, 1)], constant_values=1)


def shares_of(counts: NDArray[Any], several: bool) -> Doubles:
    """Each class's share of all the rows that ``counts`` has, and never 0 or 1."""
    total = counts.sum(0, dtype=np.float64)
    return np.asarray((total[:-1] + 1) / (total[-1] + (2 if several else len(total) - 1)))


@dataclass(frozen=True, eq=False)
class Hyperedges:
    keys: Ints  # sorted
    labelled: Floats  # the class counts of each one's labelled rows
    guessed: Floats | None  # and the summed probabilities of its unlabelled ones
    usual: Doubles  # the classes' shares of all rows
    pull: float  # towards those shares, as a number of rows
    several: bool  # whether a row may have several labels

    @classmethod
    def fit(cls, own: Entries, labels: Floats, further: Entries, several: bool) -> "Hyperedges":
        """From the labelled rows. The ``further`` ones only add hyperedges, as yet empty."""
        keys, hyperedges = np.unique(np.append(own.keys, further.keys), return_inverse=True)
        hyperedges, usual = hyperedges[: len(own.keys)], shares_of(labels, several)
        counts = passed(labels, own.rows, hyperedges, len(keys))
        shared = np.flatnonzero(counts[hyperedges, -1] > 1)
        weight = 1 / np.bincount(own.rows[shared], minlength=1)[own.rows[shared]]
        some = slice(None, None, len(shared) * labels.shape[1] // _MAX_CELLS + 1)
        truth = labels[own.rows[shared[some]]].astype(np.float64)
        pull = _best_pull(
            counts[hyperedges[shared[some]]] - truth, truth, weight[some], usual, several
        )
        return cls(keys, counts, None, usual, pull, several)

    def messages(self, entries: Entries, without: Floats | None = None) -> Messages:
        """The log of how much commoner each class is in a row's hyperedges than in all rows.

        Unlabelled rows that are in the counts themselves pass their own as ``without``.
        """
        hyperedges = np.searchsorted(self.keys, entries.keys).clip(max=len(self.keys) - 1)
        found = np.flatnonzero(self.keys[hyperedges] == entries.keys if len(self.keys) else [])
        counts = self.labelled[hyperedges[found]].astype(np.float64)
        if self.guessed is not None:
            own = 0 if without is None else without[entries.rows[found]]
            counts += GUESS_WEIGHT * (self.guessed[hyperedges[found]] - own).clip(min=0)
        found, counts = found[counts[:, -1] > 0], counts[counts[:, -1] > 0]
        rows, scale = entries.rows[found], logit if self.several else np.log
        ratios = scale(_pulled(counts, self.usual, self.pull)) - scale(self.usual)
        degree = np.bincount(rows, minlength=1)[rows, None]
        return Messages(
            found, rows, hyperedges[found], ratios / degree**_DEGREE_POWER, entries.num_rows
        )

    @classmethod
    def restore(cls, state: dict[str, Any], context: Context) -> "Hyperedges":
        own = cls(**state, several=context.labels.is_multi_label)
        storage.check_array(own.keys, "link values' hashes", (len(own.keys),))
        for counts in (own.labelled, *[own.guessed] * (own.guessed is not None)):
            storage.check_array(counts, "link counts", (len(own.keys), context.num_classes + 1))
        storage.check_array(own.usual, "class shares", (context.num_classes,))
        storage.require(0 < own.pull < np.inf and own.usual.min() > 0, "its links are wrong")
        return own

    def state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "several"}


def _pulled(counts: Doubles, usual: Doubles, pull: float) -> Doubles:
    """Class shares, as if each hyperedge had ``pull`` more rows with the ``usual`` ones."""
    shares = (counts[:, :-1] + pull * usual) / (counts[:, -1:] + pull)
    return np.asarray(shares.clip(max=1 - 1e-9))


def _best_pull(
    others: Doubles, truth: Doubles, weight: Doubles, usual: Doubles, several: bool
) -> float:
    """The pull at which the other rows of a hyperedge best foretell each row's labels."""

    def loss(log_pull: float) -> float:
        shares, has = _pulled(others, usual, np.exp(log_pull)), truth[:, :-1] > 0
        chances = np.where(has, shares, 1 - shares if several else 1)
        prior = ((log_pull - _LOG_PULL) / _LOG_PULL_SPREAD) ** 2 / 2
        return float(prior - weight @ np.log(chances).sum(1))

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 12), options={"xatol": 0.02}).x))

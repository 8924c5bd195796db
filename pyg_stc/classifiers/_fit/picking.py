"""Choosing the texts to label: typical ones of the text graph's groups, and some far from all."""

import warnings

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from pyg_stc.classifiers._scorers.prototypes.smoothing import (
    NeighborGraph,
    SmoothingSettings,
)
from pyg_stc.data.ragged import Ints
from pyg_stc.text.vectors import Floats

_CLUSTERS_PER_PICK = 3  # so that a rare class has a cluster of its own
_LEAST_CLUSTER = 5  # texts, on average
_CHANNELS = 64  # that k-means works on
_FAR_SHARE = 0.25  # of the picks; more would cost accuracy where the classes are even
_RESTARTS, _GROUPS_FOR_ONE_START = 3, 100  # of k-means; many groups even out a bad start


def pick(
    x: Floats,
    uncentred: Floats,
    count: int,
    is_labelled: NDArray[np.bool_],
    doubt: NDArray[np.float64],
    seed: int,
) -> Ints:
    """Return ``count`` unlabelled rows of ``x``, the most useful first.

    Most picks are the typical texts of groups that cover the bulk, and groups with more ``doubt``
    come first. The others go to the small clusters that lie farthest from every label and pick,
    which finds rare classes.
    """
    groups = min(count + min(int(is_labelled.sum()), 3 * count), len(x))
    own = torch.from_numpy(x)
    smoothed = NeighborGraph.of(own, SmoothingSettings()).smooth(own, 4 * len(x) / groups).numpy()
    left, lengths, _ = randomized_svd(smoothed, max(_CHANNELS, groups // 2), random_state=seed)
    num_clusters = max(min(_CLUSTERS_PER_PICK * groups, len(x) // _LEAST_CLUSTER), groups)
    num_far, starts = int(_FAR_SHARE * count), _RESTARTS if groups < _GROUPS_FOR_ONE_START else 1
    group = _k_means(left * lengths, groups - num_far, starts, seed)
    cluster = _k_means(left * lengths, num_clusters, 1, seed)

    both = smoothed + normalize(x)
    in_group, in_cluster = ((both * _centres(smoothed, k)[k]).sum(1) for k in (group, cluster))
    ranked = _by_turns(group, in_group, is_labelled, doubt)
    picks = ranked[: count - num_far].tolist()

    # Centring scatters the largest class in all directions, so this distance is without it.
    centres = _centres(uncentred, cluster)
    is_taken = is_labelled.copy()
    is_taken[picks] = True
    nearest = (centres[cluster[is_taken]] @ centres.T).max(0)
    mass = np.bincount(cluster, doubt) + 1e-6
    for _ in range(num_far):
        worth = ((1 - nearest) * mass**0.25)[cluster]
        farthest = cluster[np.where(is_taken, -np.inf, worth).argmax()]
        row = np.where((cluster == farthest) & ~is_taken, in_cluster, -np.inf).argmax()
        picks.append(int(row))
        is_taken[row] = True
        nearest = np.maximum(nearest, centres @ centres[farthest])
    return np.array(picks)


def _by_turns(
    group: Ints, typicality: Floats, is_labelled: NDArray[np.bool_], doubt: NDArray[np.float64]
) -> Ints:
    """Order the unlabelled rows: each group's most typical one first, and then the next ones.

    Groups with fewer labels come first, and among them those with more doubt.
    """
    rows = np.flatnonzero(~is_labelled)
    rows = rows[np.lexsort((-typicality[rows], group[rows]))]
    rank = np.arange(len(rows)) - np.searchsorted(group[rows], group[rows])  # in its group
    labels, mass = (np.bincount(group, one)[group[rows]] for one in (is_labelled, doubt))
    return rows[np.lexsort((-mass, rank + labels, rank > 0))]


def _k_means(x: Floats, count: int, starts: int, seed: int) -> Ints:
    """Return each row's cluster, numbered without gaps."""
    from sklearn.cluster import KMeans  # slow to import

    with warnings.catch_warnings(action="ignore"):  # of fewer distinct vectors than clusters
        found = KMeans(count, n_init=starts, max_iter=20, random_state=seed).fit_predict(x)
    return np.unique(found, return_inverse=True)[1]


def _centres(x: Floats, cluster: Ints) -> Floats:
    sums = np.zeros((cluster.max() + 1, x.shape[1]), np.float32)
    np.add.at(sums, cluster, x)
    return np.asarray(normalize(sums))

"""The checked entry to the search."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import dialstat.kernels.trees._histograms as _histograms
from dialstat._core.arrays import Codes, Floats
from dialstat._core.checks import codes, finite, limit_cells, shaped

MAX_BINS = 256


class Subtrees(NamedTuple):
    """For each split, as a root, the best further split inside it and outside it.

    A value is how much more a side's rows score than they would with the first action.

    Parameters
    ----------
    values : (splits, 2) ndarray
        With that further split, and the best action in each of its two leaves.
    splits : (splits, 2) ndarray
        The place of that further split. Of equal ones, it is the first.
    unsplit : (splits, 2) ndarray
        The value with no further split, and the side's best action.
    """

    values: Floats
    splits: Codes
    unsplit: Floats


def best_subtrees(
    bins: ArrayLike, scores: ArrayLike, splits: ArrayLike, *, n_threads: int | None = None
) -> Subtrees:
    """Search all trees of two levels, for the most that the rows' actions can score.

    It sums the scores in a histogram for each pair of features, so its time is linear in the rows.

    Parameters
    ----------
    bins : (features, rows) array_like
        Each row's bin of each feature, from 0 to 255.
    scores : (rows, actions) array_like
        What each action would score in each row.
    splits : (splits, 3) array_like
        A feature, a first bin and an end, in the order of the features. A row is inside a split if
        ``first <= bin < end``.
    n_threads : int, optional
        The most threads to use. The result does not depend on it.

    Returns
    -------
    Subtrees
        The best tree has the root for which the two `values` add up to most.

    Examples
    --------
    >>> bins, scores = [[0, 0, 1, 1], [0, 1, 0, 1]], [[1, 0], [0, 1], [0, 1], [1, 0]]
    >>> best_subtrees(bins, scores, [[0, 0, 1], [1, 0, 1]]).values.sum(axis=1)
    array([2., 2.])
    """
    bins, scores = np.asarray(bins), finite("scores", scores, 2)
    if bins.ndim != 2 or np.ndim(splits) != 2 or not (np.size(splits) and scores.shape[1]):
        raise ValueError("bins and splits must be tables, with at least one split and one action")
    if bins.dtype != np.uint8:
        bins = codes("bins", bins.ravel(), 0, MAX_BINS).reshape(bins.shape)
    shaped("scores", scores, (bins.shape[1], scores.shape[1]))
    shaped("splits", splits := np.asarray(splits), (len(splits), 3))
    feature = codes("splits' features", splits[:, 0], 0, len(bins))
    first, end = (codes("splits' bins", x, 0, MAX_BINS + 1) for x in splits.T[1:])
    if (np.diff(feature) < 0).any() or (first > end).any():
        raise ValueError("splits must be in the order of their features, and end after they begin")
    bins = np.ascontiguousarray(bins, np.uint8)
    sizes = bins.max(axis=1, initial=0).astype(np.int32) + 1
    np.maximum.at(sizes, feature, end)
    limit_cells("a histogram", int(sizes.max() + 1) ** 2 * scores.shape[1])
    leads = np.ascontiguousarray(scores[:, 1:] - scores[:, :1])
    starts = feature.searchsorted(np.arange(len(bins) + 1)).astype(np.int32)
    return Subtrees(*_histograms.search(bins, leads, sizes, starts, first, end, n_threads))

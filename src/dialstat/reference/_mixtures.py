from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dialstat._core.arrays import Floats
from dialstat.kernels import Mixtures, Moments
from dialstat.reference._logs import log, log_sum, normalised


def gmm_log_density(mixtures: Mixtures, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
    return log_sum(_components(mixtures, np.asarray(X, dtype=float)), axis=2)


def gmm_statistics(
    mixtures: Mixtures, X: ArrayLike, beliefs: ArrayLike, *, n_threads: int | None = None
) -> Moments:
    X = np.asarray(X, dtype=float)
    weights = np.asarray(beliefs)[:, :, None] * normalised(_components(mixtures, X), axis=2)
    return moments(mixtures, X, weights, weights)


def moments(mixtures: Mixtures, X: Floats, weights: Floats, gap_weights: Floats) -> Moments:
    """`gap_weights` (T, K, M) are those of the spread that a row's missing values add."""
    first = np.zeros(mixtures.means.shape)
    second = np.zeros((*first.shape, X.shape[1]))
    for rows, seen, c, covariance in blocks(mixtures, X):
        # Regress every feature on those that were seen.
        slope = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen])
        expected = (X[np.ix_(rows, seen)] - mixtures.means[c][seen]) @ slope
        unexplained = (covariance - covariance[:, seen] @ slope) * np.outer(~seen, ~seen)
        weight = weights[rows, c[0], c[1]]
        first[c] += weight @ expected
        second[c] += (weight * expected.T) @ expected + gap_weights[rows, *c].sum() * unexplained
    return Moments(
        weights.sum(axis=0), first, second if mixtures.full else second.diagonal(axis1=2, axis2=3)
    )


def _components(mixtures: Mixtures, X: Floats) -> Floats:
    """(T, K, M) logarithms of weight times density, over the features that were seen."""
    densities = np.empty((len(X), *mixtures.weights.shape))
    for rows, seen, c, covariance in blocks(mixtures, X):
        root = np.linalg.cholesky(covariance[np.ix_(seen, seen)])
        z = (X[np.ix_(rows, seen)] - mixtures.means[c][seen]) @ np.linalg.inv(root).T
        normaliser = np.log(np.sqrt(2 * np.pi) * root.diagonal()).sum()
        densities[rows, c[0], c[1]] = -0.5 * (z**2).sum(axis=1) - normaliser
    return densities + log(mixtures.weights)


def blocks(
    mixtures: Mixtures, X: Floats
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.bool_], tuple[int, ...], Floats]]:
    """For each pattern of missing values and each component: rows, features seen, covariance."""
    present = ~np.isnan(X)
    for seen in present[:1] if present.all() else np.unique(present, axis=0):
        rows = np.flatnonzero((present == seen).all(axis=1))
        for c in np.ndindex(mixtures.weights.shape):
            covariance = mixtures.covariances[c]
            yield rows, seen, c, covariance if mixtures.full else np.diag(covariance)

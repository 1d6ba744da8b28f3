"""Gaussian mixtures, one for each state: log-densities and sufficient statistics."""

from numpy.typing import ArrayLike

from dialstat._core.arrays import Floats
from dialstat.kernels.hmm._results import Moments
from dialstat.kernels.hmm.emissions._mixtures import Mixtures


def gmm_log_density(mixtures: Mixtures, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
    """Find the log-density of each row under each state's mixture.

    Parameters
    ----------
    mixtures : Mixtures
        One for each of K states.
    X : array_like of shape (T, D)
        NaN marks a missing value, which is marginalised out.
    n_threads : int, optional
        By default `thread_count()`. Results do not depend on it.

    Returns
    -------
    ndarray of shape (T, K)
        The log-densities.

    Examples
    --------
    >>> from dialstat.kernels import Mixtures, gmm_log_density
    >>> gmm_log_density(Mixtures([[1]], [[[0]]], [[[1]]]), [[0], [float("nan")]]).round(3)
    array([[-0.919],
           [ 0.   ]])
    """
    return mixtures.log_density(X, n_threads=n_threads)


def gmm_statistics(
    mixtures: Mixtures, X: ArrayLike, beliefs: ArrayLike, *, n_threads: int | None = None
) -> Moments:
    """Sum the expected sufficient statistics of each component.

    A state's weight is shared among its components by their posterior. A missing value counts
    with its conditional mean and covariance.

    Parameters
    ----------
    mixtures : Mixtures
        One for each of K states.
    X : array_like of shape (T, D)
        NaN marks a missing value.
    beliefs : array_like of shape (T, K)
        Each row's weight in each state.
    n_threads : int, optional
        By default `thread_count()`. Results do not depend on it.

    Returns
    -------
    Moments
        The weighted sums.
    """
    return mixtures.statistics(X, beliefs, n_threads=n_threads)

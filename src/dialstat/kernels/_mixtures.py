"""Gaussian mixtures, one for each state: log-densities and sufficient statistics."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from dialstat.kernels import _gaussians
from dialstat.kernels._checks import Floats, count, finite, numbers, probabilities, shaped

MAX_FEATURES = 100_000


class Mixtures:
    """K mixtures of M Gaussians in D dimensions, checked and factorised once.

    Parameters
    ----------
    weights : (K, M)
    means : (K, M, D)
    covariances : (K, M, D) variances, or (K, M, D, D)
    """

    def __init__(self, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike) -> None:
        self.weights = probabilities("weights", weights, 2)
        self.means = finite("means", means, 3)
        self.covariances = finite("covariances", covariances, 3, 4, most=1e305)
        n_features = count("the number of features", self.means.shape[2], 1, MAX_FEATURES)
        shaped("means", self.means, (*self.weights.shape, n_features))
        shaped("covariances", self.covariances, self.means.shape + (n_features,) * self.full)
        self._native = _gaussians.Gaussians(
            self.weights, self.means.ravel(), self.covariances.ravel(), self.full
        )

    @property
    def full(self) -> bool:
        return self.covariances.ndim == 4

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixtures, (self.weights, self.means, self.covariances)

    def __repr__(self) -> str:
        kind = "full" if self.full else "diagonal"
        return (
            "Mixtures({} states, {} components, {} features, ".format(*self.means.shape)
            + kind
            + ")"
        )


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted sums for each component, about its present mean so that nothing cancels.

    Attributes
    ----------
    count : (K, M) the sum of the weights
    first : (K, M, D) the weighted sum of x - mean
    second : the weighted sum of its squares or outer products, shaped as the covariances
    """

    count: Floats
    first: Floats
    second: Floats


def gmm_log_density(mixtures: Mixtures, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
    """The log-density of each row of X (T, D) under each state, as (T, K).

    NaN marks a missing value, which is marginalised out.

    Examples
    --------
    >>> gmm_log_density(Mixtures([[1]], [[[0]]], [[[1]]]), [[0], [float("nan")]]).round(3)
    array([[-0.919],
           [ 0.   ]])
    """
    frames = checked_frames(mixtures, X)
    return _gaussians.log_densities(mixtures._native, frames, n_threads)


def gmm_statistics(
    mixtures: Mixtures, X: ArrayLike, beliefs: ArrayLike, *, n_threads: int | None = None
) -> Moments:
    """The expected sufficient statistics of X (T, D), with a weight for each state in `beliefs`.

    A state's weight is shared among its components by their posterior. A missing value counts
    with its conditional mean and covariance.
    """
    frames, weights = checked_frames(mixtures, X), finite("beliefs", beliefs, 2, least=0)
    shaped("beliefs", weights, (len(frames), mixtures._native.n_states))
    return Moments(*_gaussians.moments(mixtures._native, frames, weights, n_threads))


def checked_frames(mixtures: Mixtures, X: ArrayLike) -> Floats:
    """Check the shape of X. Its values are checked as they are read."""
    if not isinstance(mixtures, Mixtures):
        raise TypeError(f"mixtures must be a Mixtures, got {type(mixtures).__name__}")
    frames, n_features = numbers("X", X, 2), mixtures._native.n_features
    if frames.shape[1] != n_features:
        raise ValueError(f"X has {frames.shape[1]} features, but the model has {n_features}")
    if len(frames) == 0:
        raise ValueError("X has no rows")
    return frames

"""The types of covariance. Inside the package each component has its own, diagonal or full."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dialstat._core.arrays import Floats
from dialstat._core.checks import choice, numbers, shaped
from dialstat.kernels import Mixtures

GOLDEN_STEPS = np.arange(256) * 0.6180339887498949 % 1  # these fall in step with no period


@dataclass(frozen=True)
class CovarianceType:
    """Along the `tied_axes` of (state, component, feature), one value serves all."""

    full: bool
    tied_axes: tuple[int, ...] = ()

    def shape(self, means_shape: tuple[int, ...]) -> tuple[int, ...]:
        return means_shape + means_shape[-1:] * self.full

    def expand(self, covars: ArrayLike, means_shape: tuple[int, ...]) -> Floats:
        """From the shape of `covars_` to one covariance a component."""
        compact, shape = numbers("covars_", covars), self.shape(means_shape)
        if not self.tied_axes:
            shaped("covars_", compact, shape)
            return compact
        shaped("covars_", compact, tuple(n for i, n in enumerate(shape) if i not in self.tied_axes))
        return np.broadcast_to(np.expand_dims(compact, self.tied_axes), shape)

    def compact(self, covariances: Floats) -> Floats:
        if not self.tied_axes:
            return covariances
        return covariances[
            tuple(0 if i in self.tied_axes else slice(None) for i in range(3))
        ].copy()

    def estimate(self, covariances: Floats, count: Floats, floor: Floats) -> Floats:
        """The likeliest of this type, given each component's own and the weight behind it."""
        if not self.tied_axes:
            return self.floored(covariances, floor)
        count = count.reshape(count.shape + (1,) * (1 + self.full))
        pooled = (covariances * count).mean(axis=self.tied_axes, keepdims=True)
        pooled /= count.mean(axis=self.tied_axes, keepdims=True)
        return np.broadcast_to(self.floored(pooled, floor), covariances.shape)

    def floored(self, covariances: Floats, floor: Floats) -> Floats:
        """The likeliest covariances that are at least diag(floor)."""
        if self.full:
            return _floor_eigenvalues(covariances, floor)
        return np.maximum(covariances, floor.min() if self.tied_axes else floor)

    def n_parameters(self, means_shape: tuple[int, ...]) -> int:
        n = int(np.prod([n for i, n in enumerate(means_shape) if i not in self.tied_axes]))
        return n * (means_shape[-1] + 1) // 2 if self.full else n


COVARIANCE_TYPES = {
    "diag": CovarianceType(full=False),
    "spherical": CovarianceType(full=False, tied_axes=(2,)),
    "full": CovarianceType(full=True),
    "tied": CovarianceType(full=True, tied_axes=(1,)),
    "shared": CovarianceType(full=True, tied_axes=(0, 1)),
}


def covariance_type(name: str) -> CovarianceType:
    return COVARIANCE_TYPES[choice("covariance_type", name, *COVARIANCE_TYPES)]


def _floor_eigenvalues(covariances: Floats, floor: Floats) -> Floats:
    # The kernel tests for positive-definiteness. LAPACK's threads would spin on into the E-step.
    excess = (covariances - np.diag(floor)).reshape(-1, 1, len(floor), len(floor))
    with suppress(ValueError):
        Mixtures(np.ones(excess.shape[:2]), np.zeros(excess.shape[:3]), excess)
        return covariances
    units = np.outer(np.sqrt(floor), np.sqrt(floor))
    values, vectors = np.linalg.eigh(covariances / units)
    # Past this ratio, rounding in the product would undo the floor.
    floored = np.maximum(values, np.maximum(1, 1e-13 * values[..., -1:]))
    rebuilt = (vectors * floored[..., None, :]) @ vectors.swapaxes(-1, -2) * units
    return np.where((values[..., :1] < 1)[..., None], rebuilt, covariances)


def variance_floors(X: Floats, share: float, grids: bool) -> Floats:
    """A share of each column's squared spread, judged by quartiles so that outliers have no say.

    With `grids`, values a step h apart get at least h² / 2π, below which one of them would have a
    probability above 1.
    """
    sample = (X[(GOLDEN_STEPS * len(X)).astype(np.intp)] if len(X) > 256 else X).T.copy()
    sample.sort()
    n_seen, columns = (sample < np.inf).sum(axis=1), np.arange(len(sample))
    with np.errstate(invalid="ignore", over="ignore"):
        spreads = (sample[columns, 3 * n_seen // 4] - sample[columns, n_seen // 4]) / 1.349
        floors = share * spreads**2
        close = sample[:, 1:] - sample[:, :-1] <= (spreads / n_seen.clip(1))[:, None]
    ordinary = (2 * close.sum(axis=1) < n_seen) & (spreads > 1e-145) & (spreads < 1e150)
    for d in np.flatnonzero(~ordinary):
        floors[d] = _floor_of_bunched(X[:, d], sample[d], spreads[d], share, grids)
    return floors


def _floor_of_bunched(
    column: Floats, sample: Floats, spread: float, share: float, grids: bool
) -> float:
    """For values that are tied, or that lie in clusters far narrower than their quartiles."""
    flat = not 1e-145 < spread < 1e150
    seen = column if flat else sample
    seen = seen[abs(seen) <= 1e150]  # the kernels name any larger value
    gaps = np.diff(np.unique(seen))
    if len(gaps) == 0:
        return share * abs(seen).max(initial=1) ** 2
    # In a normal sample, n times the median gap is about 2.4 standard deviations.
    spread = seen.std() if flat else min(spread, np.median(gaps) * len(gaps))
    step = gaps.min()
    tied = 2 * len(gaps) < len(seen) and gaps.max() < 1e9 * step
    on_grid = grids and tied and abs(gaps / step - (gaps / step).round()).max() < 0.01
    return max(share * max(spread**2, 1e-290), on_grid * step**2 / (2 * np.pi))

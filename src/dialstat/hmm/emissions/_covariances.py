"""The types of covariance. Inside the package each component has its own, diagonal or full."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dialstat._core.arrays import Flags, Floats
from dialstat._core.checks import choice, numbers, shaped
from dialstat.kernels import Mixtures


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

    def at_floor(self, covariances: Floats, floor: Floats) -> Flags:
        """For each component and column, whether the floor holds its variance up."""
        if not self.full:
            return covariances <= 1.01 * (floor.min() if self.tied_axes else floor)
        values, vectors = np.linalg.eigh(covariances / np.outer(np.sqrt(floor), np.sqrt(floor)))
        return (vectors**2 * (values <= 1.01)[..., None, :]).sum(axis=-1) > 1e-3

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

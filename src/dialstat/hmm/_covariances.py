"""The kinds of covariance. Inside the package each component has its own, diagonal or full."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dialstat.kernels._checks import Floats, choice, numbers, shaped
from dialstat.kernels._gaussians import positive_definite


@dataclass(frozen=True)
class Kind:
    """`common` lists the axes of (state, component, feature) along which one value serves all."""

    full: bool
    common: tuple[int, ...] = ()

    def shape(self, means_shape: tuple[int, ...]) -> tuple[int, ...]:
        return means_shape + means_shape[-1:] * self.full

    def expand(self, covars: ArrayLike, means_shape: tuple[int, ...]) -> Floats:
        """From the shape of `covars_` to one covariance a component."""
        compact, shape = numbers("covars_", covars), self.shape(means_shape)
        shaped("covars_", compact, tuple(n for i, n in enumerate(shape) if i not in self.common))
        if not self.common:
            return compact
        return np.broadcast_to(np.expand_dims(compact, self.common), shape)

    def compact(self, covariances: Floats) -> Floats:
        return covariances[tuple(0 if i in self.common else slice(None) for i in range(3))].copy()

    def estimate(self, scatter: Floats, count: Floats, floor: Floats) -> Floats:
        """The likeliest covariances of this kind that are at least diag(floor)."""
        shape, count = scatter.shape, count.reshape(count.shape + (1,) * (1 + self.full))
        if self.common:
            scatter = scatter.mean(axis=self.common, keepdims=True)
            count = count.mean(axis=self.common, keepdims=True)
        if self.full:
            floored = _floor_eigenvalues(scatter / count, floor)
        else:
            floored = np.maximum(scatter / count, floor.min() if self.common else floor)
        return np.broadcast_to(floored, shape) if self.common else floored

    def n_parameters(self, means_shape: tuple[int, ...]) -> int:
        n = int(np.prod([n for i, n in enumerate(means_shape) if i not in self.common]))
        return n * (means_shape[-1] + 1) // 2 if self.full else n


KINDS = {
    "diag": Kind(full=False),
    "spherical": Kind(full=False, common=(2,)),
    "full": Kind(full=True),
    "tied": Kind(full=True, common=(1,)),
    "shared": Kind(full=True, common=(0, 1)),
}


def kind_named(covariance_type: str) -> Kind:
    return KINDS[choice("covariance_type", covariance_type, *KINDS)]


def _floor_eigenvalues(covariances: Floats, floor: Floats) -> Floats:
    stack = np.ascontiguousarray(covariances).reshape(-1, len(floor), len(floor))
    low = ~positive_definite(stack - np.diag(floor))
    if low.any():
        units = np.outer(np.sqrt(floor), np.sqrt(floor))
        values, vectors = np.linalg.eigh(stack[low] / units)
        # Past this ratio, rounding in the product would undo the floor.
        values = np.maximum(values, np.maximum(1, 1e-13 * values[:, -1:]))
        stack[low] = (vectors * values[:, None]) @ vectors.swapaxes(1, 2) * units
    return stack.reshape(covariances.shape)


def variance_units(X: Floats) -> Floats:
    """The square of each column's spread, judged by quartiles so that outliers have no say."""
    golden_steps = np.arange(256) * 0.6180339887498949 % 1  # these fall in step with no period
    sample = np.sort(X[(golden_steps * len(X)).astype(np.intp)].T if len(X) > 256 else X.T)
    n_seen, columns = np.isfinite(sample).sum(axis=1), np.arange(X.shape[1])
    with np.errstate(invalid="ignore", over="ignore"):  # the kernels name any infinite value
        spread = (sample[columns, 3 * n_seen // 4] - sample[columns, n_seen // 4]) / 1.349
        for column in np.flatnonzero(~((spread > 0) & (spread < 1e150))):
            seen = X[abs(X[:, column]) <= 1e150, column]
            varies = len(seen) and np.ptp(seen) > 0
            spread[column] = seen.std() if varies else abs(seen).max(initial=1)
    return np.maximum(spread**2, 1e-290)

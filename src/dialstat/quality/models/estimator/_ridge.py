"""Ridge regression on sparse inputs: a model without each fold, and a penalty that they choose."""

import numpy as np
from scipy import sparse

from dialstat._core.arrays import Floats, Indices
from dialstat.kernels.text import Ridge

_PENALTIES = (100, 30, 10, 3, 1)
_TOLERANCE = 0.3  # on public corpora, 0.01 is three times as slow and no more accurate
_MAX_PASSES = 50


class RidgeProblem:
    """Weighted targets, a row of which each fold's model holds out or trains on."""

    def __init__(self, targets: Floats, weights: Floats, folds: Indices, n_folds: int) -> None:
        self._targets, self._weights, self._folds = targets, weights, folds
        self._held_out = [np.flatnonzero(folds == fold) for fold in range(n_folds)]
        self._training = (folds != np.arange(n_folds)[:, None]) * weights

    def evidence(self, X: sparse.csr_array) -> tuple[Floats, Floats]:
        """By model and input: a chi-square for its tie to the targets, and its sum of squares."""
        targets, weights = self._targets, self._weights
        weighted = np.column_stack([weights, weights[:, None] * targets])
        by_fold = []
        for rows in self._held_out:
            own = X[rows].T
            sums = own @ weighted[rows]
            own.data **= 2
            by_fold.append(np.column_stack([own @ weights[rows], sums]))
        sums = np.tensordot(1 - np.eye(len(by_fold)), by_fold, 1)
        squares, totals, products = sums[..., 0], sums[..., 1], sums[..., 2:]
        size = np.maximum(self._training.sum(axis=1, keepdims=True), 1e-300)
        mean = self._training @ targets / size
        variance = (self._training @ targets**2 / size - mean**2).sum(axis=1, keepdims=True)
        spread = np.maximum(squares - totals**2 / size, 0)
        covariance = products - totals[..., None] * mean[:, None]
        return (covariance**2).sum(axis=2) / (variance.clip(1e-12) * (spread + 0.3)), spread

    def fit(
        self, X: sparse.csr_array, variances: Floats, spread: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Lower the penalty while held-out error falls. `variances` are the priors' relative ones.

        Returns the models' coefficients and intercepts, and each row's score from the model
        that did not see it.
        """
        usual = (1 + (variances * spread).sum(axis=1)) / (1 + spread.sum(axis=1))
        ridge = Ridge(X, self._targets, self._weights, self._folds, variances / usual[:, None])
        least = np.inf
        for penalty in _PENALTIES:
            found = ridge.solve(penalty, tolerance=_TOLERANCE, max_passes=_MAX_PASSES)
            if (error := (self._weights @ (found[2] - self._targets) ** 2).sum()) >= least:
                break
            least, best = error, found
        return best

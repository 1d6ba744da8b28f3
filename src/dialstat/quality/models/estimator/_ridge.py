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
        sizes = np.maximum(self._training.sum(axis=1, keepdims=True), 1e-300)
        self._means = self._training @ targets / sizes  # of each model's targets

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
        mean = self._means
        variance = (self._training @ targets**2 / size - mean**2).sum(axis=1, keepdims=True)
        spread = np.maximum(squares - totals**2 / size, 0)
        covariance = products - totals[..., None] * mean[:, None]
        return (covariance**2).sum(axis=2) / (variance.clip(1e-12) * (spread + 0.3)), spread

    def fit(
        self, X: sparse.csr_array, variances: Floats, spread: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Lower the penalty while held-out error falls. `variances` are the priors' relative ones.

        Returns the models' coefficients and intercepts, and each row's score from the model
        that did not see it. Scores are measured from the mean target of each model's training.
        """
        usual = (1 + (variances * spread).sum(axis=1)) / (1 + spread.sum(axis=1))
        ridge = Ridge(X, self._targets, self._weights, self._folds, variances / usual[:, None])
        least = np.inf
        for penalty in _PENALTIES:
            found = ridge.solve(penalty, tolerance=_TOLERANCE, max_passes=_MAX_PASSES)
            if (error := (self._weights @ (found[2] - self._targets) ** 2).sum()) >= least:
                break
            least, best = error, found
        return self._centred(*best)

    def fit_dense(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """As `fit`, exactly, for dense inputs with one prior."""
        fits = []
        for weights, held_out in zip(self._training, self._held_out, strict=True):
            shares, rows = weights / max(weights.sum(), 1e-300), np.flatnonzero(weights)
            centre, mean, root = shares @ X, shares @ self._targets, np.sqrt(weights[rows, None])
            inputs, targets = root * (X[rows] - centre), root * (self._targets[rows] - mean)
            wide = len(rows) < X.shape[1]  # then the dual problem is the smaller
            gram = inputs @ inputs.T if wide else inputs.T @ inputs
            right, unit = targets if wide else inputs.T @ targets, np.eye(len(gram))
            solved = np.array([np.linalg.solve(gram + x * unit, right) for x in _PENALTIES])
            coef = inputs.T @ solved if wide else solved
            intercept = mean - centre @ coef
            fits.append((coef, intercept, X[held_out] @ coef + intercept[:, None]))
        coefs, intercepts, scores = zip(*fits, strict=True)
        held_out = np.concatenate(scores, axis=1)[:, np.concatenate(self._held_out).argsort()]
        best = (self._weights @ (held_out - self._targets) ** 2).sum(axis=1).argmin()
        return self._centred(
            np.array(coefs)[:, best], np.array(intercepts)[:, best], held_out[best]
        )

    def _centred(
        self, coef: Floats, intercept: Floats, held_out: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """A model's mean target is low where its fold's is high, which misleads the next stage."""
        return coef, intercept - self._means, held_out - self._means[self._folds]

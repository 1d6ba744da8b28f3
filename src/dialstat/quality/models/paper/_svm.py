"""The linear SVM baseline."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from dialstat._core.arrays import Floats

MOST_STEPS = 200


class NewtonSVC(ClassifierMixin, BaseEstimator):
    """The optimum of scikit-learn's `LinearSVC`, found by exact Newton steps.

    Window and dialogue levels are nearly collinear, and on them `LinearSVC` takes minutes a fit.
    """

    def __init__(self, C: float = 1.0, *, class_weight: str | None = None) -> None:
        self.C = C
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        costs = self.C * compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        design = np.column_stack([X, np.ones(len(X))])
        if len(costs) == 2:
            plane = _plane(design, codes == 1, costs[codes])
            planes = [-plane, plane]
        else:  # as in liblinear, only the one class of one-against-the-rest has its weight
            planes = [
                _plane(design, codes == k, np.where(codes == k, cost, self.C))
                for k, cost in enumerate(costs)
            ]
        self.coef_, self.intercept_ = np.array(planes)[:, :-1], np.array(planes)[:, -1]
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        scores = validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_
        return self.classes_[scores.argmax(axis=1)]


def _plane(design: Floats, positive: NDArray[np.bool_], cost: Floats) -> Floats:
    """Minimise |w|² / 2 plus the costs times the squared hinge losses."""
    signed, w = design * np.where(positive, 1.0, -1.0)[:, None], np.zeros(design.shape[1])

    def objective(w: Floats) -> float:
        return float(w @ w / 2 + cost @ np.maximum(1 - signed @ w, 0) ** 2)

    for _ in range(MOST_STEPS):
        active, before = signed @ w < 1, objective(w)
        root = np.sqrt(2 * cost[active])
        rows = signed[active] * root[:, None]
        step = solve(np.eye(len(w)) + rows.T @ rows, root @ rows, assume_a="pos") - w
        while objective(w + step) > before:
            step /= 2
        w = w + step
        if before - objective(w) <= 1e-12 * before:
            break
    return w

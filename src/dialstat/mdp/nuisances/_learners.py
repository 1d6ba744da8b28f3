"""The default learners, and the cross-fitting of any others.

A default is a penalised regression on all the covariates at once. Its terms also hold the products
of two inputs or of their signs, and a small tree's leaves and bends, where the data call for them.
So it follows smooth rules, thresholds and causes that act together, and nothing in it is random.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import RLock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri
from threadpoolctl import ThreadpoolController

from dialstat._core.arrays import Codes, Floats, Indices
from dialstat.mdp.nuisances._covariates import Covariate

MOST_TRAINED = 60_000  # steps
MOST_SEARCHED = 15_000  # steps, for the terms of a forecast, which needs only the large ones
MOST_INPUTS, MOST_PAIRED = 256, 128
MOST_ACTIONS = 8  # whose residuals are searched for terms
MOST_PRODUCTS, MOST_LEAVES = 8, 24
TERM_SIGNIFICANCE = 0.01  # shared among all the products, or all the splits
N_FOLDS, N_RIDGE_FOLDS = 5, 25
PENALTIES = 10.0 ** np.arange(-1, 5)
BLOCK = 1 << 15

_blas, _blas_lock = cache(ThreadpoolController), RLock()


@contextmanager
def one_thread() -> Iterator[None]:
    """It is faster on so few columns, and gives the same bits on any number of cores."""
    with _blas_lock, _blas().limit(limits=1, user_api="blas"):
        yield


class Inputs:
    """Covariates as a matrix: standardised numbers, and a flag for each category or gap.

    Attributes
    ----------
    owners : the place, among the covariates, of each column's own
    """

    def __init__(self, covariates: list[Covariate]) -> None:
        numbers, flags = [], []
        for owner, covariate in enumerate(covariates):
            values = covariate.values
            if covariate.categorical:
                levels = np.flatnonzero(np.bincount(values))
                flags += [(owner, values, level) for level in levels[len(levels) <= 2 :]]
            else:
                gaps = np.isnan(values)
                numbers.append((owner, np.where(gaps, 0, _standardised(values)), None))
                flags += [(owner, gaps, True)] * bool(gaps.any())
        self._columns = (numbers + flags)[:MOST_INPUTS]
        self.owners = np.array([owner for owner, _, _ in self._columns], np.intp)

    def at(self, rows: Indices) -> Floats:
        X = np.empty((len(rows), len(self._columns)), order="F")
        for k, (_, values, level) in enumerate(self._columns):
            X[:, k] = values[rows] if level is None else values[rows] == level
        return X


def _standardised(values: Floats) -> Floats:
    """By the median and the spread of a sample, with wild values drawn in."""
    sample = values[:: 1 + len(values) // MOST_TRAINED]
    sample = sample[sample == sample] if (sample == sample).any() else np.zeros(1)
    low, centre, high = np.quantile(sample, [0.02, 0.5, 0.98])
    return np.clip((values - centre) / ((high - low or np.ptp(sample) or 4) / 4), -100, 100)


def training_rows(n_rows: int) -> Indices:
    """All rows, or so many spread over them with no period."""
    if n_rows <= MOST_TRAINED:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, MOST_TRAINED, replace=False))


def blocks(n_rows: int) -> list[Indices]:
    return np.array_split(np.arange(n_rows), 1 + n_rows // BLOCK)


def interactions(X: Floats, residuals: Floats, significance: float, worth: float = 1) -> Indices:
    """(pairs, 2) the centred columns whose product best predicts any column of `residuals`.

    Each row is `worth` so many independent ones.
    """
    X, residuals = X[:, :MOST_PAIRED].astype(np.float32), residuals.astype(np.float32)
    squares, scores = X * X, np.zeros((X.shape[1], X.shape[1]))
    moments = squares.T @ squares
    for r in residuals.T:
        # The products' own spread misses a rare value that they have not met.
        variance = np.maximum((squares.T * r * r) @ squares, moments * np.mean(r * r))
        scores = np.maximum(scores, ((X.T * r) @ X) ** 2 / (variance + 1e-30))
    pairs = np.transpose(np.triu_indices(X.shape[1]))
    scores = worth * scores[pairs[:, 0], pairs[:, 1]]
    best = np.argsort(-scores, kind="stable")[:MOST_PRODUCTS]
    least = chdtri(1, significance / max(len(pairs) * residuals.shape[1], 1))
    return pairs[best[scores[best] > least]]


class Terms:
    """The inputs, with the products and leaves that a regression on them alone was missing."""

    def __init__(self, X: Floats, residuals_on: Callable[[Floats], Floats], worth: float) -> None:
        from sklearn.tree import DecisionTreeRegressor  # scikit-learn takes a second to import

        self._centre, residuals = X.mean(axis=0), residuals_on(X)
        self._pairs = interactions(X - self._centre, residuals, TERM_SIGNIFICANCE, worth)
        self._corners = [_corner(X[:, pair], residuals) for pair in self._pairs]
        if len(self._pairs):
            residuals = residuals_on(X := self._with_products(X))
        n, n_outputs = worth * len(X), residuals.shape[1]
        least = chdtri(n_outputs, TERM_SIGNIFICANCE / (X.shape[1] * np.log(len(X) + 1) ** 2))
        self._tree = DecisionTreeRegressor(
            max_leaf_nodes=MOST_LEAVES,
            min_samples_leaf=int(10 / worth),
            min_impurity_decrease=least / n_outputs / n,
            random_state=0,
        ).fit(X, residuals / (residuals.std(axis=0) + 1e-9))
        self._leaves = np.flatnonzero(self._tree.tree_.children_left < 0)

    def _with_products(self, X: Floats) -> Floats:
        first, second = (X[:, k] - self._centre[k] for k in self._pairs.T)
        pairs = zip(self._pairs, self._corners, strict=True)
        quadrants = [
            np.sign(X[:, pair] - corner).prod(axis=1, keepdims=True) for pair, corner in pairs
        ]
        return np.hstack([X, first * second, *quadrants])

    def of(self, X: Floats) -> Floats:
        X = self._with_products(X)
        if len(self._leaves) == 1:
            return X
        tree = self._tree.tree_
        splits = tree.children_left >= 0
        bends = np.maximum(X[:, tree.feature[splits]] - tree.threshold[splits], 0)
        # Scaled up, so that the penalty lets a leaf rule an action out.
        return np.hstack([X, bends, 3.0 * (self._tree.apply(X)[:, None] == self._leaves)])


def _corner(pair: Floats, residuals: Floats) -> Floats:
    """The point around which the residuals look most like a chessboard of four squares."""
    from sklearn.tree import DecisionTreeRegressor

    corner = pair.mean(axis=0)
    for side in (0, 1, 0, 1):
        other = np.sign(pair[:, 1 - side] - corner[1 - side])[:, None]
        stump = DecisionTreeRegressor(max_depth=1).fit(pair[:, [side]], residuals * other).tree_
        corner[side] = stump.threshold[0] if stump.node_count > 1 else corner[side]
    return corner


def default_chances(inputs: Inputs, action: Codes, worth: float) -> NDArray[np.float32]:
    """(actions, steps) by a logistic regression."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    rows = training_rows(len(action))
    X, taken = inputs.at(rows), action[rows]
    chances = np.zeros((action.max() + 1, len(action)), dtype=np.float32)
    worth = min(worth * len(action) / len(rows), 1)
    model = LogisticRegression(tol=3e-4, max_iter=60, warm_start=True)

    def fit(terms: Floats) -> None:
        """Terms are only ever added, so each fit starts from the last."""
        if hasattr(model, "coef_"):
            model.coef_ = np.pad(model.coef_, [(0, 0), (0, terms.shape[1] - model.n_features_in_)])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(terms, taken, sample_weight=np.full(len(taken), float(worth)))

    def residuals_on(terms: Floats) -> Floats:
        fit(terms)
        common = np.argsort(-np.bincount(taken)[model.classes_], kind="stable")[:-1][:MOST_ACTIONS]
        return ((taken[:, None] == model.classes_) - model.predict_proba(terms))[:, common]

    terms = Terms(X, residuals_on, worth)
    fit(terms.of(X))
    for block in blocks(len(action)):
        chances[model.classes_[:, None], block] = model.predict_proba(terms.of(inputs.at(block))).T
    return chances


def default_forecasts(
    inputs: Inputs, action: Codes, returns: Floats, user: Codes, worth: float
) -> Floats:
    """Each step's return, less its action's part, by a ridge regression on other users' steps."""
    rows = training_rows(len(returns))
    X, y, fold = inputs.at(rows), returns[rows], user % N_RIDGE_FOLDS
    taken = np.unique(action[rows], return_inverse=True)[1]

    few = slice(None, None, -(-len(rows) // MOST_SEARCHED))

    def within_actions(values: Floats, own: slice = slice(None)) -> Floats:
        counts = np.maximum(np.bincount(taken[own]), 1)
        means = [np.bincount(taken[own], x) / counts for x in values.T]
        return values - np.transpose(means)[taken[own]]

    def residuals_on(terms: Floats) -> Floats:
        terms = within_actions(terms, few)
        residuals = y[few] - terms @ _ridge(terms.T @ terms, terms.T @ y[few])[0]
        # A term must not be made for a few outliers.
        clipped = np.clip(residuals, *np.quantile(residuals, [0.01, 0.99]))
        return within_actions(clipped[:, None], few)

    y = within_actions(y[:, None])[:, 0]
    terms = Terms(X[few], residuals_on, min(worth * len(returns) / len(y[few]), 1))
    X = terms.of(X)
    centre, X = X.mean(axis=0), within_actions(X)
    parts = [(X[own], y[own]) for own in fold[rows] == np.arange(N_RIDGE_FOLDS)[:, None]]
    gram, moment = X.T @ X, X.T @ y
    weights = np.array([_ridge(gram - x.T @ x, moment - x.T @ own) for x, own in parts])
    losses = sum(((own - weights[k] @ x.T) ** 2).sum(axis=1) for k, (x, own) in enumerate(parts))
    weights = weights[:, np.argmin(losses)]
    return np.concatenate([
        np.einsum("ij,ij->i", terms.of(inputs.at(block)) - centre, weights[fold[block]])
        for block in blocks(len(returns))
    ])  # fmt: skip


def _ridge(gram: Floats, moment: Floats) -> Floats:
    """(penalties, inputs) weights."""
    values, vectors = np.linalg.eigh(gram)
    return (moment @ vectors / (np.maximum(values, 0) + PENALTIES[:, None])) @ vectors.T


def cross_fitted(
    estimator: Any, X: Floats, y: NDArray[Any], user: Codes, rng: np.random.Generator
) -> Iterator[tuple[Indices, Any]]:
    """For each fold of the users: its rows, and a copy of the estimator fitted on the others."""
    from sklearn.base import clone

    fold = (rng.permutation(user.max() + 1) % N_FOLDS).take(user)
    for held_out in np.unique(fold):
        model = clone(estimator)
        unseeded = [k for k, x in model.get_params().items() if "random_state" in k and x is None]
        model.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})
        yield np.flatnonzero(fold == held_out), model.fit(X[fold != held_out], y[fold != held_out])

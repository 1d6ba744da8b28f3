"""The stages of QualityEstimator, each against an independent solution."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_info

from dialstat import metrics
from dialstat.quality import QualityEstimator
from dialstat.quality.encoding._sparse import SparseRows
from dialstat.quality.models.estimator import _ridge
from dialstat.quality.models.estimator._decision import decision_gains
from dialstat.quality.models.estimator._network import Network


def test_ridge_matches_scikit_learn_in_each_fold(monkeypatch):
    for name, value in {"_PENALTIES": (300, 3), "_TOLERANCE": 1e-12}.items():
        monkeypatch.setattr(_ridge, name, value)
    rng = np.random.default_rng(0)
    X = rng.random((90, 8)) * (rng.random((90, 8)) < 0.4)
    targets, folds = X @ rng.normal(size=(8, 2)) + 5, np.arange(90) % 3
    weights = rng.uniform(0.2, 2, 90)
    problem, even = _ridge.RidgeProblem(targets, weights, folds, 3), np.ones((3, 8))
    coef, intercept, held_out = problem.fit(sparse.csr_array(X), even, even)
    fits = [Ridge(3).fit(X, targets, weights * (folds != k)) for k in range(3)]
    for k, fit in enumerate(fits):
        expected = fit.predict(X) - np.average(targets, axis=0, weights=weights * (folds != k))
        assert_allclose(held_out[folds == k], expected[folds == k])
        assert_allclose(X @ coef[k] + intercept[k], expected)


def test_decisions_match_the_best_thresholds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=30_000)
    probabilities = softmax(np.outer(x, [-1, 0, 1]) + np.array([-1, 2, 0]), axis=1)
    values = np.array([1.0, 2, 5])
    y = values[(probabilities.cumsum(axis=1) < rng.random((len(x), 1))).sum(axis=1)]

    def score(codes):
        p = values[codes]
        return metrics.kappa(y, p) + metrics.rho(y, p) + metrics.uar(y, p) / 2

    best = max(score(np.digitize(x, cuts)) for cuts in combinations(np.linspace(-2, 2, 15), 2))
    assert score((probabilities @ decision_gains(probabilities, values)).argmax(1)) > best - 0.005


def test_effects_add_up_to_the_change_in_expected_value():
    rng = np.random.default_rng(0)
    given = rng.normal(0, 0.3, (6, 11)), rng.normal(size=11), rng.normal(size=(8, 3))
    network, inputs, values = Network(*given), rng.normal(size=(50, 6)), np.array([1.0, 2, 5])
    change = (network.probabilities(inputs) - network.probabilities(0 * inputs)) @ values
    effects = network.mean_slopes(inputs, values) * inputs
    np.testing.assert_allclose(effects.sum(axis=1), change, atol=0.06)
    assert change.std() > 0.3


def test_sparse_rows_are_the_dense_ones_whole_in_part_and_alone():
    rng = np.random.default_rng(0)
    dense, coef = rng.random((40, 9)) < 0.2, rng.normal(size=(9, 3))
    given = dense.nonzero()[1].astype(np.int32), np.append(0, dense.sum(axis=1).cumsum()), 9
    for unit, matrix in (False, dense), (True, normalize(1.0 * dense)):
        for rows in [np.arange(40), np.arange(3, 40, 7), *np.arange(40)[:, None]]:
            found = SparseRows(*given, unit).take(rows).times(coef)
            assert_allclose(found, matrix[rows] @ coef, atol=1e-14)


def test_a_large_table_is_rated_as_its_parts_are_in_any_threads(monkeypatch):
    rng, size = np.random.default_rng(0), 2 * 8192 + 1  # the last run of rows has only one
    said = np.array(["no", "thanks", "sorry", "what", "?"])[rng.integers(5, size=(2, size, 4))]
    user, system = (list(map(" ".join, texts.tolist())) for texts in said)
    frame = pd.DataFrame({"dialogue": np.arange(size) // 10, "user": user, "system": system})
    frame["act"], y = said[1, :, 0], (said[0] == "thanks").sum(axis=1).clip(0, 2)
    model = QualityEstimator(text=["user", "system"]).fit(frame[:500], y[:500])
    libraries = threadpool_info()
    for rate in model.predict_proba, lambda X: model.rate_turns(X).to_numpy(float):
        parts = [rate(frame[start : start + 4000]) for start in range(0, size, 4000)]
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        assert_allclose(alone := rate(frame), np.vstack(parts), atol=1e-12)
        monkeypatch.setenv("OMP_NUM_THREADS", "3")
        np.testing.assert_array_equal(rate(frame), alone)
    assert threadpool_info() == libraries

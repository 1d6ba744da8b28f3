"""On simulated counts."""

import copy
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from dialstat.hmm import HMM, ConditionedHMM, select_n_components


def logpmf(counts, means, sizes):
    return stats.nbinom.logpmf(counts, sizes, sizes / (sizes + means))


def two_states(means=(20, 60), size=2, n=6000):
    """Each stays with chance 0.95."""
    rng = np.random.default_rng(0)
    states = (rng.random(n) < 0.05).cumsum() % 2
    return rng.negative_binomial(size, size / (size + np.array(means)[states]))[:, None], states


@pytest.mark.parametrize(("mean", "size"), [(0.4, 0.2), (20, 2), (100, 300), (50_000, 5)])
def test_one_state_has_the_greatest_likelihood_that_scipy_finds(mean, size):
    X = two_states((mean, mean), size, 2000)[0]
    model = HMM(1, "negative_binomial", tol=1e-7, random_state=0).fit(X)
    best = optimize.minimize_scalar(
        lambda log_size: -logpmf(X, X.mean(), np.exp(log_size)).sum(), bounds=(-5, 10)
    )
    assert model.count_means_.item() == pytest.approx(X.mean(), rel=1e-6)
    assert model.count_sizes_.item() == pytest.approx(np.exp(best.x), rel=1e-3)
    assert model.score(X) == pytest.approx(-best.fun, abs=1e-4)
    assert model.aic(X) == pytest.approx(2 * 2 + 2 * best.fun, abs=1e-3)


@pytest.mark.parametrize("means", [(20, 60), (2000, 6000)])
@pytest.mark.parametrize("dtype", [int, float])
def test_the_default_finds_overdispersed_states(means, dtype):
    """Each bound is about five standard errors or more: a chance failure is under 1 in 10,000."""
    model = HMM(2, random_state=0).fit(two_states(means, n=40_000)[0].astype(dtype))
    assert model.emissions_ == {0: "negative_binomial"}
    assert_allclose(model.transmat_.diagonal(), 0.95, atol=0.015)
    assert_allclose(np.sort(model.count_means_.ravel()), means, rtol=0.05)
    assert_allclose(model.count_sizes_, 2, rtol=0.1)


def test_bic_spends_no_states_on_their_spread():
    assert select_n_components(HMM(random_state=0), two_states(n=3000)[0]).n_components == 2


def test_scores_and_streams_are_the_sum_over_all_paths():
    model = HMM(2, "negative_binomial", random_state=0).fit(two_states(n=500)[0])
    X = np.array([[3], [np.nan], [400], [0], [55]])
    emitted = np.nan_to_num(logpmf(X, model.count_means_.T, model.count_sizes_.T))
    paths = np.array(list(itertools.product([0, 1], repeat=5)))
    joint = np.log(model.startprob_)[paths[:, 0]] + emitted[np.arange(5), paths].sum(axis=1)
    joint += np.log(model.transmat_)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    live = model.stream()
    last = [live.update(row) for row in X][-1]
    assert [model.score(X), live.log_likelihood] == pytest.approx([special.logsumexp(joint)] * 2)
    assert last[1] == pytest.approx(special.softmax(joint) @ paths[:, -1])


def test_samples_follow_scipys_distribution():
    model = HMM(2, "negative_binomial", random_state=0).fit(two_states(n=500)[0])
    rows, states = model.sample(40_000, 0)
    assert rows.dtype == np.int64
    for k, (mean, size) in enumerate(np.hstack([model.count_means_, model.count_sizes_])):
        expected = stats.nbinom.cdf(np.arange(200), size, size / (size + mean))
        assert_allclose((rows[states == k] <= np.arange(200)).mean(axis=0), expected, atol=0.012)


@pytest.mark.parametrize("prior", [0, 20])
@pytest.mark.parametrize("size", [1e-4, 1, 1e5])
def test_no_step_loses_from_any_size(size, prior):
    rng = np.random.default_rng(0)
    X = np.column_stack([
        two_states(n=300)[0],
        rng.poisson(5, 300),
        rng.binomial(4, 0.5, 300),
        rng.poisson(300, 300) * (rng.random(300) < 0.2),
        (10 * rng.pareto(1, 300)).round(),
    ])  # fmt: skip
    model = HMM(3, "negative_binomial", init="random", n_iter=0, tol=None, random_state=0)
    model.fit(X := np.where(rng.random(X.shape) < 0.1, np.nan, X))
    model.count_sizes_ = np.full((3, 5), size)
    model.set_params(warm_start=True, n_iter=40, discrete_prior=prior).fit(X)
    assert np.diff(model.history_).min() > -1e-6


def test_a_prior_draws_the_mean_and_the_size_is_the_best_under_it():
    X, states = two_states(n=200)
    options = {"emissions": "negative_binomial", "discrete_prior": 30, "tol": 1e-9}
    model = ConditionedHMM("labels", objective="joint", **options).fit(X, states)
    own, pooled = X[states == 0], (X.sum() + 0.5) / 201

    def loss(logs):
        mean, size = np.exp(logs)
        drawn = pooled * np.log(mean / pooled)
        drawn -= (pooled + size) * np.log((mean + size) / (pooled + size))
        return -logpmf(own, mean, size).sum() - 30 * drawn

    found = model.count_means_[0, 0], model.count_sizes_[0, 0]
    assert_allclose(found, np.exp(optimize.minimize(loss, [3, 0]).x), rtol=1e-4)


def test_a_warm_start_can_hold_the_counts_fixed():
    model = HMM(2, random_state=0).fit(two_states(n=500)[0])
    later = copy.deepcopy(model).set_params(warm_start=True, params="st").fit(two_states()[0])
    assert (later.count_sizes_ == model.count_sizes_).all()
    assert (later.transmat_ != model.transmat_).all()

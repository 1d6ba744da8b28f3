import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dialstat.hmm import GMMHMM, ConditionedHMM

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
LENGTHS = [20] * 15


@pytest.fixture
def y():
    return np.arange(300) // 7 % 3


@pytest.fixture
def X(y):
    return 4.0 * y[:, None] + np.random.default_rng(0).normal(size=(300, 2))


@pytest.mark.parametrize("unrated", [0, 0.6])
@pytest.mark.parametrize(
    "model",
    [
        ConditionedHMM(),
        ConditionedHMM(5, 2, "full", decoder="smooth"),
        ConditionedHMM(4, 2, "tied", label_chain="uniform"),
        ConditionedHMM("labels", covariance_type="spherical"),
        ConditionedHMM.paper(3),
    ],
    ids=str,
)
def test_learns_the_labels_and_never_lowers_its_objective(X, y, model, unrated):
    rng = np.random.default_rng(1)
    X[rng.random(X.shape) < 0.05] = np.nan
    model.set_params(random_state=0, tol=None, n_iter=30)
    model.fit(X, np.where(rng.random(300) < unrated, np.nan, y), LENGTHS)
    assert (np.diff(model.history_) > -1e-8).all()
    assert model.score(X, y, lengths=LENGTHS) > 0.9


def test_one_label_is_the_ordinary_model(X):
    options = {"n_iter": 10, "tol": None, "random_state": 0, "min_covar": 1e-6}
    ours = ConditionedHMM.paper(3, **options).fit(X, np.zeros(300), LENGTHS)
    plain = GMMHMM.from_parameters(
        ours.startprob_[0], ours.transmat_[0], ours.weights_, ours.means_, ours.covars_, **options
    )
    assert ours.log_likelihood(X, lengths=LENGTHS) == pytest.approx(plain.score(X, LENGTHS))
    ours.set_params(warm_start=True).fit(X, np.zeros(300), LENGTHS)
    assert ours.history_ == pytest.approx(plain.fit(X, LENGTHS).history_, rel=1e-12)


def test_likelihoods_and_probabilities_by_enumeration(X, y):
    model = ConditionedHMM(
        3, covariance_type="diag", decoder="smooth", objective="joint", random_state=0
    )
    model.fit(X / 4, y, LENGTHS)
    rows = X[5:8] / 4
    density = stats.norm.pdf(rows[:, None], model.means_[:, 0], model.covars_[:, 0] ** 0.5).prod(2)
    paths = list(itertools.product(range(3), repeat=3))
    given = np.array([
        sum(
            model.startprob_[a, i] * model.transmat_[b, i, j] * model.transmat_[c, j, k]
            * density[0, i] * density[1, j] * density[2, k]
            for i, j, k in paths
        )
        for a, b, c in paths
    ]).reshape(3, 3, 3)  # fmt: skip
    prior = np.einsum("a,ab,bc->abc", model.label_startprob_, *[model.label_transmat_] * 2)
    joint = given * prior
    assert model.log_likelihood(rows, [0, 2, 1], [3]) == pytest.approx(np.log(given[0, 2, 1]))
    assert model.log_likelihood(rows, lengths=[3]) == pytest.approx(np.log(joint.sum()))
    partly = np.log(joint[0, :, 1].sum() / prior[0, :, 1].sum())
    assert model.log_likelihood(rows, [0, None, 1], [3]) == pytest.approx(partly)
    assert model.predict_proba(rows, [3])[1] == pytest.approx(joint.sum((0, 2)) / joint.sum())
    held = np.einsum("aaa->a", given) * model.label_startprob_
    assert model.sequence_proba(rows, [3])[0] == pytest.approx(held / held.sum())


def test_classifies_sequences_that_differ_only_in_their_dynamics():
    rng = np.random.default_rng(0)
    flips = rng.random((60, 40)) < np.tile([0.1, 0.9], 30)[:, None]
    X = 5 * (flips.cumsum(axis=1) % 2).reshape(-1, 1) + rng.normal(size=(2400, 1))
    kinds = np.tile(["steady", "restless"], 30)
    model = ConditionedHMM(2, init="kmeans", random_state=0)
    model.fit(X[:1200], np.repeat(kinds[:30], 40), [40] * 30)
    assert model.classify_sequences(X[1200:], [40] * 30).tolist() == kinds[30:].tolist()


def test_string_labels_and_one_missing_from_training(X, y):
    names = np.array(["low", "mid", "top"])[y]
    model = ConditionedHMM(random_state=0).fit(X[y < 2], pd.Series(names[y < 2]))
    assert model.classes_.tolist() == ["low", "mid"]
    assert model.score(X, names) == pytest.approx((y < 2).mean(), abs=0.02)
    with pytest.raises(ValueError, match="'top', a label that was not in training"):
        model.log_likelihood(X, names.tolist())


def test_a_label_that_never_starts_borrows_its_occupancy(X, y):
    model = ConditionedHMM(3, random_state=0).fit(X, y)
    assert model.means_[model.startprob_.argmax(axis=1), 0, 0] == pytest.approx([0, 4, 8], abs=0.4)


def test_samples_follow_the_label_chain(X, y):
    model = ConditionedHMM(3, random_state=0).fit(X, y, LENGTHS)
    rows, labels, _ = model.sample(30_000, 0)
    steps = pd.crosstab(labels[:-1], labels[1:], normalize="index").to_numpy()
    assert steps == pytest.approx(model.label_transmat_, abs=0.015)
    assert rows[labels == 2].mean() == pytest.approx(8, abs=0.3)


def test_a_stream_equals_the_batch_filter(X, y):
    model = ConditionedHMM(decoder="filter", random_state=0).fit(X, y)
    live = model.stream()
    assert np.array([live.update(x) for x in X]) == pytest.approx(model.predict_proba(X), abs=1e-12)


def test_probabilities_are_calibrated_on_window_features():
    """Over 30 seeds the figures are 0.157 and 0.002, each ± 0.013. One seed in 500 would fail."""
    rng, lengths = np.random.default_rng(0), [30] * 100
    y = (rng.random(33_000) < 0.1).cumsum() % 2
    X = pd.Series(rng.normal(0.7 * y)).rolling(6, min_periods=1).mean().to_numpy()[:, None]

    def overconfidence(model):
        found = model.fit(X[:3000], y[:3000], lengths).predict_proba(X[3000:], lengths * 10)
        return found.max(axis=1).mean() - (found.argmax(axis=1) == y[3000:]).mean()

    assert overconfidence(ConditionedHMM("labels", objective="joint")) > 0.1
    assert abs(overconfidence(ConditionedHMM(random_state=0))) < 0.04


def test_free_states_learn_labels_that_lie_in_opposite_corners():
    signs = (rng := np.random.default_rng(0)).choice([-1, 1], (2000, 2))
    X, y = rng.normal(3 * signs), signs.prod(axis=1)
    assert ConditionedHMM(4, random_state=0).fit(X, y).score(X, y) > 0.98
    many, few = (ConditionedHMM(random_state=0).fit(X, y, [2000 // n] * n) for n in (100, 4))
    assert many.score(X, y, lengths=[20] * 100) > 0.98
    assert few.transmat_.shape == (2, 2, 2)


@pytest.mark.parametrize("shape", ["both sides", "wider", "drift"])
def test_the_default_learns_labels_that_one_gaussian_each_would_miss(shape):
    """Over 25 seeds the hardest case, "wider", scores 0.905 with a standard deviation of 0.005,
    and "drift" 0.922 with 0.006. So the bound fails by chance under once in a million."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    X = {
        "both sides": rng.normal(6 * y * rng.choice([-1, 1], 2000))[:, None],
        "wider": rng.normal(0, 1 + 4 * y[:, None], (2000, 4)),
        "drift": np.repeat(rng.normal(0, 20, 100), 20)[:, None] + rng.normal(y[:, None] * [2, -2]),
    }[shape]
    model = ConditionedHMM(random_state=0).fit(X, y, [20] * 100)
    assert model.score(X, y, lengths=[20] * 100) > 0.875


def test_a_hundred_labels():
    y = np.arange(5000) // 5 % 100
    X = np.random.default_rng(0).normal(y, 0.1)[:, None]
    assert ConditionedHMM(random_state=0).fit(X, y).score(X, y) > 0.95

"""Simulated problems on which one k-means start goes wrong."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from dialstat.hmm import GMMHMM, HMM

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.parametrize("seed", range(2)),
]


def sticky(rng, n_states, n_rows, stay=0.95):
    moves = (rng.random(n_rows) > stay) * rng.integers(1, n_states, n_rows)
    return moves.cumsum() % n_states


def accuracy(model, X, states, lengths=None):
    table = np.zeros((model.n_components, states.max() + 1))
    np.add.at(table, (model.predict(X, lengths), states), 1)
    return table[linear_sum_assignment(-table)].sum() / len(X)


def test_states_of_unlike_widths(seed):
    states = sticky(rng := np.random.default_rng(seed), 5, 5000)
    X = rng.normal(np.array([0, 3, 6, 12, 25])[states], np.array([0.5, 1, 1, 2, 4])[states])[
        :, None
    ]
    assert accuracy(GMMHMM(5, random_state=seed).fit(X), X, states) > 0.99


@pytest.mark.parametrize("topology", [None, "left-to-right"])
def test_a_level_that_comes_back(seed, topology):
    rng = np.random.default_rng(seed)
    X = rng.normal(np.repeat([0, 5, 0] * 20, sizes := rng.integers(10, 40, 60)))[:, None]
    model = GMMHMM(3, topology=topology, random_state=seed)
    means = model.fit(X, sizes.reshape(20, 3).sum(axis=1)).means_.ravel()
    assert np.sort(means) == pytest.approx([0, 0, 5], abs=0.2)
    assert topology is None or means.argmax() == 1


def test_states_that_are_opposite_corners(seed):
    rng = np.random.default_rng(seed)
    sides = rng.choice([-1, 1], (2000, 1)) * np.tile([[4, 4], [4, -4]], (1000, 1))
    model = GMMHMM(2, 2, random_state=seed).fit(rng.normal(sides))
    assert model.transmat_.diagonal().max() < 0.01


def test_a_rare_state(seed):
    states = sticky(rng := np.random.default_rng(seed), 2, 50_000)
    states[31_000:31_025] = 2
    X = rng.normal(np.array([0, 3, 11])[states])[:, None]
    found = GMMHMM(3, random_state=seed).fit(X).predict(X)
    assert np.flatnonzero(found == found[31_000]).tolist() == list(range(31_000, 31_025))


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_a_flag_of_noise(seed, share):
    states = sticky(rng := np.random.default_rng(seed), 2, 3000, 0.97)
    X = np.column_stack([rng.normal(3 * states), rng.random(3000) < share])
    assert accuracy(GMMHMM(2, random_state=seed).fit(X), X, states) > 0.985


def test_states_far_apart(seed):
    states = sticky(rng := np.random.default_rng(seed), 12, 3600, 0.5)
    model = GMMHMM(12, random_state=seed).fit(rng.normal(1000 * states)[:, None])
    assert model.covars_.ravel() == pytest.approx(1, abs=0.3)


def test_a_start_and_a_transition_that_training_never_saw(seed):
    X = np.random.default_rng(seed).normal(np.repeat([0, 6], 200))[:, None]
    model = GMMHMM(2, random_state=seed).fit(X)
    assert model.means_[model.predict([[6], [6], [0], [0]]), 0, 0].round().tolist() == [6, 6, 0, 0]
    assert model.means_[model.predict([[6]]), 0, 0].round().tolist() == [6]


@pytest.mark.parametrize("family", ["poisson", "zero_inflated_poisson"])
def test_counts_with_many_zeros(seed, family):
    states = sticky(rng := np.random.default_rng(seed), 2, 3000, 0.97)
    X = rng.poisson(np.array([0.2, 3])[states]) * (rng.random(3000) > 0.3 * ("zero" in family))
    model = HMM(2, family, random_state=seed).fit(X[:, None])
    assert accuracy(model, X[:, None], states) > (0.95 if "zero" in family else 0.97)


def test_one_wild_value(seed):
    states = sticky(rng := np.random.default_rng(seed), 2, 1000)
    X = rng.normal(4 * states)[:, None]
    X[500] = 300
    assert accuracy(HMM(2, "student", random_state=seed).fit(X), X, states) > 0.99


def test_no_state_shrinks_onto_one_ordinary_row(seed):
    states = sticky(rng := np.random.default_rng(seed), 2, 400)
    X = rng.normal(0.5 * states[:, None], 1, (400, 30))
    assert accuracy(GMMHMM(2, random_state=seed).fit(X), X, states) > 0.95

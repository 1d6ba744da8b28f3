"""Large models whose steps are in order, which are solved by sweeps over their own arrays."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from random_models import assert_same
from scipy import sparse

from dialstat import kernels
from dialstat.kernels import TabularMDP


def scattered(n, drift=0):
    """Two actions of 2 to 13 successors, mostly anywhere. With `drift`, one is that far along."""
    rng, matrices = np.random.default_rng(0), []
    for _ in range(2):
        state = np.repeat(np.arange(n), rng.integers(2, 14, size=n))
        onward, weight = rng.integers(n, size=len(state)), rng.uniform(0.5, 1, len(state))
        if drift:
            first = np.searchsorted(state, np.arange(n))
            onward[first], weight[first] = (np.arange(n) + drift).clip(0, n - 1), 9
        matrices.append(sparse.csr_array((weight, (state, onward)), shape=(n, n)))
    return matrices, rng.random((n, 2))


@pytest.mark.parametrize(("n", "drift"), [(1500, 0), (1500, 1), (1500, -1), (40_000, 0)])
def test_sweeps_in_either_direction_meet_the_bellman_equations(n, drift):
    matrices, rewards = scattered(n, drift)
    model = TabularMDP.from_matrices(matrices, rewards)

    def q_values(values):
        return rewards + 0.9 * np.column_stack([one @ values / one.sum(axis=1) for one in matrices])

    best = kernels.solve_mdp(model, discount=0.9)
    assert_same(best.values, q_values(best.values).max(axis=1), 1e-12)
    policy = np.arange(n) % 2
    values = kernels.evaluate_policy(model, policy, discount=0.9)
    assert_same(values, q_values(values)[np.arange(n), policy], 1e-12)


@pytest.mark.parametrize("stray", [200, 2**31 - 1, -2, -(2**31)])
@pytest.mark.parametrize("everywhere", [False, True])
def test_a_next_state_changed_to_one_out_of_range_is_refused(stray, everywhere):
    model = TabularMDP.from_matrices(*scattered(200))
    model.next_state[slice(None) if everywhere else -1] = stray
    with pytest.raises(ValueError, match="out of range"):
        kernels.solve_mdp(model, discount=0.9)
    with pytest.raises(ValueError, match="out of range"):
        kernels.evaluate_policy(model, np.ones(200, int), discount=0.9)


def unlocked(model):
    model.action.flags.writeable = True
    return model


@pytest.mark.parametrize(
    "editable",
    [
        unlocked,
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model, protocol=4)),
        lambda model: replace(model, action=model.action.copy()),
    ],
)
def test_steps_that_change_rows_are_found_in_their_new_ones(editable):
    model = TabularMDP.from_matrices(*scattered(200))
    before = kernels.solve_mdp(model, discount=0.9)
    with pytest.raises(ValueError, match="read-only"):
        model.action[0] = 1
    model = editable(model)
    model.action[:] = 1 - model.action
    after = kernels.solve_mdp(model, discount=0.9)
    assert (after.policy == 1 - before.policy).all()
    assert_same(kernels.evaluate_policy(model, after.policy, discount=0.9), before.values)

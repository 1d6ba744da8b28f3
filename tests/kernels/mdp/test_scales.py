"""Values and optimal policies are right in every state, whatever the scale of the others."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import random_models as make
from scipy import sparse

from dialstat import kernels, reference
from dialstat.kernels import TabularMDP


def exact_rows(model):
    """The (probability, next state, reward) outcomes of each state's actions."""
    rows = [{} for _ in range(model.n_states)]
    columns = model.state, model.action, model.next_state, model.reward, model.weight
    totals = model.totals()  # of whole numbers
    for s, a, onward, reward, weight in zip(*columns, strict=True):
        outcome = Fraction(int(weight), int(totals[s, a])), onward, Fraction(reward)
        rows[s].setdefault(a, []).append(outcome)
    return rows


def exact_values(rows, policy, discount, pay=lambda reward: reward):
    n = len(rows)
    equations = np.eye(n, n + 1, dtype=int).astype(object) * Fraction(1)
    for s, a in enumerate(policy):
        for probability, onward, reward in rows[s][a]:
            equations[s, n] += probability * pay(reward)
            equations[s, onward] -= discount * probability * int(onward >= 0)
    for s in range(n):
        pivot = equations[s] / equations[s, s]
        equations -= np.outer(equations[:, s], pivot)
        equations[s] = pivot
    return [*equations[:, n], 0]


def exact_policy(rows, discount):
    policy = [min(actions) for actions in rows]
    while True:
        values, before = exact_values(rows, policy, discount), policy.copy()
        for s, actions in enumerate(rows):
            q = {a: sum(p * (r + discount * values[t]) for p, t, r in actions[a]) for a in actions}
            if max(q.values()) > values[s]:
                policy[s] = max(q, key=q.get)
        if policy == before:
            return policy


def wide_model(rng, ends):
    """Sparse, so that some states never meet the others' rewards, which span 1e-6 to 1e15."""
    n, branching = rng.integers(2, 7), rng.integers(1, 3) + ends
    model = make.process(rng, n, 3, branching, ending=ends / branching)
    scale = 10.0 ** rng.integers(-6, 16, size=n)[model.state]
    reward = rng.choice([-1, 1], size=n)[model.state] * scale
    reward += rng.normal(size=len(scale)) * scale * 10.0 ** rng.integers(-9, 1)  # near ties
    stays = (rng.random(len(scale)) < 0.3) & (model.next_state >= 0)
    onward = np.where(stays, model.state, model.next_state)
    return replace(model, reward=reward, next_state=onward, weight=model.weight.round())


@pytest.mark.parametrize("discount", [0, 0.5, 0.9, 0.999, 1 - 1e-6, 1 - 1e-10, 1])
def test_against_rational_arithmetic(discount):
    for seed in range(40):
        model = wide_model(np.random.default_rng(seed), ends=int(discount == 1 or seed % 4 == 0))
        rows, gamma = exact_rows(model), Fraction(discount)
        best = exact_policy(rows, gamma)
        optimal, size = exact_values(rows, best, gamma), exact_values(rows, best, gamma, abs)
        for backend in [kernels, reference]:
            solution = backend.solve_mdp(model, discount=discount)
            achieved = exact_values(rows, solution.policy, gamma)
            evaluated = backend.evaluate_policy(model, best, discount=discount)
            for s in range(model.n_states):
                assert optimal[s] - achieved[s] <= 2e-10 * size[s], seed
                assert abs(solution.values[s] - achieved[s]) <= 2e-10 * size[s], seed
                assert abs(evaluated[s] - optimal[s]) <= 1e-12 * size[s], seed


@pytest.mark.parametrize("backend", [kernels, reference])
@pytest.mark.parametrize("discount", [0.9, 1 - 1e-10])
def test_a_huge_value_elsewhere_blunts_no_comparison(backend, discount):
    stay = np.eye(3)
    model = TabularMDP.from_matrices([stay, stay[[1, 1, 2]]], [[1, 0], [2, 2], [-1e10, -1e10]])
    solution = backend.solve_mdp(model, discount=discount)
    assert solution.policy.tolist() == [1, 0, 0]
    assert solution.values * (1 - discount) == pytest.approx([2 * discount, 2, -1e10], rel=1e-13)


def with_a_trap(model, cost):
    """One more state that charges `cost`, and one more action that leads there."""
    n, state = model.n_states, np.arange(model.n_states + 1)
    return TabularMDP.from_steps(
        np.r_[model.state, state], np.r_[model.action, np.full(n + 1, model.n_actions)],
        np.r_[model.next_state, np.full(n, n), -1], np.r_[model.reward, np.zeros(n), -cost],
        weight=np.r_[model.weight, np.ones(n + 1)], user=np.r_[model.user, state % 20],
        n_states=n + 1, n_actions=model.n_actions + 1,
    )  # fmt: skip


@pytest.mark.parametrize("cost", [1e10, 1e100])
@pytest.mark.parametrize("discount", [0.9, 0.9999, 1])
def test_a_trap_changes_nothing_else_in_a_model_that_is_iterated(discount, cost):
    rng = np.random.default_rng(0)
    plain = make.process(rng, 300, 2, 9, n_users=20)
    model, expected = with_a_trap(plain, cost), kernels.solve_mdp(plain, discount=discount)
    policy, folds = np.append(expected.policy, np.int32(2)), rng.integers(3, size=(1, 20))
    batch = replace(model, weight=np.tile(model.weight, (2, 1)))
    for one in [model, model.merged()]:  # the second is in order of rows
        solution = kernels.solve_mdp(one, discount=discount)
        assert (solution.policy == policy).all()
        make.assert_same(solution.values[:-1], expected.values, 1e-8)
    for one in [model, model.merged(), batch]:
        values = np.atleast_2d(kernels.evaluate_policy(one, policy, discount=discount))
        make.assert_same(values[0, :-1], expected.values, 1e-8)

    milder = with_a_trap(plain, 1e3)
    follows = [kernels.cross_fit(one, folds, discount=discount) for one in [model, milder]]
    assert (follows[0] == follows[1]).all()
    drawn = [
        kernels.sample_policy_values(one, policy, 8, discount=discount, rng=0)[:, :-1]
        for one in [model, milder]
    ]
    assert abs(drawn[0] - drawn[1]).max() < 1e-3


@pytest.mark.parametrize("discount", [0.5, 0.99, 0.9999])
@pytest.mark.parametrize("ending", [0, 0.01])
@pytest.mark.parametrize("seed", range(4))
def test_sweeps_with_ties_ends_and_missing_actions(seed, ending, discount):
    rng = np.random.default_rng(seed)
    model = make.process(rng, 100, 4, 6, ending=ending)
    twin = np.arange(len(model.state)) - 12 * (model.action == 2)  # action 2 repeats action 0
    kept = (rng.random(400) < 0.8)[model.row] & (rng.random(len(twin)) < 0.8)[twin]
    model = replace(
        model, next_state=model.next_state[twin], reward=model.reward[twin] + 5 * seed,
        weight=model.weight[twin] * kept * (model.state >= seed),
    )  # fmt: skip
    expected = reference.solve_mdp(model, discount=discount)
    for one in [model, model.merged()]:
        make.assert_same(kernels.solve_mdp(one, discount=discount), expected)
        values = kernels.evaluate_policy(one, expected.policy, discount=discount)
        make.assert_same(values, expected.values)
        with pytest.raises(ValueError, match="policy must choose among"):
            kernels.evaluate_policy(one, np.full(100, 1), discount=discount)


# The example in QuantEcon's manual, after Puterman's section 3.1.
TRANSITIONS = np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]])
REWARDS = np.array([[5, 10], [-1, -np.inf]])


def boxed(matrices):
    box = np.empty(len(matrices), dtype=object)
    for a, matrix in enumerate(matrices):
        box[a] = matrix
    return box


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_forbidden_actions_and_arrays_of_matrices(form):
    each_transition = boxed([form(paid) for paid in np.repeat(REWARDS.T[:, :, None], 2, axis=2)])
    for rewards in [REWARDS, each_transition]:
        model = TabularMDP.from_matrices(boxed([form(one) for one in TRANSITIONS]), rewards)
        solution = kernels.solve_mdp(model, discount=0.95)
        assert solution.policy.tolist() == [0, 0]
        assert solution.values == pytest.approx([-60 / 7, -20])
        with pytest.raises(ValueError, match=r"among the actions \[0\] that state 1 has"):
            kernels.evaluate_policy(model, [0, 1], discount=0.95)


def test_a_state_needs_an_action_that_is_not_forbidden():
    with pytest.raises(ValueError, match="forbid every action of state 1"):
        TabularMDP.from_matrices(TRANSITIONS, [[5, 10], [-np.inf, -np.inf]])

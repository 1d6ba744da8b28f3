from dataclasses import replace

import numpy as np
import pytest
import random_models as make
from random_models import assert_same
from scipy import sparse
from scipy.sparse.linalg import spsolve

from dialstat import kernels, reference
from dialstat.kernels import TabularMDP

MODIFIED = "modified policy iteration"


@pytest.mark.parametrize("discount", [0, 0.9, 0.9999, 1])
@pytest.mark.parametrize(("n_states", "branching"), [(1, 2), (5, 3), (30, 12), (300, 3), (300, 9)])
def test_values_and_optimal_policies(n_states, branching, discount):
    rng = np.random.default_rng(n_states)
    model = make.process(rng, n_states, 3, branching, ending=0.02 * (discount != 0.9))
    for policy in [rng.integers(3, size=n_states), make.distributions(rng, (n_states, 3), 0.3)]:
        assert_same(
            kernels.evaluate_policy(model, policy, discount=discount),
            reference.evaluate_policy(model, policy, discount=discount),
        )
    assert_same(
        kernels.solve_mdp(model, discount=discount), reference.solve_mdp(model, discount=discount)
    )


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("discount", [0.95, 1])
@pytest.mark.parametrize("n_states", [1, 12, 200])
def test_batches(n_states, discount):
    rng = np.random.default_rng(n_states)
    model = make.process(rng, n_states, 2, 8)
    weights = model.weight * rng.gamma(1, size=(19, len(model.weight)))
    weights[[3, 7], 1::8] = 0
    batch, policy = replace(model, weight=weights), make.distributions(rng, (n_states, 2))
    assert_same(
        kernels.evaluate_policy(batch, policy, discount=discount),
        reference.evaluate_policy(batch, policy, discount=discount),
    )


@pytest.mark.parametrize("seed", range(300))
def test_undiscounted_graphs_with_loops_of_every_kind(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(4, 25))
    model = TabularMDP.from_steps(
        rng.integers(6, size=n), rng.integers(3, size=n), rng.integers(-1, 6, size=n),
        rng.choice([0, 0, 0, 0, -1, -2, 3], size=n), n_states=6, n_actions=3,
    )  # fmt: skip
    try:
        expected = reference.solve_mdp(model, discount=1)
    except kernels.UnboundedError:
        with pytest.raises(kernels.UnboundedError):
            kernels.solve_mdp(model, discount=1)
        return
    solution = kernels.solve_mdp(model, discount=1)
    assert solution.values == pytest.approx(expected.values, abs=1e-10)
    achieved = reference.evaluate_policy(model, solution.policy, discount=1)
    assert achieved == pytest.approx(expected.values, abs=1e-10)


@pytest.mark.parametrize("discount", [0.9, 1])
def test_cross_fit(discount):
    rng = np.random.default_rng(0)
    model, folds = make.process(rng, 9, 3, 6, n_users=20), rng.integers(5, size=(3, 20))
    model = replace(
        model, reward=-abs(model.reward), next_state=np.minimum(model.next_state, model.state - 1)
    )
    assert_same(
        kernels.cross_fit(model, folds, discount=discount),
        reference.cross_fit(model, folds, discount=discount),
    )


def test_dense_sparse_and_batched_matrices_agree():
    rng = np.random.default_rng(0)
    dense, rewards = make.distributions(rng, (2, 6, 6), 0.5), rng.normal(size=(2, 6, 6))
    policy = rng.integers(2, size=6)
    chain, paid = dense[policy, np.arange(6)], (dense * rewards).sum(axis=2).T
    expected = np.linalg.solve(np.eye(6) - 0.9 * chain, paid[np.arange(6), policy])
    listed = [sparse.csr_array(dense[0]), sparse.lil_matrix(dense[1])]
    for transitions in [dense, listed, np.stack([dense, 3 * dense])]:
        for reward in [rewards, paid, [sparse.coo_array(matrix) for matrix in rewards]]:
            model = TabularMDP.from_matrices(transitions, reward)
            values = kernels.evaluate_policy(model, policy, discount=0.9)
            assert_same(values, np.broadcast_to(expected, values.shape))


def walk(state, next_state, reward, weight=None):
    return TabularMDP.from_steps(
        state, np.zeros_like(state), next_state, np.broadcast_to(reward, len(state)),
        weight=weight, n_states=max(state) + 1, n_actions=1,
    )  # fmt: skip


def test_gamblers_ruin_over_100_000_states():
    n, inner = 100_000, np.arange(1, 100_000)
    model = walk(np.r_[inner, inner], np.r_[inner - 1, (inner + 1) % n], 1)
    values = kernels.evaluate_policy(model, np.zeros(n, int), discount=1)
    assert_same(values, np.arange(n) * (n - np.arange(n, dtype=float)))


def test_a_grid_that_mixes_slowly_and_fills_in():
    side = 40
    cell = np.arange(side**2).reshape(side, side)
    state = np.tile(cell.ravel(), 4)
    onward = np.ravel([np.roll(cell, by, axis) for by in (1, -1) for axis in (0, 1)])
    onward[state == 0] = -1
    going = onward >= 0
    chain = sparse.csc_array((np.full(going.sum(), 0.25), (state[going], onward[going])))
    expected = spsolve(sparse.eye_array(side**2, format="csc") - chain, np.ones(side**2))
    values = kernels.evaluate_policy(walk(state, onward, 1), np.zeros(side**2, int), discount=1)
    assert_same(values, expected)


def test_a_way_out_too_narrow_for_iteration():
    model = make.process(np.random.default_rng(0), 300, 1, 9, ending=1e-14)
    model = replace(model, reward=(model.next_state < 0).astype(float))
    assert_same(kernels.evaluate_policy(model, np.zeros(300, int), discount=1), np.ones(300))


def test_a_distant_reward_is_found_in_linear_time():
    n, state = 100_000, np.arange(100_000)
    model = TabularMDP.from_steps(
        np.r_[state, state], np.repeat([0, 1], n), np.r_[np.full(n, -1), state[1:], -1],
        np.r_[np.zeros(2 * n - 1), 1], n_states=n, n_actions=2,
    )  # fmt: skip
    assert kernels.solve_mdp(model, discount=1).values.tolist() == [1] * n


def test_loops_at_discount_1():
    free = walk([0, 1, 2], [1, 2, 1], [5, 0, 0])
    assert kernels.evaluate_policy(free, [0, 0, 0], discount=1).tolist() == [5, 0, 0]
    with pytest.raises(kernels.UnboundedError, match=r"loop through states \[1, 2\]"):
        kernels.evaluate_policy(walk([0, 1, 2], [1, 2, 1], [0, 1, 0]), [0, 0, 0], discount=1)


@pytest.mark.parametrize("discount", [0.9, 0.999])
def test_cross_fit_where_elimination_would_fill_in(discount):
    rng = np.random.default_rng(0)
    model, folds = make.process(rng, 150, 3, 9, n_users=40), rng.integers(3, size=(2, 40))
    assert_same(
        kernels.cross_fit(model, folds, discount=discount),
        reference.cross_fit(model, folds, discount=discount),
    )


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("crossing", [0.5, 1e-2, 1e-4])
def test_clusters_that_mix_fast_within_and_slowly_between(crossing):
    rng = np.random.default_rng(0)
    state = np.repeat(np.arange(400), 9)
    onward = state // 100 * 100 + rng.integers(100, size=len(state))
    onward[::9], weight = rng.integers(400, size=400), rng.uniform(0.1, 1, (3, len(state)))
    weight[:, ::9] *= crossing
    batch, policy = walk(state, onward, state // 100, weight), np.zeros(400, int)
    expected = reference.evaluate_policy(batch, policy, discount=0.99)
    error = kernels.evaluate_policy(batch, policy, discount=0.99) - expected
    assert abs(error).max() < 1e-12 * expected.max()  # the bound that the manual gives


def test_thousands_of_actions():
    model = make.process(np.random.default_rng(0), 3, 5001, 4)
    assert_same(
        kernels.solve_mdp(model, discount=0.9), reference.solve_mdp(model, discount=0.9), 1e-12
    )


def test_rounding_does_not_make_an_undiscounted_policy_linger():
    rng, state = np.random.default_rng(0), np.arange(200)
    model = TabularMDP.from_steps(
        np.r_[state, state, np.repeat(state, 7)], np.repeat([0, 1, 2], [200, 200, 1400]),
        np.r_[np.full(400, -1), rng.integers(200, size=1400)],
        np.repeat([0, 1, 0], [200, 200, 1400]), weight=rng.random(1800), n_states=200, n_actions=3,
    )  # fmt: skip
    assert (kernels.solve_mdp(model, discount=1).policy == 1).all()


def test_a_model_that_stalls_leaves_the_rest_of_its_batch_alone():
    model = make.process(np.random.default_rng(0), 300, 1, 9)
    ends, weights = model.next_state < 0, np.tile(model.weight, (64, 1))
    weights[[20, 50]] *= np.where(ends, 1e-14, 1)
    batch = replace(model, reward=1.0 * ends, weight=weights)
    one, three = (
        kernels.evaluate_policy(batch, np.zeros(300, int), discount=1, n_threads=n) for n in (1, 3)
    )
    assert_same(one, np.ones((64, 300)))
    assert one.tobytes() == three.tobytes()


@pytest.mark.parametrize("discount", [0.9999, 1])
@pytest.mark.parametrize("seed", range(3))
def test_grids_with_walls_and_one_way_moves_are_dissected(seed, discount):
    rng, side = np.random.default_rng(seed), 22
    state, action, move = np.indices((side**2, 2, 4)).reshape(3, -1)
    x, y = np.divmod(state, side)
    x, y = x + np.array([1, -1, 0, 0])[move], y + np.array([0, 0, 1, -1])[move]
    onward = np.where((np.minimum(x, y) < 0) | (np.maximum(x, y) == side), -1, x * side + y)
    walls = (rng.random(side**2) < 0.1 * seed) | (np.arange(side**2) // side == 9 - 5 * seed)
    open_way = ((move == 0) | (rng.random(len(state)) < 0.9)) & ~walls[state]
    model = TabularMDP.from_steps(
        state, action, onward, -rng.random(len(state)), n_states=side**2, n_actions=2,
        weight=rng.random(len(state)) * open_way,
    )  # fmt: skip
    solution = kernels.solve_mdp(model, discount=discount)
    assert_same(solution, reference.solve_mdp(model, discount=discount))
    batch = replace(model, weight=model.weight * rng.gamma(9, size=(2, len(state))))
    assert_same(
        kernels.evaluate_policy(batch, solution.policy, discount=discount),
        reference.evaluate_policy(batch, solution.policy, discount=discount),
    )


def slippery_grid(rng, side, restart=0):
    """Each of three actions drifts its own way. `restart` is the weight of a jump to cell 0."""
    state, action, move = np.indices((side**2, 3, 5)).reshape(3, -1)
    x, y = np.divmod(state, side)
    x, y = x + np.array([1, -1, 0, 0, 0])[move], y + np.array([0, 0, 1, -1, 0])[move]
    onward = np.where(move == 4, 0, x.clip(0, side - 1) * side + y.clip(0, side - 1))
    weight = np.where(move == 4, restart, 1 + 5 * (move == action))
    kept = weight > 0
    return TabularMDP.from_steps(
        state[kept], action[kept], onward[kept], rng.random(side**2)[state[kept]],
        weight=weight[kept], n_states=side**2, n_actions=3,
    )  # fmt: skip


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("discount", [0.9, 0.97, 0.9999])
@pytest.mark.parametrize("restart", [0, 1e-3])
def test_grids_by_iteration_and_by_fronts(restart, discount):
    rng = np.random.default_rng(0)
    model = slippery_grid(rng, 26, restart)
    solution = kernels.solve_mdp(model, discount=discount)
    assert_same(solution, reference.solve_mdp(model, discount=discount))
    policy = rng.integers(3, size=model.n_states)
    assert_same(
        kernels.evaluate_policy(model, policy, discount=discount),
        reference.evaluate_policy(model, policy, discount=discount),
    )


@pytest.mark.parametrize(
    ("build", "discount", "method", "evaluation"),
    [
        (lambda rng: make.process(rng, 12, 3, 5), 0.9, "policy iteration", "elimination"),
        (lambda rng: make.process(rng, 500, 3, 9), 0.9, MODIFIED, "Gauss-Seidel"),
        (lambda rng: make.process(rng, 500, 3, 9), 1, "policy iteration", "Gauss-Seidel"),
        (lambda rng: slippery_grid(rng, 40), 0.9, MODIFIED, "BiCGSTAB"),
        (lambda rng: slippery_grid(rng, 40), 0.9999, "policy iteration", "nested dissection"),
    ],
)
def test_a_solution_says_which_method_ran(build, discount, method, evaluation):
    solution = kernels.solve_mdp(build(np.random.default_rng(0)), discount=discount)
    assert (solution.method, solution.evaluation) == (method, evaluation)
    assert 1 <= solution.n_iter < 30


@pytest.mark.parametrize("n_states", [5, 500])
def test_with_one_action_one_policy_is_evaluated(n_states):
    model = make.process(np.random.default_rng(0), n_states, 1, 9)
    assert kernels.solve_mdp(model, discount=0.9).n_iter == 1


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("branching", [16, 43])
def test_long_rows(branching):
    model = make.process(np.random.default_rng(0), 80, 3, branching)
    assert_same(kernels.solve_mdp(model, discount=0.9), reference.solve_mdp(model, discount=0.9))


def test_a_large_solution_is_the_same_for_any_threads():
    rng, n = np.random.default_rng(0), 20_000
    row = np.repeat(np.arange(3 * n), rng.integers(0, 14, size=3 * n))  # some actions are missing
    model = TabularMDP.from_steps(
        row // 3, row % 3, rng.integers(-1, n, size=len(row)), rng.random(len(row)),
        weight=rng.random(len(row)), n_states=n, n_actions=3,
    )  # fmt: skip
    one, three = (kernels.solve_mdp(model, discount=0.9, n_threads=k) for k in (1, 3))
    assert one.values.tobytes() == three.values.tobytes()
    assert (one.policy == three.policy).all()
    paid = model.weight * (model.reward + 0.9 * np.append(one.values, 0)[model.next_state])
    q = np.bincount(row, paid, 3 * n) / np.maximum(model.totals().ravel(), 1e-300)
    assert_same(one.values, q.reshape(n, 3).max(axis=1))
    assert_same(kernels.evaluate_policy(model, one.policy, discount=0.9, n_threads=3), one.values)
    model.state[-20_000] = 0  # no longer in order
    assert_same(
        kernels.solve_mdp(model, discount=0.9, n_threads=3),
        kernels.solve_mdp(model.merged(), discount=0.9),
    )
    model.next_state[-1] = n
    with pytest.raises(ValueError, match="out of range"):
        kernels.solve_mdp(model, discount=0.9, n_threads=3)


def test_cross_fit_where_a_fold_takes_a_whole_state_away():
    rng = np.random.default_rng(0)
    model, folds = make.process(rng, 6, 3, 20, n_users=12), rng.integers(4, size=(4, 12))
    model = replace(model, user=np.where(model.state == 2, 0, model.user).astype(np.int32))
    assert_same(
        kernels.cross_fit(model, folds, discount=0.9),
        reference.cross_fit(model, folds, discount=0.9),
    )


def test_rewards_of_zero_merge_whatever_their_sign():
    rewards = [0.0, -0.0] * 50
    model = TabularMDP.from_steps([0] * 100, [0] * 100, [0] * 100, rewards, n_states=1, n_actions=1)
    assert model.merged().weight.tolist() == [100]

"""The crossfit and robust intervals in vectorised NumPy and SciPy, to check and to time ours by.

Both sides reuse what a model keeps from its first interval: merged steps, grouped rewards, the
extreme errors and the tests of history.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab
from scipy.special import ndtri, stdtrit

from dialstat import reference
from dialstat.mdp._chains import with_few_rewards
from dialstat.mdp.evaluation._folds import SURE, TOSS_UP
from dialstat.mdp.evaluation._unseen import STRETCH, _room
from dialstat.mdp.evaluation.crossfit import MOST_CLUSTERS, NO_EXTRA
from dialstat.mdp.evaluation.robust import later_orders

TOLERANCE = 1e-8  # of a residual, which is looser than our bound on the error
MOST_DENSE = 150  # states, beyond which iteration is faster


class Rows:
    """One policy's outcomes, sorted by state, with the pattern of its equations."""

    def __init__(self, state, onward, reward, n, discount):
        self.state, self.onward, self.reward, self.n, self.discount = (
            state,
            onward,
            reward,
            n,
            discount,
        )
        going, each = np.flatnonzero(onward < n), np.arange(len(state))
        self.cells, cell = np.unique(state[going] * n + onward[going], return_inverse=True)
        self.to_cells = sparse.csr_array(
            (np.ones(len(going)), (cell, going)), shape=(len(self.cells), len(state))
        )
        self.to_states = sparse.csr_array(
            (np.ones(len(state)), (state, each)), shape=(n, len(state))
        )
        self.to_rewards = sparse.csr_array((reward, (state, each)), shape=(n, len(state)))
        self.matrix = sparse.csr_array(
            (np.ones(len(self.cells)), divmod(self.cells, n)), shape=(n, n)
        )

    def values(self, weights, dense, guess=None):
        """(draws, n) values for (outcomes, draws) weights."""
        totals = np.maximum(self.to_states @ weights, 1e-300)
        rewards = (self.to_rewards @ weights / totals).T
        steps = (self.discount * (self.to_cells @ weights) / totals[self.cells // self.n]).T
        if dense:
            equations = np.tile(np.eye(self.n).ravel(), (len(steps), 1))
            equations[:, self.cells] -= steps
            return np.linalg.solve(equations.reshape(-1, self.n, self.n), rewards[:, :, None])[
                :, :, 0
            ]
        operator = sparse.linalg.LinearOperator(
            (self.n, self.n), lambda v: v - self.matrix @ v, dtype=float
        )
        values = []
        for step, reward in zip(
            np.ascontiguousarray(steps), np.ascontiguousarray(rewards), strict=True
        ):
            self.matrix.data = step
            values.append(bicgstab(operator, reward, guess, rtol=TOLERANCE)[0])
        return np.array(values)

    def draw(self, shapes, draws, start, rng, dense, guess=None):
        """`shapes(m)` gives the Dirichlet parameters of m draws."""
        block = max(4, 400_000 // max(len(self.state), self.n**2 * dense))
        sizes = np.diff(np.arange(0, draws, block), append=draws)
        return np.concatenate([
            self.values(rng.standard_gamma(shapes(m), (len(self.state), m)), dense, guess) @ start
            for m in sizes
        ])  # fmt: skip


def numpy_crossfit(model, draws, rng):
    """The Markov interval: 30 fold policies, then draws with users reweighted."""
    data, discount = with_few_rewards(model._data, model.discount), model.discount
    steps, n, n_actions = data.steps, data.steps.n_states, data.steps.n_actions
    n_users, dense, onward = (
        data.start_user.max() + 1,
        n <= MOST_DENSE,
        steps.next_state % (n + 1),
    )
    row = steps.row.astype(np.int64)
    edges, edge = np.unique(row * (n + 1) + onward, return_inverse=True)
    edge_row, edge_next = divmod(edges, n + 1)
    kept = np.zeros(len(row))
    for _ in range(6):
        fold = (rng.permutation(n_users) % 5)[steps.user]
        counts = np.bincount(fold * len(edges) + edge, None, 5 * len(edges)).reshape(5, -1)
        paid = np.bincount(fold * n * n_actions + row, steps.reward, 5 * n * n_actions).reshape(
            5, -1
        )
        policies = np.array([
            _policy(model, edge_row, edge_next, counts.sum(0) - c, paid.sum(0) - p, dense)
            for c, p in zip(counts, paid, strict=True)
        ])  # fmt: skip
        kept += (policies[fold, steps.state] == steps.action) / 6

    n_clusters = min(n_users, MOST_CLUSTERS)
    # As in ours, a few steps drawn at random carry a pseudo-count that the kept ones outweigh.
    atoms = 256 / (np.bincount(steps.state, kept, n) + 0.8)
    chance = np.minimum(1, np.ceil(atoms) / np.maximum(data.visits, 1))[steps.state]
    pseudo = (rng.random(len(row)) < chance) * 0.8 / (chance * data.visits[steps.state])
    used = np.flatnonzero(kept + pseudo)
    rewards = np.unique(steps.reward[used], return_inverse=True)[1]
    keys = (steps.state[used].astype(np.int64) * (n + 1) + onward[used]) * (rewards.max() + 1)
    _, first, outcome = np.unique(keys + rewards, return_index=True, return_inverse=True)
    first, prior = used[first], np.bincount(outcome, pseudo[used])[:, None]
    by_user = sparse.csr_array(
        (kept[used], (outcome, steps.user[used] % n_clusters)), shape=(len(first), n_clusters)
    )
    if dense and by_user.nnz > np.prod(by_user.shape) / 20:
        by_user = by_user.toarray()

    luck = np.clip((SURE - _gaps(model)) / (SURE - TOSS_UP), NO_EXTRA, 1)[steps.state[first], None]

    def shapes(m):
        users = by_user @ rng.standard_exponential((n_clusters, m))
        return (users + prior * rng.standard_exponential(m)) / luck

    rows = Rows(
        steps.state[first].astype(np.int64), onward[first], steps.reward[first], n, discount
    )
    samples = rows.draw(shapes, draws, data.start, rng, dense, model._policy.solution.values)
    student = stdtrit(n_users - 1, 0.975) / ndtri(0.975) * np.sqrt((n_users + 1) / (n_users - 1))
    centre = np.median(samples)
    return centre + student * (samples - centre) + _unseen(model, draws, rng)


def _gaps(model):
    """By how many standard errors each state's action beats its nearest rival."""
    steps, counts, chosen = model._data.outcomes, model._data.counts, model._policy.matrix
    errors = reference.td_errors(steps, model._policy.solution.values, discount=model.discount)
    sums, squares = (
        np.bincount(steps.row, steps.weight * x, counts.size).reshape(counts.shape)
        for x in (errors, errors**2)
    )
    n = np.maximum(counts, 1)
    variance = (squares - sums**2 / n + (squares.sum(axis=1) / n.sum(axis=1))[:, None]) / n**2
    variance += (variance * chosen).sum(axis=1, keepdims=True) + 1e-300
    return np.where((counts > 0) & (chosen == 0), -sums / n / np.sqrt(variance), np.inf).min(axis=1)


def _unseen(model, draws, rng):
    """What one more step, with the log's best or worst TD error, would add."""
    data, policy, discount = model._data, model._policy.matrix, model.discount
    steps = data.moves[0] if data.has_many_rewards else data.outcomes
    horizon = 3 * min(len(data.turn) / len(data.start_state), 1 / max(1 - discount, 1e-9))
    visits = reference.expected_visits(
        steps, policy, data.start, discount=discount, horizon=int(horizon) + 1
    )
    flow = visits[:, None] * policy
    leverage, noise = flow**2 / (data.counts + 1) / flow.sum(), STRETCH * rng.laplace(size=draws)
    rise, fall = ((leverage * room).sum() for room in _room(data, discount))
    return noise * np.where(noise > 0, rise, fall)


def _policy(model, edge_row, edge_next, counts, paid, dense):
    """Policy iteration from the whole log's policy."""
    n, n_actions = model._data.counts.shape
    totals = np.bincount(edge_row, counts, n * n_actions)
    scale, states = 1 / np.maximum(totals, 1), np.arange(n)
    going = edge_next < n
    steps = sparse.csr_array(
        (model.discount * (counts * scale[edge_row])[going], (edge_row[going], edge_next[going])),
        shape=(n * n_actions, n),
    )
    steps, values, policy = steps.toarray() if dense else steps, model._policy.solution.values, None
    while True:
        worth = np.where(totals > 0, paid * scale + steps @ values, -np.inf).reshape(n, n_actions)
        if policy is not None and (worth[states, policy] >= worth.max(axis=1) - 1e-6).all():
            return policy
        policy = worth.argmax(axis=1)
        rows = states * n_actions + policy
        if dense:
            values = np.linalg.solve(np.eye(n) - steps[rows], (paid * scale)[rows])
        else:
            values = bicgstab(
                sparse.eye_array(n) - steps[rows], (paid * scale)[rows], values, rtol=TOLERANCE
            )[0]


def numpy_robust(model, propensity, draws, rng):
    """The robust interval for the policy of `fit`, where the states need no refining."""
    data, discount, policy = model._data, model.discount, model._policy.matrix
    steps, n_dialogues, row = data.steps, len(data.start_state), data.steps.row
    row_ratio = policy / np.maximum(data.logged, 1e-300)
    weight = data.logged.ravel()[row] / propensity
    ratio = row_ratio.ravel()[row] * weight
    ratio *= (data.visits / np.maximum(np.bincount(steps.state, ratio), 1e-300))[steps.state]
    values, weighted = _chain(data, ratio, discount)
    plain_values, plain = _chain(data, row_ratio.ravel()[row], discount)

    terms = reference.correction_terms(
        steps, data.turn, values, ratio, row_ratio, discount=discount, weight=weight
    )
    means = terms.sum(axis=0) / n_dialogues
    parts = (terms - np.outer(np.bincount(data.start_user), means)) / n_dialogues
    added = max(((parts[:, 0] + weighted) ** 2).sum() - (plain**2).sum(), 0)
    first = data.start @ (values - plain_values) + means[0] + rng.normal(0, np.sqrt(added), draws)
    later = later_orders(means, (parts**2).sum(axis=0), draws, rng)
    return numpy_crossfit(model, draws, rng) + first + later


def _chain(data, weight, discount):
    """The weighted steps' values, and each user's part in the error of their mean."""
    steps, n, going = data.steps, data.steps.n_states, data.steps.next_state >= 0
    chance = weight / np.maximum(np.bincount(steps.state, weight, n), 1e-300)[steps.state]
    used = going & (weight > 0)
    moves = sparse.csr_array((chance[used], (steps.state[used], steps.next_state[used])), (n, n))
    equations = sparse.eye_array(n) - discount * moves
    values = bicgstab(
        equations, np.bincount(steps.state, chance * steps.reward, n), rtol=TOLERANCE
    )[0]
    visits = bicgstab(equations.T, data.start, rtol=1e-3)[0]
    errors = steps.reward + discount * values[steps.next_state] * going - values[steps.state]
    starts = (values[data.start_state] - data.start @ values) / len(data.start_state)
    by_step = np.bincount(steps.user, visits[steps.state] * chance * errors)
    return values, by_step + np.bincount(data.start_user, starts)

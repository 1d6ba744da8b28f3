from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dialstat._core.arrays import Floats, Seed
from dialstat.kernels import Solution, TabularMDP, UnboundedError
from dialstat.reference._logs import normalised


def sample_dirichlet(
    alpha: ArrayLike, draws: int, *, rng: Seed = None, n_threads: int | None = None
) -> Floats:
    shapes = np.broadcast_to(np.asarray(alpha, dtype=float), (draws, *np.shape(alpha)))
    return normalised(_log_gammas(shapes, np.random.default_rng(rng)), axis=-1)


def evaluate_policy(
    model: TabularMDP, policy: ArrayLike, *, discount: float, n_threads: int | None = None
) -> Floats:
    if model.weight.ndim == 2:
        members = [replace(model, weight=weight) for weight in model.weight]
        return np.array([evaluate_policy(one, policy, discount=discount) for one in members])
    chosen = model.policy_matrix(policy)[model.state, model.action]
    return _values(model, chosen * _shares(model.weight, model.row), discount)


def solve_mdp(model: TabularMDP, *, discount: float, n_threads: int | None = None) -> Solution:
    exists, chance = model.totals() > 0, _shares(model.weight, model.row)
    policy = _proper_policy(model) if discount == 1 else exists.argmax(axis=1)
    while True:
        chosen = chance * (policy[model.state] == model.action)
        values = _values(model, chosen, discount)
        if 0.999 < discount < 1:  # the values' rounding would hide gaps that add up
            shaped = replace(model, reward=_td_errors(model, values, discount))
            good = _best_actions(shaped, chance, _values(shaped, chosen, discount), discount)
        else:
            good = _best_actions(model, chance, values, discount)
        settled = good[np.arange(model.n_states), policy]
        if settled.all():
            policy = policy if discount == 1 else good.argmax(axis=1)
            return Solution(np.where(exists.any(axis=1), policy, -1).astype(np.int32), values)
        policy = np.where(settled, policy, good.argmax(axis=1))


def cross_fit(
    model: TabularMDP, folds: ArrayLike, *, discount: float, n_threads: int | None = None
) -> Floats:
    follows = np.zeros((len(np.asarray(folds)), len(model.state)))
    for split, fold_of_user in enumerate(np.asarray(folds)):
        for fold in np.unique(fold_of_user):
            held_out = fold_of_user[model.user] == fold
            rest = replace(model, weight=model.weight * ~held_out)
            policy = solve_mdp(rest, discount=discount).policy
            follows[split] += held_out & (policy[model.state] == model.action)
    return follows.mean(axis=0) * (model.weight > 0)


def sample_policy_values(
    model: TabularMDP,
    policies: ArrayLike,
    draws: int,
    *,
    discount: float,
    start: ArrayLike | None = None,
    reweight_users: bool = False,
    pooled: bool = False,
    rng: Seed = None,
    n_threads: int | None = None,
) -> Floats:
    """Each step gets its own gamma variate: those of one outcome add up to that outcome's."""
    generator, several = np.random.default_rng(rng), np.ndim(policies) == 3
    chosen = [
        model.policy_matrix(policy, pooled=pooled)[model.state, model.action]
        for policy in (np.asarray(policies) if several else [policies])
    ]
    group = model.state if pooled else model.row
    values = np.empty((len(chosen), draws, model.n_states))
    for draw in range(draws):
        shapes = model.weight
        if reweight_users and model.user is not None:
            weights = np.append(generator.exponential(size=model.user.max() + 1), 1)
            shapes = shapes * weights[model.user]
        logs = _log_gammas(shapes, generator)
        largest = np.full(group.max() + 1, -1e308)
        np.maximum.at(largest, group, logs)
        gammas = np.exp(logs - largest[group])
        for p, weight in enumerate(chosen):
            chance = _shares(weight * gammas, group) if pooled else weight * _shares(gammas, group)
            values[p, draw] = _values(model, chance, discount)
    result = values if start is None else values @ np.asarray(start)
    return result if several else result[0]


def _log_gammas(shapes: Floats, generator: np.random.Generator) -> Floats:
    """Gamma(a) is Gamma(a + 1) times exp(-E / a), which does not underflow as a logarithm."""
    with np.errstate(divide="ignore"):
        return (
            np.log(generator.gamma(shapes + 1)) - generator.exponential(size=shapes.shape) / shapes
        )


def _shares(weight: Floats, group: NDArray[np.int32]) -> Floats:
    totals = np.bincount(group, weight)[group]
    return np.divide(weight, totals, out=np.zeros(len(weight)), where=totals > 0)


def _best_actions(
    model: TabularMDP, chance: Floats, values: Floats, discount: float
) -> NDArray[np.bool_]:
    """Which actions have their state's largest Q-value, to within the two sums' own errors."""

    def mean(terms: Floats) -> Floats:
        return replace(model, weight=chance * terms).totals()

    onward = discount * np.append(values, 0)[model.next_state]
    q_values = np.where(model.totals() > 0, mean(model.reward + onward), -np.inf)
    sizes, best = mean(abs(model.reward) + abs(onward)), q_values.argmax(axis=1)[:, None]
    tie = max(1e-11 * (1 - discount), 1e-13) * np.maximum(sizes, np.take_along_axis(sizes, best, 1))
    return q_values >= q_values.max(axis=1, keepdims=True) - tie


def _td_errors(model: TabularMDP, values: Floats, discount: float) -> Floats:
    """Near values are subtracted first, which is exact."""
    here, onward = values[model.state], np.append(values, 0)[model.next_state]
    return model.reward - (1 - discount) * here + discount * (onward - here)


def _values(model: TabularMDP, chance: Floats, discount: float) -> Floats:
    """Solve v = r + discount P v, where each step has the given chance in its state."""
    n = model.n_states
    cell = model.state.astype(int) * (n + 1) + model.next_state % (n + 1)
    onward = np.bincount(cell, chance, n * (n + 1)).reshape(n, n + 1)  # the last column is the end
    reward = np.bincount(model.state, chance * model.reward, n)
    counted = np.ones(n, dtype=bool)
    if discount == 1:
        reaches = np.eye(n + 1, dtype=bool) | np.vstack([onward > 0, np.zeros(n + 1, dtype=bool)])
        for _ in range(n.bit_length()):
            reaches = reaches.astype(np.float32) @ reaches.astype(np.float32) > 0
        counted = (reaches & ~reaches.T).any(axis=1)[:n]  # the others always come back
        if (paying := ~counted[model.state] & (chance > 0) & (model.reward != 0)).any():
            raise UnboundedError(np.flatnonzero(reaches[model.state[paying][0]]).tolist())
    # Transposed, the matrix needs no pivoting, which would mix huge values into small ones.
    visits = np.linalg.inv(np.eye(n) - discount * onward[:, :n].T * counted).T
    values: Floats = visits @ reward.astype(float)
    for _ in range(3 if discount > 0.999 else 0):  # iterative refinement
        values += visits @ np.bincount(model.state, chance * _td_errors(model, values, discount), n)
    return values


def _proper_policy(model: TabularMDP) -> NDArray[np.intp]:
    """Stay among steps of no reward where that is possible, and elsewhere head there."""
    exists = model.totals() > 0

    def actions_with(steps: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return replace(model, weight=model.weight * steps).totals() > 0

    done = np.ones(model.n_states + 1, dtype=bool)  # the last is the end
    while True:
        quiet = exists & ~actions_with((model.reward != 0) | ~done[model.next_state])
        if ((resting := quiet.any(axis=1) | ~exists.any(axis=1)) == done[:-1]).all():
            break
        done[:-1] = resting
    policy = np.where(resting, quiet.argmax(axis=1), exists.argmax(axis=1))
    while (nearer := actions_with(done[model.next_state] & ~done[model.state])).any():
        policy = np.where(nearer.any(axis=1), nearer.argmax(axis=1), policy)
        done[:-1] |= nearer.any(axis=1)
    return policy

"""The outcome model: the return to be expected from each step on, given all that was known.

It first condenses the covariates into one *prognostic score* (Hansen, 2008), which is all that a
saved model keeps of them. Each action then has its own line in that score.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from dialstat import kernels
from dialstat._core.arrays import Codes, Floats
from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp.log._chains import moments, sums
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances import _covariates, _learners
from dialstat.mdp.nuisances._covariates import Covariate, commonest

N_FOLDS = 5
CLEAR = 2  # standard errors


def prognostic_score(
    data: Transitions,
    discount: float,
    context: list[Covariate],
    estimator: Any = None,
    rng: np.random.Generator | None = None,
) -> Floats | None:
    """Each step's return as its context and history foretell it, by a model of other users."""
    steps, known = (
        data.steps,
        context + list(_covariates.history(data, pd.RangeIndex(data.steps.n_actions))),
    )
    if not known:
        return None
    returns = kernels.returns_to_go(steps.reward, data.turns, discount=discount)
    returns -= returns.mean()
    scale = abs(returns).max() or 1
    inputs = _learners.Inputs([*known, Covariate("state", commonest(steps.state), True)])
    if not len(inputs.owners):
        return None
    if estimator is None:
        with _learners.one_thread():
            found = _learners.default_forecasts(
                inputs, steps.action, returns / scale, data.users, data.independence
            )
        return scale * found
    assert rng is not None
    action, found = commonest(steps.action), np.empty(len(returns))
    flags = action[:, None] == np.arange(1, action.max() + 1)
    X = np.hstack([inputs.at(np.arange(len(action))), flags])
    alike = np.hstack(
        [X[:, : len(inputs.owners)], 0 * flags]
    )  # as if all took the commonest action
    for rows, model in _learners.cross_fitted(estimator, X, returns, data.users, rng):
        found[rows] = model.predict(alike[rows])
    return found


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """Q = table[fold, state, action] + slopes[action] × score. A step's fold did not fit its table.

    Attributes
    ----------
    place : each step's fold × S + state
    table : (folds × S, A)
    residuals : each step's return less its Q
    """

    place: Codes
    table: Floats
    slopes: Floats
    score: Floats | float
    residuals: Floats
    taken: Floats  # the Q of each step's logged action

    @classmethod
    def of(cls, data: Transitions, discount: float, score: Floats | None) -> Self:
        steps, (n_states, n_actions) = data.steps, data.counts.shape
        returns = kernels.returns_to_go(steps.reward, data.turns, discount=discount)
        scale = np.ptp(returns) or 1
        slopes = np.zeros(n_actions)
        if score is not None:
            slopes = _slopes(steps.action, n_actions, score / scale, returns / scale)
        sloped = 0.0 if score is None else slopes.take(steps.action) * score
        left = returns - sloped
        left -= (centre := left.mean())
        left /= scale
        table = _shrunken_means(steps.action, n_actions, left)[0] * np.ones((n_states, 1))
        place = steps.state
        if np.count_nonzero(data.visits) > 1:
            fold = data.users % N_FOLDS
            left = left - table[0].take(steps.action)
            by_state = _shrunken_means(steps.state, n_states, left, fold)
            left = left - by_state[fold, steps.state]
            by_row = _shrunken_means(steps.row, table.size, left, fold).reshape(-1, *table.shape)
            table = (table + by_state[..., None] + by_row).reshape(-1, n_actions)
            place = place + np.int32(n_states) * fold
        table = centre + scale * table
        taken = groups.look_up_pairs(table, place, steps.action)
        taken += sloped
        return cls(place, table, slopes, 0.0 if score is None else score, returns - taken, taken)

    def values(self, policy: Floats, state: Codes) -> Floats:
        """Each step's V: its Q averaged over an (S, A) policy's actions."""
        by_fold = (self.table.reshape(-1, *policy.shape) * policy).sum(axis=2).ravel()
        values = groups.look_up(by_fold, self.place)
        if self.slopes.any():
            values += groups.look_up((policy * self.slopes).sum(axis=1), state) * self.score
        return values


def _slopes(action: Codes, n_actions: int, score: Floats, returns: Floats) -> Floats:
    """Of each action's returns on the score. A score that does not clearly foretell gets none."""
    counts = np.maximum(np.bincount(action, minlength=n_actions), 1)
    x, y = (v - (sums(action, v, n_actions) / counts).take(action) for v in (score, returns))
    squares, products = sums(action, x * x, n_actions), sums(action, x * y, n_actions)
    if not products.sum() > CLEAR * np.sqrt(np.square(x * y).sum()):
        return np.zeros(n_actions)
    common = products.sum() / squares.sum()
    # An action's own slope counts once it rests on more than a few dozen steps.
    prior = 30 * squares.sum() / len(x)
    return (products + prior * common) / (squares + prior)


def _shrunken_means(
    group: Codes, n_groups: int, values: Floats, fold: Codes | None = None
) -> Floats:
    """(folds, groups) empirical Bayes means of the other folds' values, or (1, groups) of all."""
    counts, _, totals, squares = moments(group, n_groups, np.ones(1), values)[:, 0]
    between, freedom = (totals**2 / np.maximum(counts, 1)).sum(), np.count_nonzero(counts)
    noise = max(squares.sum() - between, 0) / max(len(values) - int(freedom), 1)
    signal = (between - noise * (freedom + CLEAR * np.sqrt(2 * freedom))) / len(values)
    if signal <= 0:  # the groups do not clearly differ
        return np.zeros((1 if fold is None else N_FOLDS, n_groups))
    if fold is not None:
        own = groups.moments(group, np.ones(len(group)), values, n_groups, fold, N_FOLDS)
        counts, totals = counts - own[0], totals - own[2]
    return np.atleast_2d(totals / (counts + noise / signal + 1e-300))

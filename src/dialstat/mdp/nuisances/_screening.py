"""Which covariates go with the action, alone or in pairs, given the state."""

import numpy as np
from scipy.special import chdtrc

from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances._covariates import Covariate
from dialstat.mdp.nuisances._learners import MOST_ACTIONS, Inputs, interactions, training_rows

MOST_CELLS = 1 << 22


def associated(
    data: Transitions, covariates: list[Covariate], significance: float
) -> list[Covariate]:
    """Those that go with the action, the surest first. They share the `significance`."""
    p_values = np.array([independence(data, c) for c in covariates]) * len(covariates)
    return [covariates[k] for k in p_values.argsort(kind="stable") if p_values[k] < significance]


def interacting(
    data: Transitions, covariates: list[Covariate], significance: float
) -> list[Covariate]:
    """Those whose product with another goes with the action."""
    if len(covariates) < 2:
        return []
    steps, rows, inputs = data.steps, training_rows(len(data.steps.state)), Inputs(covariates)
    common = np.argsort(-data.counts.sum(axis=0), kind="stable")[:-1][:MOST_ACTIONS]
    residuals = (steps.action[rows, None] == common) - data.logged[:, common][steps.state[rows]]
    X = inputs.at(rows)
    X -= X.mean(axis=0)
    residuals -= X @ np.linalg.lstsq(X.T @ X, X.T @ residuals, 1e-9)[0]
    pairs = inputs.owners[interactions(X, residuals, significance)]
    return [covariates[k] for k in dict.fromkeys(pairs[pairs[:, 0] != pairs[:, 1]].flat)]


def independence(data: Transitions, covariate: Covariate) -> float:
    """The p-value of the action's being independent of the covariate, given the state.

    It is the lesser of two chi-square tests: of an association common to the states, and of any.
    """
    steps, levels = data.steps, covariate.levels
    n_levels, n_actions = int(levels.max()) + 1, steps.n_actions
    n_states = min(steps.n_states, max(MOST_CELLS // (n_levels * n_actions), 1))
    used = np.sort(np.argsort(-data.visits, kind="stable")[:n_states])
    place = np.full(steps.n_states, n_states)
    place[used] = np.arange(n_states)
    rows = (place[:, None] * n_actions + np.arange(n_actions)).astype(np.int32).ravel()
    seen = groups.level_counts(rows, steps.row, levels, ((n_states + 1) * n_actions, n_levels))
    seen = seen.reshape(-1, n_actions, n_levels)[:-1]
    by_level, shares, n = seen.sum(axis=1, keepdims=True), data.logged[used, :, None], seen.sum(2)
    expected, visits = shares * by_level, np.maximum(n.sum(axis=1), 1)
    pearson = ((seen - expected) ** 2 / np.maximum(expected, 1e-300)).sum(axis=(1, 2))
    freedom = np.maximum((n > 0).sum(axis=1) - 1, 0) * ((by_level > 0).sum(axis=(1, 2)) - 1)
    if not freedom.any():
        return 1.0
    within = chdtrc(freedom.sum(), (pearson * (1 - 1 / visits)).sum())
    variance = (expected * (1 - shares) * (1 - by_level / visits[:, None, None])).sum(axis=0)
    squares = (seen - expected).sum(axis=0)[variance > 1] ** 2 / variance[variance > 1]
    common_freedom = max((variance > 1).any(axis=0).sum() - 1, 1) * max(n_actions - 1, 1)
    common = chdtrc(common_freedom, squares.mean() * common_freedom) if squares.size else 1
    return min(2 * min(within, common), 1.0)

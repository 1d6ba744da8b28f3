"""Optimal policies: of a model, and of each fold of its users."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

import dialstat.kernels.mdp.planning._policy_iteration as _policy_iteration
from dialstat._core.arrays import Codes, Floats
from dialstat._core.checks import codes, count, limit_cells, real
from dialstat.kernels.mdp.model._table import Table, as_table
from dialstat.kernels.mdp.model._tabular import TabularMDP, checked_model, checked_users
from dialstat.kernels.runtime import thread_count

MAX_FOLDS = 10_000


@dataclass(frozen=True, eq=False)
class Solution:
    """An optimal policy and its values.

    Attributes
    ----------
    policy : (S,) array of int
        The action to take in each state, or -1 at an end.
    values : (S,) array
        The expected discounted reward from each state.
    method : {"policy iteration", "modified policy iteration"} or None
        What found the policy. This and the next two are None unless `solve_mdp` did.
    evaluation : {"elimination", "nested dissection", "Gauss-Seidel", "BiCGSTAB"} or None
        What solved the equations of the last policy.
    n_iter : int or None
        How many policies the method evaluated.
    """

    policy: Codes
    values: Floats
    method: str | None = field(default=None, compare=False)
    evaluation: str | None = field(default=None, compare=False)
    n_iter: int | None = field(default=None, compare=False)


def solve_mdp(model: TabularMDP, *, discount: float, n_threads: int | None = None) -> Solution:
    """The optimal policy and its values, by policy iteration, at any scale of rewards.

    Below discount 1, ties go to the lowest action. At discount 1 they go to an action that does
    collect the value, and a loop that can pay for ever raises `UnboundedError`.

    Parameters
    ----------
    model : TabularMDP
        The decision process.
    discount : float
        From 0 to 1. A reward t steps ahead counts ``discount**t``.
    n_threads : int, optional
        By default, as `thread_count` says. The result is the same for any number.

    Returns
    -------
    Solution
        The policy and its values, and which method found them in how many steps.

    Examples
    --------
    >>> stay, leave = [[1, 0], [0, 0]], [[0, 1], [0, 0]]
    >>> model = TabularMDP.from_matrices([stay, leave], [[1, 5], [0, 0]])
    >>> best = solve_mdp(model, discount=0.5)
    >>> best.policy.tolist(), best.values.tolist()
    ([1, -1], [5.0, 0.0])
    >>> best.method, best.evaluation, best.n_iter
    ('policy iteration', 'elimination', 1)
    """
    discount, model = real("discount", discount, 0, 1), checked_model(model)
    n_threads = thread_count(n_threads)
    table = (as_table(model, n_threads) if discount < 1 else None) or Table(model)
    return Solution(*_policy_iteration.optimal_policy(table, discount))


def cross_fit(
    model: TabularMDP, folds: ArrayLike, *, discount: float, n_threads: int | None = None
) -> Floats:
    """How often each step's action is the one that a policy learned without its user would take.

    Parameters
    ----------
    model : TabularMDP
        With a user for every step.
    folds : (splits, users) array of int
        The fold of each user in each split. One policy is learned for each fold, on the others.
    discount : float
        From 0 to 1. A reward t steps ahead counts ``discount**t``.
    n_threads : int, optional
        By default, as `thread_count` says. The result is the same for any number.

    Returns
    -------
    (steps,) array
        The share of the splits in which the step follows its fold's policy.
    """
    discount = real("discount", discount, 0, 1)
    user = checked_users(checked_model(model))
    if np.ndim(folds) != 2 or user.view(np.uint32).max() >= np.shape(folds)[1]:  # -1 wraps round
        raise ValueError(
            f"folds must have shape (splits, users) with a fold for every step's user, "
            f"but has shape {np.shape(folds)} for users {user.min()} to {user.max()}"
        )
    fold = codes("folds", np.ravel(folds), 0, MAX_FOLDS).reshape(np.shape(folds))
    limit_cells("the splits", count("the number of splits", len(fold)) * len(user))
    follows = _policy_iteration.follows_held_out(
        Table(model), discount, user, fold, fold.max() + 1, n_threads
    )
    return follows.sum(axis=0, dtype=np.min_scalar_type(len(fold))) / len(fold)

"""What judging a policy by another's dialogues needs: errors, returns, visits and corrections."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

import dialstat.kernels.mdp.trajectories._passes as _passes
from dialstat._core.arrays import Floats
from dialstat._core.checks import codes, count, finite, limit_cells, real, shaped
from dialstat.kernels.mdp.model._tabular import TabularMDP


def td_errors(model: TabularMDP, values: ArrayLike, *, discount: float) -> Floats:
    """How much more each step returns than its state is worth: its temporal-difference error.

    Parameters
    ----------
    model : TabularMDP
        The steps.
    values : (S,) array_like
        Each state's value. An end is worth 0.
    discount : float
        From 0 to 1.

    Returns
    -------
    (steps,) ndarray
        The reward, plus the discounted value of the next state, less the value of the present one.

    Examples
    --------
    >>> model = TabularMDP.from_steps([0, 1], [0, 0], [1, -1], [1, 5], n_states=2, n_actions=1)
    >>> td_errors(model, [2, 4], discount=0.5)
    array([1., 1.])
    """
    worth = _checked("values", values, (model.n_states,))
    return _passes.td_errors(model, worth, real("discount", discount, 0, 1))


def returns_to_go(reward: ArrayLike, turn: ArrayLike, *, discount: ArrayLike) -> Floats:
    """The discounted sum of the rewards from each step to the end of its dialogue.

    Parameters
    ----------
    reward : (steps,) array_like
        One dialogue after another.
    turn : (steps,) array_like
        Each step's place in its dialogue. A dialogue begins wherever this is 0.
    discount : float or (steps,) array_like
        What each step multiplies the next one's return by.

    Returns
    -------
    (steps,) ndarray
        Each step's return.

    Examples
    --------
    >>> returns_to_go([1, 0, 4, 3], [0, 1, 2, 0], discount=0.5)
    array([2., 2., 4., 3.])
    """
    rewards, factors = finite("reward", reward, 1), finite("discount", discount, 0, 1)
    if factors.ndim:
        shaped("discount", factors, rewards.shape)
    turns = codes("turn", turn, 0, len(rewards), len(rewards))
    return _within_range(_passes.returns_to_go(rewards, turns, factors.ravel()))


def expected_visits(
    model: TabularMDP, policy: ArrayLike, start: ArrayLike, *, discount: float, horizon: int
) -> Floats:
    """The expected discounted number of visits to each state, in the first `horizon` turns.

    Parameters
    ----------
    model : TabularMDP
        The steps, whose weights give the chances of moving.
    policy : (S,) or (S, A) array_like
        Each state's action, or its probabilities.
    start : (S,) array_like
        Weights of the first state.
    discount : float
        From 0 to 1.
    horizon : int
        How many turns to count.

    Returns
    -------
    (S,) ndarray
        The visits.

    Examples
    --------
    >>> model = TabularMDP.from_matrices([[[1, 1], [0, 0]]], None)
    >>> expected_visits(model, [0, 0], [1, 0], discount=1, horizon=3)
    array([1.75, 0.75])
    """
    first, discount = finite("start", start, 1, least=0), real("discount", discount, 0, 1)
    shaped("start", first, (model.n_states,))
    chance = model.policy_matrix(policy) / np.maximum(model.totals(), 1e-300)
    return _passes.visits(model, chance.ravel(), first, discount, count("horizon", horizon))


def correction_terms(
    model: TabularMDP,
    turn: ArrayLike,
    values: ArrayLike,
    ratio: ArrayLike,
    row_ratio: ArrayLike,
    *,
    discount: float,
    weight: ArrayLike | None = None,
) -> Floats:
    """Each user's part in the doubly robust correction, split by order in the importance ratios.

    The manual's page on methods has the equations.

    Parameters
    ----------
    model : TabularMDP
        A log's steps, one dialogue after another, each with its user. Their weights are not read.
    turn : (steps,) array_like
        Each step's place in its dialogue. A dialogue begins wherever this is 0.
    values : (S,) array_like
        The policy's values by the Markov model.
    ratio : (steps,) array_like
        The policy's probability of each logged action, over the logging policy's.
    row_ratio : (S, A) array_like
        The same ratio, were the logging policy a function of the state alone.
    discount : float
        From 0 to 1.
    weight : (steps,) array_like, optional
        The logged action's share in its state, over the probability that it had at that step.

    Returns
    -------
    (users, 2) ndarray
        The first two orders. Each is estimated by its sum over users, over the number of dialogues.
    """
    if model.user is None:
        raise ValueError("model has no users: pass user= to TabularMDP.from_steps")
    n, discount = len(model.state), real("discount", discount, 0, 1)
    user = codes("user", model.user, 0, model.MAX_ROWS, n)
    expansion = _passes.Expansion(
        model,
        codes("turn", turn, 0, n, n),
        _checked("values", values, (model.n_states,)),
        _checked("ratio", ratio, (n,)),
        _checked("row_ratio", row_ratio, (model.n_states, model.n_actions)).ravel(),
        None if weight is None else _checked("weight", weight, (n,), least=0),
        discount,
    )
    return _within_range(expansion.by_user(user, int(user.max()) + 1))


def history_counts(model: TabularMDP, turn: ArrayLike, counted: ArrayLike) -> NDArray[np.uint8]:
    """Count what came before each step in its dialogue.

    Parameters
    ----------
    model : TabularMDP
        A log's steps, one dialogue after another.
    turn : (steps,) array_like
        Each step's place in its dialogue. A dialogue begins wherever this is 0.
    counted : (K, S, A) array_like
        For each count, 1 for the (state, action) pairs that add to it, and 0 for the others.

    Returns
    -------
    (2 + K, steps) ndarray of uint8
        The earlier turns; those just before that took this step's action; and the K counts.
        All are exact below 32, and then have 16 levels for each doubling.

    Examples
    --------
    >>> model = TabularMDP.from_steps([0] * 4, [1, 1, 0, 1], [0, 0, 0, -1], [0] * 4,
    ...                               n_states=1, n_actions=2)
    >>> history_counts(model, [0, 1, 2, 3], [[[0, 1]]]).tolist()
    [[0, 1, 2, 3], [0, 1, 0, 0], [0, 1, 2, 2]]
    """
    n, table = len(model.state), finite("counted", counted, 3)
    shaped("counted", table, (len(table), model.n_states, model.n_actions))
    limit_cells("the counts", n * len(table))
    flags = (table != 0).reshape(len(table), model.n_states * model.n_actions).view(np.uint8)
    return _passes.history_counts(model, codes("turn", turn, 0, n, n), flags)


def level_moments(
    model: TabularMDP, values: ArrayLike, levels: ArrayLike, groups: ArrayLike
) -> Floats:
    """Sum how far a value lies from its (state, action) row's mean, at each level of covariates.

    Parameters
    ----------
    model : TabularMDP
        The steps. Their weights are not read.
    values : (steps,) array_like
        A value for each step, such as its TD error.
    levels : (K, steps) array_like
        Each covariate's level at each step, from 0 to 255.
    groups : (A,) array_like
        A code for each action, from 0 to 255. Actions with one code are summed together.

    Returns
    -------
    (K, groups, levels, 4) ndarray
        The number of steps, and the sums of their deviations, of the squares of those, and of
        their rows' variances.
    """
    n, table = len(model.state), np.atleast_2d(levels)
    shaped("levels", table, (len(table), n))
    if table.dtype != np.uint8:
        table = codes("levels", table.ravel(), 0, 256).reshape(table.shape)
    table = np.ascontiguousarray(table, np.uint8)
    group = codes("groups", groups, 0, 256, model.n_actions).astype(np.uint8)
    shape = len(table), int(group.max()) + 1, int(table.max(initial=0)) + 1
    limit_cells("the sums", 4 * shape[0] * shape[1] * shape[2])
    return _passes.level_moments(model, _checked("values", values, (n,)), group, table, shape)


def _checked(
    name: str, values: ArrayLike, shape: tuple[int, ...], least: float | None = None
) -> Floats:
    array = finite(name, values, least=least)
    shaped(name, array, shape)
    return array


def _within_range(result: Floats) -> Floats:
    if not np.isfinite(result).all():
        raise ValueError("the products of the ratios or discounts are beyond floating point")
    return result

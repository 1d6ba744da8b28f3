"""The values of policies: in a model, in a batch of them, or in models drawn from counts."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

import dialstat.kernels.mdp.evaluation._draws as _draws
import dialstat.kernels.mdp.evaluation._solver as _solver
import dialstat.kernels.mdp.evaluation._sweeps as _sweeps
from dialstat._core.arrays import Floats, Seed
from dialstat._core.checks import codes, count, finite, generator, limit_cells, real, shaped
from dialstat.kernels.mdp.model._table import Table, as_table
from dialstat.kernels.mdp.model._tabular import END, TabularMDP, checked_model, checked_users
from dialstat.kernels.runtime import thread_count


def evaluate_policy(
    model: TabularMDP, policy: ArrayLike, *, discount: float, n_threads: int | None = None
) -> Floats:
    """The expected discounted reward from each state under a policy.

    At discount 1 a closed loop with no rewards is worth 0; one with rewards raises
    `UnboundedError`.

    Parameters
    ----------
    model : TabularMDP
        The decision process, or a batch of them.
    policy : (S,) or (S, A) array
        An action for each state, or the probability of each action in it.
    discount : float
        From 0 to 1. A reward t steps ahead counts ``discount**t``.
    n_threads : int, optional
        By default, as `thread_count` says. The result is the same for any number.

    Returns
    -------
    (S,) array, or (models, S) for a batch
        The value of each state.

    Examples
    --------
    >>> model = TabularMDP.from_matrices([[[1, 1], [0, 0]]], [[1], [0]])
    >>> evaluate_policy(model, [0, 0], discount=1)
    array([2., 0.])
    """
    discount = real("discount", discount, 0, 1)
    if checked_model(model).weight.ndim == 2:
        return _evaluate_batch(model, policy, discount, n_threads)
    table = as_table(model, thread_count(n_threads), checked=False)
    values = np.zeros(model.n_states)
    if table and np.ndim(policy) == 1:
        actions = codes("policy", policy, END, model.n_actions, model.n_states)
        if _sweeps.try_to_evaluate(table, actions, discount, values):
            return values
    matrix = model.policy_matrix(policy).ravel()  # which checks every step
    _solver.evaluate(table or Table(model, matrix), matrix, discount, values)
    return values


def _evaluate_batch(
    batch: TabularMDP, policy: ArrayLike, discount: float, n_threads: int | None
) -> Floats:
    """Models with the same zeros have the same equations, and are solved side by side."""
    limit_cells("the values", len(batch.weight) * batch.n_states)

    def alike(weights: Floats) -> Floats:
        model = replace(batch, weight=weights[0])
        matrix = model.policy_matrix(policy).reshape(1, -1)
        table, out = Table(model, matrix[0]), np.zeros((1, len(weights), batch.n_states))
        _draws.given_values(table, weights, matrix, discount, out, n_threads)
        return out[0]

    if batch.weight.size and batch.weight.min() > 0:
        return alike(batch.weight)
    members: dict[bytes, list[int]] = {}
    for i, zeros in enumerate(np.packbits(batch.weight > 0, axis=1)):
        members.setdefault(zeros.tobytes(), []).append(i)
    values = np.empty((len(batch.weight), batch.n_states))
    for group in members.values():
        values[group] = alike(batch.weight[group])
    return values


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
    """The values of policies in models drawn from the counts, without storing the models.

    Each row that a policy uses is drawn from a Dirichlet distribution over its distinct
    (next state, reward) outcomes, with their weights as parameters.

    Parameters
    ----------
    model : TabularMDP
        Its weights are the counts.
    policies : (S,), (S, A) or (P, S, A) array
        Actions, or their probabilities, or those of P policies to value in the same models.
    draws : int
        How many models to draw.
    discount : float
        From 0 to 1. A reward t steps ahead counts ``discount**t``.
    start : (S,) array, optional
        Weights to sum the states' values with. Without it every state's value is returned.
    reweight_users : bool
        In each draw, first multiply the weights of each user's steps by an Exp(1) variate.
    pooled : bool
        Draw all of a state's actions as one row, and let a policy scale each action's part of it.
    rng : int or Generator, optional
        The seed.
    n_threads : int, optional
        By default, as `thread_count` says. The result is the same for any number.

    Returns
    -------
    (draws,) array with `start`, else (draws, S)
        The values in each drawn model, with a leading axis for P policies.

    Examples
    --------
    >>> model = TabularMDP.from_steps(
    ...     [0, 0], [0, 0], [-1, -1], [0, 1], weight=[700, 300], n_states=1, n_actions=1
    ... )
    >>> values = sample_policy_values(model, [0], 10_000, discount=1, start=[1], rng=0)
    >>> np.quantile(values, [0.025, 0.975]).round(2)
    array([0.27, 0.33])
    """
    discount, draws = real("discount", discount, 0, 1), count("draws", draws)
    several = np.ndim(policies) == 3
    matrices = np.array([
        checked_model(model).policy_matrix(policy, pooled=pooled).ravel()
        for policy in (np.asarray(policies) if several else [policies])
    ])  # fmt: skip
    count("the number of policies", len(matrices))
    if start is not None:
        start = finite("start", start, 1)
        shaped("start", start, (model.n_states,))
    shape = (len(matrices), draws, model.n_states if start is None else 1)
    limit_cells("the draws", shape[0] * shape[1] * shape[2])
    user = checked_users(model) if reweight_users else None
    n_users = 0 if user is None else int(user.max()) + 1
    table, key, out = Table(model, matrices.max(axis=0)), _key(rng), np.zeros(shape)
    _draws.sampled_values(
        table, user, n_users, key, matrices, discount, start, pooled, out, n_threads
    )
    values = out if start is None else out[:, :, 0]
    return values if several else values[0]


def sample_dirichlet(
    alpha: ArrayLike, draws: int, *, rng: Seed = None, n_threads: int | None = None
) -> Floats:
    """Draw every row of `alpha` from its Dirichlet distribution.

    Exact for any parameters: a 0 gives exactly 0, and rows of tiny parameters still sum to 1.

    Parameters
    ----------
    alpha : (..., n) array
        The parameters. Each row needs a positive one.
    draws : int
        How many times to draw.
    rng : int or Generator, optional
        The seed.
    n_threads : int, optional
        By default, as `thread_count` says. The result is the same for any number.

    Returns
    -------
    (draws, ..., n) array
        The drawn probabilities.

    Examples
    --------
    >>> sample_dirichlet([[3, 2, 5], [1, 0, 1]], 1000, rng=0).mean(axis=0).round(1)
    array([[0.3, 0.2, 0.5],
           [0.5, 0. , 0.5]])
    """
    shapes, draws = finite("alpha", alpha, least=0), count("draws", draws)
    if shapes.ndim == 0 or shapes.size == 0:
        raise ValueError(f"alpha must hold at least one row, but has shape {shapes.shape}")
    limit_cells("the draws", draws * shapes.size)
    sizes = np.count_nonzero(shapes.reshape(-1, shapes.shape[-1]), axis=1)
    if not sizes.all():
        raise ValueError(
            f"alpha needs a positive value in each row, but row {sizes.argmin()} has none"
        )
    cells = np.flatnonzero(shapes)
    rows = np.append(0, np.cumsum(sizes)).astype(np.int32)
    out = np.zeros((draws, shapes.size))
    _draws.dirichlet(shapes.ravel()[cells], rows, cells, _key(rng), out, n_threads)
    return out.reshape(draws, *shapes.shape)


def _key(rng: Seed) -> NDArray[np.uint64]:
    return generator(rng).bit_generator.random_raw(2)

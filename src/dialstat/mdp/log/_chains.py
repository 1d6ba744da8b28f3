"""Markov chains of weighted steps: their values and visits."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dialstat import kernels
from dialstat._core.arrays import Codes, Floats, Indices
from dialstat._core.columns import FEW_VALUES
from dialstat._core.memo import memoised
from dialstat.kernels import TabularMDP
from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp.log._transitions import Transitions

PSEUDO_COUNT = 0.8
LONG_RUN = 12  # times the usual number of turns, which shows where a loop with few ways out leads


def sums(group: Codes | Indices, values: NDArray[Any], n_groups: int | None = None) -> Floats:
    n_groups = int(group.max()) + 1 if n_groups is None else n_groups
    return groups.sums(group, values.astype(np.float64, copy=False), n_groups)


def moments(
    group: Codes, n_groups: int, weight: Floats, values: Floats, fold: Codes | None = None
) -> Floats:
    """(4, folds, groups) sums of the weight, of its square, and of weighted values and squares."""
    weight, n_folds = np.broadcast_to(weight, group.shape), 1 if fold is None else fold.max() + 1
    return groups.moments(group, weight, values, n_groups, group if fold is None else fold, n_folds)


def row_sums(steps: TabularMDP, values: Floats) -> Floats:
    """(S, A) sums of a value for each step."""
    return replace(steps, weight=values).totals()


def state_sums(steps: TabularMDP, values: Floats) -> Floats:
    return row_sums(steps, values).sum(axis=1)


def at_steps(steps: TabularMDP, table: NDArray[Any]) -> Floats:
    """Each step's entry in an (S, A) table."""
    return groups.look_up_pairs(table.astype(np.float64, copy=False), steps.state, steps.action)


def at_states(steps: TabularMDP, values: Floats) -> Floats:
    return groups.look_up(values, steps.state)


def turn_means(values: Floats, turn: Codes) -> Floats:
    """The mean at each step's turn, drawn toward 0 where few dialogues get that far."""
    counts, _, totals, _ = moments(turn, int(turn.max()) + 1, np.ones(1), values)[:, 0]
    return groups.look_up(totals / (counts + 20), turn)


def as_chain(steps: TabularMDP, weight: Floats) -> TabularMDP:
    only = np.zeros(len(weight), dtype=np.int32)
    return TabularMDP(steps.n_states, 1, steps.state, only, steps.next_state, steps.reward, weight)


def pooled_weights(data: Transitions, step_weight: Floats) -> Floats:
    """The steps' weights, and in each state a pseudo-count spread over those of all actions."""
    prior = PSEUDO_COUNT / np.maximum(data.visits, 1e-300)
    weights = at_states(data.steps, prior)
    weights += step_weight
    return np.multiply(weights, data.steps.weight, out=weights)


def pooled_values(data: Transitions, step_weight: Floats, discount: float) -> Floats:
    moves = data.paid_moves(pooled_weights(data, step_weight))
    return chain_values(as_chain(moves, moves.weight), discount)


def chain_values(chain: TabularMDP, discount: float) -> Floats:
    return kernels.evaluate_policy(chain, np.ones((chain.n_states, 1)), discount=discount)


@memoised
def logged_values(data: Transitions, discount: float) -> Floats:
    steps = data.outcomes if data.turn is None else data.paid_moves(data.steps.weight)
    return chain_values(as_chain(steps, steps.weight), discount)


def occupancy(
    data: Transitions,
    policy: Floats,
    discount: float,
    times: int = 3,
    model: TabularMDP | None = None,
) -> Floats:
    """The expected discounted visits to each state, in some `times` as many turns as are usual.

    They are by the log's own moves, unless another `model` is given.
    """
    usual = 1000 if data.turn is None else len(data.turn) / len(data.start_state)
    horizon = times * min(usual, 1 / max(1 - discount, 1e-9))
    return kernels.expected_visits(
        model or (data.moves[0] if data.has_many_rewards else data.outcomes),
        policy,
        data.start,
        discount=discount,
        horizon=int(horizon) + 1,
    )


def with_few_rewards(data: Transitions, discount: float) -> Transitions:
    """Every distinct outcome costs a variate in every draw, so group rewards that are continuous.

    A step's TD error becomes the mean of those in its row that lie within a quarter of a standard
    deviation or so. That keeps each row's mean, and all but 1% of its variance.
    """
    return (data.has_many_rewards and _with_grouped_rewards(data, discount)) or data


@memoised
def _with_grouped_rewards(data: Transitions, discount: float) -> Transitions | None:
    """None unless that halves the outcomes."""
    if len(np.unique(data.outcomes.reward[:10_000])) <= FEW_VALUES:
        return None
    steps, n_bands = data.steps, 128
    values, counts = logged_values(data, discount), np.maximum(data.counts, 1)
    errors = kernels.td_errors(steps, values, discount=discount)
    centred = errors - at_steps(steps, row_sums(steps, errors) / counts)
    z = centred / at_steps(steps, np.sqrt(row_sums(steps, centred**2) / counts) + 1e-300)
    band = np.clip(8 * np.arcsinh(z / 2) + n_bands / 2, 0, n_bands - 1).astype(np.intp)
    band += n_bands * steps.row.astype(np.intp)
    unpaid = kernels.td_errors(replace(steps, reward=0 * errors), values, discount=discount)
    # A reward of 0 must stay so, or at discount 1 a loop of such steps would seem to pay.
    paid = steps.reward != 0
    means = np.bincount(band, errors * paid) / np.maximum(np.bincount(band, paid), 1)
    grouped = data.paying(paid * (means.take(band) - unpaid))
    return grouped if 2 * len(grouped.outcomes.state) < len(data.outcomes.state) else None

"""Importance weights along a dialogue, and whether enough dialogues carry them."""

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Floats
from dialstat._core.inference import norm
from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp.log._transitions import Transitions

# The dialogues that followed a policy to their end must count for the first number. The second will
# do if their variance is under `MOST_COST` times that of the extrapolation's first order.
AMPLE_FOLLOWERS, LEAST_FOLLOWERS, MOST_COST = 200, 20, 2
MOST_LACKING = 0.1  # of a policy's dialogues may have no logged one that goes as far
RARELY_REACHED = 0.01  # a turn that fewer dialogues reach has little part in any value


def importance_weights(data: Transitions, ratio: Floats) -> Floats:
    """Each step's product of its dialogue's ratios so far, and of its `survival` weights."""
    if data.longest == 1:
        return ratio
    factors = ratio * np.where(data.turns > 0, np.roll(survival(data), 1), 1)
    # A running product, as a sum to go from the dialogue's end to its start.
    seeds = (factors * (data.turns == 0))[::-1]
    return kernels.returns_to_go(seeds, ~data.last[::-1], discount=factors[::-1])[::-1]


def survival(data: Transitions) -> Floats:
    """For a step that went on, one over the chance of not being cut off there; otherwise 0."""
    went_on = (~data.last).astype(np.float64)
    if not data.cut_off.any():
        return went_on
    cell = np.unique(
        data.turns.astype(np.int64) * data.counts.size + data.steps.row, return_inverse=True
    )[1]
    cut, kept = np.bincount(cell, data.cut_off), np.bincount(cell, went_on)
    return went_on * (1 + cut / np.maximum(kept, 1)).take(cell)


def shares_of_the_value(data: Transitions, weights: Floats, discount: float) -> Floats:
    """Each dialogue's weight where it ended, or where the discount left it. Their mean is about 1.

    It is less where no logged dialogue followed the policy to its end.
    """
    if data.longest == 1 and not data.cut_off.any():
        return weights
    stops = 1 - discount * (~data.last | data.cut_off)
    return by_dialogue(data, decay(data, discount) * weights * stops)


def unseen_ends(data: Transitions, discount: float) -> float:
    """The share of dialogues cut off where the log stops, over the usual error of a share.

    No weight can stand in for what they would have earned, as no dialogue goes further.
    """
    n_cut = np.count_nonzero(data.cut_off & (data.turns == data.longest - 1))
    return float(n_cut * discount**data.longest / np.sqrt(np.count_nonzero(data.turns == 0)))


def has_followers(data: Transitions, ratio: Floats, discount: float) -> bool:
    """Whether enough dialogues followed a policy for its full weights to be relied on."""
    at_first = ratio[data.firsts]
    n, full = len(at_first), float(np.mean(at_first**2)) * variance_growth(data, ratio, discount)
    followers = n / max(full, 1)
    if followers < min(LEAST_FOLLOWERS, n / 2) or unseen_ends(data, discount) > 1 / 4:
        return False
    if followers < AMPLE_FOLLOWERS:
        first_order = 1 + kernels.returns_to_go(ratio[::-1] - 1, ~data.last[::-1], discount=1)[::-1]
        if full >= MOST_COST * _mean_square(data, first_order, discount):
            return False
    # The weights must bear that out: one may dwarf the rest, or the policy outlast every dialogue.
    weights = importance_weights(data, ratio)
    shares = shares_of_the_value(data, weights, discount)
    return bool(
        _mean_square(data, weights, discount) < max(2 * full, 2, n / AMPLE_FOLLOWERS)
        and shares.mean() > 1 - MOST_LACKING - 2 * followers**-0.5
    )


def variance_growth(data: Transitions, ratio: Floats, discount: float) -> float:
    """The mean square, over the log's steps, of the product of their dialogue's earlier ratios.

    The largest weights are too rare to be seen, so it is foretold from their growth in one turn.
    """
    before = ratio[:-1] * ~data.last[:-1]
    growth = np.einsum("i,i,i", before, ratio[1:], ratio[1:]) / (before.sum() or 1)
    reached = np.bincount(data.turns)
    turns = np.flatnonzero(reached >= RARELY_REACHED * reached[0])
    logged = reached[turns] * discount ** (2.0 * turns)
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.nansum(logged * float(growth) ** turns) / logged.sum())


def _mean_square(data: Transitions, weights: Floats, discount: float) -> float:
    """Over the steps, each as far as the discount lets it count."""
    counts = decay(data, discount)
    return (norm(counts * weights) / norm(counts)) ** 2


def by_dialogue(data: Transitions, values: Floats) -> Floats:
    return np.add.reduceat(values, np.flatnonzero(data.turns == 0))


def decay(data: Transitions, discount: float) -> Floats:
    return groups.look_up(discount ** np.arange(data.longest, dtype=np.float64), data.turns)

"""Scores: pure functions from the steps, the nuisance models and the ratios to an estimate.

Users are the independent units, so an estimate comes with each user's part in its error, which is
the *influence function*. docs/methods.md has the equations.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Floats
from dialstat._core.inference import Estimate, dot, norm, satterthwaite, variance_slope
from dialstat.mdp.evaluation._weights import (
    by_dialogue,
    decay,
    importance_weights,
    shares_of_the_value,
    survival,
)
from dialstat.mdp.log._chains import moments, sums
from dialstat.mdp.log._transitions import Transitions

FEW_FOLLOWERS = 5


@dataclass(frozen=True, eq=False)
class Scores:
    """A policy's value, or the difference of two.

    Attributes
    ----------
    influence : each user's part in the error
    leverage : the weight in `value` of each dialogue's return, or in a Markov model each step's
    freedom : the degrees of freedom of the error
    allowance : a further standard error, for what the users' spread cannot show
    """

    value: float
    influence: Floats
    leverage: Floats
    freedom: float
    allowance: float = 0

    def __sub__(self, other: "Scores") -> "Scores":
        errors = np.array([norm(self.influence), norm(other.influence)])
        return Scores(
            self.value - other.value,
            self.influence - other.influence,
            self.leverage - other.leverage,
            satterthwaite(errors, np.array([self.freedom, other.freedom])),
            np.hypot(self.allowance, other.allowance),
        )

    def stretched(self, origin: "Scores", times: float) -> "Scores":
        """So many times as far from the `origin`."""
        return Scores(
            origin.value + times * (self.value - origin.value),
            origin.influence + times * (self.influence - origin.influence),
            origin.leverage + times * (self.leverage - origin.leverage),
            self.freedom,
            times * self.allowance,
        )

    def estimate(self, data: Transitions, residuals: Floats) -> Estimate:
        """`residuals` line up with `leverage`, and show how lopsided the outcomes are."""
        leverage = self.leverage
        if data.assigned == "user":
            sizes = np.maximum(np.bincount(data.users), 1)
            leverage, residuals = (sums(data.users, x) for x in (leverage, residuals))
            leverage /= sizes
        slope = variance_slope(leverage, residuals)
        freedom = min(self.freedom, len(self.influence) - 1)
        found = Estimate.of(self.value, self.influence, freedom, slope)
        # A few outcomes that happen to agree leave the doubt of one that is as varied as the rest.
        usual = norm(leverage) / max(abs(leverage).sum(), 1e-300) * norm(leverage)
        least = usual * norm(residuals) / np.sqrt(len(residuals))
        lacking = np.sqrt(max(least - found.error, 0) * (least + found.error))
        return found.widened(np.hypot(lacking, self.allowance))


def doubly_robust_terms(
    data: Transitions, discount: float, weights: Floats, q: Floats, v: Floats
) -> tuple[Floats, Floats]:
    """Each dialogue's forecast, and each step's weighted error, which corrects it.

    Their sum over a dialogue is the score of Jiang and Li (2016), given each step's Q of the logged
    action and V of the policy's. Both are first moved by a constant for each turn, so that its
    weighted errors sum to about 0, which normalises the weights.
    """
    if data.longest == 1 and not data.cut_off.any():
        errors = data.steps.reward - q
        errors -= (shift := dot(weights, errors) / max(weights.sum(), 1e-300))
        return v + shift, np.multiply(errors, weights, out=errors)
    turn, goes_on, kept = data.turns, ~data.last | data.cut_off, survival(data)

    def mean_by_turn(values: Floats, among: Floats = weights) -> Floats:
        counts, _, totals, _ = moments(turn, data.longest, among, values)[:, 0]
        return totals / np.maximum(counts, 1e-300)

    following = np.roll(v, -1)
    if data.cut_off.any():
        usual = mean_by_turn(following, weights * kept).take(turn)
        following = goes_on * usual + kept * (following - usual)
    errors = data.steps.reward + discount * goes_on * following - q
    # Where few followers are left, a full shift would hide their errors from the spread.
    total = sums(turn, weights, data.longest)
    followers = total / np.maximum(mean_by_turn(weights), 1e-300)
    trust = np.append(1, followers[1:] / (followers[1:] + FEW_FOLLOWERS))
    onward = trust * discount * mean_by_turn(goes_on.astype(np.float64))
    shifts = kernels.returns_to_go(
        trust * mean_by_turn(errors), np.arange(len(onward)), discount=onward
    )
    errors += discount * goes_on * np.append(shifts[1:], 0).take(turn) - shifts.take(turn)
    return v[data.firsts] + shifts[0], decay(data, discount) * weights * errors


def doubly_robust(
    data: Transitions, discount: float, ratio: Floats, q: Floats, v: Floats
) -> tuple[Scores, Floats]:
    """The scores, and each step's part in their error."""
    weights = importance_weights(data, ratio) / max(ratio[data.firsts].mean(), 1e-300)
    forecasts, errors = doubly_robust_terms(data, discount, weights, q, v)
    errors /= (n := len(forecasts))
    leverage = shares_of_the_value(data, weights, discount) / n
    share = by_user(data, at_starts=leverage)
    share = share / max(share.sum(), 1e-300)
    value, freedom = forecasts.mean() + errors.sum(), max(satterthwaite(share, 1) - 1, 1)
    # A user's errors are from a mean that they moved themselves (Bell and McCaffrey, 2002).
    influence = by_user(data, errors) / np.sqrt(np.maximum(1 - share, 1e-6, out=share), out=share)
    influence += by_user(data, at_starts=(forecasts - value) / n)
    return Scores(value, influence, leverage, freedom), errors


def completed_returns(data: Transitions, discount: float) -> Floats:
    """Of dialogues that kept one action. One that was cut off goes on as others of its arm did."""
    returns, zeros = data.returns(discount), np.zeros(len(data.turns))
    for arm in np.unique(data.steps.action[data.cut_off]):
        own = data.steps.action == arm
        weights = importance_weights(data, 1.0 * own)
        forecasts, errors = doubly_robust_terms(data, discount, weights, zeros, zeros)
        returns = np.where(own[data.firsts], forecasts + by_dialogue(data, errors), returns)
    return returns


def by_user(
    data: Transitions, at_steps: Floats | None = None, at_starts: Floats | None = None
) -> Floats:
    """Each user's sum of a value for each step, and of one for each dialogue."""
    assert data.start_user is not None
    if data.one_row_each and (given := [x for x in (at_steps, at_starts) if x is not None]):
        return reduce(np.add, given)
    n = int(data.start_user.max()) + 1
    total = np.zeros(n) if at_steps is None else sums(data.users, at_steps, n)
    if at_starts is not None:  # a dialogue of one row may have had no step
        every = len(at_starts) == len(data.start_user)
        total += sums(data.start_user if every else data.users[data.firsts], at_starts, n)
    return total


def mean_by_state(data: Transitions, values: Floats) -> tuple[Floats, Floats]:
    """The mean of a value over each state's steps, and its standard error."""
    steps, n, visits = data.steps, data.steps.n_states, np.maximum(data.visits, 1)
    mean = sums(steps.state, values, n) / visits
    pairs, pair = np.unique(data.users.astype(np.int64) * n + steps.state, return_inverse=True)
    squares = sums(pair, values - mean.take(steps.state), len(pairs)) ** 2
    return mean, np.sqrt(sums(pairs % n, squares, n)) / visits

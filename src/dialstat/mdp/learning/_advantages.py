"""Choose actions by what followed them in the log, as far as that differs from the Markov model."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from dialstat import kernels
from dialstat._core.arrays import Codes, Flags, Floats
from dialstat._core.memo import memoised
from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp._experience import Experience
from dialstat.mdp.log._chains import at_steps, logged_values, moments, row_sums, turn_means
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances._propensity import Propensities


class Moments(NamedTuple):
    """Sums over the steps of each group: of the weight, its square, and a value and its square."""

    weight: Floats
    weight_squared: Floats
    total: Floats
    squares: Floats

    @classmethod
    def by_row(cls, data: Transitions, weight: Floats, values: Floats) -> "Moments":
        """(S, A) each."""
        flat = moments(data.steps.row, data.counts.size, weight, values)
        return cls(*flat.reshape(4, *data.counts.shape))

    @property
    def mean(self) -> Floats:
        return self.total / np.maximum(self.weight, 1e-300)

    def plus(self, shift: Floats) -> "Moments":
        """Were the values of each group greater by so much."""
        total = self.total + shift * self.weight
        return self._replace(total=total, squares=self.squares + shift * (self.total + total))

    def noise(self) -> Floats:
        """Of (S, A) errors' means, by their state's spread and one more step of the log's."""
        squares, weight = np.maximum(self.squares, 0), self.weight
        overall = squares.sum() / max(weight.sum(), 1e-300)
        spread = (squares.sum(axis=1) + overall) / (weight.sum(axis=1) + 1)
        return spread[:, None] * (self.weight_squared + 1e-40) / (weight**2 + 1e-43)


class Advantages:
    """Two estimates of how much each action beats the logged mixture in its state, and a blend.

    The observed advantage is in the returns to the end of the dialogue, and needs no Markov state.
    The Markov one is far less noisy. Both weight the steps to undo the logging policy.
    """

    def __init__(self, data: Transitions, propensities: Propensities, discount: float) -> None:
        if discount == 1:  # every dialogue ends, so what all ends pay is no reason to hasten one
            ends = data.steps.next_state < 0
            usual = data.steps.reward[ends].mean() if ends.any() else 0
            data = data.paying(data.steps.reward - usual * ends)
        self._data, self.counts, weight = data, data.counts, propensities.weights(data)
        self.n_choices = np.count_nonzero(data.visits)
        self._weight = data.steps.weight if weight is None else weight
        self._decay = discount ** np.arange(data.longest, dtype=np.float64)
        # Just under 1, a loop that seems to pay for ever has a value.
        self._discount = min(discount, 1 - 0.1 / data.longest) if data.longest > 1 else discount
        values = logged_values(data, discount)
        self._errors = kernels.td_errors(data.steps, values, discount=discount)
        self._unpaid_errors = kernels.td_errors(data.moves[0], values, discount=discount)
        returns = kernels.returns_to_go(self._errors, data.turns, discount=discount)
        self._returns = returns - turn_means(returns, data.turns)

    @property
    def _early(self) -> Floats:
        """The weights, as far as the discount lets each step count."""
        early = groups.look_up(self._decay, self._data.turns)
        return np.multiply(early, self._weight, out=early)

    def choose(self, eligible: Flags) -> tuple[Codes, Floats]:
        """Each state's action, and its gap in standard errors."""
        return self._choose(eligible, *self._whole)

    def follows_held_out(self, eligible: Flags, folds: Codes) -> Floats:
        """How often each step's action is the one chosen without its user's fold."""
        steps, follows = self._data.steps, np.zeros(len(self._data.steps.state), np.uint8)
        for by_user in folds:
            fold = by_user[steps.user]
            others = [x.sum(axis=1, keepdims=True) - x for x in self._by_fold(fold)]
            chosen = [
                self._choose(eligible, *(Moments(*x[:, k]) for x in others))[0]
                for k in range(others[0].shape[1])
            ]
            follows += (
                groups.look_up_pairs(np.array(chosen, float), fold, steps.state) == steps.action
            )
        return follows / len(folds)

    def observed(self) -> tuple[Floats, Floats]:
        """(S, A) advantages in the returns alone, and their variances."""
        logged, excess, noise = self._observed(*self._whole)
        return logged + excess, noise

    def hidden_effects(self) -> Floats:
        """(S, A) in standard errors, how far an action moves the Markov model's later errors."""
        data, shares = self._data, self._data.logged
        later = self._returns - self._errors + turn_means(self._errors, data.turns)
        rows = Moments.by_row(data, self._early, later)
        # Early steps both weigh more and vary more, so the spread is weighted as the variance is.
        usual = (shares * rows.mean).sum(axis=1, keepdims=True)
        twice = Moments.by_row(data, self._early**2, later).plus(-usual)
        squares, weight = np.maximum(twice.squares, 0).sum(axis=1), twice.weight.sum(axis=1)
        squares *= data.visits / np.maximum(data.visits - 1, 1)
        # Each state gets one more step, as varied as the whole log's.
        spread = (squares + squares.sum() / len(later)) / (
            weight + weight.sum() / len(later) + 1e-300
        )
        noise = spread[:, None] * (twice.weight + 1e-40) / (rows.weight**2 + 1e-43) * (1 - shares)
        return self._centred(rows.mean) / np.sqrt(noise + 1e-300) * ((shares > 0) & (shares < 1))

    def hidden_effects_p_value(self) -> float:
        """Of the returns' showing nothing that the Markov model does not."""
        free = (1 - self._data.logged) * (self.counts > 0)
        return float(chdtrc(max(free.sum(), 1), (self.hidden_effects() ** 2 * free).sum()))

    @cached_property
    def _whole(self) -> list[Moments]:
        return [Moments(*x[:, 0]) for x in self._by_fold(None)]

    def _by_fold(self, fold: Codes | None) -> tuple[Floats, Floats]:
        """(4, folds, ...) moments of the TD errors by move, and of the returns by row."""
        (moves, move), counts = self._data.moves, self._data.counts
        errors = moments(move, len(moves.state), self._weight, self._errors, fold)
        returns = moments(self._data.steps.row, counts.size, self._early, self._returns, fold)
        return errors, returns.reshape(4, -1, *counts.shape)

    def _by_row(self, by_move: Moments) -> Moments:
        return Moments(*(row_sums(self._data.moves[0], x) for x in by_move))

    def _choose(self, eligible: Flags, errors: Moments, returns: Moments) -> tuple[Codes, Floats]:
        own, variance = self._blend(eligible, errors, returns)
        tried = row_sums(self._data.moves[0], errors.weight) > 0
        score = np.where(eligible, np.where(tried, own, -1e300), -np.inf)
        best = score.argmax(axis=1)[:, None]
        rival = tried & eligible
        lead = np.take_along_axis(rival * own, best, axis=1) - own
        spread = np.sqrt(variance + np.take_along_axis(variance, best, axis=1) + 1e-300)
        gaps = np.where(rival, lead / spread, np.inf)
        np.put_along_axis(gaps, best, np.inf, axis=1)
        return np.where(eligible.any(axis=1), best[:, 0], -1).astype(np.int32), gaps.min(axis=1)

    def _observed(self, errors: Moments, returns: Moments) -> tuple[Floats, Floats, Floats]:
        """The logged policy's Markov advantages, what the returns add, and the variance of that."""
        logged = self._by_row(errors).mean
        residuals = returns.plus(-logged)
        excess = self._centred(residuals.mean)
        return self._centred(logged), excess, residuals.plus(-excess).noise()

    def _markov(self, eligible: Flags, errors: Moments) -> tuple[Floats, Floats]:
        """The advantages in the best policy of the Markov model, and their variances."""
        moves = self._data.moves[0]
        weight = errors.weight * eligible[moves.state, moves.action]
        allowed = replace(moves, reward=errors.mean - self._unpaid_errors, weight=weight)
        best = kernels.solve_mdp(allowed, discount=self._discount).values
        rows = self._by_row(
            errors.plus(
                kernels.td_errors(moves, best, discount=self._discount) - self._unpaid_errors
            )
        )
        return self._centred(rows.mean), rows.plus(-rows.mean).noise()

    def _centred(self, table: Floats) -> Floats:
        return table - (self._data.logged * table).sum(axis=1, keepdims=True)

    def _blend(self, eligible: Flags, errors: Moments, returns: Moments) -> tuple[Floats, Floats]:
        shares, (markov, markov_noise) = self._data.logged, self._markov(eligible, errors)
        logged, excess, noise = self._observed(errors, returns)
        noise = noise * (1 - shares) + 1e-300
        pooled, trust = shrinkage(excess, noise, (shares > 0) & (shares < 1) & (returns.weight > 0))
        prior = markov + pooled
        return prior + trust * (logged + excess - prior), markov_noise + trust * noise


class ArmAdvantages:
    """Where each dialogue kept one action, the states that a dialogue can link share one choice."""

    def __init__(self, data: Transitions, propensities: Propensities, discount: float) -> None:
        moves, n = data.moves[0], data.steps.n_states
        linked = data.goes_on(moves.next_state)
        links = coo_array(
            (moves.weight[linked], (moves.state[linked], moves.next_state[linked])), (n, n)
        )
        n_groups, self._group = connected_components(links, directed=False)
        self._dialogue, arms = np.cumsum(data.turns == 0) - 1, data.with_returns(discount)
        if propensities.chances is None:
            propensities = Propensities(at_steps(arms.steps, arms.logged))
        group = self._group.take(arms.steps.state)
        arms = replace(
            arms, steps=replace(arms.steps, n_states=n_groups, state=group), start_state=group
        )
        self._grouped = Advantages(arms, propensities, discount)
        self.counts = arms.counts[self._group] * (data.visits > 0)[:, None]
        self.n_choices = self._grouped.n_choices

    def choose(self, eligible: Flags) -> tuple[Codes, Floats]:
        chosen, gaps = self._grouped.choose(self._everywhere(eligible))
        return chosen[self._group], gaps[self._group]

    def follows_held_out(self, eligible: Flags, folds: Codes) -> Floats:
        follows = self._grouped.follows_held_out(self._everywhere(eligible), folds)
        return follows[self._dialogue]

    def observed(self) -> tuple[Floats, Floats]:
        advantages, variances = self._grouped.observed()
        return advantages[self._group], variances[self._group]

    def _everywhere(self, eligible: Flags) -> Flags:
        common = self._grouped.counts > 0
        np.logical_and.at(common, self._group, eligible)
        if (self._grouped.counts.any(axis=1) & ~common.any(axis=1)).any():
            raise ValueError(
                "allowed: each dialogue kept one action, and none is allowed in all of its states"
            )
        return common


@memoised
def advantages_of(experience: Experience, discount: float) -> Advantages | ArmAdvantages:
    """Built once, for the learning and for every interval after it."""
    kind = ArmAdvantages if experience.data.has_arms else Advantages
    return kind(experience.data, experience.logging.models[0], discount)


def shrinkage(excess: Floats, noise: Floats, known: Flags) -> tuple[Floats, Floats]:
    """What an action hides is often alike in all states, so that part is pooled first.

    Of (S, A) estimates: each action's shrunken mean, and how far to believe what is left of each.
    """
    precision = known / noise
    precision /= max(precision.max(), 1e-300)
    total = np.maximum(precision.sum(axis=0), 1e-300)
    pooled = (precision * excess).sum(axis=0) / total
    pooled_noise = (precision**2 * noise).sum(axis=0) / total / total + 1e-300
    pooled *= _trust(pooled, pooled_noise, total > 1e-300)
    return pooled, _trust(excess - pooled, noise, precision > 0)


def _trust(estimates: Floats, noise: Floats, known: Flags) -> Floats:
    """How far to believe each estimate, were they drawn around 0 with a variance learned here."""
    freedom = known.sum() * (1 - 1 / known.shape[-1])
    surplus = (estimates[known] ** 2 / noise[known]).sum() * (1 - 1 / known.shape[-1]) - freedom
    if (surplus := surplus - np.sqrt(2 * freedom)) <= 0:
        return np.zeros(noise.shape)
    signal = surplus / (1 - 1 / known.shape[-1]) / (1 / noise[known]).sum()
    return known * signal / (signal + noise)

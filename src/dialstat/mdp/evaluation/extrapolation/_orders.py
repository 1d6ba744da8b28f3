"""A Markov model's value of a policy, and what it lacks to first and second order in the ratios."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Floats
from dialstat._core.inference import dot, norm, satterthwaite
from dialstat.mdp.evaluation._scores import Scores, by_user, mean_by_state
from dialstat.mdp.evaluation._selection import optimism, selection_error
from dialstat.mdp.evaluation._targets import Target
from dialstat.mdp.log._chains import (
    LONG_RUN,
    at_states,
    at_steps,
    logged_values,
    moments,
    occupancy,
    pooled_values,
    pooled_weights,
    row_sums,
    state_sums,
    turn_means,
)
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances._propensity import Propensities


@dataclass(frozen=True, eq=False)
class Expansion:
    """One policy's, on one set of states."""

    data: Transitions
    discount: float
    propensities: Propensities
    target: Target
    held_out: bool = False

    @cached_property
    def ratio(self) -> Floats:
        """Each step's importance ratio, scaled to a mean of 1 in its state."""
        data, ratio = self.data, self.target.ratios(self.data, self.propensities, self.held_out)
        if self.target.matrix is None:
            return ratio
        mean = state_sums(data.steps, ratio) / np.maximum(data.visits, 1)
        scaled = at_states(data.steps, np.divide(1, mean, np.zeros(len(mean)), where=mean > 0))
        scaled *= ratio
        return scaled if mean.all() else scaled + at_states(data.steps, 1.0 * (mean == 0))

    @cached_property
    def _row_ratio(self) -> Floats:
        """(S, A) the ratios, were the logging policy a function of the state alone."""
        data = self.data
        policy = self.target.mixed(self.target.policy(data), data.logged)
        return policy / np.maximum(data.logged, 1e-300) * (data.counts > 0)

    @cached_property
    def _weights(self) -> Floats | None:
        return None if self.target.matrix is None else self.propensities.weights(self.data)

    @property
    def _chain(self) -> Floats:
        """The ratios, scaled to each state's effective size for the pseudo-count's sake."""
        data = self.data
        if self.target.matrix is None:
            return self.ratio
        squares = moments(data.steps.state, data.steps.n_states, self.ratio, self.ratio)[1, 0]
        scaled = at_states(data.steps, data.visits / np.maximum(squares, 1e-300))
        return np.multiply(scaled, self.ratio, out=scaled)

    @cached_property
    def values(self) -> Floats:
        if self.target.matrix is None:
            return logged_values(self.data, self.discount)
        return pooled_values(self.data, self._chain, self.discount)

    @cached_property
    def _terms(self) -> Floats:
        """(users, 2) each user's part in the two orders."""
        data = self.data
        terms = np.zeros((len(by_user(data)), 2))
        found = kernels.correction_terms(
            data.steps, data.turns, self.values, self.ratio, self._row_ratio,
            discount=self.discount, weight=self._weights,
        )  # fmt: skip
        terms[: len(found)] = found / len(data.start_state)
        return terms

    def orders(self) -> tuple[Floats, Floats]:
        """The first and second orders, and (users, 2) their influence."""
        data, orders = self.data, self._terms.sum(axis=0)
        shares = by_user(data, at_starts=data.start_weight) / len(data.start_state)
        return orders, self._terms - np.outer(shares, orders)

    def scores(self) -> Scores:
        """Of the value to first order."""
        value = self._debiased(self.data.expected, lambda own: own._terms[:, 0].sum())
        influence, leverage, allowance = self._markov_errors()
        influence[:-1] += self.orders()[1][:, 0]
        freedom = satterthwaite(influence, 2)  # few, if a few users make the variance
        return Scores(float(value), influence, leverage, freedom, allowance)

    def _markov_errors(self) -> tuple[Floats, Floats, float]:
        """The influence, leverage and allowance of the Markov value. Arrays are reused, for memory.

        The pseudo-count pulls every state toward the logged policy, so it is one more user.
        """
        data, steps = self.data, self.data.steps
        chain = (replace(self, held_out=True) if self._from_the_model else self)._chain
        values = pooled_values(data, chain, self.discount) if self._from_the_model else self.values
        share = pooled_weights(data, chain)
        by_row = row_sums(steps, share)
        totals = np.maximum(by_row.sum(axis=1), 1e-300)
        visits = occupancy(
            data, by_row / totals[:, None], self.discount, LONG_RUN, data.paid_moves(share)
        )
        prior = 1 - (state_sums(steps, chain) / totals)
        del chain
        share /= at_states(steps, totals)
        # Each error is as it would be, had the step not moved its own state's value.
        errors = kernels.td_errors(steps, values, discount=self.discount)
        leverage = at_states(steps, visits)
        leverage *= share
        errors /= np.maximum(np.subtract(1, share, out=share), 0.1, out=share)
        del share
        # Where the policy's action had no chance, it may change the return by a TD error or so.
        unsupported = self.target.share * self.target.unsupported_turns
        unsupported *= norm(errors) / np.sqrt(len(errors))
        pull = dot(visits * prior / np.maximum(data.visits, 1), state_sums(steps, errors))
        errors *= leverage
        starts = (values.take(data.start_state) - data.expected(values)) / len(data.start_state)
        allowance = np.hypot(unsupported, selection_error(data, self.target, errors))
        return np.append(by_user(data, errors, starts), pull), leverage, allowance

    @property
    def _from_the_model(self) -> bool:
        """A policy learned from the Markov model has seen that model's noise, and no other.

        So the model of its held-out steps takes that one's place.
        """
        return self.target.held_out is not None and not self.target.by_returns

    def values_by_state(self) -> Floats:
        """To first order."""
        return self._debiased(lambda values: values, lambda own: own.orders_by_state()[0][0])

    def _debiased(
        self, summary: Callable[[Floats], Any], first_order: Callable[["Expansion"], Any]
    ) -> Any:
        """The `summary` of the values plus their `first_order`, less any optimism."""

        def value(target: Target, held_out: bool = False) -> Any:
            own = self if target is self.target else replace(self, target=target, held_out=held_out)
            return summary(own.values) + first_order(own)

        data, target = self.data, self.target
        if not self._from_the_model:
            return value(target) - optimism(data, target, value)
        assert target.held_out is not None
        seen = replace(self, propensities=Propensities()).values
        held_out = target.held_out
        if target.share < 1:  # as ratios, or the log's commonest actions would count twice
            held_out = target.mixed(held_out / at_steps(data.steps, data.logged), 1)
        return value(target) - summary(seen - pooled_values(data, held_out, self.discount))

    def orders_by_state(self) -> tuple[Floats, Floats]:
        """(2, S) the orders from every step on, as means by state; and their errors."""
        data, steps, ratio = self.data, self.data.steps, self.ratio
        weight = steps.weight if self._weights is None else self._weights
        errors = kernels.td_errors(steps, self.values, discount=self.discount)
        means = row_sums(steps, weight * errors) / np.maximum(row_sums(steps, weight), 1e-300)
        errors = weight * (errors - at_steps(steps, means))
        to_go = partial(kernels.returns_to_go, turn=data.turns, discount=self.discount)
        onward, plain = self.discount * (ratio - 1) * ~data.last, to_go(errors)
        own = (at_steps(steps, self._row_ratio) - 1) * errors
        own -= (ratio - 1) * turn_means(plain, data.turns)
        first = to_go(own + onward * np.roll(plain, -1))
        second = to_go(onward * np.roll(first, -1))
        found = np.stack([mean_by_state(data, x) for x in (plain + first, second)], axis=1)
        return found[0], found[1]

"""A policy as the estimators need it, and the check that the log went where it leads.

That check is for *positivity*: each of the policy's actions must have had some chance.
"""

from dataclasses import dataclass, replace

import numpy as np

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat.mdp.log._chains import at_steps, occupancy, row_sums, state_sums
from dialstat.mdp.log._states import States
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances._propensity import Propensities

MOST_UNSUPPORTED = 0.05  # of a policy's turns


class TooLittleData(ValueError):
    """The log cannot support the interval that was asked for."""


class NoOverlap(TooLittleData):
    """The policy leads where the log never went."""


@dataclass(frozen=True, eq=False)
class Target:
    """A policy on a log's decisions.

    Attributes
    ----------
    matrix : (S, A) probabilities; None for the logging policy
    held_out : for a learned policy, the probability of each step's action under the policies that
        were learned without its user
    doubt : (S,) how far noise may have made each state's choice, from 0 to 1
    by_returns : whether it was learned from the observed returns, and not the Markov model alone
    unsupported : flags for the steps at which its action had no chance. There it acts as logged
    unsupported_turns : how many such turns it meets in a dialogue
    optimism : by how much the log flatters it, if that is known without `held_out`
    share : of the decisions at which it acts, at random. The logging policy takes the others
    """

    matrix: Floats | None
    held_out: Floats | None = None
    doubt: Floats | None = None
    by_returns: bool = False
    unsupported: Flags | None = None
    unsupported_turns: float = 0
    optimism: float = 0
    share: float = 1

    def on(self, projection: Indices) -> "Target":
        """For finer states, each of which projects to one of the present ones."""
        matrix, doubt = (None if x is None else x[projection] for x in (self.matrix, self.doubt))
        return replace(self, matrix=matrix, doubt=doubt)

    def policy(self, data: Transitions) -> Floats:
        return data.logged if self.matrix is None else data.as_logged_if_untried(self.matrix)

    def mixture(self, data: Transitions) -> "Target":
        """The policy that takes each action as often as the folds' policies do."""
        assert self.held_out is not None
        mixed = row_sums(data.steps, self.held_out) / np.maximum(data.counts, 1)
        total = mixed.sum(axis=1, keepdims=True)
        return replace(
            self, matrix=np.where(total > 0, mixed / np.maximum(total, 1e-300), self.policy(data))
        )

    def ratios(
        self, data: Transitions, propensities: Propensities, held_out: bool = False
    ) -> Floats:
        """Each logged action's probability under the policy, over the one that it had."""
        if self.matrix is None:
            return data.steps.weight
        steps, had = data.steps, propensities.chances
        if had is None and not held_out:
            ratio = at_steps(steps, self.policy(data) / np.maximum(data.logged, 1e-300))
        else:
            wanted = self.held_out if held_out else at_steps(steps, self.policy(data))
            assert wanted is not None
            ratio = wanted / (at_steps(steps, data.logged) if had is None else had)
        ratio = ratio if self.unsupported is None else np.where(self.unsupported, 1, ratio)
        return self.mixed(ratio, 1)

    def mixed(self, own: Floats, logged: Floats | float) -> Floats:
        """What is linear in the policy, at its `share`."""
        return own if self.share == 1 else logged + self.share * (own - logged)


def require_tried(data: Transitions, states: States, policy: Floats, discount: float) -> None:
    """Refuse a policy that often takes an action never logged in its state."""
    untried = np.where(data.visits > 0, 1 - (policy * (data.counts > 0)).sum(axis=1), 0)
    if untried.max() < 1e-5:
        return
    visits = occupancy(data, data.as_logged_if_untried(policy), discount) * (data.visits > 0)
    if (share := (visits * untried).sum() / visits.sum()) > MOST_UNSUPPORTED:
        raise TooLittleData(
            f"the log cannot judge policy: in {share:.0%} of its turns it gives no action, "
            "or one never logged in that state, above all in "
            f"{states.describe(int((visits * untried).argmax()))}"
        )


def turns_off_the_arm(data: Transitions, states: States, policy: Floats, discount: float) -> float:
    """How often a dialogue would change its action, where none in the log did. Refuse if often."""
    if np.count_nonzero(policy.any(axis=0)) == 1:
        return 0
    first, chance = data.turns == 0, at_steps(data.steps, policy)
    follows = chance[first] / at_steps(data.decisions.steps, data.decisions.logged)
    reach = follows.take(first.cumsum() - 1) * discount ** data.turns.astype(np.float64)
    leaves = state_sums(
        data.steps, reach * ~first * (policy.sum(axis=1).take(data.steps.state) - chance)
    )
    if leaves.sum() > MOST_UNSUPPORTED * reach.sum():
        raise NoOverlap(
            f"the log cannot judge the policy: each {data.assigned} kept one action, and it "
            f"changes its action within a dialogue{_above_all(states, leaves)}"
        )
    return leaves.sum() / first.sum()


def with_support(
    target: Target, data: Transitions, states: States, propensities: Propensities, discount: float
) -> Target:
    """Mark the steps at which the policy's action had no chance, and refuse if they are many."""
    if target.matrix is None:
        return target
    steps, by_row = data.steps, target.policy(data) / np.maximum(data.logged, 1e-300)
    if propensities.given:  # true chances and full overlap give ratios whose mean is 1
        ratio = replace(target, share=1).ratios(data, propensities)
        lacking = data.visits - state_sums(steps, ratio)
        variance = (ratio**2).sum() + (by_row[data.counts > 0] ** 2).sum()
        if lacking.sum() > 5 * np.sqrt(variance):
            _refuse(states, lacking / data.visits.sum(), "by the propensities given had no chance")
    if propensities.impossible is None:
        return target
    share = np.einsum(
        "ij,ij->i", propensities.impossible, target.matrix.astype(np.float32)[steps.state]
    )
    # A turn matters as far as the policy would have led to it.
    reach = np.where(data.turns > 0, np.roll(at_steps(steps, by_row), 1), 1)
    reach *= discount ** data.turns.astype(np.float64)
    by_state, causes = state_sums(steps, share * reach), ", ".join(propensities.causes[:3])
    _refuse(
        states, by_state / reach.sum(), f"the logging policy, which went by {causes}, never takes"
    )
    turns = target.unsupported_turns + by_state.sum() / len(data.start_state)
    return replace(target, unsupported=share > 0.25, unsupported_turns=turns)


def _refuse(states: States, shares: Floats, reason: str) -> None:
    if shares.sum() > MOST_UNSUPPORTED:
        raise NoOverlap(
            f"the log cannot judge the policy: in {shares.sum():.0%} of turns it takes an action "
            f"that {reason} there{_above_all(states, shares)}"
        )


def _above_all(states: States, amounts: Floats) -> str:
    state = states.describe(int(amounts.argmax()))
    return f", above all in {state}" if state else ""
